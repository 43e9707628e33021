"""Cuts the land that can be trained on into blocks, and holds some out."""

from itertools import islice

import numpy as np
import shapely

from hedgemap.adapting.labels.label_set import LabelSet
from hedgemap.classes import UNKNOWN
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError
from hedgemap.grid import Grid
from hedgemap.land import LINE_PIXEL_M, PIXEL_M
from hedgemap.sources.delivery import Delivery, Role

MOST_KM2 = 20
_SIDES_M = (256, 128, 64)
_ENOUGH_BLOCKS = 10
_HELD_OUT_SHARE = 0.2


def split_land(delivery: Delivery, labels: LabelSet | None, seed: int) -> tuple[list[Grid], list[Grid]]:
    """Blocks to train on, and blocks to score on. No chip reaches from one block into another."""
    lattice, rng = Grid(delivery.crs, PIXEL_M), np.random.default_rng(seed)
    land = delivery.extent if labels else _with_both_sources(delivery)
    if labels:
        labels.check_within(land, "the survey")
    for side_m in _SIDES_M:
        side = round(side_m / PIXEL_M)
        found = labels.blocks(lattice, side, land) if labels else covering_blocks(lattice, side, land, delivery.region)
        wanted = (found[n] for n in rng.permutation(len(found)) if delivery.region.within(found[n].box).area)
        useful = (block for block in wanted if not labels or _is_labelled(block, labels))
        blocks = list(islice(useful, int(MOST_KM2 * 1e6 / side_m**2)))
        if len(blocks) >= _ENOUGH_BLOCKS:
            break
    if len(blocks) < 2:
        what = f"The labels in {labels.first_file} are" if labels else "The land with both imagery and heights is"
        raise InputError(f"{what} {'all in one 64 m square' if blocks else 'empty'}. Training needs more than that.")
    held_out = max(round(_HELD_OUT_SHARE * len(blocks)), 1)
    return blocks[held_out:], blocks[:held_out]


def _is_labelled(block: Grid, labels: LabelSet) -> bool:
    return any((part != UNKNOWN).any() for part in (*labels.read(block), labels.read_lines(block.at(LINE_PIXEL_M))))


def _with_both_sources(delivery: Delivery) -> np.ndarray:
    images = delivery.footprints[Role.imagery]
    heights = next(boxes for role, boxes in delivery.footprints.items() if role not in (Role.imagery, Role.dtm))
    image, height = shapely.STRtree(heights).query(images)
    shared = shapely.intersection(images[image], heights[height])
    return shared[shapely.area(shared) > 0]
