"""Labelled places, and the varied training chips that are cut from them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from hedgemap.classes import UNKNOWN
from hedgemap.model.inputs import CELL_M, GROUND_STEP, IMAGE_SCALE, Observation, encode

CERTAIN = 250
"""The above-ground label of a cell that is wholly covered."""
_MOST_OFFSET_CELLS = round(4 / CELL_M)


@dataclass(frozen=True)
class Example:
    """A labelled place on the network's cells. Sources that it lacks are None."""

    above_ground: np.ndarray
    """Rows × columns × `ABOVE_GROUND`: cover from 0 to `CERTAIN`, or `UNKNOWN`."""
    ground: np.ndarray
    image: np.ndarray | None = None
    height: np.ndarray | None = None
    relief: np.ndarray | None = None
    outdated_image: bool = False
    """The land changed between the surveys. Labels follow the heights, which must therefore stay."""
    offset_image: bool = True
    """Whether the heights are sharp enough to place things by, so that the image may be shifted off them."""


def cut_chip(example: Example, side: int, rng: Generator) -> tuple[np.ndarray, ...]:
    """Image, planes, above-ground cover (-1 if unknown) and ground classes for one random, degraded view."""
    row, column = _choose_corner(example, side, rng)
    use_image, use_height = example.image is not None, example.height is not None
    if use_image and use_height and not example.outdated_image:
        use_image, use_height = [(True, True), (True, False), (False, True)][rng.choice(3, p=[0.5, 0.28, 0.22])]
    image_row, image_column = row, column
    if use_height and example.offset_image and rng.random() < 0.6:
        offset = rng.normal(0, 3.5, 2).astype(int).clip(-_MOST_OFFSET_CELLS, _MOST_OFFSET_CELLS)
        image_row, image_column = row + offset[0], column + offset[1]
    turns, flip = int(rng.integers(4)), rng.choice([1, -1])

    def cut(array: np.ndarray, top: int = row, left: int = column, scale: int = 1) -> np.ndarray:
        view = array[top * scale : (top + side) * scale, left * scale : (left + side) * scale]
        return np.rot90(view, turns)[::flip].copy()

    image = np.zeros((side * IMAGE_SCALE, side * IMAGE_SCALE, 3), np.uint8)
    seen = np.full((side, side), use_image)
    height, relief = np.full((2, side, side), np.nan, np.float32)
    if use_image and example.image is not None:
        image = _vary_image(cut(example.image, image_row, image_column, IMAGE_SCALE), rng)
    if use_height and example.height is not None:
        height = _vary_height(cut(example.height).astype(np.float32), rng)
        if example.relief is not None and rng.random() < 0.7:
            relief = cut(example.relief).astype(np.float32)
    if rng.random() < 0.12:
        hole = _hole(side, rng)
        if rng.random() < 0.5 or example.outdated_image:
            seen[hole] = False
        else:
            height[hole] = relief[hole] = np.nan

    labels = cut(example.above_ground)
    cover = np.where(labels == UNKNOWN, np.float32(-1), labels / np.float32(CERTAIN))
    cover[~seen & np.isnan(height)] = -1
    ground = np.where(seen, cut(example.ground, image_row, image_column), UNKNOWN)[::GROUND_STEP, ::GROUND_STEP]
    return *encode(Observation(image, seen, height, relief)), cover, ground.astype(np.int64)


def _choose_corner(example: Example, side: int, rng: Generator) -> tuple[int, int]:
    """Mostly the busier of two places: empty fields and unlabelled land teach little."""
    room = np.array(example.ground.shape) - side - _MOST_OFFSET_CELLS
    corners = rng.integers(_MOST_OFFSET_CELLS, room + 1, (rng.choice([1, 2, 3]), 2))

    def interest(corner: np.ndarray) -> float:
        labels = example.above_ground[corner[0] : corner[0] + side : 4, corner[1] : corner[1] + side : 4]
        known = labels != UNKNOWN
        return float(known.mean() * (0.02 + (known & (labels > CERTAIN / 2)).std()))

    return tuple(max(corners, key=interest))


def _vary_image(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Another camera, season, haze and pixel size."""
    size = image.shape[:2]
    if rng.random() < 0.55:
        shrink = 1 / rng.uniform(1.2, 4)
        image = cv2.resize(cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), size)
    elif rng.random() < 0.3:
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    strength = rng.choice([0.35, 1])
    saturation = rng.lognormal(0.08, 0.3 * strength)
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    levels = np.linspace(0, 1, 256)[:, None] ** rng.lognormal(0, 0.2 * strength)
    levels = levels * rng.lognormal(0, 0.15 * strength) * rng.lognormal(0, 0.05 * strength, 3)
    haze = rng.uniform(-0.12, 0.28) * strength * rng.uniform(0.7, 1.1, 3)
    return cv2.LUT(image, ((haze + levels * (1 - haze)).clip(0, 1) * 255).astype(np.uint8)[None])


def _vary_height(height: np.ndarray, rng: Generator) -> np.ndarray:
    height = height * np.float32(rng.uniform(0.8, 1.25))
    if rng.random() < 0.3:
        grain = rng.standard_normal((len(height) // 2,) * 2, dtype=np.float32)
        height += cv2.resize(grain, height.shape) * np.float32(rng.uniform(0, 0.07))
    # Some agencies publish heights cut off at a ceiling.
    return np.minimum(height, np.float32(rng.uniform(2, 4))) if rng.random() < 0.03 else height


def _hole(side: int, rng: Generator) -> np.ndarray:
    """A round hole or, when it is large, the edge of a survey."""
    rows, columns = np.ogrid[:side, :side]
    radius = side * rng.choice([0.05, 0.2, 10])
    angle = rng.uniform(0, 2 * np.pi)
    row, column = rng.uniform(0, side, 2) + radius * np.array([np.sin(angle), np.cos(angle)])
    return (rows - row) ** 2 + (columns - column) ** 2 < radius**2
