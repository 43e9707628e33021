"""Keeps the lines that a surveyor would count, one path for each."""

import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.clumps import Clumps
from hedgemap.geometry.lines.field import Field, as_xy, unit
from hedgemap.geometry.lines.graph import STEP_M, Graph, Path
from hedgemap.geometry.lines.pruning import prune, settle_junctions
from hedgemap.settings import Hedgerows

_LEAST_COVER = 0.3
_BESIDE_M, _MOST_COVER_BESIDE = 12, 0.25
_LONGEST_LAST_GAP = 4
"""In lengths of the canopy beyond it."""
_COPSE_M = 28
_ORCHARD_REACH_M = 9
_STRAIGHT_ON = np.cos(np.radians(40))
_WIDEST_ROW_SPACING_M = 11
_PROFILE_STEP_M = 0.5
_STAIRS = 1.04
"""How much longer a path along pixels is, on average, than the line it follows."""


def prune_stubs(graph: Graph, rule: Hedgerows) -> None:
    """Remove side branches that are too short or stubby to be lines."""
    prune(graph, lambda path, fork: _shortfall(path, rule) + path.radius_at(fork) * (path.radius_at(fork) > 4))


def _shortfall(path: Path, rule: Hedgerows) -> float:
    ends_m = abs(path.end - path.start)
    length_m = max(path.length_m / _STAIRS, ends_m) if path.length_m > 1.09 * ends_m else ends_m
    return max(rule.least_length_m, rule.least_elongation * 2 * path.half_width_m()) - length_m


def trim_ends(graph: Graph) -> None:
    """A line does not end in a speck beyond a long gap, nor run on into a copse."""
    for node in graph.nodes(1, 1):
        path = graph.at[node][0]
        kept = path.leaving(node)
        while (cut := _weak_start(kept.radii)) and cut < len(kept.radii) - 2:
            kept = kept[cut:]
        if kept.start != node:
            graph.remove(path)
            graph.add(kept)


def _weak_start(radii: np.ndarray) -> int:
    solid = radii > 0
    piece = int(np.argmin(solid))
    gap = int(np.argmax(solid[piece:]))
    if gap > _LONGEST_LAST_GAP * piece + 4:
        return piece + gap
    bulges = np.flatnonzero(radii[: round(_COPSE_M / STEP_M)] > _COPSE_M / 3)
    beyond = radii[round(_COPSE_M / STEP_M) :]
    if len(bulges) and beyond.any() and radii[bulges].max() > 2.5 * (body := np.median(beyond[beyond > 0])):
        return int(bulges[-1] + np.argmax(radii[bulges[-1] :] < 1.3 * body + 0.5))
    return 0


def keep_long_lines(graph: Graph, rule: Hedgerows) -> None:
    """Drop what is short or stubby. A short link in a longer line becomes part of that line."""
    prune_stubs(graph, rule)
    for path in sorted(graph.paths, key=lambda path: round(path.length_m, 3)):
        if path in graph.paths and path.length_m < rule.least_length_m and not _straight_on(graph, path):
            graph.drop(path)
    prune_stubs(graph, rule)
    settle_junctions(graph)
    for path in sorted(graph.paths, key=lambda path: round(path.length_m, 3)):
        while path in graph.paths and _shortfall(path, rule) > 0 and (onward := _straight_on(graph, path)):
            path = graph.join(path, *onward)
    for path in list(graph.paths):
        if _shortfall(path, rule) > 0:
            graph.remove(path)


def _straight_on(graph: Graph, path: Path) -> tuple[Path, complex] | None:
    """The path that most nearly carries this one straight on, and their node."""
    options = []
    for node in {path.start, path.end} if path.start != path.end else ():
        mine = path.leaving(node).heading(0, 12)
        for other in graph.at[node]:
            if other is not path and other.start != other.end:
                straightness = -(mine * other.leaving(node).heading(0, 12).conjugate()).real
                options.append((round(straightness, 2), node.real, node.imag, other, node))
    best = max(options, key=lambda option: option[:3], default=None)
    return best[3:] if best and best[0] > _STRAIGHT_ON else None


