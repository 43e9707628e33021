"""Reads what a reviewer did to an inventory, as one edit for each feature."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import shapely

from hedgemap.audit.gardens import changed_garden_rows
from hedgemap.classes import tidy
from hedgemap.errors import InputError
from hedgemap.geopackage.audit_schema import REVIEWS
from hedgemap.geopackage.originals import Original, can_tell_changes, changed_rows
from hedgemap.geopackage.queries import rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import (
    ACCEPTED,
    AMONG_BUILDINGS,
    REJECTED,
    REVIEWED,
    SIBLINGS,
    SIGNATURE,
    SURVEY_CONDITION,
    SURVEY_TYPE,
    Layer,
    classes_of,
)

DRAWN, RESHAPED, RECLASSIFIED = "drawn", "reshaped", "reclassified"
ANSWERED = "verdict <> '' OR note <> ''"
SIGNED = [one.name for one in SIGNATURE]
SURVEYED = [SURVEY_TYPE.name, SURVEY_CONDITION.name]
_OVERRULED = f"lower(trim(verdict)) NOT IN ('', '{ACCEPTED}')"
_SAME_M = 1e-6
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
    among_buildings: bool | None = None
    """Whether it is a garden hedge, if the reviewer has settled that."""
    reviewer: str | None = None
    reviewed_at: str | None = None
    mapped_as: str | None = None
    """The class that the feature had before."""
    surveyed: dict[str, str] = field(default_factory=dict)
    """What a field survey found, by column."""

    def target(self, schema: dict[str, Layer]) -> str:
        """The layer in which it ends up."""
        sibling = SIBLINGS.get(self.layer)
        return sibling if sibling and self.named in classes_of(schema[sibling]) else self.layer


def has_waiting_edits(source: Inventory) -> bool:
    """Whether a reviewer has done anything that `audit apply` has yet to act on."""
    if source.is_folder:
        return False
    for layer in (source.schema[name] for name in REVIEWED if name in source.layers):
        if can_tell_changes(source.path, layer, columns := source.columns(layer.name)):
            if changed_rows(source.path, layer) or (AMONG_BUILDINGS in layer.names and changed_garden_rows(source)):
                return True
        elif "verdict" in columns and len(source.read(layer.name, ["verdict"], where=_OVERRULED)):
            return True
    return len(source.read("queue", ["verdict", "note"], where=ANSWERED)) > 0


def read_edits(source: Inventory) -> list[Edit]:
    queued = source.read("queue", ["layer", "feature_id", "verdict", "note", *SIGNED], where=ANSWERED)
    edits = []
    for layer in (source.schema[name] for name in REVIEWED if name in source.layers):
        source.columns(layer.name, layer.names)
        changes = changed_rows(source.path, layer)
        gardens = changed_garden_rows(source) if AMONG_BUILDINGS in layer.names else set()
        by_row = {was.row: was for was in changes if was.row is not None}
        asked = queued[queued.layer == layer.name].drop_duplicates("feature_id").set_index("feature_id")
        wanted = {"rowid": by_row.keys() | gardens, "feature_id": asked.index}
        rows = pd.concat(rows_where(source, layer.name, key, values, layer.names) for key, values in wanted.items())
        for number, row in rows[~rows.index.duplicated()].iterrows():
            was = by_row.get(number) or Original(number, row.feature_id, row.get(layer.styled_by), row.geometry)
            forms = [row, asked.loc[row.feature_id]] if row.feature_id in asked.index else [row]
            try:
                edit = _edit(source, layer, was, row, forms)
            except InputError as error:
                name = _text(row.feature_id) or f"row {number}"
                raise InputError(f"In {source.location}, {layer.name} {name} {error}") from None
            edits.append(_with_garden_status(edit, row, number in gardens))
        # Deleted rows, and those whose shape was deleted or has collapsed.
        edits += [
            Edit(layer.name, REJECTED, was.shape or shapely.Point(), was.shape, feature_id=was.feature_id, row=was.row)
            for was in changes
            if was.row not in rows.index
        ]
    return edits


def _edit(source: Inventory, layer: Layer, was: Original, row: pd.Series, forms: list[pd.Series]) -> Edit:
    """`forms` are where the reviewer may have written: the row itself, and its place in the queue."""
    if shapely.get_dimensions(row.geometry) != _DIMENSIONS[layer.geometry]:
        raise InputError(f"is a {row.geometry.geom_type}. Draw it in a layer of that kind.")
    mapped = _text(row.get(layer.styled_by)) if layer.styled_by else classes_of(layer)[0]
    verdict = _verdict(layer, forms, retyped=mapped if layer.styled_by and mapped != was.named else None)
    named = None if verdict in (None, ACCEPTED, REJECTED) else verdict
    review: str | None
    if verdict == REJECTED:
        review = REJECTED
    elif was.shape is None:
        review = DRAWN
    elif not (was.shape.equals_exact(row.geometry, _SAME_M) or was.shape.equals(row.geometry)):
        keeps_class = layer.name == "ground" or row.review == RECLASSIFIED
        review, named = RESHAPED, named or (mapped if keeps_class else None)
    else:
        review = verdict and (ACCEPTED if named in (None, was.named or mapped) else RECLASSIFIED)
        named = named or mapped
    if layer.name == "ground" and review == DRAWN and not named:
        raise InputError("was drawn but has no class. Give it one as its verdict.")
    note = joined_notes(_text(form.note) for form in forms)
    signed = {name: _text(forms[-1][name]) for name in SIGNED}
    edit = Edit(layer.name, review, row.geometry, was.shape, named, note, _text(row.feature_id), was.row)
    edit = replace(edit, mapped_as=was.named, **signed)  # type: ignore[arg-type]
    if (target := edit.target(source.schema)) not in source.layers:
        raise InputError(f"has the verdict {named}, but the inventory has no {target} layer. Reject it instead.")
    return edit


def _with_garden_status(edit: Edit, row: pd.Series, is_changed: bool) -> Edit:
    """Marking or unmarking a garden hedge reclassifies it. One that was drawn is as the reviewer left it."""
    value = row.get(AMONG_BUILDINGS)
    if edit.review == REJECTED or not (is_changed or (edit.review == DRAWN and pd.notna(value))):
        return edit
    review = RECLASSIFIED if edit.review in (None, ACCEPTED) else edit.review
    return replace(edit, review=review, among_buildings=bool(pd.notna(value) and value))


def _verdict(layer: Layer, forms: list[pd.Series], retyped: str | None) -> str | None:
    """A class that was `retyped` in its own column, past the form, counts as a verdict."""
    verdicts = {tidy(text) for form in forms if (text := _text(form.verdict))}
    if len(verdicts) > 1:
        raise InputError(f"is {' and '.join(sorted(verdicts))}: its verdict in the queue differs. Clear one.")
    if retyped and verdicts <= {ACCEPTED} and layer.name != "trees" and retyped != "unknown":
        verdicts = {tidy(retyped)}
    choices = layer.fields[layer.names.index("verdict")].choices
    if not verdicts <= set(choices):
        raise InputError(f"has the verdict {min(verdicts)!r}. Choose from {', '.join(choices)}.")
    return min(verdicts, default=None)


def _text(value: object) -> str | None:
    return None if pd.isna(value) or not str(value).strip() else str(value)


def joined_notes(notes: Iterable[str | None]) -> str | None:
    """Every note once, each on lines of its own."""
    whole = ""
    for note in filter(None, notes):
        if f"\n{note}\n" not in f"\n{whole}\n":
            whole = note if not whole or f"\n{whole}\n" in f"\n{note}\n" else f"{whole}\n{note}"
    return whole or None


def field_survey(source: Inventory) -> list[Edit]:
    """What a survey on the ground found, as edits that change nothing else."""
    present = [name for name in SURVEYED if name in source.columns("hedgerows")]
    where = " OR ".join(f"{name} <> ''" for name in present)
    rows = source.read("hedgerows", [*present, "verdict"], where=where) if present else pd.DataFrame()
    return [
        Edit("hedgerows", None, row.geometry, None, vouched=False, surveyed=row[present].dropna().to_dict())
        for _, row in rows.iterrows()
        if tidy(_text(row.verdict) or "") != REJECTED
    ]


def as_rows(edits: list[Edit], round_number: int) -> pd.DataFrame:
    """The rows that log a reviewer's edits in the `reviews` layer."""
    return pd.DataFrame(
        {
            "round": round_number,
            **{
                name: getattr(edit, name)
                for name in ("layer", "feature_id", "review", "note", AMONG_BUILDINGS, *SIGNED)
            },
            "class": edit.named,
            "original": edit.original and edit.original.wkb,
            "geometry": edit.shape,
        }
        for edit in edits
        if edit.vouched and not edit.shape.is_empty
    )


def logged_edits(source: Inventory, bounds: Sequence[float] | None = None) -> pd.DataFrame:
    """Each `edit` in the `reviews` layer, and its `round`, by its row there."""
    rows = source.read("reviews", REVIEWS.names, bounds).sort_index()
    edits = []
    for row in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        original = row["original"] and shapely.from_wkb(row["original"])
        said = row["class"], row["note"], row["feature_id"]
        in_garden = None if row[AMONG_BUILDINGS] is None else bool(row[AMONG_BUILDINGS])
        edit = Edit(row["layer"], row["review"], row["geometry"], original, *said, among_buildings=in_garden)
        edits.append(replace(edit, **{name: row[name] for name in SIGNED}))
    return rows[["round"]].assign(edit=pd.Series(edits, rows.index, object))


def in_rounds(logged: pd.DataFrame) -> list[list[Edit]]:
    return [list(edits) for _, edits in logged.groupby("round").edit]


def count_edits(edits: Iterable[Edit]) -> dict[str, int]:
    """How many edits are of each sort. One that was withheld as a conflict, and has no note, says nothing."""
    sorts = (edit.review or (edit.surveyed and "surveyed") or (edit.note and "noted") for edit in edits)
    return dict(Counter(str(sort) for sort in sorts if sort))
