"""The 2 m pixels that `learn` looks at: some of each label, and some taken at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from numpy.random import Generator

from hedgemap.adapting.labels.label_set import LabelSet
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN
from hedgemap.engine.job import Job
from hedgemap.engine.store import Result
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M
from hedgemap.mapping import elevation
from hedgemap.mapping.segmentation import BlockInputs, Model
from hedgemap.model.inputs import STRIDE_PIXELS
from hedgemap.model.learners import features
from hedgemap.model.learners.kriging import Sites
from hedgemap.model.learners.learner import GROUND, network_odds
from hedgemap.sources.areas import CONTEXT_M
from hedgemap.sources.delivery import Delivery, Role

MOST_PER_CLASS, MOST_EXAMPLES = 300, 2000
_MOST_LABELLED_BLOCKS, _MOST_RANDOM_BLOCKS = 2000, 200
_RANDOM_PIXELS, _LEAST_PER_BLOCK = 4000, 60


@dataclass(frozen=True)
class Pixels:
    """Sampled pixels, with a row for each in every array. Random ones have every label `UNKNOWN`."""

    features: np.ndarray
    xy: np.ndarray
    measured: np.ndarray
    """Whether it has a height."""
    above: np.ndarray
    ground: np.ndarray
    proposed: np.ndarray
    """Whether `learn` asked for its label, so that nobody chose it for its class."""

    def __getitem__(self, rows: np.ndarray) -> Pixels:
        return Pixels(*(values[rows] for values in vars(self).values()))

    @property
    def labelled(self) -> np.ndarray:
        return (self.ground != UNKNOWN) | (self.above != UNKNOWN).any(axis=1)

    def in_view(self, target: str) -> np.ndarray:
        """How surely each shows what is to be classed. The ground under canopy does not show."""
        return network_odds(self.features, "woody", 0)[:, 0] if target == GROUND else np.ones(len(self.xy), np.float32)

    def sites(self, land: Pixels, groups: list[str]) -> Sites:
        """The pixels as kriging sites, with some groups of features scaled by their spread here and over the land."""
        both = np.vstack([self.features, land.features[:: max(len(land.xy) // len(self.xy), 1)]])
        scale, used = np.zeros(both.shape[1], np.float32), features.columns_of(*groups)
        scale[used] = features.balancing_scale(both)[used] / len(groups) ** 0.5
        return Sites(self.features, self.xy, scale)


@dataclass(frozen=True)
class DescribePixels:
    inputs: BlockInputs
    pixels: tuple[int, ...]
    """Flat indices in the block, at the features' pixel size."""

    def run(self, result: Result) -> None:
        observation, prediction = self.inputs.predict()
        own = self.inputs.block.at(features.FEATURE_PIXEL_M)
        rows, columns = np.divmod(np.array(self.pixels, int), own.width)
        planes = {
            "features": features.pixel_features(observation, prediction),
            "seen": features.at_pixels(observation.seen),
            "measured": features.at_pixels(np.isfinite(observation.height)),
        }
        within = own.within(self.inputs.grid.at(features.FEATURE_PIXEL_M))
        xy = np.column_stack(own.to_map(columns + 0.5, rows + 0.5))
        result.write_arrays("pixels", xy=xy, **{name: plane[within][rows, columns] for name, plane in planes.items()})


