"""Cuts a GeoPackage from an inventory for review, and takes that review back.

A cut holds whole features, which reach beyond its land. So its edits are made again in the inventory, and no land
is replaced.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.applying import make_round
from hedgemap.audit.carrying import carry_over
from hedgemap.audit.conflicts import Conflicts, Values, clear_settled, undisputed
from hedgemap.audit.corrected_land import HALO_M
from hedgemap.audit.likeness import REACH_M, same_features
from hedgemap.audit.reviews import DRAWN, SIGNED, Edit, in_rounds, logged_edits
from hedgemap.errors import InputError
from hedgemap.geometry.outlines import clip
from hedgemap.geopackage.audit_schema import CONFLICTS
from hedgemap.geopackage.editing import delete_rows
from hedgemap.geopackage.queries import rows_near, rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.seal import seal
from hedgemap.geopackage.writer import record, signature
from hedgemap.grid import SQUARE_M, Grid
from hedgemap.merging.copies import signed
from hedgemap.merging.excerpts import all_columns, map_layers, write_excerpt
from hedgemap.merging.tables import add_columns, add_own_layers, read_values, said_columns, write_values
from hedgemap.paths import Location
from hedgemap.sources.areas import ON_OUTLINE_M

_OF_HEDGEROWS = ("gaps", "trees", "nodes")


def write_cut(path: Path, destination: Location, source: Inventory, area: shapely.Geometry, area_name: str) -> None:
    """Every feature that meets an area, whole, with the coverage of that area alone."""
    squares = np.array([square.box for square in Grid(source.crs, SQUARE_M).covering(area.bounds).blocks(1)])
    pieces, columns = clip(squares, area)[0], {one.name: all_columns(source, one) for one in map_layers(source)}
    rows = {
        layer: rows_near(source, layer, names, pieces, ON_OUTLINE_M if layer in ("hedgerows", "walls") else 0)
        for layer, names in columns.items()
    }
    shapes, owners = clip(rows["coverage"].geometry.to_numpy(), area)
    if not len(shapes):
        raise InputError(f"{area_name} meets none of the land in {source.location}. Check its position and its CRS.")
    coverage = rows["coverage"].iloc[owners].assign(geometry=shapes, area_m2=shapely.area(shapes))
    rows["coverage"] = coverage.assign(part=coverage.groupby("feature_id").cumcount().to_numpy() + 1)
    lines = rows["hedgerows"]
    for layer in rows.keys() & _OF_HEDGEROWS:
        beside = rows_near(source, layer, columns[layer], [*pieces, *lines.geometry], HALO_M)
        owned = beside.get("hedgerow_ids", beside.hedgerow_id).fillna("").str.split().explode().isin(lines.feature_id)
        rows[layer] = beside[beside.index.isin([*rows[layer].index, *owned.index[owned]])]

    facts = {"id": signature("export")["id"], "runs": source.runs, "corrects": None, "unsurveyed_ha": None}
    write_excerpt(path, destination, source, {layer: found.sort_index() for layer, found in rows.items()}, facts)
    cut = Inventory(path)
    said = {layer: {key: own for key, own in _said(cut, layer).values() if own} for layer in _with_ids(cut)}
    record(path, {"cut": {"from": source.provenance["id"], "said": said, "conflicts": list(_conflicts(cut))}})
    seal(path)


def reach_of(cut: Inventory) -> np.ndarray:
    """Shapes that meet all that a corrected cut can change."""
    edits = logged_edits(cut).edit
    return np.array([*cut.surveyed, *(shape for edit in edits for shape in (edit.shape, edit.original) if shape)])


def take_back(target: Inventory, cut: Inventory, given: Inventory) -> int:
    """Make in the target what was done in a corrected copy of a `given` cut. Returns how many edits found nothing."""
    runs_there = set(rows_near(target, "coverage", ["run"], cut.surveyed, 0).run)
    if not runs_there:
        raise InputError(f"{given.location} was cut from other land. Give first the inventory that it was cut from.")
    conflicts, unmatched = _conflicts_since(target, cut), 0
    made = logged_edits(target, shapely.total_bounds(reach_of(cut)))
    for edits in in_rounds(undisputed(logged_edits(cut), made, conflicts)[0]):
        clear_settled(target, edits)
        placed, others = _on_same_rows(edits, target, runs_there <= cut.runs.keys())
        make_round(target, placed, edits)
        carried, missing = carry_over(others, target)
        unmatched += missing
        if carried:
            make_round(target, carried, [])
    for layer in set(_with_ids(cut)) & target.layers:
        _take_columns(target, cut, layer, signed({}, given), conflicts)
    conflicts.write(target)
    add_own_layers(target, cut)
    return unmatched


def _on_same_rows(edits: list[Edit], target: Inventory, is_same_survey: bool) -> tuple[list[Edit], list[Edit]]:
    """The edits whose features the target still has as they were, on its rows; and those to be matched by location."""
    rows: dict[tuple[str, bytes], tuple[int, str]] = {}
    for layer in {edit.layer for edit in edits}:
        originals = [edit.original for edit in edits if edit.layer == layer and edit.original]
        found = rows_near(target, layer, ["feature_id"], originals, 0)
        rows |= {(layer, row.geometry.wkb): (row.Index, row.feature_id) for row in found.itertuples()}
    placed, others = list[Edit](), list[Edit]()
    for edit in edits:
        if same := edit.original and rows.get((edit.layer, edit.original.wkb)):
            placed.append(replace(edit, row=same[0], feature_id=same[1]))
        else:
            (placed if edit.review == DRAWN and is_same_survey else others).append(edit)
    return placed, others


def _take_columns(target: Inventory, cut: Inventory, layer: str, by: Values, conflicts: Conflicts) -> None:
    """A value that was changed in the cut replaces the target's, unless that has changed too."""
    add_columns(target.path, cut.path, layer)
    at_first, said = cut.fact("cut")["said"].get(layer, {}), _said(cut, layer)
    changed = [number for number, (key, own) in said.items() if own != at_first.get(key, {})]
    old = rows_where(cut, layer, "rowid", changed, ["feature_id"])
    new = rows_near(target, layer, ["feature_id"], old.geometry, REACH_M)
    if old.empty or new.empty:
        return
    pairs = same_features(old.geometry.to_numpy(), new.geometry.to_numpy())
    pairs["is_other"] = old.feature_id.to_numpy()[pairs.old] != new.feature_id.to_numpy()[pairs.new]
    pairs = pairs.sort_values("is_other", kind="stable").drop_duplicates("old")
    columns, changes = _own_columns(cut, layer), {}
    theirs = read_values(cut.path, layer, [*columns, *SIGNED], old.index)
    mine = read_values(target.path, layer, [*columns, *SIGNED], new.index)
    for source, row in zip(old.index[pairs.old], new.index[pairs.new], strict=True):
        before, now = at_first.get(said[source][0], {}), _digests(mine[row], columns)
        edited = [name for name in columns if said[source][1].get(name) != before.get(name)]
        rivals = [name for name in edited if now.get(name) != before.get(name)]
        signatures = [{name: one[name] for name in SIGNED} for one in (mine[row], theirs[source])]
        versions = [
            signatures[0] | {name: mine[row][name] for name in rivals},
            (signatures[1] if signatures[1]["reviewer"] else by) | {name: theirs[source][name] for name in rivals},
        ]
        changes[row] = {name: theirs[source][name] for name in edited}
        changes[row] |= conflicts.reconcile(layer, new.feature_id[row], new.geometry[row], versions)
    write_values(target.path, layer, changes)


