"""Combines the edits that several reviewers have made in copies of one inventory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from hedgemap.audit.applying import begin_copy, make_round
from hedgemap.audit.conflicts import Conflicts, Values, clear_settled, decision, on_same_features
from hedgemap.audit.reviews import DRAWN, SIGNED, Edit, joined_notes, read_edits
from hedgemap.geometry.seams import components
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.queries import rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import AMONG_BUILDINGS, REVIEWED
from hedgemap.merging.tables import add_columns, add_own_layers, append_rows, read_values, said_columns, write_values
from hedgemap.paths import Location


def combine_copies(copies: Sequence[Inventory], path: Path, destination: Location, corrects: str) -> Inventory:
    """Write at `path` the first copy, corrected by all of them. A feature in dispute stays as it was before."""
    target, conflicts = begin_copy(copies[0], path, destination, corrects), Conflicts()
    by_copy = [_signed_edits(copy) for copy in copies]
    for number, copy in enumerate(copies[1:], start=1):
        _combine_columns(target, copies[0], copy, conflicts)
        by_copy[number] = _on_rows_of(target, copy, by_copy[number], [edit for own in by_copy[:number] for edit in own])
        add_own_layers(target, copy)
    target = Inventory(path)

    groups = _by_feature(by_copy)
    disputed_ids = {(group[0].layer, group[0].feature_id) for group in groups if _disagree(group)}
    edits = []
    for group in groups:
        # What is split from a feature has its id, and waits with it.
        is_split_off = group[0].review == DRAWN and group[0].feature_id is not None
        if _disagree(group) or (is_split_off and (group[0].layer, group[0].feature_id) in disputed_ids):
            conflicts.add_edits([edit for edit in group if edit.review], group[0].feature_id)
            edits += _withheld(group, target)
        else:
            edits.append(_agreed(group, target))
    if edits:
        clear_settled(target, edits)
        make_round(target, edits, edits)
        queued = target.read("queue", ["feature_id"]).feature_id
        if len(answered := queued.index[queued.isin([edit.feature_id for edit in edits])]):
            delete_rows(path, "queue", answered)
    conflicts.write(target)
    return target


def signed(values: Values, source: Inventory) -> Values:
    """What has no reviewer or time of its own takes the name of its file, and the time when that was saved."""
    saved = datetime.fromtimestamp(source.path.stat().st_mtime).isoformat(timespec="seconds")
    otherwise = zip(SIGNED, (source.path.stem, saved), strict=True)
    return values | {name: values.get(name) or default for name, default in otherwise}


def _signed_edits(copy: Inventory) -> list[Edit]:
    """Only QGIS signs a row, so after another program's edit it still has the signature of an earlier round."""
    earlier = set(copy.read("reviews", SIGNED)[SIGNED].dropna().itertuples(index=False, name=None))
    edits = []
    for edit in read_edits(copy):
        own = {name: getattr(edit, name) for name in SIGNED}
        edits.append(replace(edit, **signed({} if tuple(own.values()) in earlier else own, copy)))
    return edits


def _combine_columns(target: Inventory, first: Inventory, copy: Inventory, conflicts: Conflicts) -> None:
    """A field survey, and the users' own columns. Notes come with the edits."""
    for layer in (name for name in target.schema if name in target.layers & copy.layers):
        add_columns(target.path, copy.path, layer)
        columns = [name for name in said_columns(target, layer) if name != "note"]
        if not set(columns) - set(SIGNED) or "feature_id" not in target.schema[layer].names:
            continue
        mine, theirs = (_by_id(one, layer, columns) for one in (target, copy))
        differing = {
            mine[key][0]: (key[0], [signed(mine[key][1], first), signed(values, copy)])
            for key, (_, values) in theirs.items()
            if key in mine and any(values[name] != mine[key][1][name] for name in columns if name not in SIGNED)
        }
        shapes = rows_where(target, layer, "rowid", differing, []).geometry
        values = {
            number: conflicts.reconcile(layer, differing[number][0], shape, differing[number][1])
            for number, shape in shapes.items()
        }
        write_values(target.path, layer, values)


