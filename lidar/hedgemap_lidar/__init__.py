"""LiDAR points to terrain, surface and height arrays.

Each file is decoded once, by `bin_points`, into a table of pixels on disk. Any window can then be gathered from
those tables with `gather_bins` and turned into rasters with `build_surfaces`, so file edges never show.
`build_evidence` adds what their returns and classes say, as far as `check_marks` bears those out.
"""

from hedgemap_lidar.binning import TALLEST_M, Bins, bin_points, gather_bins
from hedgemap_lidar.blocks import BLOCK, binned_blocks
from hedgemap_lidar.evidence import CHECKED, build_evidence, check_marks, judge_marks
from hedgemap_lidar.ground import find_ground
from hedgemap_lidar.header import PointFile, read_header
from hedgemap_lidar.interpolate import fill_holes, grown
from hedgemap_lidar.marks import Mark
from hedgemap_lidar.points import StaleBounds
from hedgemap_lidar.reading import LidarError
from hedgemap_lidar.surfaces import HALO_M, Surfaces, build_surfaces, latest

__all__ = [
    "BLOCK",
    "CHECKED",
    "HALO_M",
    "TALLEST_M",
    "Bins",
    "LidarError",
    "Mark",
    "PointFile",
    "StaleBounds",
    "Surfaces",
    "bin_points",
    "binned_blocks",
    "build_evidence",
    "build_surfaces",
    "check_marks",
    "fill_holes",
    "find_ground",
    "gather_bins",
    "grown",
    "judge_marks",
    "latest",
    "read_header",
]
