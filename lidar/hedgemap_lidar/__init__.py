"""LiDAR points to terrain, surface and height arrays.

Each file is decoded once, by `bin_points`, into a table of pixels on disk. Any window can then be gathered from
those tables with `gather_bins` and turned into rasters with `build_surfaces`, so file edges never show.
"""

from hedgemap_lidar.binning import TALLEST_M, Bins, bin_points, gather_bins
from hedgemap_lidar.blocks import BLOCK, binned_blocks
from hedgemap_lidar.ground import find_ground
from hedgemap_lidar.header import PointFile, read_header
from hedgemap_lidar.interpolate import fill_holes
from hedgemap_lidar.points import StaleBounds
from hedgemap_lidar.reading import LidarError
from hedgemap_lidar.surfaces import HALO_M, Surfaces, build_surfaces, latest

__all__ = [
    "BLOCK",
    "HALO_M",
    "TALLEST_M",
    "Bins",
    "LidarError",
    "PointFile",
    "StaleBounds",
    "Surfaces",
    "bin_points",
    "binned_blocks",
    "build_surfaces",
    "fill_holes",
    "find_ground",
    "gather_bins",
    "latest",
    "read_header",
]
