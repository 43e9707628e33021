"""Joins free ends to the lines that lie just ahead of them, making junctions."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.bridging import TOUCHING_M, is_barred
from hedgemap.geometry.lines.graph import STEP_M, Graph, Path, straight
from hedgemap.geometry.lines.places import Lookup, as_xy

_CARRIES_ON_M = 12


def join_sides(graph: Graph, barred: Lookup, longest_gap_m: float) -> None:
    """An end joins a line that it all but touches, or one that carries on in line with it beyond a corner."""
    paths, tips = list(graph.paths), graph.nodes(1, 1)
    if not tips:
        return
    places, radii = np.concatenate([path.places for path in paths]), np.concatenate([path.radii for path in paths])
    starts = np.cumsum([0, *(len(path.places) for path in paths)])
    headings = np.array([-graph.at[tip][0].leaving(tip).heading(0, 20) for tip in tips])
    reach_m = (longest_gap_m + _CARRIES_ON_M) / 2 + 2
    tree = KDTree(as_xy(places), balanced_tree=False, compact_nodes=False)
    nearby = tree.query_ball_point(as_xy(tips + (reach_m + STEP_M) * headings), reach_m, return_sorted=True)
    cuts: dict[Path, set[int]] = defaultdict(set)
    for tip, heading, found in zip(tips, headings, nearby, strict=True):
        near = np.array(found, int)
        choice = _meeting((places[near] - tip) / heading, radii[near], longest_gap_m) if found and heading else None
        if choice is None:
            continue
        target = near[choice]
        number = np.searchsorted(starts, target, "right") - 1
        path, index, place = paths[number], int(target - starts[number]), complex(places[target])
        if graph.degree(place) != 1 and tip not in (path.start, path.end) and not is_barred(barred, tip, place):
            cuts[path].add(index)
            graph.add(straight(tip, place, 0, float(radii[target])))
    for path, indices in cuts.items():
        graph.remove(path)
        for first, last in pairwise(sorted({0, len(path.places) - 1, *indices})):
            graph.add(path[first : last + 1])
    for tip in tips:
        graph.heal(tip)


def _meeting(ahead: np.ndarray, radii: np.ndarray, longest_gap_m: float) -> int | None:
    """Which of some places an end should join. They are given as metres ahead of it, plus i times metres aside."""
    gap_m = ahead.real - radii
    touching = (np.abs(ahead.imag) < 0.6) & (gap_m < TOUCHING_M) & (radii > 0)
    if touching.any():
        return int(np.argmin(np.where(touching, np.abs(ahead), np.inf)))
    # A gateway in the corner of a field leaves the hedge beyond it looking like a bend.
    in_line = (np.abs(ahead.imag) < 0.8 + 0.05 * ahead.real) & (radii > 0)
    first = int(np.argmin(np.where(in_line, ahead.real + np.abs(ahead.imag), np.inf)))
    onward = np.unique((ahead.real[in_line] - ahead.real[first]).astype(int))
    carries_on = in_line.any() and np.sum(onward < _CARRIES_ON_M) >= _CARRIES_ON_M - 1
    return first if carries_on and gap_m[first] < longest_gap_m else None
