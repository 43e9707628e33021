"""The stage that runs the line network, in blocks that are fixed on the run's grid."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from hedgemap.classes import LineClass
from hedgemap.engine.job import Job
from hedgemap.engine.store import Result
from hedgemap.engine.tiling import covering_blocks
from hedgemap.grid import Grid
from hedgemap.land import LINE_PIXEL_M
from hedgemap.mapping.probabilities import Probabilities
from hedgemap.mapping.segmentation import Model
from hedgemap.model.inputs import HALO_M
from hedgemap.model.line_inputs import COARSEST_STEP_PIXELS
from hedgemap.sources.areas import CONTEXT_M
from hedgemap.sources.delivery import Delivery

BLOCK_PIXELS = 768
"""A larger block spends less on its context, but needs more memory than any other task."""
_REACH_M = 80
"""Land beyond this barely moves the network's answer, so with so much context the edges of blocks do not show."""
_BEYOND_DATA_M = 32


@dataclass(frozen=True)
class FindLines:
    window: Grid
    """The part of a block that has data."""
    probabilities: Probabilities
    model: Model

    def run(self, result: Result) -> None:
        context = self.window.padded(_REACH_M)
        observation = self.probabilities.observe_lines(context)
        lines = np.zeros((len(LineClass), *context.shape), np.uint8)
        if observation.surveyed.any():
            # By the pixels and not the files, so that a file's empty margins change nothing.
            surveyed = context.window(*cv2.boundingRect(observation.surveyed.view(np.uint8)))
            part = (_on_lattice(surveyed.padded(_BEYOND_DATA_M)) & context).within(context)
            lines[:, *part] = self.model.find_lines(observation.part(part))
        result.write_planes("lines", lines[:, *self.window.within(context)])


@dataclass(frozen=True)
class FoundLines:
    """The line network's stored probabilities: for each block, the window that was run and its result."""

    blocks: dict[Grid, tuple[Grid, Result]]

    def near(self, grid: Grid) -> FoundLines:
        nearby = grid.at(LINE_PIXEL_M).blocks(BLOCK_PIXELS)
        return replace(self, blocks={block: self.blocks[block] for block in nearby if block in self.blocks})

    def read(self, grid: Grid) -> np.ndarray:
        """A band for each `LineClass`."""
        lines = np.zeros((len(LineClass), *grid.shape), np.uint8)
        for window, result in self.near(grid).blocks.values():
            if not (shared := window & grid).is_empty:
                lines[:, *shared.within(grid)] = result.read_planes("lines", shared.within(window))
        return lines


def find_lines(job: Job, delivery: Delivery, probabilities: Probabilities, model: Model) -> FoundLines:
    blocks = covering_blocks(
        Grid(delivery.crs, LINE_PIXEL_M), BLOCK_PIXELS, delivery.extent, delivery.region, CONTEXT_M
    )
    extent = shapely.STRtree(delivery.extent)

    def with_data(block: Grid) -> Grid:
        return block & _on_lattice(
            block.covering(tuple(shapely.total_bounds(delivery.extent[extent.query(block.box)])))
        )

    windows = [with_data(block) for block in blocks]
    tasks = (FindLines(window, probabilities.near(window.padded(_REACH_M + HALO_M)), model) for window in windows)
    results = job.engine.run("Finding lines", tasks, len(blocks), threads=True, on_gpu=True)
    return FoundLines(dict(zip(blocks, zip(windows, results, strict=True), strict=True)))


def _on_lattice(grid: Grid) -> Grid:
    """Grown to the network's coarsest features, which must fall alike in every window."""
    return grid.at(COARSEST_STEP_PIXELS * LINE_PIXEL_M).at(LINE_PIXEL_M)
