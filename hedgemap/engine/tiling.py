"""Chooses the blocks to work on, by the land that is covered and not by its bounding box."""

import numpy as np
import shapely
from rasterio.windows import Window

from hedgemap.grid import Bounds, Grid
from hedgemap.sources.areas import CONTEXT_M, Region
from hedgemap.sources.crs import centre, longitudes_near, transform_bounds
from hedgemap.sources.raster import Raster

_WINDOW_PIXELS = 2048


def covering_blocks(lattice: Grid, side: int, footprints: np.ndarray, region: Region, reach_m: float = 0) -> list[Grid]:
    """The lattice's blocks that meet a footprint and come within reach of the wanted land, north to south."""
    if region.wanted is not None:
        near = shapely.dwithin(region.wanted, footprints, reach_m + side * lattice.pixel_m)
        around = np.add(region.wanted.bounds, np.array([-1, -1, 1, 1]) * (reach_m + side * lattice.pixel_m))
        footprints = shapely.intersection(footprints[near], shapely.box(*around))
    found = {block for box in footprints for block in lattice.covering(box.bounds).blocks(side)}
    wanted = (block for block in found if region.within(block.padded(reach_m).box).area)
    return sorted(wanted, key=lambda block: (block.row, block.column))


def wanted_tiles(lattice: Grid, side: int, footprint: shapely.Polygon, region: Region, reach_m: float) -> list[Grid]:
    """A file that bears on the wanted land, out to `reach_m` from that, cut evenly so that no tile is a sliver."""
    bounds = _wanted_bounds(footprint, region, reach_m)
    tiles = lattice.covering(bounds).tiles(side) if bounds else ()
    return [tile for tile in tiles if region.within(tile.padded(CONTEXT_M).box).area]


def wanted_windows(raster: Raster, crs: str, region: Region) -> list[Window]:
    """The part of a raster that bears on the wanted land, in its own pixels."""
    bounds = _wanted_bounds(shapely.box(*transform_bounds(raster.bounds, raster.crs, crs)), region, CONTEXT_M)
    if not bounds:
        return []
    corners = shapely.get_coordinates(shapely.box(*transform_bounds(bounds, crs, raster.crs)))
    x = longitudes_near(corners[:, 0], centre(raster.bounds)[0], raster.crs)
    columns, rows = ~raster.transform @ (x, corners[:, 1])
    whole = Grid(raster.crs, 1, 0, 0, raster.width, raster.height)
    wanted = whole & whole.covering((columns.min(), -rows.max(), columns.max(), -rows.min()))
    return [Window(tile.column, tile.row, tile.width, tile.height) for tile in wanted.tiles(_WINDOW_PIXELS)]


def _wanted_bounds(footprint: shapely.Polygon, region: Region, reach_m: float) -> Bounds | None:
    land = region.within(footprint.buffer(CONTEXT_M).envelope)
    return (land.envelope.buffer(reach_m, join_style="mitre") & footprint).bounds if land.area else None
