"""Finds single trees outside woodland, and the hedgerows that they stand in."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.places import Lookup, as_xy, places_of
from hedgemap.geometry.woodland import fill_glades
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M, Land
from hedgemap.settings import Hedgerows

TREE = np.dtype([("place", "c16"), ("height_m", "f4"), ("crown_diameter_m", "f4"), ("run", "i4")])
"""`run` is the stretch of hedgerow that a tree stands in, or `LONE`."""
LONE = -1
LEAST_HEIGHT_M = 3
_LEAST_CROWN_M, _WIDEST_CROWN_M = 2.0, 30
_BESIDE_HEDGEROW_M = 0.75
_TIE_BREAK = 1.3e-3 + 0.9e-3j
_HOLE_M2 = 40
_ROUNDNESS = 2 * np.sqrt(2)
"""The most that a crown's diameter is, in radii of the largest disc inside it: it has twice that disc's area."""
_RAYS = np.exp(2j * np.pi * np.arange(12) / 12)
_RAY_STEP_M = 0.25


def find_trees(land: Land, canopy: np.ndarray) -> np.ndarray:
    """Tree tops where there are heights; elsewhere, the round crowns that stand alone."""
    solid = cv2.morphologyEx(canopy.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)).view(bool)
    solid = fill_glades(solid, _HOLE_M2 / PIXEL_M**2, _WIDEST_CROWN_M / 2 / PIXEL_M).view(np.uint8)
    inward_m = (cv2.distanceTransform(solid, cv2.DIST_L2, 5) - 0.5) * PIXEL_M
    if land.height is None:
        return _round_crowns(solid, inward_m, land.grid)
    tops = _tops(land, np.fmax(land.height, 0) * canopy, inward_m)
    if not (np.isnan(land.height) & canopy).any():
        return tops
    crowns = _round_crowns(solid, inward_m, land.grid)
    return np.append(tops, crowns[np.isnan(Lookup(land.height, land.grid).at(crowns["place"]))])


def _round_crowns(solid: np.ndarray, inward_m: np.ndarray, grid: Grid) -> np.ndarray:
    count, labels, stats, centres = cv2.connectedComponentsWithStats(solid)
    widest_m, pixels = np.zeros(count, np.float32), np.flatnonzero(solid)
    np.maximum.at(widest_m, labels.take(pixels), inward_m.take(pixels))
    diameters_m = 2 * np.sqrt(stats[:, cv2.CC_STAT_AREA] / np.pi) * PIXEL_M
    is_crown = (diameters_m >= LEAST_HEIGHT_M) & (diameters_m <= np.minimum(_WIDEST_CROWN_M, _ROUNDNESS * widest_m))
    x, y = grid.to_map(*(centres[is_crown] + 0.5).T)
    crowns = np.zeros(len(x), TREE)
    crowns["place"] = np.round(x + 1j * y, 3)
    crowns["height_m"] = np.nan
    crowns["crown_diameter_m"] = diameters_m[is_crown]
    return crowns


def hosting_stations(trees: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """For each tree, the nearest station of the hedgerow that it stands in, or `LONE`."""
    # A tie would go by the order of the stations, which depends on the window. A junction is one between its arms.
    _, first, counts = np.unique(stations["place"], return_index=True, return_counts=True)
    unshared = first[counts == 1]
    if not (len(unshared) and len(trees)):
        return np.full(len(trees), LONE)
    distance_m, nearest = KDTree(as_xy(stations["place"][unshared])).query(as_xy(trees["place"] + _TIE_BREAK))
    nearest = unshared[nearest]
    reach_m = np.fmax(trees["crown_diameter_m"], stations["width_m"][nearest]) / 2 + _BESIDE_HEDGEROW_M
    return np.where(distance_m < reach_m, nearest, LONE)


def stands_out(trees: np.ndarray, rule: Hedgerows) -> np.ndarray:
    """Whether each top would be a tree in a hedgerow. A lower one is just the hedge."""
    return ~(trees["height_m"] < rule.tree_height_m)


def _tops(land: Land, height: np.ndarray, inward_m: np.ndarray) -> np.ndarray:
    grid = land.grid
    # Favouring the middle of the canopy gives a flat-topped crown one top.
    score = cv2.GaussianBlur(height, (9, 9), 1 / grid.pixel_m) + 0.3 * np.minimum(inward_m, 8)
    pixels = np.flatnonzero((score == cv2.dilate(score, np.ones((7, 7), np.uint8))) & (height >= LEAST_HEIGHT_M))
    places, scores = places_of(pixels, grid), score.take(pixels)
    distances = np.arange(0, _WIDEST_CROWN_M / 2, _RAY_STEP_M)
    rays = np.repeat(places, len(_RAYS)), np.tile(_RAYS, len(places)), distances
    profiles = Lookup(height, grid).along(*rays).reshape(len(places), len(_RAYS), len(distances))
    tops = profiles[:, :, : round(1.5 / _RAY_STEP_M)].max(axis=(1, 2), initial=0)

    # A crown ends where it drops well below its top, or where the next one begins to rise.
    smooth = Lookup(score, grid).along(*rays).reshape(profiles.shape)
    rising = smooth > np.minimum.accumulate(smooth, axis=2) + 0.5
    dropped = np.maximum(profiles, np.roll(profiles, -3, axis=2)) < 0.4 * tops[:, None, None]
    ended = rising | dropped
    ended[..., -1] = True
    reach = distances[np.argmax(ended, axis=2)]
    diameters = np.median(reach[:, : len(_RAYS) // 2] + reach[:, len(_RAYS) // 2 :], axis=1) - _RAY_STEP_M

    # A top within a taller tree's crown is one of its boughs.
    keep = diameters >= _LEAST_CROWN_M
    first, second = KDTree(as_xy(places)).query_pairs(_WIDEST_CROWN_M / 2, output_type="ndarray").T
    upper, lower = np.where(scores[first] >= scores[second] - 1e-3, (first, second), (second, first))
    crown_reach_m = np.maximum(0.45 * diameters[upper], 1.5 + 0.12 * tops[upper])
    keep[lower[np.abs(places[upper] - places[lower]) < crown_reach_m]] = False
    trees = np.zeros(keep.sum(), TREE)
    trees["place"] = places[keep]
    trees["height_m"] = tops[keep]
    trees["crown_diameter_m"] = diameters[keep]
    return trees
