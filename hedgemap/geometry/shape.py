"""The shape rule's verdict on whole features. Which canopy is woodland is settled in `woodland`."""

import numpy as np

from hedgemap.settings import ShapeRule


def compactness(area_m2: np.ndarray, perimeter_m: np.ndarray) -> np.ndarray:
    """Polsby–Popper score: 1 for a circle, near 0 for a thread."""
    return 4 * np.pi * area_m2 / perimeter_m**2


def woody_class(holds_disc: np.ndarray, area_m2: np.ndarray, perimeter_m: np.ndarray, rule: ShapeRule) -> np.ndarray:
    """Each feature's class, or the empty string for a patch that is too small to count."""
    # The long side of the rectangle with this area and perimeter.
    length_m = (perimeter_m + np.sqrt(np.maximum(perimeter_m**2 - 16 * area_m2, 0))) / 4
    is_linear = (compactness(area_m2, perimeter_m) < rule.linear_compactness) & (length_m >= rule.least_linear_m)
    tests = [holds_disc & (area_m2 >= rule.least_woodland_m2), is_linear & ~holds_disc, area_m2 >= rule.least_patch_m2]
    return np.select(tests, ["woodland", "linear_woody", "woody_patch"], "")