@dataclass(frozen=True)
class Sampler:
    """Reads one window at a time, since clicks may lie far apart."""

    job: Job
    delivery: Delivery
    model: Model
    rng: Generator

    def around(self, labels: LabelSet) -> Pixels:
        """Labelled pixels, and random ones from the same windows."""
        blocks = labels.blocks(Grid(self.delivery.crs, PIXEL_M), STRIDE_PIXELS, self.delivery.footprints[Role.imagery])
        blocks = self._some(blocks, _MOST_LABELLED_BLOCKS)
        chosen, known = zip(*(self._choose(block, labels, len(blocks)) for block in blocks), strict=True)
        pixels, seen = self._describe("Looking at the examples", blocks, chosen)
        codes = np.vstack(known)
        proposed = shapely.dwithin(labels.proposed, shapely.points(pixels.xy), features.FEATURE_PIXEL_M / 2)
        pixels = replace(pixels, above=codes[:, :-1], ground=codes[:, -1], proposed=proposed)[seen]
        if not pixels.labelled.any():
            raise InputError("The labels lie only where the survey has no data. Check their position and their CRS.")
        return pixels

    def anywhere(self) -> Pixels:
        """Random pixels from all over the wanted land."""
        images, region = self.delivery.footprints[Role.imagery], self.delivery.region
        blocks = covering_blocks(Grid(self.delivery.crs, PIXEL_M), STRIDE_PIXELS, images, region)
        blocks = self._some(blocks, _MOST_RANDOM_BLOCKS)
        chosen = []
        for block in blocks:
            wanted = inside(region.within(block.box), block.at(features.FEATURE_PIXEL_M)).ravel()
            drawn = self.rng.permutation(len(wanted))[: _RANDOM_PIXELS // len(blocks)]
            chosen.append(drawn[wanted[drawn]])
        pixels, seen = self._describe("Looking for places to click", blocks, chosen)
        return pixels[seen]

    def _some(self, blocks: list[Grid], most: int) -> list[Grid]:
        return [blocks[number] for number in np.sort(self.rng.permutation(len(blocks))[:most])]

    def _choose(self, block: Grid, labels: LabelSet, block_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices and labels, the ground's last: of some pixels of each class, then of some taken at random."""
        above, ground = labels.read(block)
        coarse, step = block.at(features.FEATURE_PIXEL_M), features.STEP_PIXELS
        stacked = np.dstack([above, ground]).reshape(coarse.height, step, coarse.width, step, -1)
        # Adding 1 turns UNKNOWN into 0, so that one labelled pixel is enough to label the coarser one that holds it.
        highest = (stacked + np.uint8(1)).max(axis=(1, 3)) - np.uint8(1)
        lowest = stacked.min(axis=(1, 3))
        known = np.where(highest == lowest, lowest, np.uint8(UNKNOWN)).reshape(-1, len(ABOVE_GROUND) + 1)
        # One number for each mix of ground and what stands on it. The 256 keeps them all clear of UNKNOWN.
        kinds = np.where(
            (known == UNKNOWN).all(axis=1),
            UNKNOWN,
            known[:, -1].astype(int) + 256 + 512 * ((known[:, :-1] == CERTAIN) @ [1, 2, 4]),
        )
        given = stratified(kinds, max(4 * MOST_PER_CLASS // block_count, _LEAST_PER_BLOCK), self.rng)
        around = self.rng.permutation(len(known))[: _RANDOM_PIXELS // block_count]
        return np.append(given, around), np.vstack([known[given], np.full_like(known[around], UNKNOWN)])

    def _describe(self, stage: str, blocks: list[Grid], chosen: Sequence[np.ndarray]) -> tuple[Pixels, np.ndarray]:
        """The pixels with no labels, and whether the imagery shows each."""
        # Heights are checked against their open ground, of which a few windows may hold too little.
        near = self.delivery.only([block.padded(CONTEXT_M).box for block in blocks])
        heights = elevation.prepare_heights(near, self.job.engine, self.job.settings)
        tasks = (
            DescribePixels(BlockInputs.at(block, near, heights, self.model), tuple(pixels.tolist()))
            for block, pixels in zip(blocks, chosen, strict=True)
        )
        described = [result.read_arrays("pixels") for result in self.job.engine.run(stage, tasks, len(blocks))]
        rows, xy, measured, seen = (
            np.concatenate([one[name] for one in described]) for name in ("features", "xy", "measured", "seen")
        )
        above = np.full((len(xy), len(ABOVE_GROUND)), UNKNOWN, np.uint8)
        return Pixels(rows, xy, measured, above, above[:, 0], np.zeros(len(xy), bool)), seen


def stratified(labels: np.ndarray, most: int, rng: Generator) -> np.ndarray:
    """The indices of at most so many of each label."""
    order = rng.permutation(np.flatnonzero(labels != UNKNOWN))
    return np.sort(order[pd.Series(labels[order]).groupby(labels[order]).cumcount() < most])
