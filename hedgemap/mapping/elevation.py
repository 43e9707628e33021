"""The stages that check height rasters, and find the terrain that they lack."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import shapely

from hedgemap.engine.store import Result
from hedgemap.engine.tasks import Engine
from hedgemap.engine.tiling import covering_blocks, wanted_tiles
from hedgemap.grid import Bounds, Grid
from hedgemap.mapping.gridding import TILE_PIXELS, PointEvidence, made_mosaic, rasterise_points, with_halo, write_metres
from hedgemap.mapping.unpacking import unpack
from hedgemap.settings import Settings
from hedgemap.sources import height_checks
from hedgemap.sources.areas import CONTEXT_M, Region
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.findings import Finding
from hedgemap.sources.height_checks import Examined
from hedgemap.sources.height_evidence import Evidence, examine
from hedgemap.sources.height_refusals import refuse_impossible
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic, Sheet

_JUDGED_AROUND_M = 500
"""A small area of interest may lie in a quarry or a forest, which says little about the level of its file."""


@dataclass(frozen=True)
class CheckedHeights:
    heights: Heights
    files: Sequence[Examined]
    findings: Sequence[Finding]
    point_evidence: PointEvidence = field(default_factory=PointEvidence)


@dataclass(frozen=True)
class Examine:
    sheet: Sheet
    heights: Heights
    block: Grid

    def run(self, result: Result) -> None:
        evidence = examine(self.sheet, self.heights, self.block)
        result.write_arrays("evidence", json=np.array(json.dumps(asdict(evidence))))


@dataclass(frozen=True)
class FindTerrain:
    tile: Grid
    heights: Heights
    distrusted: tuple[Bounds, ...]
    """Where the terrain model does not meet the surface's open ground."""
    of_points: Mosaic
    """The points' own terrain, if the surface was made from points."""

    def run(self, result: Result) -> None:
        wide = with_halo(self.tile)
        trusted = self.heights.trusts_terrain(wide) & ~wide.meets(self.distrusted)
        terrain = self.of_points.read_metres(wide) if self.of_points else self.heights.find_terrain(wide, trusted)
        terrain[trusted] = np.nan
        write_metres(result, "terrain", terrain[self.tile.within(wide)], self.tile)


def prepare_heights(delivery: Delivery, engine: Engine, settings: Settings) -> Heights:
    """Heights that can be read on any grid, whatever they were delivered as."""
    return check_heights(delivery, engine, settings).heights


def check_heights(
    delivery: Delivery, engine: Engine, settings: Settings, with_evidence: bool = False
) -> CheckedHeights:
    """The same, with what was mended or remains doubtful. Every block is examined, and again if it was mended."""
    heights, pixel_m = unpack(delivery.heights, delivery.region, engine), settings.lidar.resolution_m
    of_points = Mosaic([], delivery.crs)
    evidence = PointEvidence()
    if delivery.clouds:
        names = "terrain", "surface" if heights.terrain else "height"
        made = rasterise_points(delivery, engine, pixel_m, names, with_evidence)
        evidence = made.evidence()
        of_points = made.mosaic("terrain")
        if heights.terrain:
            heights = replace(heights, surface=made.mosaic("surface"))
        else:
            heights = replace(heights, height=made.mosaic("height"), terrain=of_points)
    if not heights:
        return CheckedHeights(heights, [], [])
    files = _examined(heights, delivery.region, engine)
    refuse_impossible(files, delivery)
    mended, findings = height_checks.mended(files, heights)
    if heights.surface and (lacking := [file for file in files if file.without_terrain]):
        findings += [height_checks.terrain_finding(file) for file in lacking if heights.terrain]
        mended = _with_found_terrain(mended, lacking, of_points, pixel_m, delivery, engine)
    if mended != heights:
        files = _examined(mended, delivery.region, engine)
        refuse_impossible(files, delivery)
    return CheckedHeights(mended, files, [*findings, *height_checks.doubts(files)], evidence)


def _examined(heights: Heights, region: Region, engine: Engine) -> list[Examined]:
    above = heights.above
    tasks = [
        Examine(sheet, heights.near(block), block)
        for sheet, footprint in zip(above.sheets, above.footprints, strict=True)
        for block in wanted_tiles(
            Grid(above.crs, max(round(sheet.raster.pixel_m), 1)), TILE_PIXELS, footprint, region, _JUDGED_AROUND_M
        )
    ]
    blocks = defaultdict[Sheet, dict[Grid, Evidence]](dict)
    results = engine.run("Checking heights", tasks, len(tasks), threads=True)
    for task, result in zip(tasks, results, strict=True):
        blocks[task.sheet][task.block] = Evidence(**json.loads(result.read_arrays("evidence")["json"].item()))
    return height_checks.examined(blocks)


def _with_found_terrain(
    heights: Heights, files: Sequence[Examined], of_points: Mosaic, pixel_m: float, delivery: Delivery, engine: Engine
) -> Heights:
    boxes = np.array([block.box for file in files for block in file.without_terrain])
    distrusted = shapely.STRtree([block.box for file in files if file.is_off_the_ground for block in file.blocks])
    tiles = covering_blocks(Grid(delivery.crs, pixel_m), TILE_PIXELS, boxes, delivery.region, CONTEXT_M)

    def task(tile: Grid) -> FindTerrain:
        wide = with_halo(tile)
        near = tuple(box.bounds for box in distrusted.geometries[np.sort(distrusted.query(wide.box))])
        return FindTerrain(tile, heights.near(wide), near, of_points.near(wide))

    results = engine.run("Finding the ground", map(task, tiles), len(tiles), threads=True)
    found = made_mosaic(results, "terrain", delivery.crs, ["the terrain that was found"] * len(tiles))
    return replace(heights, terrain=Mosaic([*found.sheets, *heights.terrain.sheets], delivery.crs))