def _by_id(source: Inventory, layer: str, columns: list[str]) -> dict[tuple[str, int], tuple[int, Values]]:
    """The number and values of each feature's row. A later row with its id was drawn."""
    rows = read_values(source.path, layer, ["feature_id", "part", *columns])
    keyed = {(row.pop("feature_id"), row.pop("part")): (number, row) for number, row in reversed(rows.items())}
    return {key: row for key, row in keyed.items() if key[0] is not None}


def _on_rows_of(target: Inventory, copy: Inventory, edits: list[Edit], earlier: list[Edit]) -> list[Edit]:
    """A copy's edits, with the numbers of the target's rows. A row that the target lacks is brought across."""
    found = []
    for layer in (name for name in REVIEWED if name in target.layers):
        own = [edit for edit in edits if edit.layer == layer and not edit.shape.is_empty]
        rows = rows_where(target, layer, "feature_id", [edit.feature_id for edit in own], ["feature_id"])
        numbers = {(row.feature_id, row.geometry.wkb): number for number, row in rows[::-1].iterrows()}
        numbers |= {_key(edit): edit.row for edit in earlier if edit.layer == layer and edit.original and edit.row}
        lacking = sorted(edit.row for edit in own if edit.row and _key(edit) not in numbers)
        brought = dict(zip(lacking, append_rows(target.path, copy.path, layer, lacking), strict=True))
        found += [replace(edit, row=numbers.get(_key(edit)) or brought.get(edit.row or 0)) for edit in own]
    return found


def _key(edit: Edit) -> tuple[str | None, bytes | None]:
    return edit.feature_id, edit.original.wkb if edit.original else None


def _by_feature(by_copy: list[list[Edit]]) -> list[list[Edit]]:
    """What was mapped is known by its id, and what was drawn by its place."""
    edits = [edit for own in by_copy for edit in own]
    owners = np.repeat(np.arange(len(by_copy)), [len(own) for own in by_copy])
    firsts: dict[object, int] = {}
    pairs = [(n, firsts.setdefault((edit.layer, _key(edit)), n)) for n, edit in enumerate(edits) if edit.original]
    drawn = [
        [n for n in np.flatnonzero(owners == copy).tolist() if edits[n].review == DRAWN] for copy in range(len(by_copy))
    ]
    for mine, theirs in combinations(drawn, 2):
        matches = on_same_features([edits[n] for n in mine], [edits[n] for n in theirs])
        pairs += [(mine[first], theirs[second]) for first, second in matches]
    groups = defaultdict(list)
    for edit, label in zip(edits, components(len(edits), *np.array(pairs, int).reshape(-1, 2).T), strict=True):
        groups[label].append(edit)
    return list(groups.values())


def _disagree(group: list[Edit]) -> bool:
    return len({decision(edit) for edit in group if edit.review}) > 1


def _agreed(group: list[Edit], target: Inventory) -> Edit:
    """One edit for several that do the same, with all their notes and names."""
    row, *spare = dict.fromkeys(edit.row for edit in group if edit.row) or [None]
    if spare:
        delete_rows(target.path, group[0].layer, filter(None, spare))
    return replace(
        next((edit for edit in group if edit.review), group[0]),
        row=row,
        note=joined_notes(edit.note for edit in group),
        reviewer=", ".join(dict.fromkeys(str(edit.reviewer) for edit in group)),
        reviewed_at=max(str(edit.reviewed_at) for edit in group),
    )


def _withheld(group: list[Edit], target: Inventory) -> list[Edit]:
    """Put a feature back as it was before some edits. Returns the edit that keeps their notes."""
    edit, layer = _agreed(group, target), target.schema[group[0].layer]
    if not edit.original:
        delete_rows(target.path, layer.name, filter(None, [edit.row]))
        return []
    before: Values = {"geometry": edit.original}
    for one in group:
        if one.among_buildings is not None:
            before[AMONG_BUILDINGS] = not one.among_buildings
        if one.mapped_as:
            before[layer.styled_by] = one.mapped_as
    put_rows(target.path, layer, pd.DataFrame([before], [edit.row]))
    return [replace(edit, review=None, shape=edit.original, named=None, among_buildings=None)]
