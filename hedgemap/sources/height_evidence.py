"""What one block of a height raster shows: its fill, the level of its open ground, and what stands on that."""

from dataclasses import dataclass, field
from itertools import permutations

import cv2
import numpy as np

from hedgemap.grid import Grid
from hedgemap.sources import diagnosis
from hedgemap.sources.flat_areas import flat_values, is_at
from hedgemap.sources.heights import Heights, roughness_m, within_terrain
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap_lidar import TALLEST_M

STANDING_M = 1.5
AT_GROUND_M = 0.25
TALLEST_FOREST_M = 45
"""The lowest part of a whole block of forest is beneath this."""
_ROUGH_M = 0.2
_LEAST_OPEN_SHARE = 0.2
_CAP_STEP_M, _LEAST_PIXELS = 0.2, 20
Layers = list[tuple[Sheet, np.ndarray]]


@dataclass
class Evidence:
    """Plain values, which can be stored as JSON. Files are given by their `key`."""

    areas_m2: dict[str, float] = field(default_factory=dict)
    flats: list[tuple[str, float, bool | None]] = field(default_factory=list)
    """A file, a value that covers an expanse of it, and whether that is fill."""
    overlaps: list[tuple[str, str, int]] = field(default_factory=list)
    """Two files of one square, and in how many pixels the first lies well beneath the second."""
    open_ground_m: list[float] | None = None
    """The 5th, 25th and 95th percentiles of the height of open ground, if there is enough to tell."""
    cap_m: float | None = None


def examine(sheet: Sheet, heights: Heights, block: Grid) -> Evidence:
    """`sheet` is one of the surface or height rasters, and `block` a part of it."""
    evidence, is_surface = Evidence(), bool(heights.surface)
    rivals = [one for one in heights.above.sheets if one != sheet and _same_square(one, sheet, block.crs)]
    layers = _layers([sheet, *rivals], block, evidence, is_surface)
    above = height = layers[0][1]
    _compare(layers, block, evidence)
    areas = {"missing": np.isnan(above)}
    if is_surface:
        layers = _layers(heights.terrain.in_order, block, evidence, True)
        _compare(layers, block, evidence)
        terrain = _first([values for one, values in layers if not heights.is_coarse(one)], block)
        # A fringe of a pixel or two is filled like any hole.
        founded = cv2.dilate(within_terrain(terrain, block.pixel_m).view(np.uint8), None, iterations=2)
        areas["unfounded"] = np.isfinite(above) & (founded == 0)
        height = above - _first([values for _, values in layers], block)
    areas |= {
        "known": np.isfinite(height),
        "ground": height < AT_GROUND_M,
        "standing": height > STANDING_M,
        "sunk": height < -STANDING_M,
        "too_tall": height > TALLEST_M,
    }
    counts = {name: int(np.count_nonzero(pixels)) for name, pixels in areas.items()}
    if counts["known"]:
        counts["pits"], counts["canopy"] = diagnosis.canopy_pits(height)
        evidence.cap_m = _cap_m(height[areas["standing"]])
        # The missing pixels of a height raster may be its open ground.
        evidence.open_ground_m = _open_ground_m(height, counts["known"] if is_surface else height.size)
    evidence.areas_m2 = {name: float(count * block.pixel_m**2) for name, count in counts.items()}
    return evidence


def _layers(sheets: list[Sheet], block: Grid, evidence: Evidence, are_elevations: bool) -> Layers:
    """Each sheet by itself, without whatever looks like fill."""
    layers = []
    for sheet in sheets:
        alone = Mosaic([sheet], block.crs)
        values = np.full(block.shape, np.nan, np.float32)
        part = block & block.covering(alone.footprints[0].bounds)
        if not part.is_empty:
            own = values[part.within(block)]
            own[:] = alone.read_metres(part)
            for value, is_fill in flat_values(own, are_elevations).items() if sheet.is_given else ():
                evidence.flats.append((sheet.raster.file.key, value, is_fill))
                if is_fill is not False:
                    # Resampling has blended the fill into the pixels beside it.
                    own[cv2.dilate(is_at(own, value).view(np.uint8), None).view(bool)] = np.nan
            layers.append((sheet, values))
    return layers


def _first(layers: list[np.ndarray], block: Grid) -> np.ndarray:
    values = np.full(block.shape, np.nan, np.float32)
    for layer in layers:
        np.copyto(values, layer, where=np.isnan(values))
    return values


def _same_square(one: Sheet, other: Sheet, crs: str) -> bool:
    first, second = Mosaic([one, other], crs).footprints
    return bool(first.intersection(second).area > min(first.area, second.area) / 2)


def _compare(layers: Layers, block: Grid, evidence: Evidence) -> None:
    given = [(sheet, values) for sheet, values in layers if sheet.is_given]
    for (one, lower), (other, upper) in permutations(given, 2):
        if _same_square(one, other, block.crs):
            beneath = int(np.count_nonzero(upper - lower > STANDING_M))
            evidence.overlaps.append((one.raster.file.key, other.raster.file.key, beneath))


def _open_ground_m(height: np.ndarray, land_pixels: int) -> list[float] | None:
    """Open ground is smooth, and forest is not. One even height throughout could be either."""
    known = np.isfinite(height)
    filled = np.where(known, height, np.float32(0))
    smooth = (roughness_m(filled, 5) < _ROUGH_M) & (cv2.erode(known.view(np.uint8), np.ones((9, 9))) > 0)
    lowest, highest = np.nanmin(height), np.nanmax(height)
    if np.count_nonzero(smooth) > _LEAST_OPEN_SHARE * land_pixels and highest - lowest > AT_GROUND_M:
        heights = cv2.blur(filled, (5, 5))[smooth]
    elif lowest > TALLEST_FOREST_M or highest < -STANDING_M:
        heights = height[known]
    else:
        return None
    return np.percentile(heights[:: max(len(heights) // 20_000, 1)], [5, 25, 95]).tolist()


def _cap_m(standing: np.ndarray) -> float | None:
    """The greatest height, if heights of every size lead up to it and then pile up there."""
    top = float(standing.max(initial=0))
    at_top, *beneath = np.bincount(((top - standing).clip(0, 1) / _CAP_STEP_M + 0.9).astype(int), minlength=6)[:3]
    return round(top, 1) if min(beneath) >= _LEAST_PIXELS and at_top > 3 * max(beneath) else None
