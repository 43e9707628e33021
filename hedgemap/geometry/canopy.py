"""Outlines of canopy, with woodland cut apart from whatever joins it."""

from collections.abc import Callable

import cv2
import numpy as np

from hedgemap.geometry.outlines import join_corners, join_tiles, smooth, smoothing_halo_m, trace
from hedgemap.grid import Grid
from hedgemap.settings import Outlines

ReadField = Callable[[Grid], np.ndarray]
_OPEN, _WOOD_EDGE, _WOOD_INSIDE = range(3)


def woodland_zones(woodland: np.ndarray, canopy: np.ndarray) -> np.ndarray:
    """Woodland with a margin, to take in its outline when that is traced on other pixels."""
    whole = woodland.view(np.uint8)
    margin = cv2.dilate(whole, np.ones((7, 7), np.uint8)) & ~cv2.dilate((canopy & ~woodland).view(np.uint8), None)
    return (whole | margin) + cv2.erode(whole, None)


def trace_tiled(
    read: ReadField, window: Grid, tile_m: float, settings: Outlines, zones: tuple[np.ndarray, Grid] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The polygons outside woodland and those of woodland, the same whatever the size of the tiles."""
    outside, inside = [], []
    for tile in window.tiles(max(round(tile_m / window.pixel_m), 2)):
        # Tiles share a row and a column of pixels, on whose centres their outlines meet.
        tile = tile.window(0, 0, tile.width + 1, tile.height + 1) & window
        padded = tile.padded(smoothing_halo_m(settings.smoothing_m, tile.pixel_m))
        field = smooth(read(padded), settings.smoothing_m, tile.pixel_m)
        join_corners(field, settings.level)
        field = field[tile.within(padded)]
        zone = _sample(*zones, tile) if zones else None
        if zone is not None and zone.any():
            field[zone == _WOOD_INSIDE] = 255
            high, wooded = field > settings.level, zone != _OPEN
            inside.append((tile, trace(field * ~(high & ~wooded), tile, settings.level)))
            field = field * ~(high & wooded)
        outside.append((tile, trace(field, tile, settings.level)))
    return join_tiles(outside), join_tiles(inside)


def _sample(values: np.ndarray, grid: Grid, tile: Grid) -> np.ndarray:
    columns, rows = (np.floor(position).astype(int) for position in grid.to_pixels(*tile.centres()))
    return values.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
