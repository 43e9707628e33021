"""The stage that runs the network, in blocks that are fixed on the run's grid."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hedgemap.grid import Grid
from hedgemap.land import Source
from hedgemap.model import inputs
from hedgemap.pipeline.engine import Engine
from hedgemap.pipeline.evidence import BLOCK_CELLS, FADE_M, Segmentation
from hedgemap.pipeline.tiffs import write_tile
from hedgemap.pipeline.tiling import squares
from hedgemap.sources import imagery
from hedgemap.sources.areas import CONTEXT_M
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic


@dataclass(frozen=True)
class Model:
    path: Path
    digest: str
    device: str


@dataclass(frozen=True)
class Segment:
    block: Grid
    imagery: Mosaic
    heights: Heights
    model: Model

    def run(self, folder: Path) -> None:
        from hedgemap.model.inference import load_predictor

        grid = self.block.padded(FADE_M)
        observation = observe(self.imagery, self.heights, grid)
        above, ground = load_predictor(self.model.path, self.model.digest, self.model.device)(observation)
        own = self.block.within(grid)
        sources = np.zeros(grid.shape, np.uint8)
        sources[own] = observation.seen[own] * np.uint8(Source.imagery)
        sources[own] += np.isfinite(observation.height[own]) * np.uint8(Source.heights)
        write_tile(folder / "above.tif", np.concatenate([above, sources[None]]), grid)
        write_tile(folder / "ground.tif", ground, grid.at(inputs.CELL_M * inputs.GROUND_STEP))


def observe(images: Mosaic, heights: Heights, grid: Grid) -> inputs.Observation:
    image, seen = images.read(grid.at(inputs.CELL_M / inputs.IMAGE_SCALE), imagery.BLANK)
    whole = cv2.resize(seen.view(np.uint8) * np.uint8(255), grid.shape[::-1], interpolation=cv2.INTER_AREA) == 255
    wide = grid.padded(inputs.HALO_M)
    height, terrain = heights.read(wide)
    relief = inputs.fine_relief(terrain) if heights.terrain else terrain
    return inputs.Observation(image, whole, height[grid.within(wide)], relief[grid.within(wide)])


def segment(delivery: Delivery, heights: Heights, model: Model, engine: Engine) -> Segmentation:
    images = delivery.mosaics["--imagery"]
    # A window that only overlaps the data still has its share to add.
    footprints = np.array([box.buffer(FADE_M, join_style="mitre") for box in delivery.extent])
    blocks = squares(Grid(delivery.crs, inputs.CELL_M), BLOCK_CELLS, footprints, delivery.region, CONTEXT_M)
    reach_m = FADE_M + inputs.HALO_M
    tasks = (Segment(b, images.near(b.padded(reach_m)), heights.near(b.padded(reach_m)), model) for b in blocks)
    return Segmentation(dict(zip(blocks, engine.run("Segmenting", tasks, len(blocks)), strict=True)), heights)
