"""The whole way from a mask to a network of centre lines."""

from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap.geometry.lines import bridging, joining, lookalikes, pruning, selection, skeleton
from hedgemap.geometry.lines.clumps import Clumps, is_crowded, take_clumps
from hedgemap.geometry.lines.graph import Graph, Path
from hedgemap.geometry.lines.places import Lookup, places_of
from hedgemap.geometry.woodland import fill_glades
from hedgemap.grid import Grid
from hedgemap.settings import Hedgerows

_HOLE_M2, _LONGEST_HOLE_M = 40, 15
_WIDEST_TREE_RADIUS_M = 10
_LEAST_LINE_ELONGATION = 1.8


@dataclass(frozen=True)
class Network:
    graph: Graph
    clumps: Clumps
    radii: np.ndarray
    """Each pixel's distance from the edge of the mask, in metres."""


def find_network(
    mask: np.ndarray, grid: Grid, surveyed: np.ndarray, barred: np.ndarray, rule: Hedgerows, planted: bool
) -> Network:
    """No gap is bridged across `barred` pixels. `planted` is true of hedgerows and false of walls."""
    cover = Lookup(mask.view(np.uint8) * np.uint8(255), grid)
    solid = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)).view(bool)
    solid = fill_glades(solid, _HOLE_M2 / grid.pixel_m**2, _LONGEST_HOLE_M / grid.pixel_m)
    solid[[0, -1]] = solid[:, [0, -1]] = False
    outline = Lookup(solid.view(np.uint8) * np.uint8(255), grid)
    radii = cv2.distanceTransform(solid.view(np.uint8), cv2.DIST_L2, 5)
    radii -= 0.5
    radii *= grid.pixel_m
    clumps = take_clumps(solid, radii, grid)

    graph = _skeleton_graph(solid, radii, grid)
    pruning.open_loops(graph)
    pruning.prune(graph, pruning.spur_shortfall)
    pruning.merge_forks(graph)
    clumps = _with_stubs(graph, clumps)
    crowded = is_crowded(clumps)
    usable = clumps[~crowded & (clumps.radii <= _WIDEST_TREE_RADIUS_M)]
    bridging.bridge(graph, usable, outline, Lookup(barred, grid), rule.longest_gap_m)
    selection.trim_ends(graph)
    selection.prune_stubs(graph, rule)
    if planted:
        lookalikes.drop_plantings(graph, cover, clumps[crowded])
    else:
        lookalikes.drop_fences(graph, cover)
    lookalikes.drop_doubtful(graph, cover, Lookup(surveyed, grid), rule)
    joining.join_sides(graph, Lookup(barred, grid), rule.longest_gap_m)
    selection.keep_long_lines(graph, rule)
    if planted:
        lookalikes.drop_strays(graph, clumps)
    return Network(graph, clumps, radii)


def _skeleton_graph(mask: np.ndarray, radii: np.ndarray, grid: Grid) -> Graph:
    graph, pixels = Graph(), skeleton.thin(mask)
    if len(pixels):
        places, half_widths = places_of(pixels, grid), radii.take(pixels).astype(float)
        for chain in skeleton.chains(pixels, grid.width):
            graph.add(Path(places[chain], half_widths[chain]))
    return graph


def _with_stubs(graph: Graph, clumps: Clumps) -> Clumps:
    """A lobed crown prunes down to a stub, which is a clump like any other."""
    places, radii = [], []
    for path in list(graph.paths):
        if graph.degree(path.start) == graph.degree(path.end) == 1:
            radius = float(path.radii.max())
            span_m = abs(path.end - path.start) + path.radii[0] + path.radii[-1]
            if max(span_m, path.length_m) < _LEAST_LINE_ELONGATION * 2 * radius or len(path.places) < 4:
                graph.remove(path)
                places.append(np.average(path.places, weights=path.radii**2))
                radii.append(max(np.sqrt(radius * span_m / 2), radius))
    merged = Clumps(np.append(clumps.places, np.round(places, 3)), np.append(clumps.radii, radii))
    return merged[np.lexsort((merged.places.real, -merged.places.imag))]
