"""Many rasters read as one, on any grid, with the same result from any window and however the files are cut."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
import shapely
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.grid import Grid
from hedgemap.sources.blanks import clear_blanks
from hedgemap.sources.crs import footprints
from hedgemap.sources.raster import Raster, opened
from hedgemap.sources.resample import Lattice, Sampling

_MOST_NATIVE_SIDE = 3000


class Decoder(Protocol):
    """Turns a file's stored numbers into values of one meaning."""

    @property
    def blank(self) -> np.ndarray:
        """One pixel of zeros, with the values' type and channels."""

    def read(self, raster: Raster, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The values, and where they are data."""


@dataclass(frozen=True)
class Sheet:
    """A raster and the way to read it."""

    raster: Raster
    decoder: Decoder
    is_given: bool = True
    """Whether it is the user's, and not made by the run."""

    def read_each(self, windows: Iterable[Window]) -> list[tuple[np.ndarray, np.ndarray]]:
        with opened(self.raster.file) as dataset:
            return [self._read(dataset, window) for window in windows]

    def _read(self, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        values, valid = self.decoder.read(self.raster, dataset, window)
        clear_blanks(valid, self.raster, dataset, window)
        return values, valid


@dataclass(frozen=True)
class Mosaic:
    """Where sheets overlap, one that the run made wins, then the finer, then the later, then the first by name."""

    sheets: Sequence[Sheet]
    crs: str

    def __bool__(self) -> bool:
        return bool(self.sheets)

    @cached_property
    def footprints(self) -> np.ndarray:
        """Each sheet's bounding box in the run's CRS."""
        return footprints((sheet.raster for sheet in self.sheets), self.crs)

    @property
    def in_order(self) -> list[Sheet]:
        """The sheets, winners first."""
        latest_first = sorted(self.sheets, key=lambda sheet: sheet.raster.date or "", reverse=True)
        return sorted(latest_first, key=lambda sheet: (sheet.is_given, float(f"{sheet.raster.pixel_m:.2g}")))

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.footprints)

    def near(self, grid: Grid) -> Mosaic:
        """Only the sheets that can affect a grid: small enough to send to a worker."""
        reach_m = 2 * max(grid.pixel_m, self._coarsest_m)
        return replace(self, sheets=[self.sheets[i] for i in np.sort(self._index.query(grid.padded(reach_m).box))])

    @cached_property
    def _coarsest_m(self) -> float:
        return max((sheet.raster.pixel_m for sheet in self.sheets), default=0)

    def read(self, grid: Grid, blank: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The values, zero where there are none, and where there are some. `blank` serves if there are no sheets."""
        blank = self.sheets[0].decoder.blank if self.sheets else blank
        assert blank is not None
        finest_m = min((sheet.raster.pixel_m for sheet in self.sheets), default=grid.pixel_m)
        tiles = list(grid.tiles(max(int(_MOST_NATIVE_SIDE * min(finest_m / grid.pixel_m, 1)), 1)))
        if len(tiles) == 1:
            return self.near(grid)._read_tile(grid, blank)
        values, valid = _nothing(grid.shape, blank)
        for tile in tiles:
            values[tile.within(grid)], valid[tile.within(grid)] = self.near(tile)._read_tile(tile, blank)
        return values, valid

    def read_metres(self, grid: Grid) -> np.ndarray:
        """Elevations or heights, NaN where there are none."""
        values, valid = self.read(grid, np.zeros((), np.float32))
        values[~valid] = np.nan
        return values

    def _read_tile(self, grid: Grid, blank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Sheets that share a lattice are joined before resampling, or their edges would leave a seam.
        groups: dict[Lattice, list[Sheet]] = defaultdict(list)
        for sheet in self.in_order:
            own = Lattice.of(sheet.raster)
            groups[next((lattice for lattice in groups if lattice.holds(sheet.raster)), own)].append(sheet)
        covered = None
        for lattice, sheets in groups.items():
            sampling = Sampling.between(lattice, grid)
            part, weight = sampling.apply(*_join(sheets, lattice, sampling.window))
            if covered is None:
                values, covered = np.ascontiguousarray(part), weight
            else:
                better = (covered < 128) & (weight > covered)
                values, covered = cv2.copyTo(part, better.view(np.uint8), values), cv2.add(covered, weight)
            if covered.min() >= 128:
                break
        if covered is None:
            return _nothing(grid.shape, blank)
        valid = covered >= 128
        return values if valid.all() else cv2.copyTo(values, valid.view(np.uint8)), valid


def _nothing(shape: tuple[int, int], blank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(shape + blank.shape, blank.dtype), np.zeros(shape, bool)


def _join(sheets: Sequence[Sheet], lattice: Lattice, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """A window of a lattice at its own resolution."""
    values, valid = _nothing((window.height, window.width), sheets[0].decoder.blank)
    for sheet in sheets:
        column, row = (round(position) for position in lattice.corner_of(sheet.raster))
        left, top = max(column, window.col_off), max(row, window.row_off)
        width = min(column + sheet.raster.width, window.col_off + window.width) - left
        height = min(row + sheet.raster.height, window.row_off + window.height) - top
        if min(width, height) <= 0:
            continue
        place = Window(left - window.col_off, top - window.row_off, width, height).toslices()
        if valid[place].all():
            continue
        [(part, fresh)] = sheet.read_each([Window(left - column, top - row, width, height)])
        if fresh.shape == valid.shape and fresh.all() and not valid.any():
            return part, fresh
        fresh &= ~valid[place]
        values[place] = part if fresh.all() else cv2.copyTo(part, fresh.view(np.uint8), values[place].copy())
        valid[place] |= fresh
    return values, valid


def native_lattice(mosaic: Mosaic, fine_enough_m: float) -> Grid:
    """The finest sheet's own pixels if they suit the run's CRS, or whole squares of them that are fine enough."""
    raster = min((sheet.raster for sheet in mosaic.sheets), key=lambda raster: float(f"{raster.pixel_m:.2g}"))
    own = Lattice.of(raster).transform
    if raster.crs == mosaic.crs and own.b == own.d == 0 and np.isclose(own.a, -own.e):
        pixel_m = round(own.a * max(int(fine_enough_m / own.a + 1e-6), 1), 12)
        return Grid(mosaic.crs, pixel_m, origin=(round(own.c, 5) + 0.0, round(own.f, 5) + 0.0))
    return Grid(mosaic.crs, max(float(f"{raster.pixel_m / 2:.2g}"), fine_enough_m))