def drop_false_lines(graph: Graph, cover: Field, surveyed: Field, rule: Hedgerows, crowded: Clumps | None) -> None:
    """Remove lines that are mostly gap, that merely thread through scrub, or that are rows of a crop.

    `crowded` holds the bushes of orchards and scrub; it is None for walls, which are never a crop.
    """
    orchards = KDTree(as_xy(crowded.places[crowded.radii > 0.7])) if crowded else None
    reach = round(2.5 * _WIDEST_ROW_SPACING_M / _PROFILE_STEP_M)
    offsets = np.arange(-reach, reach + 1) * _PROFILE_STEP_M
    false = []
    for path in graph.paths:
        if len(path.places) > 24:
            places, leftward = path.places[8:-8:3], unit(path.places[16:] - path.places[:-16])[::3] * 1j
            profile = cover.along(places, leftward, offsets).mean(axis=0)
            is_free = graph.degree(path.start) == 1 or graph.degree(path.end) == 1
            radii = path.radii[8:-8:3]
            sides = places + leftward * np.outer((1, -1), 1.3 * radii + 2)
            # Of a wide strip along the edge of the data, nobody can say that it is not a wood.
            is_cut_off = (
                2 * path.half_width_m() > rule.belt_width_m * 0.8 and surveyed.at(sides).all(axis=0).mean() < 0.5
            )
            is_crop = orchards is not None and (
                _is_among_rows(profile)
                or _is_hemmed_in(profile, path.half_width_m())
                or _is_in_orchard(path, profile, orchards)
            )
            if is_cut_off or is_crop or (is_free and _is_mostly_gap(path, cover, rule)):
                false.append(path)
    for path in false:
        graph.remove(path)
    for path in false:
        graph.heal(path.start)
        graph.heal(path.end)


def _is_mostly_gap(path: Path, cover: Field, rule: Hedgerows) -> bool:
    """A few bushes line up by chance, so a short line needs more canopy than a long one."""
    standing_m = np.mean(cover.at(path.places) > 127) * path.length_m
    return bool(standing_m < _LEAST_COVER * path.length_m + 0.45 * rule.least_length_m)


def _is_in_orchard(path: Path, profile: np.ndarray, orchards: KDTree) -> bool:
    """A few touching crowns, or a broken row, with orchard trees all along it."""
    if path.length_m > 50 and profile[len(profile) // 2] > 0.85 * 255:
        return False
    near = orchards.query_ball_point(as_xy(path.places[::8]), _ORCHARD_REACH_M + path.half_width_m())
    return bool(np.mean([len(trees) > 0 for trees in near]) > 0.7)


def _is_hemmed_in(profile: np.ndarray, half_width_m: float) -> bool:
    """Whether neither side of a line is open ground."""
    middle, near = len(profile) // 2, round((1.3 * half_width_m + 1.5) / _PROFILE_STEP_M)
    sides = (
        side[near:][: round(_BESIDE_M / _PROFILE_STEP_M)].mean() for side in (profile[middle:], profile[middle::-1])
    )
    return bool(min(sides) > _MOST_COVER_BESIDE * profile[middle])


def _is_among_rows(profile: np.ndarray) -> bool:
    """Whether the mean cover across a line shows two more ridges like its own, at a like spacing."""
    middle = len(profile) // 2
    edges = np.flatnonzero(
        np.diff(profile > 0.45 * profile[middle - 1 : middle + 2].max(), prepend=False, append=False)
    )
    starts, stops = edges[::2], edges[1::2]
    if len(starts) < 3:
        return False
    centres, widths = (starts + stops - 1) / 2, stops - starts
    own = int(np.argmin(np.abs(centres - middle)))
    for first in range(max(own - 2, 0), min(own, len(starts) - 3) + 1):
        spacings, alike = np.diff(centres[first : first + 3]), widths[first : first + 3]
        regular = spacings.max() <= min(1.35 * spacings.min() + 1, _WIDEST_ROW_SPACING_M / _PROFILE_STEP_M)
        if regular and alike.max() <= 1.6 * alike.min() + 1:
            return True
    return False
