"""Bushes and trees that have no direction of their own."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.places import as_xy
from hedgemap.grid import Grid

_ROUNDNESS = 2.0
"""A clump has at most this many times the area of the largest disc inside it."""
_SPECK_M = 3.5
_NEIGHBOURS, _NEIGHBOURHOOD_M = 12, 32


@dataclass(frozen=True)
class Clumps:
    places: np.ndarray
    radii: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Clumps":
        return Clumps(self.places[which], self.radii[which])


def take_clumps(mask: np.ndarray, radii: np.ndarray, grid: Grid) -> Clumps:
    """Remove the round and the tiny regions from a mask, and return them."""
    count, labels, stats, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    pixels = np.flatnonzero(mask)
    owners = labels.take(pixels)
    widest = np.zeros(count, np.float32)
    np.maximum.at(widest, owners, radii.take(pixels))
    area_m2 = stats[:, 4] * grid.pixel_m**2
    is_clump = (area_m2 <= _ROUNDNESS * np.pi * widest**2) | (np.hypot(*stats[:, 2:4].T) * grid.pixel_m < _SPECK_M)
    is_clump[0] = False
    mask.put(pixels[is_clump[owners]], False)
    x, y = grid.to_map(*(centres[is_clump] + 0.5).T)
    return Clumps(np.round(x + 1j * y, 3), np.sqrt(area_m2[is_clump] / np.pi))


def is_crowded(clumps: Clumps) -> np.ndarray:
    """True for clumps in an orchard or in scrub, where any few of them line up by chance or by planting."""
    xy = as_xy(clumps.places)
    if len(xy) <= _NEIGHBOURS:
        return np.zeros(len(xy), bool)
    tree = KDTree(xy)
    distances, nearest = tree.query(xy, np.arange(2, _NEIGHBOURS + 2), distance_upper_bound=_NEIGHBOURHOOD_M)
    found = np.isfinite(distances)
    counts = np.maximum(found.sum(axis=1), 1)
    offsets = (clumps.places.take(nearest, mode="clip") - clumps.places[:, None]) * found
    centre = offsets.sum(axis=1) / counts
    offsets = (offsets - centre[:, None]) * found
    # The neighbours' spread along and across their main axis.
    total, lopsided = (np.abs(offsets) ** 2).sum(axis=1) / counts, (offsets**2).sum(axis=1) / counts
    along, across = (np.sqrt(np.maximum(total + sign * np.abs(lopsided), 0) / 2) for sign in (1, -1))
    off_axis = np.abs((centre * np.exp(-0.5j * np.angle(lopsided))).imag)
    # In an avenue the neighbours are spread too, but a tree stands to one side of them.
    surrounded = (counts >= 7) & (across > 0.45 * along) & (off_axis < 0.5 * across) & (np.abs(centre) < 0.6 * along)
    crowded = surrounded.copy()
    for inner in np.flatnonzero(surrounded):
        crowded[nearest[inner, :8][found[inner, :8]]] = True
    return crowded
