"""The stages that make terrain, surface and height rasters from points."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import pairwise

import numpy as np
import shapely

import hedgemap_lidar
from hedgemap.engine.store import Result
from hedgemap.engine.tasks import Engine
from hedgemap.grid import Bounds, Grid
from hedgemap.sources.catalogue import Cloud, reading_points
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.elevation import ElevationDecoder
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap.sources.raster import read_raster_header
from hedgemap_lidar import Mark

TILE_PIXELS = 1024
_HALO_STEP_PIXELS = 64
"""Halos are multiples of this, so that neighbouring tiles fill a hole on the same coarse grids."""
_BETWEEN_SURVEYS_DAYS = 180


@dataclass(frozen=True)
class BinPoints:
    cloud: Cloud
    lattice: Grid
    reclassify: bool
    with_marks: bool

    def run(self, result: Result) -> None:
        folder, pixel_m = result.local_folder(), self.lattice.pixel_m
        with reading_points(self.cloud.file):
            hedgemap_lidar.bin_points(
                self.cloud.header, self.lattice.crs, pixel_m, folder, self.reclassify, self.with_marks
            )
        # The client needs these alone, and should not fetch the rest from a store.
        checks = hedgemap_lidar.check_marks(folder, pixel_m, self.reclassify)
        result.write_arrays("summary", corners=hedgemap_lidar.binned_blocks(folder), checks=checks)


@dataclass(frozen=True)
class Binned:
    result: Result
    bounds: Bounds
    cloud: Cloud
    believed: Mark
    doubted: Mark
    """The marks that it has, and that failed their check."""


@dataclass(frozen=True)
class BuildSurfaces:
    tile: Grid
    files: tuple[Binned, ...]
    names: tuple[str, ...]

    def run(self, result: Result) -> None:
        wide, folders = with_halo(self.tile), {one.cloud: one.result.local_folder() for one in self.files}
        believed = {folders[one.cloud]: one.believed for one in self.files}
        gather = partial(hedgemap_lidar.gather_bins, believed=believed if any(believed.values()) else None)
        each = (
            gather([folders[cloud] for cloud in survey], wide.row, wide.column, wide.shape)
            for survey in surveys(list(folders))
        )
        bins = hedgemap_lidar.latest(each, wide.pixel_m)
        surfaces = hedgemap_lidar.build_surfaces(bins, wide.pixel_m, wide.meets(one.bounds for one in self.files))
        evidence = hedgemap_lidar.build_evidence(bins, surfaces.height, wide.pixel_m) if bins.marks else {}
        made = {name: getattr(surfaces, name) for name in self.names} | evidence
        self.keep(result, {name: values[self.tile.within(wide)] for name, values in made.items()})

    def keep(self, result: Result, made: dict[str, np.ndarray]) -> None:
        for name, values in made.items():
            write_metres(result, name, values, self.tile)

    @property
    def chief_file(self) -> str:
        return max(self.files, key=lambda one: (shapely.box(*one.bounds) & self.tile.box).area).cloud.file.name


@dataclass(frozen=True)
class PointEvidence:
    """What a survey's returns and classes say, by the names in `hedgemap_lidar.CHECKED`."""

    rasters: dict[str, Mosaic] = field(default_factory=dict)
    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """The names of those in which each was `used`, and of those in which it was `doubted`."""

    @property
    def facts(self) -> dict[str, object]:
        return {"point_evidence": self.files} if self.files else {}


@dataclass(frozen=True)
class Gridded:
    """A survey's points, binned by file and built by tile."""

    crs: str
    files: Sequence[Binned]
    built: dict[BuildSurfaces, Result]

    def mosaic(self, name: str) -> Mosaic:
        return made_mosaic(list(self.built.values()), name, self.crs, [task.chief_file for task in self.built])

    def evidence(self) -> PointEvidence:
        files = {
            name: {
                "used": [one.cloud.file.name for one in self.files if mark in one.believed],
                "doubted": [one.cloud.file.name for one in self.files if mark in one.doubted],
            }
            for name, mark in hedgemap_lidar.CHECKED.items()
        }
        return PointEvidence({name: self.mosaic(name) for name in files if files[name]["used"]}, files)


def surveys(clouds: Sequence[Cloud]) -> list[list[Cloud]]:
    """Files grouped by when they were flown, or else made, earliest first. If any has no date, they are one survey."""
    if not all(cloud.day for cloud in clouds):
        return [list(clouds)]
    ordered = sorted(clouds, key=lambda cloud: str(cloud.day))
    days = [date.fromisoformat(str(cloud.day)).toordinal() for cloud in ordered]
    starts = [0, *np.flatnonzero(np.diff(days) > _BETWEEN_SURVEYS_DAYS) + 1, len(days)]
    return [ordered[start:stop] for start, stop in pairwise(starts)]


def rasterise_points(
    delivery: Delivery,
    engine: Engine,
    pixel_m: float,
    names: tuple[str, ...],
    with_evidence: bool = False,
    build: type[BuildSurfaces] = BuildSurfaces,
) -> Gridded:
    """`names` are some of terrain, surface and height. Each file is decoded once, whichever tiles need it."""
    lattice, side = Grid(delivery.crs, pixel_m), hedgemap_lidar.BLOCK
    wanted = delivery.wanted_clouds()
    binning = (BinPoints(cloud, lattice, delivery.reclassify, with_evidence) for cloud, _ in wanted)
    results = engine.run("Reading points", binning, len(wanted), threads=True)
    verdicts = hedgemap_lidar.judge_marks([result.read_arrays("summary", "checks")["checks"] for result in results])
    binned = [
        Binned(result, box.bounds, cloud, *verdict)
        for result, (cloud, box), verdict in zip(results, wanted, verdicts, strict=True)
    ]
    files: dict[Grid, list[Binned]] = defaultdict(list)
    for one in binned:
        corners = one.result.read_arrays("summary", "corners")["corners"].tolist()
        blocks = [lattice.window(column, row, side, side) for row, column in corners]
        for tile in {tile for block in blocks for tile in with_halo(block).blocks(TILE_PIXELS)}:
            files[tile].append(one)
    building = []
    for tile in sorted(files, key=lambda tile: (tile.row, tile.column)):
        part = tile & tile.covering(tuple(shapely.total_bounds([shapely.box(*one.bounds) for one in files[tile]])))
        if not part.is_empty:
            building.append(build(part, tuple(files[tile]), names))
    results = engine.run("Building heights", building, len(building), threads=True)
    return Gridded(delivery.crs, binned, dict(zip(building, results, strict=True)))


def with_halo(tile: Grid) -> Grid:
    return tile.padded(hedgemap_lidar.HALO_M).at(_HALO_STEP_PIXELS * tile.pixel_m).at(tile.pixel_m)


def write_metres(result: Result, name: str, values: np.ndarray, tile: Grid) -> None:
    if np.isfinite(values).any():
        result.write_raster(name, rounded(values), tile)


def rounded(metres: np.ndarray) -> np.ndarray:
    """A step of 1/1024 m is finer than any survey, and compresses far better."""
    return np.rint(metres * 1024) / 1024


def made_mosaic(results: Sequence[Result], name: str, crs: str, made_from: Sequence[str]) -> Mosaic:
    """The rasters of one name among some results. Messages call each after the file that it was made from."""
    files = [
        replace(result.raster_file(name), alias=alias)
        for result, alias in zip(results, made_from, strict=True)
        if result.has_raster(name)
    ]
    return Mosaic([Sheet(read_raster_header(file, None, np.inf), ElevationDecoder(), False) for file in files], crs)
