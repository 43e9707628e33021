"""Fills holes in elevation rasters."""

import cv2
import numpy as np

_RELAXATIONS = 6


def fill_holes(values: np.ndarray) -> np.ndarray:
    """Stretch a membrane over every NaN, solving coarse to fine so that wide holes cost no more than narrow ones."""
    known = np.isfinite(values)
    if known.all() or not known.any():
        return values
    rows, columns = values.shape
    even = ((0, rows % 2), (0, columns % 2))
    values = np.where(known, values, np.float32(0))
    total, weight = (_halve(np.pad(part, even)) for part in (values, known.astype(np.float32)))
    coarse = fill_holes(np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0))
    filled = cv2.resize(coarse, None, fx=2, fy=2)[:rows, :columns].copy()
    for _ in range(_RELAXATIONS):
        filled = cv2.blur(cv2.copyTo(values, known.view(np.uint8), filled), (3, 3))
    return cv2.copyTo(values, known.view(np.uint8), filled)


def spread(values: np.ndarray, steps: int) -> np.ndarray:
    """Give each NaN within some steps of the data the mean of its neighbours."""
    for _ in range(steps):
        known = np.isfinite(values)
        weight = cv2.boxFilter(known.view(np.uint8), -1, (3, 3), normalize=False)
        total = cv2.boxFilter(np.where(known, values, np.float32(0)), -1, (3, 3), normalize=False)
        values = np.divide(total, weight, out=values.copy(), where=~known & (weight > 0))
    return values


def grown(seeds: np.ndarray, within: np.ndarray, steps: int) -> np.ndarray:
    """What some seeds reach in so many steps without leaving a mask."""
    for _ in range(steps):
        seeds, before = cv2.dilate(seeds.view(np.uint8), None).view(bool) & within, seeds
        if np.array_equal(seeds, before):
            break
    return seeds


def _halve(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
