"""Writes corrected polygons: what was drawn wins where they overlap, and whatever changed is measured again."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.drafts import Draft, Drafts
from hedgemap.audit.reviews import RECLASSIFIED, RESHAPED, Edit
from hedgemap.geometry.outlines import polygons_of
from hedgemap.geometry.partition import inside
from hedgemap.geometry.shape import compactness, woody_class
from hedgemap.geopackage.editing import delete_rows
from hedgemap.geopackage.queries import rows_near
from hedgemap.geopackage.schema import REJECTED
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M, ReadHeight
from hedgemap.settings import ShapeRule

_SLIVER_M2 = 1e-3


def vacated_ground(edits: list[Edit], drafts: list[Draft], writer: Drafts) -> list[Draft]:
    """Ground has no holes, so land that a correction leaves is unknown."""
    left = [edit.original for edit in edits if edit.layer == "ground" and edit.review in (REJECTED, RESHAPED)]
    rest = shapely.union_all(left).difference(shapely.union_all([draft.shape for draft in drafts]))
    return [writer.as_new(Draft({"class": "unknown"}, shape), shape) for shape in _solid_parts(rest)]


def write_polygons(layer: str, drafts: list[Draft], writer: Drafts, read_height: ReadHeight | None) -> None:
    target, redrawn = writer.target, [draft for draft in drafts if draft.stale]
    shapes = np.array([draft.shape for draft in redrawn], object)
    beneath = rows_near(target, layer, target.schema[layer].names, shapes, 0)
    beneath = beneath.drop([draft.row for draft in drafts], errors="ignore").to_dict("index")
    bystanders = [Draft(old, old["geometry"], row, old["geometry"], stale=False) for row, old in beneath.items()]
    finished = [piece for draft in bystanders for piece in _trimmed(layer, draft, shapes, writer) if piece.stale]
    finished += [piece for draft in drafts if not draft.stale for piece in _trimmed(layer, draft, shapes, writer)]
    for later, draft in enumerate(redrawn, start=1):
        finished += _trimmed(layer, draft, shapes[later:], writer)
    for draft in (draft for draft in finished if draft.stale):
        draft.fields = draft.fields | {"area_m2": draft.shape.area}
        if layer == "woody":
            _classify(draft, target.settings.shape)
        if layer != "ground" and read_height:
            _measure_height(draft, Grid(target.crs, PIXEL_M), read_height)
    writer.write(layer, finished)


def _solid_parts(shape: shapely.Geometry) -> list[shapely.Polygon]:
    return sorted((part for part in polygons_of(shape)[0] if part.area > _SLIVER_M2), key=lambda part: -part.area)


def _trimmed(layer: str, draft: Draft, above: np.ndarray, writer: Drafts) -> list[Draft]:
    shape, land = draft.shape, writer.target.surveyed
    rest = shape.difference(shapely.union_all(above[shapely.intersects(shape, above)]))
    if layer == "ground" and draft.stale:
        rest = rest.intersection(shapely.union_all(land[shapely.intersects(shape, land)]))
    if shape.area - rest.area < _SLIVER_M2:
        return [draft]
    if not (parts := _solid_parts(rest)):
        delete_rows(writer.target.path, layer, filter(None, [draft.row]))
        return []
    return [replace(draft, shape=parts[0], stale=True), *(writer.as_new(draft, part) for part in parts[1:])]


def _classify(draft: Draft, rule: ShapeRule) -> None:
    """By the shape rule, unless a reviewer has named the class."""
    shape, fields = draft.shape, draft.fields
    # One part of a large feature has cuts, which are no perimeter, and keeps the class of the whole.
    cuts_m = draft.original.length - fields["perimeter_m"] if draft.original and fields["perimeter_m"] else 0
    fields["perimeter_m"] = max(shape.length - cuts_m, 0)
    if cuts_m > 0.01:
        return
    # A wood that is only trimmed keeps its glades, and its disc may have lain partly beyond the survey.
    was_wood = fields["class"] == "woodland"
    body, radius_m = shapely.Polygon(shape.exterior) if was_wood else shape, rule.woodland_diameter_m / 2
    holds_disc = not body.buffer(-radius_m / (2 if was_wood and fields["truncated"] else 1)).is_empty
    area_m2, perimeter_m = np.array([shape.area]), np.array([shape.length])
    ruled = woody_class(np.array([holds_disc]), area_m2, perimeter_m, rule)[0] or "woody_patch"
    fields["class"] = draft.named or (fields["class"] if fields["review"] == RECLASSIFIED else ruled)
    fields["compactness"] = compactness(area_m2, perimeter_m)[0]


def _measure_height(draft: Draft, lattice: Grid, read_height: ReadHeight) -> None:
    grid = lattice.covering(draft.shape.bounds)
    heights = pd.Series(read_height(grid)[inside(draft.shape, grid)].clip(0), dtype=float)
    if heights.notna().any():
        draft.fields |= {"height_m": heights.mean(), "height_max_m": heights.max()}
