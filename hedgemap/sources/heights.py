"""Height above ground and terrain, from whichever rasters the user has."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from hedgemap.grid import Grid
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap_lidar import TALLEST_M, fill_holes, find_ground

HALO_M = 64
"""How far around a window terrain is read, to fill it beneath buildings and water."""
_COARSE_TERRAIN_M = 2.5
_GUIDE_ERROR_M, _ROUGH_M = 1.5, 0.12


@dataclass(frozen=True)
class Heights:
    """Either `height` or `surface` has sheets, or neither does."""

    height: Mosaic
    surface: Mosaic
    terrain: Mosaic

    def __bool__(self) -> bool:
        return bool(self.above)

    @property
    def above(self) -> Mosaic:
        return self.height or self.surface

    @property
    def boxed_sheets(self) -> list[tuple[Sheet, shapely.Polygon]]:
        """Every sheet, with its footprint."""
        return [pair for one in vars(self).values() for pair in zip(one.sheets, one.footprints, strict=True)]

    @property
    def has_coarse_terrain(self) -> bool:
        return any(map(self.is_coarse, self.terrain.sheets))

    def near(self, grid: Grid) -> Heights:
        terrain = self.terrain.near(grid.padded(2 * HALO_M))
        return replace(self, height=self.height.near(grid), surface=self.surface.near(grid), terrain=terrain)

    def with_each(self, change: Callable[[Sheet], Sheet]) -> Heights:
        return Heights(*(replace(one, sheets=[change(sheet) for sheet in one.sheets]) for one in vars(self).values()))

    def is_coarse(self, terrain: Sheet) -> bool:
        """Whether it is too coarse to be taken from the surface: every bank and brow would stand out of it."""
        surface_m = min((sheet.raster.pixel_m for sheet in self.surface.sheets), default=0)
        return terrain.is_given and terrain.raster.pixel_m > max(_COARSE_TERRAIN_M, 1.5 * surface_m)

    def read_height(self, grid: Grid) -> np.ndarray:
        return _possible(self.height.read_metres(grid)) if self.height else self.read(grid)[0]

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Height and terrain, NaN where they are not known."""
        above, terrain = self.above.read_metres(grid), self.terrain.read_metres(grid)
        if not self.surface:
            return _possible(above), terrain
        holes = np.isnan(terrain) & ~np.isnan(above)
        if holes.any():
            wide = grid.at(HALO_M).padded(HALO_M).at(grid.pixel_m)
            terrain[holes] = fill_holes(self.terrain.read_metres(wide))[grid.within(wide)][holes]
        return _possible(above - terrain), terrain

    def trusts_terrain(self, grid: Grid) -> np.ndarray:
        """Where a terrain model that is fine enough covers the land."""
        fine = replace(self.terrain, sheets=[sheet for sheet in self.terrain.sheets if not self.is_coarse(sheet)])
        return within_terrain(fine.read_metres(grid), grid.pixel_m)

    def find_terrain(self, grid: Grid, trusted: np.ndarray) -> np.ndarray:
        """The ground in the surface, meeting the terrain model wherever that is trusted.

        Elsewhere the model still guides the search: it takes the hills out, and tells a forest from a plateau.
        """
        surface, given = self.surface.read_metres(grid), self.terrain.read_metres(grid)
        guide = np.nan_to_num(fill_holes(given))
        above = surface - guide
        ground = find_ground(above, grid.pixel_m)
        if self.terrain:
            side = round(max(sheet.raster.pixel_m for sheet in self.terrain.sheets) / grid.pixel_m) | 1
            is_guided = cv2.dilate(np.isfinite(given).view(np.uint8), _square(side)).view(bool)
            ground &= ~(is_guided & (above > _allowance_m(guide, above, side)))
        known = np.select([trusted, ground], [np.float32(0), above], np.float32(np.nan))
        return np.where(np.isnan(surface), surface, guide + np.nan_to_num(fill_holes(known)))


def _allowance_m(guide: np.ndarray, above: np.ndarray, side: int) -> np.ndarray:
    """How far the ground may stand above a guide, which errs where it bends. What is rough may be scrub."""
    bend = cv2.dilate(np.abs(guide - cv2.blur(guide, (2 * side + 1,) * 2)), _square(side))
    is_rough = roughness_m(fill_holes(above), 3) > _ROUGH_M
    return np.where(is_rough, _ROUGH_M, _GUIDE_ERROR_M + 4 * bend)


def roughness_m(values: np.ndarray, side: int) -> np.ndarray:
    """How far values stray from their local mean, on average. An even slope has none."""
    return cv2.blur(np.abs(values - cv2.blur(values, (side, side))), (side, side))


def within_terrain(terrain: np.ndarray, pixel_m: float) -> np.ndarray:
    """Where there is terrain, or a hole in it that can be filled from around."""
    known, reach = np.isfinite(terrain), round(HALO_M / pixel_m)
    if known.all() or not known.any():
        return known
    closed = cv2.morphologyEx(np.pad(known, reach + 1).view(np.uint8), cv2.MORPH_CLOSE, _square(2 * reach + 1))
    return closed[reach + 1 : -reach - 1, reach + 1 : -reach - 1].view(bool)


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _possible(height: np.ndarray) -> np.ndarray:
    height[height > TALLEST_M] = np.nan
    return height
