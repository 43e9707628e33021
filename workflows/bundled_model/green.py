"""Examples from unlabelled imagery of green farmland. Every label here is model-labelled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hedgemap.classes import UNKNOWN, Ground
from hedgemap.model.chips import CERTAIN, Example
from hedgemap.model.inference import Predictor
from hedgemap.model.inputs import CELL_M, IMAGE_SCALE, OVERLAP_CELLS, STRIDE_CELLS, Observation
from rasters import IMAGE_PIXEL_M, REGIONS, box_window, read, resample

GROUND = {"crop": Ground.farmland, "grass": Ground.farmland, "water": Ground.water, "foliage": Ground.other_vegetation}
_CONTEXT_M = 140


def boxed_examples(folder: Path) -> Iterator[Example]:
    """Each box of regions.json, with enough of its surroundings to fill a window."""
    for name, materials in REGIONS["imagery"].items():
        image = resample(*read(folder / f"{name}.tif"), IMAGE_PIXEL_M)
        shape = np.array(image.shape[:2]) // IMAGE_SCALE
        above_ground, ground = np.full((*shape, 3), UNKNOWN, np.uint8), np.full(shape, UNKNOWN, np.uint8)
        _label_boxes(name, above_ground, ground)
        for box in (box for boxes in materials.values() for box in boxes):
            size = np.maximum(np.subtract(box[2:], box[:2]), _CONTEXT_M)
            corner = ((np.add(box[:2], box[2:]) - size) // 2).clip(0, shape[::-1] * CELL_M - size)
            around = [*corner, *(corner + size)]
            cells = box_window(around, CELL_M)
            yield Example(above_ground[cells], ground[cells], image[box_window(around, IMAGE_PIXEL_M)])


def self_labelled_example(path: Path, teacher: Predictor) -> Example:
    """A whole image, labelled wherever two views of it by an earlier model agree and are sure."""
    image = resample(*read(path), IMAGE_PIXEL_M)
    cells = (np.array(image.shape[:2]) // IMAGE_SCALE - OVERLAP_CELLS) // STRIDE_CELLS * STRIDE_CELLS + OVERLAP_CELLS
    image = image[: cells[0] * IMAGE_SCALE, : cells[1] * IMAGE_SCALE]
    nothing = np.full(cells, np.nan, np.float32)
    upright, turned = (
        teacher(Observation(image[::step, ::step].copy(), np.ones(cells, bool), nothing, nothing)) for step in (1, -1)
    )
    above, ground = (
        a / np.float32(510) + b[:, ::-1, ::-1] / np.float32(510) for a, b in zip(upright, turned, strict=True)
    )
    labels = np.dstack(list(np.select([above > 0.7, above < 0.06], [CERTAIN, 0], UNKNOWN).astype(np.uint8)))
    labels[..., 1] = 0  # These landscapes have no field walls to speak of.
    # The teacher takes pale roads for bare ground, so it is not trusted on that class.
    sure = (ground.max(axis=0) > 0.8) & (ground.argmax(axis=0) != Ground.bare)
    classes = np.where(sure, ground.argmax(axis=0), UNKNOWN).astype(np.uint8).repeat(2, 0).repeat(2, 1)
    _label_boxes(path.stem, labels, classes)
    inner = np.s_[OVERLAP_CELLS:-OVERLAP_CELLS, OVERLAP_CELLS:-OVERLAP_CELLS]
    rim = OVERLAP_CELLS * IMAGE_SCALE
    return Example(labels[inner], classes[inner], image[rim:-rim, rim:-rim])


def _label_boxes(name: str, above_ground: np.ndarray, ground: np.ndarray) -> None:
    for material, boxes in REGIONS["imagery"].get(name, {}).items():
        for box in boxes:
            above_ground[box_window(box, CELL_M)] = CERTAIN * (material == "foliage"), 0, 0
            ground[box_window(box, CELL_M)] = GROUND[material]
