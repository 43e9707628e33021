"""Removes lines that only look like hedgerows or walls: chance rows of bushes, threads through scrub, crops, fences."""

import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.clumps import Clumps
from hedgemap.geometry.lines.graph import Graph, Path
from hedgemap.geometry.lines.places import Lookup, as_xy, spans, unit
from hedgemap.settings import Hedgerows

_LEAST_COVER = 0.3
_LEAST_WALL_COVER, _FENCE_GAPS = 2 / 3, 3
_BESIDE_M, _MOST_COVER_BESIDE = 12, 0.25
_ORCHARD_REACH_M, _LEAST_ORCHARD_TREE_RADIUS_M = 9, 0.7
_LONGEST_STRAY_M, _IN_LINE_M, _SCRUB_REACH_M = 80, 4, 25
_SCRUB_BUSHES_PER_M2, _LEAST_BUSH_RADIUS_M = 8e-4, 0.7
_WIDEST_ROW_SPACING_M = 11
_PROFILE_STEP_M = 0.5
_PROFILE_MIDDLE = round(2.5 * _WIDEST_ROW_SPACING_M / _PROFILE_STEP_M)
_PROFILE_OFFSETS_M = np.arange(-_PROFILE_MIDDLE, _PROFILE_MIDDLE + 1) * _PROFILE_STEP_M
_SAMPLED = np.s_[8:-8:3]


def drop_doubtful(graph: Graph, cover: Lookup, surveyed: Lookup, rule: Hedgerows) -> None:
    def is_doubtful(path: Path) -> bool:
        return _is_cut_off(path, surveyed, rule) or (_has_free_end(graph, path) and _is_mostly_gap(path, cover, rule))

    graph.drop_all([path for path in _judgeable(graph) if is_doubtful(path)])


def drop_plantings(graph: Graph, cover: Lookup, crowded: Clumps) -> None:
    """`crowded` holds the bushes of orchards and scrub."""
    orchards = KDTree(as_xy(crowded.places[crowded.radii > _LEAST_ORCHARD_TREE_RADIUS_M]))

    def is_planting(path: Path) -> bool:
        profile = cover.along(path.places[_SAMPLED], _leftward(path), _PROFILE_OFFSETS_M).mean(axis=0) / 255
        return _is_among_rows(profile) or _is_hemmed_in(path, profile) or _is_in_orchard(path, profile, orchards)

    graph.drop_all([path for path in _judgeable(graph) if is_planting(path)])


def drop_strays(graph: Graph, bushes: Clumps) -> None:
    """In scrub, some bushes line up by chance: a short line, broken or crooked, with loose ones on both sides."""
    paths = _judgeable(graph)
    if not paths:
        return
    on_lines = KDTree(as_xy(np.concatenate([path.places[::4] for path in paths])))
    apart_m = on_lines.query(as_xy(bushes.places), distance_upper_bound=_SCRUB_REACH_M)[0]
    loose = bushes.places[(apart_m > bushes.radii + 2) & np.isfinite(apart_m) & (bushes.radii > _LEAST_BUSH_RADIUS_M)]
    nearby = KDTree(as_xy(loose))

    def is_stray(path: Path) -> bool:
        chord = path.end - path.start
        is_sound = np.mean(path.radii > 0) > 0.9 and path.length_m < 1.12 * abs(chord)
        if is_sound or not _has_free_end(graph, path) or not chord or path.length_m > _LONGEST_STRAY_M:
            return False
        middle, half_m = (path.start + path.end) / 2, (abs(chord) + _SCRUB_REACH_M) / 2
        around = loose[nearby.query_ball_point((middle.real, middle.imag), np.hypot(half_m, _SCRUB_REACH_M))]
        offsets = (around - middle) / chord * abs(chord)
        aside = offsets.imag[(np.abs(offsets.real) < half_m) & (np.abs(offsets.imag) < _SCRUB_REACH_M)]
        # What lies in line with it may be the rest of a broken hedge.
        aside = aside[np.abs(aside) > _IN_LINE_M]
        least = max(_SCRUB_BUSHES_PER_M2 * 4 * half_m * _SCRUB_REACH_M, 3)
        return bool(len(aside) >= least and aside.min() < 0 < aside.max())

    graph.drop_all([path for path in paths if is_stray(path)])


