"""Keeps the lines that a surveyor would count, one path for each."""

import numpy as np

from hedgemap.geometry.lines.field import Field, unit
from hedgemap.geometry.lines.graph import Graph, Path
from hedgemap.geometry.lines.pruning import prune, settle_junctions
from hedgemap.settings import Hedgerows

_LEAST_COVER = 0.3
_STRAIGHT_ON = np.cos(np.radians(40))
_WIDEST_ROW_SPACING_M = 11
_PROFILE_STEP_M = 0.5
_STAIRS = 1.04
"""How much longer a path along pixels is, on average, than the line it follows."""


def keep_long_lines(graph: Graph, cover: Field, rule: Hedgerows) -> None:
    """Drop what is short, stubby or mostly gap. A short link in a longer line becomes part of that line."""

    def shortfall(path: Path, fork: complex | None = None) -> float:
        widths = path.radii[path.radii > 0]
        width_m = 2 * float(np.median(widths)) if len(widths) else 0
        ends_m = abs(path.end - path.start)
        length_m = max(path.length_m / _STAIRS, ends_m) if path.length_m > 1.09 * ends_m else ends_m
        if fork is not None and length_m < 2 * path.radius_at(fork) + rule.least_length_m / 2:
            length_m -= path.radius_at(fork)
        return max(rule.least_length_m, rule.least_elongation * width_m) - length_m

    prune(graph, shortfall)
    for path in sorted(graph.paths, key=lambda path: round(path.length_m, 3)):
        if path in graph.paths and path.length_m < rule.least_length_m and not _straight_on(graph, path):
            graph.drop(path)
    prune(graph, shortfall)
    settle_junctions(graph)
    for path in sorted(graph.paths, key=lambda path: round(path.length_m, 3)):
        while path in graph.paths and shortfall(path) > 0 and (onward := _straight_on(graph, path)):
            path = graph.join(path, *onward)
    for path in list(graph.paths):
        if shortfall(path) > 0 or np.mean(cover.at(path.places) > 127) < _LEAST_COVER:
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


def drop_planted_rows(graph: Graph, cover: Field) -> None:
    """Remove each line that is one of three or more like rows side by side: an orchard, vineyard or nursery."""
    reach = round(2.5 * _WIDEST_ROW_SPACING_M / _PROFILE_STEP_M)
    offsets = np.arange(-reach, reach + 1) * _PROFILE_STEP_M
    planted = []
    for path in graph.paths:
        if len(path.places) > 24:
            headings = unit(path.places[16:] - path.places[:-16])[::3]
            if _is_among_rows(cover.along(path.places[8:-8:3], headings * 1j, offsets).mean(axis=0)):
                planted.append(path)
    for path in planted:
        graph.remove(path)
    for path in planted:
        graph.heal(path.start)
        graph.heal(path.end)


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
