"""Makes whole the polygons that meet at a join, and classes them again."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.corrected_land import neighbourhoods, shapes_on
from hedgemap.audit.drafts import Draft
from hedgemap.audit.reviews import RECLASSIFIED
from hedgemap.geometry.canopy import woodland_zones
from hedgemap.geometry.outlines import fill_pinholes, polygons_of, trace
from hedgemap.geometry.partition import inside
from hedgemap.geometry.seams import components
from hedgemap.geometry.shape import compactness, woody_class
from hedgemap.geometry.woodland import find_woodland, halo_m
from hedgemap.geopackage.queries import rows_near
from hedgemap.land import PIXEL_M
from hedgemap.measure.polygon_stitching import WIDEST_WHOLE_M
from hedgemap.merging.join import Join, closed, parts_like
from hedgemap.merging.tables import read_values, rows_by_id, write_values

_HAIR_M = 1e-4
"""Two pieces that were cut along one slanting line touch to within this."""
_LEAST_CONTACT_M = 0.05
_TRUNCATED_M = 2 * PIXEL_M


@dataclass
class _Piece:
    draft: Draft
    is_later: bool
    sort: str | None
    """Only pieces of one sort unite."""
    is_part: bool
    """Whether its feature has other rows."""
    is_resorted: bool = False


def join_polygons(layer: str, join: Join) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Returns the canopy that has become woodland, and that which has ceased to be."""
    if not (drafts := join.drafts(layer, PIXEL_M)):
        return shapely.Polygon(), shapely.Polygon()
    rows = rows_by_id(join.target.path, layer, (draft.fields["feature_id"] for draft in drafts))
    pieces = [
        _Piece(draft, join.is_later(layer, draft), _sort(layer, draft), len(rows[draft.fields["feature_id"]]) > 1)
        for draft in drafts
    ]
    if layer != "ground":
        _close_cracks(pieces, join)
    cores = shapely.Polygon()
    if layer == "woody":
        woods, cores, judged = _find_woods(pieces, join)
        pieces = [part for piece in pieces for part in _resorted(piece, woods, judged, join)]
    resorted = [piece for piece in pieces if piece.is_resorted]
    gained, lost = ([piece.draft.shape for piece in resorted if piece.sort == sort] for sort in ("woodland", None))

    edge = join.data_edge(_shapes(pieces), _TRUNCATED_M)
    finished, wide = [], []
    for group in _touching(pieces):
        drafts = sorted((piece.draft for piece in group), key=lambda draft: -draft.shape.area)
        # A bush beside a wood can lie in its zone without joining it.
        is_wood = any(p.sort == "woodland" and (not p.is_resorted or p.draft.shape.intersects(cores)) for p in group)
        west, south, east, north = shapely.total_bounds(_shapes(group))
        if max(east - west, north - south) > WIDEST_WHOLE_M or any(piece.is_part for piece in group):
            wide.append((drafts, is_wood))
            finished += drafts
        else:
            finished.append(whole := _united(layer, drafts, is_wood, join))
            whole.fields["truncated"] = bool(whole.shape.dwithin(edge, _TRUNCATED_M))
    join.writer.write(layer, finished)
    for drafts, is_wood in wide:
        _unite_parts(layer, drafts, is_wood, join)
    return shapely.union_all(gained), shapely.union_all(lost)


def _sort(layer: str, draft: Draft) -> str | None:
    named = draft.fields.get("class")
    return named if layer == "ground" or named == "woodland" else None


def _shapes(pieces: list[_Piece]) -> np.ndarray:
    return np.array([piece.draft.shape for piece in pieces], object)


def _close_cracks(pieces: list[_Piece], join: Join) -> None:
    """An outline that was traced at the edge of its data stops up to a pixel short. The larger side fills the crack."""
    ends = shapely.intersection(_shapes(pieces), join.line.buffer(4 * PIXEL_M))
    cover, tree = shapely.union_all(ends), shapely.STRtree(ends)
    for crack in polygons_of((closed(cover, PIXEL_M) & join.line.buffer(PIXEL_M)) - cover)[0]:
        beside = [pieces[number] for number in tree.query(crack, "dwithin", _HAIR_M)]
        if len({piece.is_later for piece in beside}) == 2:
            draft = max((piece.draft for piece in beside), key=lambda draft: draft.shape.area)
            draft.shape, draft.stale = _welded([draft.shape, crack]), True


