"""Joins free ends to each other across gaps, and to the lines that they all but touch."""

from collections import defaultdict

import numpy as np
from scipy.spatial import KDTree

from hedgemap.classes import BAND_M
from hedgemap.geometry.lines.graph import STEP_M, Graph, Path, straight
from hedgemap.geometry.lines.places import Lookup, as_xy, unit

WIDEST_OBSTACLE_M, _WIDEST_RADIUS_M = 3, 8
_LEAST_CROSSING = np.sin(np.radians(20))
HEADING_M, _HEADING_ERROR = 20, 0.15
"""The length over which an end's direction is judged, and how far out that may be, in radians."""


def is_barred(barred: Lookup, start: complex, end: complex) -> bool:
    return bool(barred.at(straight(start, end).places[2:-2]).sum() * STEP_M >= WIDEST_OBSTACLE_M)


def facing_ends(tips: np.ndarray, headings: np.ndarray, longest_gap_m: float) -> np.ndarray:
    """Pairs of the numbers of ends that point at each other across less than the longest gap, nearest first."""
    pairs = KDTree(as_xy(tips)).query_pairs(longest_gap_m, output_type="ndarray")
    steps = np.diff(tips[pairs])
    ahead = steps * [1, -1] * headings[pairs].conj()
    in_line = ((ahead.real > -BAND_M) & (np.abs(ahead.imag) < BAND_M + _HEADING_ERROR * ahead.real)).all(axis=1)
    return pairs[in_line][np.argsort(np.abs(steps[in_line, 0]).round(3), kind="stable")]


def bridge_ends(graph: Graph, barred: Lookup, longest_gap_m: float) -> None:
    """Ends that face each other are one line."""
    ends = list(graph.free_ends())
    tips, headings = np.array([(end.start, -end.heading(0, HEADING_M)) for end in ends], complex).reshape(-1, 2).T
    for first, second in facing_ends(tips, headings, longest_gap_m):
        mine, theirs = ends[first], ends[second]
        is_open = graph.degree(mine.start) == graph.degree(theirs.start) == 1 and mine.end != theirs.start
        # Scraps do not vouch for a gap that is longer than they are.
        if (
            is_open
            and abs(theirs.start - mine.start) < mine.length_m + theirs.length_m
            and not is_barred(barred, mine.start, theirs.start)
        ):
            graph.add(straight(mine.start, theirs.start))
            graph.heal(mine.start)
            graph.heal(theirs.start)


def join_sides(graph: Graph, barred: Lookup, reach_m: float) -> None:
    """An end joins a line whose cover lies within reach ahead of it, making a junction."""
    paths, ends = list(graph.paths), list(graph.free_ends())
    if not ends:
        return
    places, radii = (np.concatenate([getattr(path, name) for path in paths]) for name in ("places", "radii"))
    headings = np.concatenate([unit(np.gradient(path.places)) for path in paths])
    starts = np.cumsum([0, *(len(path.places) for path in paths)])
    tree, cuts = KDTree(as_xy(places)), defaultdict[Path, list[int]](list)
    for end in ends:
        near = np.array(
            tree.query_ball_point((end.start.real, end.start.imag), reach_m + _WIDEST_RADIUS_M, return_sorted=True)
        )
        owners = np.searchsorted(starts, near, "right") - 1
        backward = end.heading(0, HEADING_M)
        ahead = (places[near] - end.start) * -backward.conjugate()
        meets = (np.abs(ahead.imag) < 2 * STEP_M) & (np.abs(ahead.real) < radii[near] + reach_m)
        # A line that lies end on is for `bridge_ends` to join.
        meets &= np.abs((headings[near] * backward.conjugate()).imag) > _LEAST_CROSSING
        meets &= [end.start not in (paths[owner].start, paths[owner].end) for owner in owners]
        best = np.argmin(np.where(meets, np.abs(ahead), np.inf))
        place = complex(places[near[best]])
        if meets[best] and graph.degree(end.start) == 1 and not is_barred(barred, end.start, place):
            cuts[paths[owners[best]]].append(near[best] - starts[owners[best]])
            graph.add(straight(end.start, place, end.radii[0]))
    for path, indices in cuts.items():
        graph.cut(path, indices)
    for node in graph.nodes(2, 2):
        graph.heal(node)
