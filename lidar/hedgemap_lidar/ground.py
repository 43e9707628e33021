"""Finds the ground in a raster of lowest points, or in a surface model."""

from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap_lidar.interpolate import fill_holes

_SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True)
class GroundFilter:
    radius_m: float = 18.0
    slope: float = 0.15


def find_ground(low: np.ndarray, cell_m: float, settings: GroundFilter = GroundFilter()) -> np.ndarray:
    """True where a cell's value lies on the ground."""
    previous = eroded = fill_holes(low)
    raised = np.zeros(low.shape, bool)
    for radius in range(1, round(settings.radius_m / cell_m) + 1):
        opened = eroded = cv2.erode(eroded, _CROSS if radius % 2 else _SQUARE)
        opened = cv2.dilate(cv2.dilate(opened, _CROSS, iterations=(radius + 1) // 2), _SQUARE, iterations=radius // 2)
        raised |= previous - opened > settings.slope * radius * cell_m
        previous = opened
    return np.isfinite(low) & ~raised