def drop_fences(graph: Graph, cover: Lookup) -> None:
    """A laser meets a fence now and then, so it shows as a wall in many short pieces."""

    def is_fence(path: Path) -> bool:
        standing = cover.at(path.places) > 127
        return standing.mean() < _LEAST_WALL_COVER and len(spans(~standing)) >= _FENCE_GAPS

    graph.drop_all([path for path in _judgeable(graph) if is_fence(path)])


def _judgeable(graph: Graph) -> list[Path]:
    return [path for path in graph.paths if len(path.places) > 24]


def _leftward(path: Path) -> np.ndarray:
    return unit(path.places[16:] - path.places[:-16])[::3] * 1j


def _is_cut_off(path: Path, surveyed: Lookup, rule: Hedgerows) -> bool:
    """Of a wide strip along the edge of the data, nobody can say that it is not a wood."""
    if 2 * path.half_width_m() <= 0.8 * rule.belt_width_m:
        return False
    sides = path.places[_SAMPLED] + _leftward(path) * np.outer((1, -1), 1.3 * path.radii[_SAMPLED] + 2)
    return bool(surveyed.at(sides).all(axis=0).mean() < 0.5)


def _is_mostly_gap(path: Path, cover: Lookup, rule: Hedgerows) -> bool:
    """A few bushes line up by chance, so a short line needs more canopy than a long one."""
    standing_m = np.mean(cover.at(path.places) > 127) * path.length_m
    return bool(standing_m < _LEAST_COVER * path.length_m + 0.45 * rule.least_length_m)


def _is_in_orchard(path: Path, profile: np.ndarray, orchards: KDTree) -> bool:
    """A few touching crowns, or a broken row, with orchard trees all along it."""
    if path.length_m > 50 and profile[_PROFILE_MIDDLE] > 0.85:
        return False
    trees = orchards.query_ball_point(
        as_xy(path.places[::8]), _ORCHARD_REACH_M + path.half_width_m(), return_length=True
    )
    return bool(np.mean(trees > 0) > 0.7)


def _is_hemmed_in(path: Path, profile: np.ndarray) -> bool:
    """Whether neither side of a line is open ground."""
    clear = round((1.3 * path.half_width_m() + 1.5) / _PROFILE_STEP_M)
    beside = slice(clear, clear + round(_BESIDE_M / _PROFILE_STEP_M))
    least = min(side[beside].mean() for side in (profile[_PROFILE_MIDDLE:], profile[_PROFILE_MIDDLE::-1]))
    return bool(least > _MOST_COVER_BESIDE * profile[_PROFILE_MIDDLE])


def _is_among_rows(profile: np.ndarray) -> bool:
    """Whether the mean cover across a line shows two more ridges like its own, at a like spacing."""
    ridges = spans(profile > 0.45 * profile[_PROFILE_MIDDLE - 1 : _PROFILE_MIDDLE + 2].max())
    if len(ridges) < 3:
        return False
    centres, widths = ridges.mean(axis=1) - 0.5, ridges[:, 1] - ridges[:, 0]
    own = int(np.argmin(np.abs(centres - _PROFILE_MIDDLE)))
    for first in range(max(own - 2, 0), min(own, len(ridges) - 3) + 1):
        spacings, alike = np.diff(centres[first : first + 3]), widths[first : first + 3]
        regular = spacings.max() <= min(1.35 * spacings.min() + 1, _WIDEST_ROW_SPACING_M / _PROFILE_STEP_M)
        covers = [profile[start:stop].max() for start, stop in ridges[first : first + 3]]
        if regular and alike.max() <= 1.6 * alike.min() + 1 and min(covers) > 0.65 * max(covers):
            return True
    return False


def _has_free_end(graph: Graph, path: Path) -> bool:
    return min(graph.degree(path.start), graph.degree(path.end)) == 1
