"""Reads what a reviewer did to an inventory, as one edit for each feature."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
import shapely

from hedgemap.errors import InputError
from hedgemap.geopackage.edits import changed_rows
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import ACCEPTED, REJECTED, REVIEWED, SIBLINGS, Layer, classes_of
from hedgemap.labels.names import tidy

DRAWN, RESHAPED, RECLASSIFIED = "drawn", "reshaped", "reclassified"
_DIMENSIONS = {"Point": 0, "LineString": 1, "Polygon": 2}


@dataclass(frozen=True)
class Edit:
    layer: str
    review: str | None
    """What was done. None if a note was all."""
    shape: shapely.Geometry
    original: shapely.Geometry | None
    named: str | None = None
    """The class that the reviewer gave or accepted."""
    note: str | None = None
    feature_id: str | None = None
    row: int | None = None
    """The row that it changes or, if it was drawn for an earlier run, takes its heights from."""
    vouched: bool = True
    """False for what is left of a feature when a correction takes part of it."""

    def target(self, schema: dict[str, Layer]) -> str:
        """The layer in which it ends up."""
        sibling = SIBLINGS.get(self.layer)
        return sibling if sibling and self.named in classes_of(schema[sibling]) else self.layer


def rows_where(source: Inventory, layer: str, column: str, values: Iterable[object], fields: list[str]) -> pd.DataFrame:
    listed = ", ".join(str(v) if isinstance(v, int) else "'" + str(v).replace("'", "''") + "'" for v in set(values))
    return source.read(layer, fields, where=f"{column} IN ({listed or 'NULL'})")


def read_edits(source: Inventory) -> list[Edit]:
    queued = source.read("queue", ["layer", "feature_id", "verdict", "note"], where="verdict <> '' OR note <> ''")
    edits = []
    for layer in (source.schema[name] for name in REVIEWED if name in source.layers):
        source.columns(layer.name, layer.names)
        changes = changed_rows(source.path, layer)
        edits += [Edit(layer.name, REJECTED, was, was, feature_id=name) for row, name, was in changes if row is None]
        originals = {row: was for row, _, was in changes if row is not None}
        asked = queued[queued.layer == layer.name].drop_duplicates("feature_id").set_index("feature_id")
        rows = pd.concat(
            [
                rows_where(source, layer.name, "rowid", originals, layer.names),
                rows_where(source, layer.name, "feature_id", asked.index, layer.names),
            ]
        )
        for number, row in rows[~rows.index.duplicated()].iterrows():
            also = asked.loc[row.feature_id] if row.feature_id in asked.index else {}
            edits.append(_edit(source, layer, number, row, originals.get(number, row.geometry), also))
        # A row whose shape was deleted or has collapsed.
        edits += [
            Edit(layer.name, REJECTED, was or shapely.Point(), was, feature_id=name, row=row)
            for row, name, was in changes
            if row is not None and row not in rows.index
        ]
    return edits


def _edit(
    source: Inventory,
    layer: Layer,
    number: int,
    row: pd.Series,
    original: shapely.Geometry | None,
    queued: pd.Series | dict,
) -> Edit:
    where = f"In {source.path}, {layer.name} {row.feature_id if _text(row.feature_id) else f'row {number}'}"
    verdicts = {tidy(text) for value in (row.verdict, queued.get("verdict")) if (text := _text(value))}
    choices = layer.fields[layer.names.index("verdict")].choices
    if len(verdicts) > 1:
        raise InputError(f"{where} is {' and '.join(sorted(verdicts))}: its verdict in the queue differs. Clear one.")
    if not verdicts <= set(choices):
        raise InputError(f"{where} has the verdict {min(verdicts)!r}. Choose from {', '.join(choices)}.")
    if shapely.get_dimensions(row.geometry) != _DIMENSIONS[layer.geometry]:
        raise InputError(f"{where} is a {row.geometry.geom_type}. Draw it in a layer of that kind.")
    verdict = min(verdicts, default=None)
    mapped = _text(row.get(layer.styled_by)) or (None if layer.styled_by else classes_of(layer)[0])
    named = None if verdict in (None, ACCEPTED, REJECTED) else verdict
    review: str | None
    if verdict == REJECTED:
        review = REJECTED
    elif original is None:
        review, named = DRAWN, named or (mapped if mapped in classes_of(layer) else None)
    elif not (original.equals_exact(row.geometry, 1e-6) or original.is_valid and original.equals(row.geometry)):  # noqa: RUF021
        review = RESHAPED
    else:
        review, named = verdict and (RECLASSIFIED if named not in (None, mapped) else ACCEPTED), named or mapped
    if layer.name == "ground" and review in (DRAWN, RESHAPED) and not (named := named or mapped):
        raise InputError(f"{where} was drawn but has no class. Give it one as its verdict.")
    if (
        layer.name in SIBLINGS
        and SIBLINGS[layer.name] not in source.layers
        and named in classes_of(source.schema[SIBLINGS[layer.name]])
    ):
        raise InputError(
            f"{where} has the verdict {named}, but the inventory has no {SIBLINGS[layer.name]} layer. Reject it."
        )
    note = "\n".join(dict.fromkeys(filter(None, map(_text, (row.note, queued.get("note")))))) or None
    return Edit(layer.name, review, row.geometry, original, named, note, _text(row.feature_id), int(number))


def _text(value: object) -> str | None:
    return None if pd.isna(value) or not str(value).strip() else str(value)


def as_rows(edits: list[Edit], round_number: int) -> pd.DataFrame:
    """For the `reviews` layer."""
    return pd.DataFrame(
        {
            "round": round_number,
            **{name: getattr(edit, name) for name in ("layer", "feature_id", "review", "note")},
            "class": edit.named,
            "original": edit.original and edit.original.wkb,
            "geometry": edit.shape,
        }
        for edit in edits
        if not edit.shape.is_empty
    )


def past_rounds(source: Inventory) -> list[list[Edit]]:
    """The edits of each earlier `audit apply`."""
    rows = source.read("reviews", ["round", "layer", "feature_id", "review", "class", "note", "original"])
    rows = rows.astype(object).where(rows.notna(), None)
    return [
        [
            Edit(
                row.layer,
                row.review,
                row.geometry,
                row.original and shapely.from_wkb(row.original),
                row["class"],
                row.note,
                row.feature_id,
            )
            for _, row in group.iterrows()
        ]
        for _, group in rows.groupby("round")
    ]
