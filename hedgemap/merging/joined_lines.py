"""Makes whole the hedgerows and walls that meet at a join."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from hedgemap.audit.carrying import LEAST_STRETCH_M
from hedgemap.audit.corrected_lines import write_walls
from hedgemap.audit.correcting import rewrite_hedgerows
from hedgemap.audit.drafts import Draft
from hedgemap.audit.recutting import absorb, reshape
from hedgemap.audit.reviews import DRAWN, RESHAPED, logged_edits
from hedgemap.geometry.lines.bridging import HEADING_M, WIDEST_OBSTACLE_M, facing_ends
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.lines.places import as_xy, spans, unit
from hedgemap.geometry.matching import alongside
from hedgemap.geopackage.queries import rows_near
from hedgemap.geopackage.schema import REJECTED
from hedgemap.land import PIXEL_M
from hedgemap.measure.topology import MEETS_M, as_places, as_shapes, ends_of
from hedgemap.merging.join import Join, parts_like
from hedgemap.sources.areas import ON_OUTLINE_M


def join_walls(join: Join) -> None:
    drafts = _without_doubles("walls", join.drafts("walls", join.target.settings.hedgerows.longest_gap_m), join)
    drafts = [draft for draft in _linked("walls", drafts, join) if draft.stale or draft.fields["truncated"]]
    edge = join.data_edge(_shapes(drafts), MEETS_M)
    for draft in drafts:
        draft.fields["truncated"] = bool(draft.shape.boundary.dwithin(edge, MEETS_M))
    write_walls(drafts, join.writer, None)


def join_hedgerows(join: Join, new_woods: shapely.Geometry) -> list[shapely.Geometry]:
    """Returns the old and the new shapes of those that changed."""
    rule = join.target.settings.hedgerows
    found = join.drafts("hedgerows", max(rule.longest_gap_m, join.woodland_reach_m))
    before = [(draft.fields["feature_id"], draft.shape) for draft in found]
    drafts = [piece for draft in found for piece in _outside(new_woods, draft, join)]
    drafts = _without_doubles("hedgerows", drafts, join)
    former = [shape for name, shape in before if name not in _unchanged(drafts)]
    drafts = _linked("hedgerows", drafts, join)
    _follow_stubs(drafts, join)
    former_ids = {name for name, _ in before} - _unchanged(drafts)
    stale = [draft for draft in drafts if draft.stale]
    return rewrite_hedgerows(stale, former, former_ids, np.empty(0, object), join.writer, None)


def _unchanged(drafts: list[Draft]) -> set[str]:
    return {draft.fields["feature_id"] for draft in drafts if not draft.stale}


def _shapes(drafts: list[Draft]) -> np.ndarray:
    return np.array([draft.shape for draft in drafts], object)


def _outside(woods: shapely.Geometry, draft: Draft, join: Join) -> list[Draft]:
    """What is left of a hedgerow outside some woods. A scrap beside one was only its edge."""
    if (draft.shape & woods).length < MEETS_M:
        return [draft]
    least_m = join.target.settings.hedgerows.least_length_m / 2
    return _in_pieces("hedgerows", draft, parts_like(draft.shape, draft.shape - woods, least_m), join)


def _in_pieces(layer: str, draft: Draft, shapes: list[shapely.Geometry], join: Join) -> list[Draft]:
    if not shapes:
        join.remove(layer, [draft])
        return []
    reshape(draft, shapes[0])
    return [draft, *(join.piece_of(layer, draft, shape) for shape in shapes[1:])]


def _without_doubles(layer: str, drafts: list[Draft], join: Join) -> list[Draft]:
    """A line that lies along the join may have been mapped from both sides. The earlier one stands."""
    later = [draft for draft in drafts if join.is_later(layer, draft)]
    kept = [draft for draft in drafts if not join.is_later(layer, draft)]
    if not (later and kept):
        return drafts
    samples, earlier = LineSamples(_shapes(later)), LineSamples(_shapes(kept))
    twin = alongside(samples, earlier, MEETS_M)
    apart_m = pd.Series(np.abs(samples.place - earlier.place[twin])).groupby(samples.runs(twin >= 0)).transform("mean")
    # Two arms of a sharp junction also run side by side for a while, but ever farther apart.
    doubled = (twin >= 0) & ((samples.run_length_m(twin >= 0) >= LEAST_STRETCH_M) | (apart_m.to_numpy() < PIXEL_M))
    stretches, first = samples.stretches(doubled, ~doubled)
    for number, draft in enumerate(later):
        twins = earlier.owner[twin[doubled & (samples.owner == number)]]
        if not len(twins):
            kept.append(draft)
            continue
        own = stretches[samples.owner[first] == number]
        rest = sorted(own[shapely.length(own) > MEETS_M], key=lambda shape: -shape.length)
        if not rest:
            double = kept[np.bincount(twins).argmax()]
            reshape(double, double.shape)
            join.share_out(layer, [double, draft])
        kept += _in_pieces(layer, draft, rest, join)
    return kept


class _Ends:
    """Both ends of each of some lines, so that end `n` belongs to line `n // 2`."""

    def __init__(self, layer: str, drafts: list[Draft], join: Join) -> None:
        shapes = _shapes(drafts)
        self.places = ends_of([as_places(shape) for shape in shapes])
        inward_m = np.column_stack([np.minimum(shapely.length(shapes), HEADING_M)] * 2) * [1, -1]
        inward_m[:, 1] += shapely.length(shapes)
        self.headings = unit(
            self.places - as_places(shapely.line_interpolate_point(shapes.repeat(2), inward_m.ravel()))
        )
        points = shapely.points(as_xy(self.places))
        nodes = rows_near(join.target, "nodes", ["kind"], points if layer == "hedgerows" else [], PIXEL_M)
        end, node = shapely.STRtree(nodes.geometry.to_numpy()).query_nearest(points, PIXEL_M, all_matches=False)
        kinds = np.full(len(points), "data_edge", object)
        kinds[end] = nodes.kind.to_numpy()[node]
        # Walls have no nodes, but those of one side that meet share an end.
        sides = np.repeat([join.is_later(layer, draft) for draft in drafts], 2)
        kinds[pd.DataFrame({"place": self.places, "side": sides}).duplicated(keep=False)] = "junction"
        self.is_free = kinds != "junction"
        self.is_severed = (kinds == "data_edge") & shapely.dwithin(points, join.line, ON_OUTLINE_M + MEETS_M)
        """Whether the line stops only because its block did."""


def _linked(layer: str, drafts: list[Draft], join: Join) -> list[Draft]:
    """Join ends that meet at the join, or point at each other across it. The nearest go first."""
    if not drafts:
        return []
    ends = _Ends(layer, drafts, join)
    meeting = KDTree(as_xy(ends.places)).query_pairs(MEETS_M, output_type="ndarray")
    facing = facing_ends(ends.places, ends.headings, join.target.settings.hedgerows.longest_gap_m)
    links = shapely.linestrings(as_xy(ends.places[facing].ravel()).reshape(-1, 2, 2))
    across = shapely.dwithin(links, join.line, PIXEL_M)
    across[across] = ~_are_barred(links[across], join)
    pairs = np.concatenate([meeting[ends.is_severed[meeting].any(axis=1)], facing[across]])
    pairs = pairs[ends.is_free[pairs].all(axis=1)]

    owners, used = np.arange(len(ends.places)) // 2, set[int]()
    for pair in pairs[np.argsort(np.abs(np.diff(ends.places[pairs])[:, 0]), kind="stable")]:
        kept, other = sorted(owners[pair], key=lambda number: -drafts[number].shape.length)
        line = drafts[kept].shape
        if used & set(pair) or (kept == other and line.length < 4 * max(abs(np.diff(ends.places[pair])[0]), MEETS_M)):
            continue
        used |= set(pair)
        if kept == other:
            reshape(drafts[kept], shapely.LineString([*line.coords, line.coords[0]]))
            continue
        tips = ends.places[pair if owners[pair[0]] == kept else pair[::-1]]
        absorb(drafts[kept], drafts[other], *tips)
        join.share_out(layer, [drafts[kept], drafts[other]])
        owners[owners == other] = kept
    join.remove(layer, [draft for number, draft in enumerate(drafts) if number not in owners])
    return [draft for number, draft in enumerate(drafts) if number in owners]


def _are_barred(links: np.ndarray, join: Join) -> np.ndarray:
    """A gap cannot be a wood, building, road or water."""
    obstacles = []
    for layer, classes in (("woody", ["woodland"]), ("ground", ["sealed", "water"]), ("buildings", None)):
        rows = rows_near(join.target, layer, ["class"] if classes else [], links, 0)
        obstacles += list(rows.geometry[rows["class"].isin(classes)] if classes else rows.geometry)
    return shapely.length(shapely.intersection(links, shapely.union_all(obstacles))) >= WIDEST_OBSTACLE_M


def _follow_stubs(drafts: list[Draft], join: Join) -> None:
    """A stub beyond the join was too short for its own block to call a hedgerow. Follow its canopy to its end."""
    if not drafts:
        return
    ends, rule = _Ends("hedgerows", drafts, join), join.target.settings.hedgerows
    tips = ends.places + ends.headings * (rule.least_length_m + rule.longest_gap_m)
    rays = as_shapes(list(np.column_stack([ends.places, tips])))
    faces_join = ends.is_free & shapely.intersects(rays, join.line) & join.is_blind
    # A line that runs along the join was not cut by it.
    behind = shapely.points(as_xy(ends.places - ends.headings * HEADING_M))
    for end in np.flatnonzero((ends.is_severed | faces_join) & ~shapely.dwithin(behind, join.line, ON_OUTLINE_M)):
        draft, start = drafts[end // 2], ends.places[end]
        met = as_places(shapely.intersection(rays[end], [one.shape for one in drafts if one is not draft]))
        clear_m = np.min(np.abs(met - start), initial=rays[end].length)
        tip = _end_of_canopy(start + ends.headings[end] * np.arange(0, clear_m + PIXEL_M / 2, PIXEL_M), join)
        step = as_shapes([np.array([start, tip])])[0]
        is_wanted = ends.is_severed[end] or step.intersects(join.line)
        is_settled = draft.shape.is_closed or draft.fields["review"] in (DRAWN, RESHAPED)
        if is_wanted and step.length > 2 * PIXEL_M and not is_settled and not _was_rejected(step, join):
            line = as_places(draft.shape)
            reshape(draft, as_shapes([np.append(line, tip) if end % 2 else np.append(tip, line)])[0])


def _was_rejected(line: shapely.LineString, join: Join) -> bool:
    """A hedgerow that a reviewer has taken away leaves its canopy behind."""
    logged = logged_edits(join.target, line.buffer(MEETS_M).bounds).edit
    gone = [edit.original for edit in logged if edit.layer == "hedgerows" and edit.review in (REJECTED, RESHAPED)]
    return bool(shapely.dwithin(gone, line.centroid, MEETS_M).any())


def _end_of_canopy(places: np.ndarray, join: Join) -> complex:
    """The last of some places, a pixel apart, to which a hedge runs. A crown beyond a gap is no hedge."""
    points, last = shapely.points(as_xy(places)), 0
    woody = rows_near(join.target, "woody", ["class"], points, PIXEL_M)
    canopy = shapely.union_all(woody.geometry[woody["class"] != "woodland"].to_numpy())
    for first, stop in spans(shapely.dwithin(points, canopy, PIXEL_M / 2)):
        gap_m, stretch_m = (first - last) * PIXEL_M, (stop - first) * PIXEL_M
        is_gap = gap_m < join.target.settings.hedgerows.longest_gap_m and stretch_m >= LEAST_STRETCH_M
        if gap_m > MEETS_M and (not is_gap or _are_barred(as_shapes([places[[last, first]]]), join)[0]):
            break
        last = stop - 1
    return complex(places[last])
