"""Paints roads and ponds on to the fields of real pictures, whose own are too few and too much alike."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from hedgemap.classes import Ground
from hedgemap.model.examples import Example
from hedgemap.model.inputs import IMAGE_SCALE, PATCH_PIXELS
from rasters import IMAGE_PIXEL_M

_SIDE_PIXELS = 320
_WATERS = [(150, 150, 105), (135, 125, 95), (95, 125, 95), (75, 105, 95), (45, 62, 66), (50, 58, 70), (105, 125, 125)]
"""Muddy, green, dark and grey."""
_BANKS = [(175, 165, 125), (70, 105, 60), (105, 130, 80)]
_VERGE = (95, 130, 80)


def painted_examples(example: Example, count: int, rng: Generator) -> list[Example]:
    """Squares of 160 m, each with one road or pond on the field at its middle."""
    open_field = (example.ground == Ground.farmland) & (example.above_ground[..., 0] == 0)
    step, half = PATCH_PIXELS, _SIDE_PIXELS // 2
    corners = np.argwhere(cv2.erode(open_field.view(np.uint8), np.ones((61, 61)))[half:-half:step, half:-half:step])
    return [
        _painted(_square(example, *corner * step), rng) for corner in rng.choice(corners, count if len(corners) else 0)
    ]


def _square(example: Example, row: int, column: int) -> Example:
    def cut(values: np.ndarray, scale: int = 1) -> np.ndarray:
        return values[row * scale :, column * scale :][: _SIDE_PIXELS * scale, : _SIDE_PIXELS * scale].copy()

    return Example(
        cut(example.above_ground), cut(example.ground), cut(example.image, IMAGE_SCALE), seen=cut(example.seen)
    )


def _painted(example: Example, rng: Generator) -> Example:
    side = len(example.image)
    places = (np.arange(side) - side / 2) * IMAGE_PIXEL_M
    places = (places + 1j * places[:, None]) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    if is_road := rng.random() < 0.5:
        outside_m = np.abs(places.imag + rng.normal(0, 0.001) * places.real**2) - rng.uniform(1.7, 4)
        colour, rim, rim_m = rng.triangular(80, 115, 225) + rng.normal(0, 4, 3), _VERGE, rng.uniform(0, 7)
    else:
        outside_m = (
            np.hypot(places.real / rng.uniform(1, 1.8), places.imag) - rng.uniform(5, 18) + 2 * _mottle(side, 24, rng)
        )
        colour, rim, rim_m = rng.choice(_WATERS) + rng.normal(0, 6, 3), rng.choice(_BANKS), rng.uniform(1, 5)
    image, ground = example.image.astype(np.float32), example.ground
    is_open = (ground == Ground.farmland) & (example.above_ground[..., 0] == 0)
    paintable, blur = cv2.resize(is_open.astype(np.float32), (side, side)), rng.uniform(0.7, 2.2)
    coats = [
        (outside_m + rim_m * (0.2 * _mottle(side, 8, rng) - 1), rim, 0.7, 10, Ground.other_vegetation),
        (outside_m, colour, 1, 3 if is_road else 1, Ground.sealed if is_road else Ground.water),
    ]
    for distance_m, paint, opacity, grain, code in coats:
        share = cv2.GaussianBlur((distance_m < 0) * paintable, (0, 0), blur)[..., None]
        texture = grain * _mottle(side, 1.5, rng) + 2 * _mottle(side, 16, rng)
        image += opacity * share * (np.add(paint, texture[..., None], dtype=np.float32) - image)
        ground = np.where(share[::IMAGE_SCALE, ::IMAGE_SCALE, 0] > 0.5, np.uint8(code), ground)
    return replace(example, image=image.clip(1, 255).astype(np.uint8), ground=ground)


def _mottle(side: int, size_m: float, rng: Generator) -> np.ndarray:
    cells = max(round(side * IMAGE_PIXEL_M / size_m), 2)
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
