"""The one value that says where an array lies, and all tile arithmetic."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine

Bounds = tuple[float, float, float, float]
"""West, south, east, north."""

SQUARE_M = 1000
"""The side of the squares of the CRS's own grid, in which land is traced and after which features are named."""

_SLACK = 1e-6
"""The share of a pixel by which floating point may miss a pixel's edge."""


@dataclass(frozen=True)
class Grid:
    """A window on an endless lattice of square pixels. Columns count east and rows south from `origin`."""

    crs: str
    pixel_m: float
    column: int = 0
    row: int = 0
    width: int = 0
    height: int = 0
    origin: tuple[float, float] = (0.0, 0.0)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @property
    def bounds(self) -> Bounds:
        west, north = self.to_map(0, 0)
        east, south = self.to_map(self.width, self.height)
        return west, south, east, north

    @property
    def box(self) -> shapely.Polygon:
        return shapely.box(*self.bounds)

    @property
    def transform(self) -> Affine:
        west, north = self.to_map(0, 0)
        return Affine(self.pixel_m, 0, west, 0, -self.pixel_m, north)

    def to_map(self, columns, rows):  # type: ignore[no-untyped-def]
        """The x and y of positions counted from this window's corner, to the bit the same from any window."""
        return (
            self.origin[0] + (self.column + columns) * self.pixel_m,
            self.origin[1] - (self.row + rows) * self.pixel_m,
        )

    def to_pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `to_map`."""
        return (x - self.origin[0]) / self.pixel_m - self.column, (self.origin[1] - y) / self.pixel_m - self.row

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column and the y of each row."""
        return self.to_map(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5)

    def covering(self, bounds: Bounds) -> Grid:
        """The least window on this lattice that holds the bounds."""
        west, south, east, north = bounds
        (x, y), size = self.origin, self.pixel_m
        column, row = (math.floor(edge / size + _SLACK) for edge in (west - x, y - north))
        right, bottom = (math.ceil(edge / size - _SLACK) for edge in (east - x, y - south))
        return replace(self, column=column, row=row, width=right - column, height=bottom - row)

    def padded(self, metres: float) -> Grid:
        """With a halo, or trimmed if `metres` is negative."""
        pixels = math.ceil(metres / self.pixel_m - _SLACK)
        return self.window(-pixels, -pixels, self.width + 2 * pixels, self.height + 2 * pixels)

    def window(self, column: int, row: int, width: int, height: int) -> Grid:
        return replace(self, column=self.column + column, row=self.row + row, width=width, height=height)

    def at(self, pixel_m: float) -> Grid:
        """The same ground on a lattice anchored at the CRS's origin."""
        return Grid(self.crs, pixel_m).covering(self.bounds)

    def __and__(self, other: Grid) -> Grid:
        column, row = max(self.column, other.column), max(self.row, other.row)
        right = min(self.column + self.width, other.column + other.width)
        bottom = min(self.row + self.height, other.row + other.height)
        return replace(self, column=column, row=row, width=max(right - column, 0), height=max(bottom - row, 0))

    def within(self, outer: Grid) -> tuple[slice, slice]:
        """Where this window lies in an array on `outer`."""
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.height), slice(column, column + self.width)

    def meets(self, boxes: Iterable[Bounds]) -> np.ndarray:
        """True for each pixel that any of the boxes reaches into."""
        met = np.zeros(self.shape, bool)
        for bounds in boxes:
            met[(self.covering(bounds) & self).within(self)] = True
        return met

    def blocks(self, side: int) -> Iterator[Grid]:
        """The lattice's own blocks of `side` pixels that this window meets, whole."""
        for row in range(self.row // side * side, self.row + self.height, side):
            for column in range(self.column // side * side, self.column + self.width, side):
                yield replace(self, column=column, row=row, width=side, height=side)

    def tiles(self, side: int) -> Iterator[Grid]:
        """This window cut evenly into tiles of at most `side` pixels."""
        rows, columns = (np.linspace(0, size, -(-size // side) + 1).round().astype(int) for size in self.shape)
        for row, height in zip(rows.tolist(), np.diff(rows).tolist(), strict=False):
            for column, width in zip(columns.tolist(), np.diff(columns).tolist(), strict=False):
                yield self.window(column, row, width, height)


def square_name(square: Grid) -> str:
    """The kilometres east and north of a square's south-west corner."""
    return f"{square.column}_{-square.row - 1}"
