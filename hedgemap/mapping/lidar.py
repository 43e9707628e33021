"""`lidar`: points to terrain, surface and height rasters."""

from dataclasses import replace
from functools import partial

import numpy as np
from rasterio.io import DatasetWriter

from hedgemap.engine.job import start_job
from hedgemap.engine.store import Result
from hedgemap.engine.tasks import in_threads
from hedgemap.engine.tiffs import write_whole
from hedgemap.errors import InputError
from hedgemap.grid import Grid
from hedgemap.mapping.gridding import rasterise_points
from hedgemap.options import Options, Survey
from hedgemap.outputs import make_folder
from hedgemap.paths import Location, PathLike, Paths, located
from hedgemap.sources.delivery import Delivery, open_survey

_FILE_NAMES = {"terrain": "dtm.tif", "surface": "dsm.tif", "height": "height.tif"}
_NO_DATA = -9999


def lidar(
    points: Paths,
    folder: PathLike,
    options: Options | None = None,
    *,
    resolution: float | None = None,
    reclassify: bool = False,
    height_unit: str | None = None,
) -> list[Location]:
    """Make terrain, surface and height rasters from points.

    Args:
        points: LAS, LAZ or COPC: files, folders, globs or zips.
        folder: Where to write `dtm.tif`, `dsm.tif` and `height.tif`, which are in metres.
        options: The area, CRS, settings and workers. By default, `Options()`.
        resolution: The pixel size in metres. By default, that of the settings, which is 1.
        reclassify: Whether to find the ground anew, whatever the points' classes say.
        height_unit: Overrides the files' own: `m`, `cm`, `ft` or `us-ft`.

    Returns:
        The paths of the three rasters.

    Example:
        >>> dtm, dsm, height = lidar("laz/", "rasters", resolution=0.5)
    """
    options = options or Options()
    folder = located(folder)
    make_folder(folder)
    outputs = [folder / name for name in _FILE_NAMES.values()]
    with start_job(outputs, options) as job:
        settings = job.settings.lidar if resolution is None else replace(job.settings.lidar, resolution_m=resolution)

        def stages(delivery: Delivery) -> list[Location]:
            made = rasterise_points(delivery, job.engine, settings.resolution_m, tuple(_FILE_NAMES))
            tiles = made.tiles("terrain")
            if not tiles:
                raise InputError(f"{delivery.clouds[0].file.name} has only noise or withheld points. Check the files.")

            def write(name: str) -> None:
                path = job.staged(folder / _FILE_NAMES[name])
                write_whole(path, list(tiles), partial(_read, tiles, name), _NO_DATA, _in_metres)

            for done, _ in enumerate(in_threads(write, _FILE_NAMES), start=1):
                job.engine.report("Writing", done, len(outputs))
            return outputs

        survey = Survey(lidar=points, height_unit=height_unit, reclassify=reclassify)
        return job.carry_out(partial(open_survey, survey, options), stages)


def _read(tiles: dict[Grid, Result], name: str, tile: Grid) -> np.ndarray:
    return np.fmax(tiles[tile].read_raster(name, tile.within(tile)), _NO_DATA)


def _in_metres(raster: DatasetWriter) -> None:
    raster.units = ["metre"]
