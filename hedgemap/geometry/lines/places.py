"""Places on the map as complex numbers, x + iy, which is how all lines are handled."""

from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap.grid import Grid

_REMAP_WIDTH = 4096


@dataclass(frozen=True)
class Lookup:
    """A raster that can be read at any place. Beyond the grid, values are 0."""

    values: np.ndarray
    grid: Grid

    def at(self, places: np.ndarray) -> np.ndarray:
        """The value of the pixel under each place."""
        columns, rows = (np.floor(axis).astype(np.intp) for axis in self.grid.to_pixels(places.real, places.imag))
        inside = (columns >= 0) & (rows >= 0) & (columns < self.grid.width) & (rows < self.grid.height)
        return self.values.take(rows * self.grid.width + columns, mode="clip") * inside

    def along(self, starts: np.ndarray, directions: np.ndarray, distances_m: np.ndarray) -> np.ndarray:
        """Interpolated values at distances along rays, a row for each ray."""
        columns, rows = self.grid.to_pixels(starts.real, starts.imag)
        steps = (distances_m / self.grid.pixel_m).astype(np.float32)
        maps = [
            (start - 0.5).astype(np.float32)[:, None] + slope.astype(np.float32)[:, None] * steps
            for start, slope in ((columns, directions.real), (rows, -directions.imag))
        ]
        parts = [
            cv2.remap(self.values, *(one[first : first + _REMAP_WIDTH] for one in maps), cv2.INTER_LINEAR)
            for first in range(0, len(starts), _REMAP_WIDTH)
        ]
        return np.concatenate([np.empty((0, len(steps)), self.values.dtype), *parts])


def places_of(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """The centres of pixels, given by their flat index."""
    rows, columns = np.divmod(pixels, grid.width)
    x, y = grid.to_map(columns + 0.5, rows + 0.5)
    return x + 1j * y


def spans(marks: np.ndarray) -> np.ndarray:
    """The start and stop of each run of True, a row for each."""
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)


def as_xy(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.abs(vectors), 1e-9)
