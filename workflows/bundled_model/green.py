"""Examples from unlabelled imagery of green farmland. Every label here is model-labelled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hedgemap.classes import UNKNOWN, Ground
from hedgemap.model.chips import CERTAIN, Example
from hedgemap.model.inputs import CELL_M, IMAGE_SCALE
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


def _label_boxes(name: str, above_ground: np.ndarray, ground: np.ndarray) -> None:
    for material, boxes in REGIONS["imagery"].get(name, {}).items():
        for box in boxes:
            above_ground[box_window(box, CELL_M)] = CERTAIN * (material == "foliage"), 0, 0
            ground[box_window(box, CELL_M)] = GROUND[material]
