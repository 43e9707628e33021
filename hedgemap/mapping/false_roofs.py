"""Gives back to the canopy the crowns that were taken for roofs, where the laser's pulses went into them."""

from dataclasses import replace

import cv2
import numpy as np

from hedgemap.land import PIXEL_M, Land
from hedgemap.sources.mosaic import Mosaic

_WIDEST_M = 40
"""A wider roof is left alone. It is less than a square's halo, so that two squares judge a roof alike."""
_LEAST_FOLIAGE_M2 = 1.0
_GARAGE_M2 = 20
"""A roof stays if so much of it is solid or on a footprint, since a tree may hang over the rest."""
_SQUARE_CORNERED = 0.85
"""The share of its least rectangle that a glasshouse fills, which splits pulses too. A disc fills 0.79."""
_RIM_PIXELS = 3


def without_false_roofs(land: Land, foliage: Mosaic, footprints: np.ndarray, level: float) -> Land:
    """`foliage` is as `hedgemap_lidar.build_evidence` gives it. `footprints` are the buildings that are known."""
    assert land.building is not None
    roofs = (land.building > level).view(np.uint8)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(roofs)
    pixels = np.flatnonzero(roofs)
    if not len(pixels):
        return land
    rows, columns = np.unravel_index(pixels, roofs.shape)
    # The coarser grid is read in a quarter of the time, and is the points' own by default.
    leaves = foliage.read(land.grid.at(2 * PIXEL_M))[0]
    solid = (leaves < 0) & (cv2.dilate(leaves, None) <= 0)
    leafy_m2, solid_m2, known_m2 = (
        np.bincount(labels.take(pixels), values, count) * PIXEL_M**2
        for values in (leaves[rows // 2, columns // 2], solid[rows // 2, columns // 2], footprints.take(pixels))
    )
    doubted = (leafy_m2 > _LEAST_FOLIAGE_M2) & (np.maximum(solid_m2, known_m2) < _GARAGE_M2)
    woody, building = land.woody.copy(), land.building.copy()
    for label in np.flatnonzero(doubted & (boxes[:, 2:4].max(axis=1) * PIXEL_M <= _WIDEST_M)):
        window = land.grid.window(*boxes[label, :4]).padded(_RIM_PIXELS * PIXEL_M) & land.grid
        around = window.within(land.grid)
        roof = (labels[around] == label).view(np.uint8)
        if _rectangularity(roof) < _SQUARE_CORNERED:
            # Around it the network was torn between the two, and neither alone would close the crown.
            crown = (cv2.dilate(roof, None, iterations=_RIM_PIXELS) > 0) & (roofs[around] == roof)
            woody[around][crown] = cv2.add(land.woody[around], land.building[around])[crown]
            building[around][crown] = 0
    return replace(land, woody=woody, building=building)


def _rectangularity(mask: np.ndarray) -> float:
    [outline], _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    # The hull, since the stairs of a wall that lies askew would count against it.
    return cv2.contourArea(cv2.convexHull(outline)) / max(np.prod(cv2.minAreaRect(outline)[1]), 1)