def _welded(shapes: list[shapely.Geometry]) -> shapely.Polygon:
    first, second = shapely.STRtree(shapes).query(shapes, "dwithin", _HAIR_M)
    whole = shapely.union_all(shapes)
    if len(polygons_of(whole)[0]) > 1:
        contacts = [_contact(shapes[a], shapes[b]) for a, b in zip(first, second, strict=True) if a < b]
        whole = shapely.union_all([whole, *contacts])
    body = max(polygons_of(whole)[0], key=lambda part: part.area)
    return shapely.Polygon(
        body.exterior, [ring for ring in body.interiors if shapely.Polygon(ring).area > _HAIR_M * ring.length]
    )


def _contact(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    """A strip, two hairs wide, along the edge that two polygons share."""
    box = first.envelope.buffer(1, join_style="mitre") & second.envelope.buffer(1, join_style="mitre")
    return shapely.intersection_all(shapely.buffer([first & box, second & box], _HAIR_M, join_style="mitre"))


def _contact_m(first: shapely.Geometry, second: shapely.Geometry) -> float:
    return _contact(first, second).length / 2


def _find_woods(pieces: list[_Piece], join: Join) -> tuple[shapely.Geometry, ...]:
    """Woodland by the shape rule, now that both sides are seen; the land that its discs cover; and the land judged."""
    rule = join.target.settings.shape
    woods, cores = list[shapely.Geometry](), list[shapely.Geometry]()
    judged = shapely.buffer(join.stretches, join.woodland_reach_m)
    for group, grid in neighbourhoods(judged, join.target.crs):
        grid = grid.padded(halo_m(rule) - join.woodland_reach_m)
        canopy = inside(np.append(shapes_on(join.target, "woody", grid), _shapes(pieces)), grid)
        found, own = find_woodland(canopy, PIXEL_M, rule), shapely.union_all(judged[group])
        for shapes, mask in ((woods, woodland_zones(found.whole, canopy) > 0), (cores, found.core)):
            shapes += list(shapely.intersection(trace(mask * np.uint8(255), grid, 127.5), own))
    return shapely.union_all(woods), shapely.union_all(cores), shapely.union_all(judged)


def _resorted(piece: _Piece, woods: shapely.Geometry, judged: shapely.Geometry, join: Join) -> list[_Piece]:
    """A block that saw nothing beyond its edge took a strip of a wood for a belt, and a hedge's stub for a wood's."""
    draft = piece.draft
    shape = draft.shape
    was_wood = piece.sort == "woodland"
    if draft.fields["review"] == RECLASSIFIED or not shape.intersects(woods):
        return [piece]
    parts = parts_like(shape, (shape & judged) - woods if was_wood else shape & woods)
    # Outlines that were generalised differ from pixels by slivers, which mean nothing.
    parts = [part for part in parts if part.dwithin(join.line, PIXEL_M) and _is_broad(part, shape)]
    if any(part.dwithin(judged.boundary, _HAIR_M) for part in parts):
        # The join cannot have changed canopy so far from it: this is a wood that is too small to count as one.
        parts = [] if was_wood else [shape]
    if not parts:
        return [piece]
    rest = [part for part in parts_like(shape, shape - shapely.union_all(parts)) if _is_broad(part, shape)]
    parts = [part for part in parts_like(shape, shape - shapely.MultiPolygon(rest)) if _is_broad(part, shape)]
    first, *others = *rest, *parts
    drafts = [draft, *(join.piece_of("woody", draft, part) for part in others)]
    draft.shape, draft.stale = first, True
    if piece.is_part and not rest:
        join.rename(draft)
    sorts = [piece.sort] * len(rest) + [None if was_wood else "woodland"] * len(parts)
    return [
        _Piece(one, piece.is_later, sort, piece.is_part and one is draft and bool(rest), sort != piece.sort)
        for one, sort in zip(drafts, sorts, strict=True)
    ]


def _is_broad(part: shapely.Geometry, whole: shapely.Geometry) -> bool:
    return part.area > whole.area / 2 or not part.buffer(-PIXEL_M).is_empty


def _touching(pieces: list[_Piece]) -> list[list[_Piece]]:
    """The pieces of each feature."""
    shapes, firsts = _shapes(pieces), dict[str, int]()
    pairs = [(n, firsts.setdefault(piece.draft.fields["feature_id"], n)) for n, piece in enumerate(pieces)]
    for first, second in shapely.STRtree(shapes).query(shapes, "dwithin", _HAIR_M).T:
        one, other = pieces[first], pieces[second]
        newly_met = one.is_later != other.is_later or one.is_resorted or other.is_resorted
        may_unite = first < second and newly_met and one.sort == other.sort
        if may_unite and _contact_m(shapes[first], shapes[second]) >= _LEAST_CONTACT_M:
            pairs.append((first, second))
    labels = components(len(pieces), *np.array(pairs).T)
    return [[pieces[number] for number in group] for group in pd.Series(labels).groupby(labels).indices.values()]


def _united(layer: str, drafts: list[Draft], is_wood: bool, join: Join) -> Draft:
    """One row for the pieces of a feature, largest first."""
    kept = drafts[0]
    if len(drafts) > 1:
        kept.fields |= _pooled(drafts)
        whole = _welded([draft.shape for draft in drafts])
        kept.shape = whole if layer == "ground" else fill_pinholes(np.array([whole]))[0]
        join.share_out(layer, drafts)
        join.remove(layer, drafts[1:])
    elif not kept.stale:
        return kept
    kept.fields |= {"area_m2": kept.shape.area, "perimeter_m": kept.shape.length, "part": 1}
    if layer == "woody":
        kept.fields |= _classed(kept, is_wood, kept.shape.area, kept.shape.length, join)
    return kept


def _pooled(drafts: list[Draft]) -> dict[str, object]:
    """The measures that came from rasters."""
    rows = pd.DataFrame([draft.fields | {"weight": draft.shape.area} for draft in drafts])
    pooled: dict[str, object] = {}
    for name in {"height_m", "confidence", "height_max_m", "growth"} & set(rows.dropna(axis=1, how="all")):
        known = rows.dropna(subset=name)
        if name == "growth":
            pooled[name] = known.groupby(name).weight.sum().idxmax()
        else:
            pooled[name] = (
                known[name].max() if name == "height_max_m" else np.average(known[name], weights=known.weight)
            )
    return pooled


def _classed(draft: Draft, is_wood: bool, area_m2: float, perimeter_m: float, join: Join) -> dict[str, object]:
    sizes = np.array([area_m2]), np.array([perimeter_m])
    named = woody_class(np.array([is_wood]), *sizes, join.target.settings.shape)[0] or "woody_patch"
    named = draft.fields["class"] if draft.fields["review"] == RECLASSIFIED else str(named)
    return {"class": named, "compactness": float(compactness(*sizes)[0])}


def _unite_parts(layer: str, drafts: list[Draft], is_wood: bool, join: Join) -> None:
    """A feature too wide to hold whole keeps its rows as parts. The shapes of those far from the join are not read."""
    ids = {draft.fields["feature_id"] for draft in drafts}
    shapes = [draft.shape for draft in drafts]
    around = rows_near(join.target, layer, ["feature_id"], shapes, _HAIR_M).loc[lambda rows: rows.feature_id.isin(ids)]
    kin = around.geometry.to_dict() | {draft.row: draft.shape for draft in drafts}
    for draft in drafts:
        others = [shape for row, shape in kin.items() if row != draft.row and shape.dwithin(draft.shape, _HAIR_M)]
        cuts_m = sum(_contact_m(draft.shape, other) for other in others)
        draft.fields |= {"area_m2": draft.shape.area, "perimeter_m": draft.shape.length - cuts_m}
    join.share_out(layer, drafts)
    join.writer.write(layer, drafts)
    rows = sorted(chain.from_iterable(rows_by_id(join.target.path, layer, ids).values()))
    parts = pd.DataFrame(read_values(join.target.path, layer, ["area_m2", "perimeter_m", "truncated"], rows).values())
    shared = {"feature_id": drafts[0].fields["feature_id"]}
    if layer != "ground":
        shared["truncated"] = bool(parts.truncated.any())
    if layer == "woody":
        shared |= _classed(drafts[0], is_wood, parts.area_m2.sum(), parts.perimeter_m.sum(), join)
    write_values(join.target.path, layer, {row: shared | {"part": part} for part, row in enumerate(rows, start=1)})
