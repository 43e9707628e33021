"""GeoTIFFs that a run writes: its own tiles, and the whole rasters that users ask for."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from rasterio.io import DatasetReader, DatasetWriter, MemoryFile
from rasterio.windows import Window

from hedgemap.grid import Grid

_SPARSEST_COG = 50
_STRIP_ROWS = 512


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


def encode_tile(values: np.ndarray, grid: Grid) -> bytes:
    """A GeoTIFF of one band. Python writes it, since GDAL only logs a full disk."""
    with MemoryFile() as memory:
        with memory.open(**_profile(grid, 1, values.dtype, None)) as tile:
            tile.write(values, 1)
        return memory.read()


def encode_copy(source: DatasetReader) -> bytes:
    """A GeoTIFF of a dataset's first band, as it is stored."""
    profile = _profile(Grid(source.crs, 1, 0, 0, source.width, source.height), 1, source.dtypes[0], source.nodata)
    with MemoryFile() as memory:
        with memory.open(**profile | {"transform": source.transform}) as copy:
            for row in range(0, source.height, _STRIP_ROWS):
                strip = Window(0, row, source.width, min(_STRIP_ROWS, source.height - row))
                copy.write(source.read(1, window=strip), 1, window=strip)
        return memory.read()


def write_whole(
    path: Path,
    windows: Sequence[Grid],
    read: Callable[[Grid], np.ndarray],
    nodata: float,
    describe: Callable[[DatasetWriter], None],
) -> None:
    """A GeoTIFF of some windows, written one at a time, with no space taken between them. `read` gives bands first."""
    whole = windows[0].covering(tuple(shapely.total_bounds([window.box for window in windows])))
    first = read(windows[0])
    with rasterio.open(path, "w", bigtiff="if_safer", **_profile(whole, len(first), first.dtype, nodata)) as raster:
        describe(raster)
        for window in windows:
            values = first if window is windows[0] else read(window)
            raster.write(values, window=Window.from_slices(*window.within(whole)))


def optimise_for_cloud(path: Path, windows: Sequence[Grid]) -> None:
    """Rewrite a GeoTIFF as a COG, unless its windows are so scattered that that would take time by the empty space."""
    boxes = [window.box for window in windows]
    if shapely.box(*shapely.total_bounds(boxes)).area < _SPARSEST_COG * shapely.area(boxes).sum():
        plain = path.rename(path.with_suffix(".plain"))
        options = {"compress": "deflate", "level": 1, "predictor": "yes", "resampling": "average"}
        rasterio.shutil.copy(plain, path, "COG", bigtiff="if_safer", sparse_ok=True, num_threads="all_cpus", **options)
        plain.unlink()
