"""LiDAR points to terrain, surface and height arrays.

Each file is decoded once, by `bin_points`, into a table of cells on disk. Any window can then be gathered from
those tables with `gather_cells` and turned into rasters with `build_surfaces`, so file edges never show.
"""

from hedgemap_lidar.cells import BLOCK, Cells, bin_points, binned_blocks, gather_cells
from hedgemap_lidar.ground import find_ground
from hedgemap_lidar.header import LidarError, PointFile, read_header
from hedgemap_lidar.interpolate import fill_holes
from hedgemap_lidar.surfaces import HALO_M, Surfaces, build_surfaces

__all__ = [
    "BLOCK",
    "HALO_M",
    "Cells",
    "LidarError",
    "PointFile",
    "Surfaces",
    "bin_points",
    "binned_blocks",
    "build_surfaces",
    "fill_holes",
    "find_ground",
    "gather_cells",
    "read_header",
]
