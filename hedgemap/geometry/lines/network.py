"""The whole way from the line network's bands to a network of centre lines."""

import cv2
import numpy as np

from hedgemap.classes import BAND_M
from hedgemap.geometry.lines import bridging, pruning, settling
from hedgemap.geometry.lines.graph import Graph
from hedgemap.geometry.lines.places import Lookup
from hedgemap.geometry.lines.skeleton import skeleton_graph
from hedgemap.geometry.woodland import fill_glades
from hedgemap.settings import Hedgerows

_RIDGE_SHARE, _RIDGE_PIXELS = 0.7, 5


def bands_of(probability: np.ndarray) -> np.ndarray:
    """The line network's ridges, at twice its resolution. The faint flanks of two sure lines would join them."""
    crest = cv2.dilate(probability, np.ones((_RIDGE_PIXELS, _RIDGE_PIXELS), np.uint8))
    fine, crest = (cv2.resize(values, None, fx=2, fy=2) for values in (probability, crest))
    return fine > cv2.max(cv2.convertScaleAbs(crest, alpha=_RIDGE_SHARE), 127)


def find_network(bands: np.ndarray, cover: Lookup, barred: Lookup, rule: Hedgerows) -> Graph:
    """Lines along the `bands`, on the mask of their `cover`. No gap is bridged across `barred` pixels."""
    if not bands.any():
        return Graph()
    # A line round a hole that is no longer than a hedgerow would be a loop inside a clump of crowns.
    solid = fill_glades(bands, np.inf, rule.least_length_m / cover.grid.pixel_m)
    graph = skeleton_graph(solid, cover.grid)
    pruning.prune_spurs(graph)
    pruning.merge_forks(graph)
    settling.settle(graph, cover)
    settling.open_long_gaps(graph, barred, rule.longest_gap_m)
    # Ends are still short of their tips, and must not be run out across the line that they meet.
    bridging.join_sides(graph, barred, settling.SHORT_OF_TIP_M + BAND_M)
    settling.run_out_ends(graph, cover)
    bridging.bridge_ends(graph, barred, rule.longest_gap_m)
    bridging.join_sides(graph, barred, BAND_M)
    pruning.keep_long_lines(graph, rule)
    return graph
