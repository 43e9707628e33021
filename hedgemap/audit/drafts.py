"""The rows that a round of edits will write, before they are measured."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import pandas as pd
import shapely

from hedgemap.audit.reviews import DRAWN, Edit
from hedgemap.geometry.outlines import polygons_of
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.queries import rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import ACCEPTED, REJECTED


@dataclass
class Draft:
    fields: dict[str, Any]
    shape: shapely.Geometry
    row: int | None = None
    """The row that it takes over, with any columns of the user's own."""
    original: shapely.Geometry | None = None
    named: str | None = None
    stale: bool = True
    """Whether its measures are of some other shape."""


class Drafts:
    """Makes drafts and writes them. New features are named after the round."""

    def __init__(self, target: Inventory, round_number: int) -> None:
        self.target = target
        self._ids = (f"R{round_number}_{number}" for number in count(1))

    def from_edits(self, edits: list[Edit]) -> dict[str, list[Draft]]:
        """By the layer that they go to. Rows that no draft takes over are deleted."""
        drafts: dict[str, list[Draft]] = {name: [] for name in self.target.schema}
        for layer in dict.fromkeys(edit.layer for edit in edits):
            own = [edit for edit in edits if edit.layer == layer]
            free = {edit.row for edit in own if edit.row is not None}
            rows = rows_where(self.target, layer, "rowid", free, self.target.schema[layer].names)
            old = rows.astype(object).where(rows.notna(), None).to_dict("index")
            # The longest piece of a feature keeps its id.
            for edit in sorted(own, key=lambda edit: (edit.original is None, -edit.shape.length)):
                if edit.review != REJECTED:
                    drafts[edit.target(self.target.schema)] += self._pieces(edit, old.get(edit.row, {}), free)
            delete_rows(self.target.path, layer, free)
        return drafts

    def _pieces(self, edit: Edit, old: dict[str, Any], free: set[int]) -> Iterable[Draft]:
        layer = self.target.schema[edit.target(self.target.schema)]
        stays, fields = layer.name == edit.layer, {name: old.get(name) for name in layer.names}
        if edit.review == DRAWN or not stays:
            fields["confidence"] = None
        if edit.named and layer.styled_by:
            fields[layer.styled_by] = edit.named
        if edit.vouched:
            review = fields["review"] if edit.review in (None, ACCEPTED) and fields["review"] else edit.review
            fields |= {"verdict": review and ACCEPTED, "review": review, "note": edit.note}
        shapes = polygons_of(edit.shape)[0] if layer.geometry == "Polygon" else shapely.get_parts(edit.shape)
        for shape in sorted(shapes, key=lambda shape: -shape.length):
            stale = len(shapes) > 1 or edit.recuts(self.target.schema)
            draft = Draft(dict(fields), shape, None, edit.original if stays else None, edit.named, stale)
            takes_over = stays and edit.row in free and (edit.original or edit.shape.equals(old["geometry"]))
            draft = draft if takes_over and edit.original else self.as_new(draft, shape)
            if takes_over and edit.row is not None:
                free.remove(edit.row)
                draft.row = edit.row
            yield draft

    def as_new(self, like: Draft, shape: shapely.Geometry) -> Draft:
        fields = like.fields | {"feature_id": next(self._ids), "part": 1}
        return replace(like, fields=fields, shape=shape, row=None, original=None, stale=True)

    def write(self, layer: str, drafts: list[Draft]) -> None:
        rows = pd.DataFrame([draft.fields | {"geometry": draft.shape} for draft in drafts], [d.row for d in drafts])
        put_rows(self.target.path, self.target.schema[layer], rows)
