"""Faults that show only in the pixels: an image that is off its LiDAR, and a surface made of last returns."""

from collections.abc import Sequence

import cv2
import numpy as np

_FARTHEST_OFFSET_M = 15
_LEAST_CORRELATION = 0.15
_LEAST_CANOPY_M2 = 500


def measure_offset(pairs: Sequence[tuple[np.ndarray, np.ndarray]], pixel_m: float) -> tuple[float, float] | None:
    """Metres east and north by which the image lies off the heights, or None if too little stands out to tell.

    Each pair is one window: how likely the image alone makes a tree or roof, and the heights.
    """
    reach = round(_FARTHEST_OFFSET_M / pixel_m)
    scores = np.zeros((2 * reach + 1,) * 2, np.float32)
    for seen, height in pairs:
        image_detail, height_detail = (_detail(standing, pixel_m) for standing in (seen, height > 1.5))
        template = height_detail[reach:-reach, reach:-reach]
        if template.std() > 0.01 and image_detail.std() > 0.01:
            scores += cv2.matchTemplate(image_detail, template, cv2.TM_CCOEFF_NORMED) / len(pairs)
    fine = cv2.resize(scores, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC)
    _, best, _, place = cv2.minMaxLoc(fine)
    east, south = (((position + 0.5) / 5 - 0.5 - reach) * pixel_m for position in place)
    if best < _LEAST_CORRELATION or max(abs(east), abs(south)) > _FARTHEST_OFFSET_M - 1:
        return None
    return round(east, 1) + 0.0, round(-south, 1) + 0.0


def canopy_pit_share(heights: Sequence[np.ndarray]) -> float | None:
    """The share of 1 m cells well inside rough, tall cover that drop to the ground. Last returns leave many."""
    pits = cells = 0
    for height in heights:
        height = np.fmax(height, 0)
        cover = cv2.erode(cv2.morphologyEx((height > 3).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))), None)
        inside = cover.view(bool) & (cv2.blur(np.abs(height - cv2.medianBlur(height, 3)), (5, 5)) > 0.3)
        pits, cells = pits + int(np.sum(inside & (height < 1))), cells + int(inside.sum())
    return pits / cells if cells >= _LEAST_CANOPY_M2 else None


def _detail(values: np.ndarray, pixel_m: float) -> np.ndarray:
    values = values.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), 0.5 / pixel_m) - cv2.GaussianBlur(values, (0, 0), 5 / pixel_m)
