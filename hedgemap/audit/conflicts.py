"""Finds where reviewers disagree, and lists it for a person to settle."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.likeness import same_features
from hedgemap.audit.reviews import DRAWN, RECLASSIFIED, RESHAPED, SIGNED, Edit, joined_notes
from hedgemap.geopackage.audit_schema import CONFLICTS
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import ACCEPTED, REJECTED
from hedgemap.geopackage.writer import add_layers, record

Values = dict[str, Any]
"""What one row holds, by column."""


class Conflicts:
    """Gathers rows for the `conflicts` layer."""

    def __init__(self) -> None:
        self.rows: list[Values] = []

    def add(self, layer: str, feature_id: object, place: shapely.Geometry, field: str, opinion: Values) -> None:
        """An `opinion` has a `value`, and any `shape`, `note`, `reviewer` and `reviewed_at`."""
        said = {name: opinion.get(name) for name in ("value", "shape", "note", *SIGNED)} | {"feature_id": feature_id}
        texts = {name: None if value is None else str(value) for name, value in said.items()}
        self.rows.append(texts | {"layer": layer, "field": field, "geometry": shapely.point_on_surface(place)})

    def add_edits(self, edits: Sequence[Edit], feature_id: str | None) -> None:
        """List as a dispute some edits to one feature that cannot all be made."""
        for edit in edits:
            garden = {None: None, True: "among buildings", False: "not among buildings"}[edit.among_buildings]
            named = None if edit.review in (ACCEPTED, REJECTED) else edit.named
            opinion = vars(edit) | {"value": ", ".join(filter(None, (edit.review, named, garden)))}
            opinion["shape"] = edit.shape.wkt if edit.review != REJECTED else None
            self.add(edit.layer, feature_id, _subject(edits[0]), "verdict", opinion)

    def reconcile(self, layer: str, feature_id: object, place: shapely.Geometry, versions: Sequence[Values]) -> Values:
        """One value for each column of some versions of a row. Notes are joined; else the first that is given stands.

        Values that differ are listed, with the signatures of their versions.
        """
        values = {}
        for column in dict.fromkeys(name for version in versions for name in version if name not in SIGNED):
            given = [version for version in versions if version.get(column) not in (None, "")]
            if column == "note":
                values[column] = joined_notes(version[column] for version in given)
            elif given:
                values[column] = given[0][column]
                if any(version[column] != values[column] for version in given):
                    for version in given:
                        signature = {name: version.get(name) for name in SIGNED}
                        self.add(layer, feature_id, place, column, signature | {"value": version[column]})
        return values

    def take(self, source: Inventory) -> None:
        """Gather the conflicts that another inventory lists."""
        self.rows += source.read(CONFLICTS.name, CONFLICTS.names).to_dict("records")

    def write(self, target: Inventory) -> None:
        """Add the conflicts that are new to the layer, which an inventory has only once it needs it."""
        if not self.rows:
            return
        if CONFLICTS.name not in target.layers:
            add_layers(target.path, target.crs, [CONFLICTS], lambda _: [])
            target.layers.add(CONFLICTS.name)
            record(target.path, {"layers": sorted(target.layers)})
        listed = target.read(CONFLICTS.name, CONFLICTS.names)
        rows = pd.DataFrame([*listed.to_dict("records"), *self.rows], [*listed.index, *[None] * len(self.rows)])
        is_known = rows.assign(geometry=shapely.to_wkt(rows.geometry.to_numpy())).astype("string").duplicated()
        put_rows(target.path, CONFLICTS, rows[rows.index.isna() & ~is_known.to_numpy()])


def count_conflicts(source: Inventory) -> int:
    """How many things are in dispute. Each has a row for every opinion, all at one place."""
    rows = source.read(CONFLICTS.name, ["layer", "field"])
    return len(rows.assign(geometry=shapely.to_wkb(rows.geometry.to_numpy())).drop_duplicates())


def clear_settled(target: Inventory, edits: Iterable[Edit]) -> None:
    """A verdict on a feature settles any earlier dispute about its verdict."""
    decided = {(edit.layer, edit.feature_id) for edit in edits if edit.review and edit.feature_id}
    rows = target.read(CONFLICTS.name, ["layer", "feature_id"], where="field = 'verdict'")
    if settled := [number for number, row in rows.iterrows() if (row.layer, row.feature_id) in decided]:
        delete_rows(target.path, CONFLICTS.name, settled)


def decision(edit: Edit) -> tuple[object, ...]:
    """What an edit does to its feature. Edits with the same one agree."""
    named = edit.named if edit.review in (RECLASSIFIED, RESHAPED, DRAWN) else None
    return edit.review, named, edit.among_buildings, edit.shape.wkb if edit.review in (RESHAPED, DRAWN) else None


def identity(edit: Edit) -> tuple[object, ...]:
    """What an edit has in every file that has logged it."""
    return edit.layer, _subject(edit).wkb, edit.note, *decision(edit)


def on_same_features(mine: Sequence[Edit], theirs: Sequence[Edit]) -> Iterator[tuple[int, int]]:
    """The numbers of pairs of edits that are to one feature, by location."""
    for layer in {edit.layer for edit in mine}:
        first, second = ([n for n, edit in enumerate(edits) if edit.layer == layer] for edits in (mine, theirs))
        old = np.array([_subject(mine[number]) for number in first], object)
        new = np.array([_subject(theirs[number]) for number in second], object)
        for pair in same_features(old, new, slack_m=0).itertuples():
            yield first[pair.old], second[pair.new]


def undisputed(arriving: pd.DataFrame, made: pd.DataFrame, conflicts: Conflicts) -> tuple[pd.DataFrame, pd.Index]:
    """Of the edits that are to be carried to an inventory, those that it lacks and that its own do not contradict.

    Both tables are as from `logged_edits`. Also returns the index of those that were listed as conflicts instead.
    """
    shared = set(arriving.edit.map(identity)) & set(made.edit.map(identity))
    arriving, made = (
        rows.loc[[identity(edit) not in shared for edit in rows.edit]].copy() for rows in (arriving, made)
    )
    mine, theirs = _last_words(arriving), _last_words(made)
    disputed = []
    for first, second in on_same_features(list(mine), list(theirs)):
        edit, other = mine.iloc[first], theirs.iloc[second]
        if edit.review and other.review and decision(edit) != decision(other):
            conflicts.add_edits([other, edit], other.feature_id)
            disputed += [number for number, one in arriving.edit.items() if _feature(one) == _feature(edit)]
        else:
            arriving.at[mine.index[first], "edit"] = replace(edit, note=joined_notes([edit.note, other.note]))
    return arriving.drop(disputed), pd.Index(disputed)


def _last_words(logged: pd.DataFrame) -> pd.Series:
    """For each feature, the last edit that decided anything, or else its last note."""
    order = sorted(logged.edit.items(), key=lambda item: item[1].review is not None)
    return logged.edit.loc[list({_feature(edit): number for number, edit in order}.values())]


def _feature(edit: Edit) -> tuple[object, ...]:
    return edit.layer, edit.feature_id if edit.feature_id and edit.original else _subject(edit).wkb


def _subject(edit: Edit) -> shapely.Geometry:
    return edit.original or edit.shape
