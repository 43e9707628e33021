"""Thins a mask to lines one pixel wide, by the parallel rule of Guo and Hall (1989).

Libraries scan the whole raster at each pass. Bands are a small share of it, so this visits only their pixels.
"""

import numpy as np

_AROUND = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])
"""The rows and columns to a pixel's neighbours, anticlockwise from the east. Each is one bit of its pattern."""


def _removable(half_turns: int) -> np.ndarray:
    """By pattern, whether a pixel goes in a pass that works from one side, or from the opposite one."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little").astype(bool)
    around = np.roll(bits, 4 * half_turns, axis=0)
    sides, corners = around[::2], around[1::2]
    next_sides = np.roll(sides, -1, axis=0)
    keeps_connected = (~sides & (corners | next_sides)).sum(axis=0) == 1
    neighbours = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    east, north_east, north, *_, south_east = around
    is_exposed = ~(east & (north_east | north | ~south_east))
    return keeps_connected & np.isin(neighbours, (2, 3)) & is_exposed


_PASSES = _removable(0), _removable(1)


def thinned(mask: np.ndarray) -> np.ndarray:
    """The flat indices of the pixels that are left. The raster's outermost pixels are taken to be empty."""
    left = np.pad(mask[1:-1, 1:-1], 1).view(np.uint8).ravel()
    pixels, steps = np.flatnonzero(left.view(bool)), _AROUND @ (mask.shape[1], 1)
    while True:
        count = len(pixels)
        for removable in _PASSES:
            patterns = sum(left.take(pixels + step) * np.uint8(1 << bit) for bit, step in enumerate(steps))
            goes = removable.take(patterns)
            left[pixels[goes]] = 0
            pixels = pixels[~goes]
        if len(pixels) == count:
            return pixels
