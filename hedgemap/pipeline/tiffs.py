"""GeoTIFFs that a run writes: its own tiles, and the whole rasters that users ask for."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from rasterio.io import DatasetWriter, MemoryFile
from rasterio.windows import Window

from hedgemap.grid import Grid

_SPARSEST_COG = 50
"""Past this ratio of bounding box to covered land, building a COG would take time by the box."""


def _profile(grid: Grid, bands: int, dtype: np.dtype, nodata: float | None) -> dict[str, object]:
    return {
        "driver": "GTiff",
        "crs": grid.crs,
        "transform": grid.transform,
        "width": grid.width,
        "height": grid.height,
        "count": bands,
        "dtype": dtype,
        "nodata": nodata,
        "tiled": True,
        "interleave": "band",
        "photometric": "minisblack",
        "compress": "zstd",
        "zstd_level": 1,
        "sparse_ok": True,
    }


def write_tile(path: Path, values: np.ndarray, grid: Grid) -> None:
    """Bands first, or one band. Written by Python, since GDAL only logs a full disk."""
    bands = values.reshape(-1, *grid.shape)
    with MemoryFile() as memory:
        with memory.open(**_profile(grid, len(bands), values.dtype, None)) as tile:
            tile.write(bands)
        path.write_bytes(memory.read())


def write_whole(
    path: Path,
    windows: Sequence[Grid],
    read: Callable[[Grid], np.ndarray],
    nodata: float,
    describe: Callable[[DatasetWriter], None],
) -> None:
    """A Cloud Optimised GeoTIFF of some windows, written one at a time. `read` gives bands first."""
    whole = windows[0].covering(tuple(shapely.total_bounds([window.box for window in windows])))
    plain = path.with_suffix(".plain")
    first = read(windows[0])
    with rasterio.open(plain, "w", bigtiff="if_safer", **_profile(whole, len(first), first.dtype, nodata)) as raster:
        describe(raster)
        for window in windows:
            raster.write(
                first if window is windows[0] else read(window), window=Window.from_slices(*window.within(whole))
            )
    if whole.box.area > _SPARSEST_COG * sum(window.box.area for window in windows):
        plain.rename(path)
        return
    options = {"compress": "deflate", "level": 1, "predictor": "yes", "resampling": "average"}
    rasterio.shutil.copy(plain, path, "COG", bigtiff="if_safer", sparse_ok=True, num_threads="all_cpus", **options)
    plain.unlink()
