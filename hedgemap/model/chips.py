"""Cuts varied, degraded training chips from examples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from skimage.morphology import skeletonize

from hedgemap.classes import CERTAIN, UNKNOWN
from hedgemap.land import PIXEL_M
from hedgemap.model.degrading import hole, vary_height, vary_image
from hedgemap.model.examples import Example, Pool
from hedgemap.model.inputs import (
    EMBEDDING_SIZE,
    GROUND_STEP,
    IMAGE_SCALE,
    PATCH_PIXELS,
    Observation,
    at_patches,
    encode,
)

_MOST_OFFSET_PIXELS = round(4 / PIXEL_M)
_WIDEST_THIN_LINE = np.ones((7, 7), np.uint8)


class TrainingChip(NamedTuple):
    """Channels come last."""

    image: np.ndarray
    planes: np.ndarray
    cover: np.ndarray
    """Of each above-ground class, from 0 to 1, or -1 if unknown."""
    spine: np.ndarray
    """True along the middle of thin hedges and walls."""
    ground: np.ndarray
    embedding: np.ndarray
    """Zero where there is none to imitate."""


def cut_chip(pool: Pool, side: int, rng: Generator) -> TrainingChip:
    """Sometimes two places are spliced, or the network learns what lay beside a field instead of what a field is."""
    chip = _one_place(*pool.draw(rng), side, rng)
    if rng.random() > 0.3:
        return chip
    other, axis = _one_place(*pool.draw(rng), side, rng), int(rng.integers(2))
    share = rng.integers(1, side // PATCH_PIXELS) * PATCH_PIXELS / side
    for mine, theirs in zip(chip, other, strict=True):
        start = round(len(mine) * share)
        mine.swapaxes(0, axis)[start:] = theirs.swapaxes(0, axis)[start:]
    return chip


def plain_chip(pool: Pool, side: int, rng: Generator) -> TrainingChip:
    """One place, with the colours and heights that it really has."""
    return _one_place(*pool.draw(rng), side, rng, degraded=False)


@dataclass(frozen=True)
class View:
    """A square of `side` pixels, turned about `centre`. Positions are x and y in the example's pixels."""

    centre: np.ndarray
    turn: np.ndarray
    side: int
    square: bool
    """Whether its pixels are the example's own, so that nothing is blurred."""

    @classmethod
    def around(cls, spot: np.ndarray, shape: tuple[int, ...], side: int, rng: Generator) -> View:
        square = rng.random() < 0.45
        angle = rng.integers(4) * np.pi / 2 if square else rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [1, rng.choice([1, -1])]
        turn = turn.round() if square else turn * np.exp(rng.uniform(-0.25, 0.25))
        inset = np.minimum(side, shape) / 2
        centre = (spot + rng.uniform(-0.45, 0.45, 2) * side).clip(inset, shape - inset)
        return cls(centre[::-1].round(), turn, side, square)

    def cut(self, array: np.ndarray, beyond: float, fineness: float = 1, blend: bool = True) -> np.ndarray:
        """From an array that is `fineness` times finer than the run's pixels. Floats are blended as float32."""
        size, centre = round(self.side * fineness), self.centre * fineness
        left, top = (centre - size - 1).astype(int).clip(0)
        near = array[top : top + 2 * size + 3, left : left + 2 * size + 3]
        near = near.astype(np.float32) if array.dtype.kind == "f" else near
        shift = centre - (left, top) - 0.5 - self.turn @ np.full(2, (size - 1) / 2)
        method = cv2.INTER_LINEAR if blend and not (self.square and fineness >= 1) else cv2.INTER_NEAREST
        matrix, flags = np.column_stack([self.turn, shift]), method | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(near, matrix, (size, size), flags=flags, borderValue=(beyond,) * 4)


def _one_place(example: Example, spot: np.ndarray, side: int, rng: Generator, degraded: bool = True) -> TrainingChip:
    view = image_view = View.around(spot, example.ground.shape, side, rng)
    use_image, use_height = example.image is not None, example.height is not None
    if use_image and use_height and not example.outdated_image:
        use_image, use_height = [(True, True), (True, False), (False, True)][rng.choice(3, p=example.input_shares)]
    if use_height and example.offset_image and rng.random() < 0.6:
        offset = rng.normal(0, 3.5, 2).astype(int).clip(-_MOST_OFFSET_PIXELS, _MOST_OFFSET_PIXELS)
        image_view = replace(view, centre=view.centre + offset)

    image, seen = np.zeros((side * IMAGE_SCALE, side * IMAGE_SCALE, 3), np.uint8), np.zeros((side, side), bool)
    height, relief = np.full((2, side, side), np.nan, np.float32)
    if use_image and example.image is not None:
        image = image_view.cut(example.image, 0, IMAGE_SCALE)
        image = vary_image(image, rng) if degraded else image
        whole = np.broadcast_to(True, example.ground.shape) if example.seen is None else example.seen
        seen = image_view.cut(whole.view(np.uint8), 0, blend=False).view(bool)
    if use_height and example.height is not None:
        height = view.cut(example.height, np.nan)
        height = vary_height(height, rng) if degraded else height
        if example.relief is not None and rng.random() < 0.7:
            relief = view.cut(example.relief, np.nan)
    if rng.random() < 0.1:
        missing = hole(side, rng)
        if rng.random() < 0.5 or example.outdated_image:
            seen[missing] = False
        else:
            height[missing] = relief[missing] = np.nan

    labels = view.cut(example.above_ground, UNKNOWN, blend=False)
    cover = np.where(labels == UNKNOWN, np.float32(-1), labels / np.float32(CERTAIN))
    cover[~seen & np.isnan(height)] = -1
    ground = np.where(seen, image_view.cut(example.ground, UNKNOWN, blend=False), UNKNOWN)
    embedding = np.zeros((side // PATCH_PIXELS, side // PATCH_PIXELS, EMBEDDING_SIZE), np.float32)
    if example.embedding is not None:
        # OpenCV warps four channels at a time.
        fours = np.split(example.embedding, EMBEDDING_SIZE // 4, axis=2)
        embedding = np.dstack([image_view.cut(four, 0, 1 / PATCH_PIXELS) for four in fours])
        embedding *= at_patches(seen)[..., None]
    return TrainingChip(
        *encode(Observation(image, seen, height, relief)),
        cover,
        np.dstack([_spine(cover[..., channel] > 0.5) for channel in (0, 1)]),
        ground[::GROUND_STEP, ::GROUND_STEP].astype(np.int64),
        embedding,
    )


def _spine(mask: np.ndarray) -> np.ndarray:
    thin = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_TOPHAT, _WIDEST_THIN_LINE)
    _, parts, measures, _ = cv2.connectedComponentsWithStats(thin)
    # The ragged edge of a crown is thin too, but short.
    long = measures[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) * PIXEL_M > 8
    return skeletonize(long[parts] & (parts > 0)) if long[1:].any() else np.zeros_like(mask)
