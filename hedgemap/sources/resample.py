"""Resamples from a file's own pixels to a grid. A pixel's value never depends on the window it was read in."""

from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window

from hedgemap.grid import Grid
from hedgemap.sources.crs import centre, longitudes_near, transformer
from hedgemap.sources.raster import Raster

_CONTROL_STEP = 64
"""Target pixels between the points at which a change of CRS is computed exactly."""
_SUBPIXELS = 64
"""Positions are rounded to this share of a pixel, which float32 holds exactly after any whole offset."""
_SAME_PLACE = 0.01
_EVEN_DIVISIONS = (1, 2, 4)
"""As of 1 m pixels into 50 cm, for which resizing does the same as remapping, and far faster."""


@dataclass(frozen=True)
class Lattice:
    """A file's pixels carried on without end, counted from near the CRS's origin."""

    crs: str
    transform: Affine
    pixel_m: float
    middle_x: float

    @classmethod
    def of(cls, raster: Raster) -> Lattice:
        own = raster.transform
        column, row = (round(position + 0.25) for position in ~own @ (0, 0))
        x, y = own @ (column, row)
        return cls(raster.crs, Affine(own.a, own.b, x, own.d, own.e, y), raster.pixel_m, centre(raster.bounds)[0])

    def corner_of(self, raster: Raster, column: int = 0, row: int = 0) -> tuple[float, float]:
        return ~self.transform @ (raster.transform @ (column, row))

    def holds(self, raster: Raster) -> bool:
        """Whether a raster's pixels are this lattice's."""
        steps = np.array([(0, 0), (raster.width, 0), (0, raster.height)])
        corners = np.array([self.corner_of(raster, *step) for step in steps]) - steps
        # Files on either side of 180° are neighbours on the ground, and a whole turn apart on a lattice.
        x = centre(raster.bounds)[0]
        is_near = raster.crs == self.crs and longitudes_near(x, self.middle_x, self.crs) == x
        return bool(is_near and np.abs(corners - corners[0].round()).max() < _SAME_PLACE)


@dataclass(frozen=True)
class Sampling:
    """The window of a lattice that a grid needs, and where in it each of the grid's pixels lies."""

    window: Window
    shrink: int
    """Source pixels are first averaged in squares of this side."""
    positions: tuple[np.ndarray, np.ndarray] | None
    """None if the grid's pixels then divide the source's evenly."""
    enlarge: int = 1
    """In that case, how many of them lie across one."""
    part: tuple[slice, slice] = (slice(None), slice(None))
    """And where the grid lies in the enlarged window."""

    @classmethod
    def between(cls, lattice: Lattice, grid: Grid) -> Sampling:
        shrink = max(int(grid.pixel_m / lattice.pixel_m + 0.05), 1)
        columns, rows = (
            np.rint((position / shrink - 0.5) * _SUBPIXELS) / _SUBPIXELS for position in _positions(lattice, grid)
        )
        left, top = int(np.floor(columns.min())), int(np.floor(rows.min()))
        width, height = int(np.ceil(columns.max())) - left + 1, int(np.ceil(rows.max())) - top + 1
        window = Window(left * shrink, top * shrink, width * shrink, height * shrink)
        columns, rows = (columns - left).astype(np.float32), (rows - top).astype(np.float32)
        for enlarge in _EVEN_DIVISIONS:
            if (down := _even_steps(rows.T, enlarge)) and (across := _even_steps(columns, enlarge)):
                return cls(window, shrink, None, enlarge, (down, across))
        return cls(window, shrink, (np.broadcast_to(columns, grid.shape), np.broadcast_to(rows, grid.shape)))

    def apply(self, values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, in which missing pixels play no part, and from 0 to 255 how much of each pixel was data."""
        if self.positions is None and self.shrink == self.enlarge == 1:
            return values, valid.view(np.uint8) * np.uint8(255)
        positions = self.positions and tuple(np.ascontiguousarray(position) for position in self.positions)

        def move(array: np.ndarray) -> np.ndarray:
            if self.shrink > 1:
                array = cv2.resize(array, None, fx=1 / self.shrink, fy=1 / self.shrink, interpolation=cv2.INTER_AREA)
            if positions:
                return cv2.remap(array, *positions, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            return cv2.resize(array, None, fx=self.enlarge, fy=self.enlarge)[self.part]

        values = move(values)
        if valid.all():
            return values, np.full(values.shape[:2], 255, np.uint8)
        weight = move(valid.astype(np.float32))
        edge = np.unravel_index(np.flatnonzero((weight > 0) & (weight < 0.9999)), weight.shape)
        whole = (values[edge].T / weight[edge]).T
        values[edge] = whole.round().clip(0, 255) if values.dtype == np.uint8 else whole
        return values, cv2.convertScaleAbs(weight, alpha=255.01)


def _even_steps(positions: np.ndarray, enlarge: int) -> slice | None:
    """The pixels of an enlarged window that a row of positions stands for, if they are just those."""
    pixels = (positions + 0.5) * enlarge - 0.5
    first, count = round(float(pixels[0, 0])), pixels.shape[1]
    return slice(first, first + count) if np.array_equal(pixels, [first + np.arange(count)]) else None


def _positions(lattice: Lattice, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The lattice's column and row under each pixel's centre, as arrays that broadcast."""
    step = lattice.transform
    if lattice.crs == grid.crs and step.b == step.d == 0:
        x, y = grid.centres()
        return ((x - step.c) / step.a)[None, :], ((y - step.f) / step.e)[:, None]
    rows, row_share = np.divmod(grid.row + np.arange(grid.height), _CONTROL_STEP)
    columns, column_share = np.divmod(grid.column + np.arange(grid.width), _CONTROL_STEP)
    control = np.meshgrid(
        np.arange(columns[0], columns[-1] + 2) * _CONTROL_STEP - grid.column + 0.5,
        np.arange(rows[0], rows[-1] + 2) * _CONTROL_STEP - grid.row + 0.5,
    )
    x, y = transformer(grid.crs, lattice.crs).transform(*grid.to_map(*control))
    exact = ~step @ (longitudes_near(x, lattice.middle_x, lattice.crs), y)
    rows, columns = rows - rows[0], columns - columns[0]

    def spread(known: np.ndarray) -> np.ndarray:
        across = known[:, columns] + np.diff(known, axis=1)[:, columns] * (column_share / _CONTROL_STEP)
        return across[rows] + np.diff(across, axis=0)[rows] * (row_share / _CONTROL_STEP)[:, None]

    return spread(exact[0]), spread(exact[1])
