"""Turns a window of pixels into terrain and surface."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap_lidar.binning import TALLEST_M, Bins
from hedgemap_lidar.ground import find_ground, rise
from hedgemap_lidar.interpolate import fill_holes, spread

HALO_M = 128
"""How far a window must reach beyond the pixels that are kept."""
WIDEST_VOID_M = 120
_WIDEST_POINT_GAP_M = 3
_PIT_M = 1.0
_SPIKE_M = 20


@dataclass(frozen=True)
class Surfaces:
    """Rasters in metres, with NaN outside the survey."""

    terrain: np.ndarray
    height: np.ndarray

    @property
    def surface(self) -> np.ndarray:
        return self.terrain + self.height


def build_surfaces(bins: Bins, pixel_m: float, within_files: np.ndarray) -> Surfaces:
    """`within_files` marks the files' bounding boxes: a void inside one is water, and outside is unsurveyed."""
    occupied = np.isfinite(bins.low)
    ground, top = bins.ground, bins.top
    if bins.unclassified.any():
        ground, top = _classify(bins, pixel_m)
    terrain = fill_holes(ground)

    # A pixel with only ground points is bare, however steep it is.
    height = np.where(occupied, np.fmax(top - terrain, 0), np.float32(np.nan))
    height[_spikes(np.fmax(height, 0))] = np.nan
    height = np.fmax(spread(height, gap_steps(pixel_m)), 0)
    # Only ever raising a pixel leaves thin hedges as they are.
    around = cv2.medianBlur(height, 3)
    height = np.where(around - height > _PIT_M, around, height)

    # Sparse points leave a strip between one file's box and the next.
    within_files = _closed(within_files, 2 * _WIDEST_POINT_GAP_M / pixel_m)
    surveyed = (occupied | (_closed(occupied, WIDEST_VOID_M / pixel_m) & within_files)) & np.isfinite(terrain)
    return Surfaces(*(np.where(surveyed, values, np.float32(np.nan)) for values in (terrain, height)))


def latest(surveys: Iterable[Bins], pixel_m: float) -> Bins:
    """Of surveys in the order in which they were flown, the last that covers each place."""
    merged, *others = surveys
    for later in others:
        merged = later.over(merged, covered(later, pixel_m))
    return merged


def covered(bins: Bins, pixel_m: float) -> np.ndarray:
    """Where there are points, and the gaps between neighbouring ones."""
    return _closed(np.isfinite(bins.low), 2 * _WIDEST_POINT_GAP_M / pixel_m)


def gap_steps(pixel_m: float) -> int:
    """How many pixels a value is spread to close those gaps."""
    return round(_WIDEST_POINT_GAP_M / 2 / pixel_m + 0.01)


def _closed(mask: np.ndarray, pixels: float) -> np.ndarray:
    if mask.all():
        return mask
    square = np.ones((2 * round(pixels / 2) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, square).view(bool)


def _classify(bins: Bins, pixel_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Ground and top as they would be had every file been classified."""
    found = find_ground(bins.low, pixel_m) & bins.unclassified & np.isnan(bins.ground)
    floor = fill_holes(np.where(found, bins.low, bins.ground))
    bare = found & (bins.top - bins.low < 0.2 + rise(floor))
    ground = np.where(bare, (bins.low + bins.top) / 2, np.where(found, bins.low, bins.ground))
    return ground, np.where(bare, np.float32(np.nan), bins.top)


def _spikes(height: np.ndarray) -> np.ndarray:
    """Birds and cloud that were not classed as noise: lone pixels far above all around them."""
    ring = np.ones((5, 5), np.uint8)
    ring[2, 2] = 0
    return (height > TALLEST_M) | (height - cv2.dilate(height, ring) > _SPIKE_M)
