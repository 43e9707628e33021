"""What `train` teaches the line network and examines it on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hedgemap.adapting.labels.label_set import LabelSet
from hedgemap.adapting.scoring.agreement import Agreement
from hedgemap.adapting.targets import SURE_NOT
from hedgemap.classes import CERTAIN, UNKNOWN, LineClass
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import LINE_PIXEL_M
from hedgemap.mapping.probabilities import Segmentation
from hedgemap.mapping.segmentation import Model
from hedgemap.model.line_chips import LineExample, Shown
from hedgemap.model.line_inputs import LineObservation
from hedgemap.sources.areas import Region

CONTEXT_M = 32
"""How much unlabelled land is shown around a block, since a line is known by how it carries on."""


@dataclass(frozen=True)
class LineReader:
    """A model's line network, on its own cover."""

    model: Model
    cover: Segmentation

    def read(self, block: Grid) -> tuple[LineObservation, np.ndarray]:
        """What it sees of a block and its context, and what it says, with channels last."""
        observation = self.cover.observe_lines(with_context(block))
        return observation, np.moveaxis(self.model.find_lines(observation), 0, 2)


def line_labels(labels: LabelSet, block: Grid, region: Region) -> np.ndarray:
    """The line labels of a block, padded with its context, in which they are unknown."""
    grid = with_context(block)
    return np.where(inside(region.within(block.box), grid)[..., None], labels.read_lines(grid), np.uint8(UNKNOWN))


def lidar_line_labels(from_heights: LineReader, block: Grid, region: Region) -> np.ndarray:
    """Line labels from what the line network makes of the heights alone. It is too unsure of walls to teach them."""
    seen, said = from_heights.read(block)
    labels = np.where(said < SURE_NOT, 0, _as_labels(said)).astype(np.uint8)
    labels[~(seen.surveyed & inside(region.within(block.box), with_context(block)))] = UNKNOWN
    labels[..., LineClass.wall] = UNKNOWN
    return labels


def with_heights(pictured: LineExample, block: Grid, from_heights: LineReader) -> LineExample:
    """An example of imagery alone, shown instead with heights, so that the network does not forget those."""
    seen = from_heights.cover.observe_lines(with_context(block))
    assert seen.cover is not None
    covers = {Shown(image, True): [seen.cover] for image in (False, True)}
    return replace(pictured, covers=covers, height=seen.height.astype("f2"), relief=seen.relief.astype("f2"))


def line_examples(
    block: Grid, labels: np.ndarray, before: LineReader, cover: Segmentation
) -> tuple[LineExample, LineExample]:
    """A block with its labels; and with the rest filled in by the old network, so that it forgets nothing."""
    seen, said = cover.observe_lines(with_context(block)), before.read(block)[1]
    assert seen.cover is not None
    covers = {Shown(bool(seen.seen.any()), bool(np.isfinite(seen.height).any())): [seen.cover]}
    taught = LineExample(labels, covers, seen.surveyed, seen.image, seen.height.astype("f2"), seen.relief.astype("f2"))
    # Beyond the block, the old network could contradict labels that are kept back.
    remembered = labels.copy()
    own = block.at(LINE_PIXEL_M).within(with_context(block))
    remembered[own] = np.where(labels == UNKNOWN, _as_labels(said), labels)[own]
    return taught, replace(taught, labels=remembered)


def score_lines(reader: LineReader, blocks: Sequence[Grid], labels: Sequence[np.ndarray]) -> pd.DataFrame:
    """Absence is scored too, or a model that draws more lines could never lose by a review of rejections."""
    agreement = Agreement(LINE_PIXEL_M)
    for block, truth in zip(blocks, labels, strict=True):
        observation, said = reader.read(block)
        for line in (LineClass.hedgerow, LineClass.wall):
            known = (truth[..., line] != UNKNOWN) & observation.surveyed
            drawn, true = said[..., line][known] > 127, truth[..., line][known] > CERTAIN / 2
            agreement.add(f"{line.name}_lines", drawn, true)
            agreement.add(f"no_{line.name}_lines", ~drawn, ~true)
    return agreement.table()


def _as_labels(probabilities: np.ndarray) -> np.ndarray:
    """Bytes of probability, on the labels' scale of 0 to `CERTAIN`."""
    return (probabilities * (CERTAIN / 255)).round()


def with_context(block: Grid) -> Grid:
    return block.at(LINE_PIXEL_M).padded(CONTEXT_M)
