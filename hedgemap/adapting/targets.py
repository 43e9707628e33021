"""What `train` teaches and examines: a user's labels, or what their LiDAR says of their imagery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import ndimage

from hedgemap.adapting.scoring.agreement import Agreement
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN, ground_codes
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import GROUND_PIXEL_M, PIXEL_M, Source
from hedgemap.mapping.probabilities import Segmentation
from hedgemap.mapping.segmentation import observe
from hedgemap.model.examples import Example
from hedgemap.sources.areas import Region
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.heights import Heights

_SURE, SURE_NOT = 0.85 * 255, 0.1 * 255
_EDGE_PIXELS = 3


class Targets(Protocol):
    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Labels as `Example` holds them: above the ground, and of the ground."""


def sure_labels(segmentation: Segmentation, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """What a model is sure of."""
    *above, sources = segmentation.read_above(grid)
    odds = np.dstack(above)
    labels = np.where(odds > _SURE, CERTAIN, np.where(odds < SURE_NOT, 0, UNKNOWN)).astype(np.uint8)
    labels[sources == 0] = UNKNOWN
    ground = segmentation.read_ground(grid.at(GROUND_PIXEL_M)).repeat(2, 1).repeat(2, 2)
    sure = (ground.max(axis=0) > _SURE) & (sources & Source.imagery.value > 0)
    return labels, np.where(sure, ground.argmax(axis=0), UNKNOWN).astype(np.uint8)


@dataclass(frozen=True)
class LidarTargets:
    """Canopy and roofs where the heights alone leave no doubt. Edges are unknown, since the image may be off them."""

    from_heights: Segmentation

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        above, ground = sure_labels(self.from_heights, grid)
        height = self.from_heights.heights.read_height(grid)
        above[..., 1] = UNKNOWN
        for labels, least_m in ((above[..., 0], 1), (above[..., 2], 2)):
            present = (labels == CERTAIN) & (height > least_m)
            absent = (labels == 0) & ~ndimage.maximum_filter(labels == CERTAIN, 2 * _EDGE_PIXELS + 1)
            labels[...] = np.where(present, CERTAIN, np.where(absent, 0, UNKNOWN))
        return above, ground


def labels_of(targets: Targets, block: Grid, region: Region) -> tuple[np.ndarray, np.ndarray]:
    above, ground = targets.read(block)
    unwanted = ~inside(region.within(block.box), block)
    above[unwanted] = ground[unwanted] = UNKNOWN
    return above, ground


def examples(
    block: Grid, targets: Targets, before: Segmentation, delivery: Delivery, heights: Heights
) -> tuple[Example, Example]:
    """A block with the targets' labels; and with the rest filled in by the old model, so that it forgets nothing."""
    observation = observe(delivery.imagery, heights, block)
    seen, measured = observation.seen, np.isfinite(observation.height)
    above, ground = labels_of(targets, block, delivery.region)
    above[~(seen | measured)] = ground[~seen] = UNKNOWN
    taught = Example(above, ground)
    if seen.any():
        taught = replace(taught, image=observation.image, seen=seen)
    if measured.any():
        taught = replace(taught, height=observation.height.astype("f2"), relief=observation.relief.astype("f2"))
    if isinstance(targets, LidarTargets):
        taught = replace(taught, input_shares=(0.2, 0.7, 0.1))
    known_above, known_ground = sure_labels(before, block)
    above = np.where(above == UNKNOWN, known_above, above)
    ground = np.where(ground == UNKNOWN, known_ground, ground)
    return taught, replace(taught, above_ground=above, ground=ground)


def score(result: Segmentation, targets: Targets, blocks: Sequence[Grid], region: Region) -> pd.DataFrame:
    agreement = Agreement(PIXEL_M)
    for block in blocks:
        land = result.read(block)
        above, ground = labels_of(targets, block, region)
        above[land.sources == 0] = ground[land.sources == 0] = UNKNOWN
        for name in ABOVE_GROUND:
            agreement.add_above_ground(name, getattr(land, name) > 127, above)
        assert land.ground is not None
        agreement.add_ground(list(ground_codes()), land.ground.repeat(2, 0).repeat(2, 1), ground)
    return agreement.table()
