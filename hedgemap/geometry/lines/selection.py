"""Keeps the lines that a surveyor would count, one path for each."""

import numpy as np

from hedgemap.geometry.lines.graph import STEP_M, Graph, Path
from hedgemap.geometry.lines.pruning import prune, settle_junctions
from hedgemap.geometry.lines.smoothing import smooth_places, straighten
from hedgemap.settings import Hedgerows

_LONGEST_LAST_GAP = 4
"""In lengths of the canopy beyond it."""
_COPSE_M = 28
_STRAIGHT_ON = np.cos(np.radians(40))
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
    for path in _shortest_first(graph):
        if path in graph.paths and path.length_m < rule.least_length_m and not _straight_on(graph, path):
            graph.drop(path)
    prune_stubs(graph, rule)
    settle_junctions(graph)
    for path in _shortest_first(graph):
        while path in graph.paths and _is_too_short(path, rule):
            onward = _straight_on(graph, path)
            if onward is None:
                graph.drop(path)
            else:
                path = graph.join(path, *onward)
    graph.drop_all([path for path in graph.paths if _is_too_short(path, rule)])


def _shortest_first(graph: Graph) -> list[Path]:
    return sorted(graph.paths, key=lambda path: round(path.length_m, 3))


def _is_too_short(path: Path, rule: Hedgerows) -> bool:
    """Near the limit, by the length that the line will have once it is smoothed."""
    shortfall_m = _shortfall(path, rule)
    if shortfall_m > 0 or abs(path.end - path.start) >= rule.least_length_m or path.length_m > 4 * rule.least_length_m:
        return shortfall_m > 0
    _, corners = straighten(smooth_places(path), 2 * path.half_width_m())
    return bool(np.abs(np.diff(corners)).sum() < rule.least_length_m + STEP_M)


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