def _conflicts_since(target: Inventory, cut: Inventory) -> Conflicts:
    """The conflicts that arose in the cut. Those that were deleted there are deleted from the target."""
    at_first = set(cut.fact("cut")["conflicts"])
    now = _conflicts(cut)
    if settled := [row.name for key, row in _conflicts(target).items() if key in at_first - now.keys()]:
        delete_rows(target.path, CONFLICTS.name, settled)
    arisen = Conflicts()
    arisen.rows += [row.to_dict() for key, row in now.items() if key not in at_first]
    return arisen


def _conflicts(source: Inventory) -> dict[str, pd.Series]:
    rows = source.read(CONFLICTS.name, CONFLICTS.names)
    return {_digest([*row[CONFLICTS.names].dropna(), row.geometry.wkb]): row for _, row in rows.iterrows()}


def _with_ids(source: Inventory) -> list[str]:
    return [name for name, layer in source.schema.items() if name in source.layers and "feature_id" in layer.names]


def _own_columns(source: Inventory, layer: str) -> list[str]:
    """The columns of a field survey and of the user's own. Notes and signatures come with the edits."""
    return [name for name in said_columns(source, layer) if name not in ("note", *SIGNED)]


def _said(source: Inventory, layer: str) -> dict[int, tuple[str, dict[str, str]]]:
    """For each row, its feature and part, and a digest of each of its `_own_columns` that is filled in."""
    columns = _own_columns(source, layer)
    rows = read_values(source.path, layer, ["feature_id", "part", *columns])
    return {number: (f"{row['feature_id']} {row['part']}", _digests(row, columns)) for number, row in rows.items()}


def _digests(values: Values, columns: list[str]) -> dict[str, str]:
    return {name: _digest(values[name]) for name in columns if values[name] not in (None, "")}


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
