"""`lidar`: points to terrain, surface and height rasters."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from rasterio.io import DatasetWriter

from hedgemap.engine.job import start_job
from hedgemap.engine.store import Result
from hedgemap.engine.tasks import in_threads
from hedgemap.engine.tiffs import write_whole
from hedgemap.errors import InputError
from hedgemap.grid import Grid
from hedgemap.mapping.gridding import BuildSurfaces, rasterise_points, rounded
from hedgemap.options import Options, Survey
from hedgemap.outputs import make_folder
from hedgemap.paths import Location, PathLike, Paths, located
from hedgemap.sources.delivery import Delivery, open_survey

_FILE_NAMES = {"terrain": "dtm.tif", "surface": "dsm.tif", "height": "height.tif"}
_NO_DATA = -9999


class BuildPlain(BuildSurfaces):
    """Tiles that are read once and whole are not worth compressing."""

    def keep(self, result: Result, made: dict[str, np.ndarray]) -> None:
        result.write_arrays("summary", has_data=np.array(np.isfinite(made["terrain"]).any()))
        for name, values in made.items():
            result.write_table(name, pa.table({name: np.fmax(rounded(values), _NO_DATA).ravel()}))

    @staticmethod
    def has_data(result: Result) -> bool:
        return bool(result.read_arrays("summary")["has_data"])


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
            made = rasterise_points(delivery, job.engine, settings.resolution_m, tuple(_FILE_NAMES), build=BuildPlain)
            tiles = {task.tile: result for task, result in made.built.items() if BuildPlain.has_data(result)}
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
    return tiles[tile].read_table(name)[name].to_numpy().reshape(1, *tile.shape)


def _in_metres(raster: DatasetWriter) -> None:
    raster.units = ["metre"]
