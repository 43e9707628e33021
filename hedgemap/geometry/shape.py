"""The shape rule's verdict on whole features. Which canopy is woodland is settled in `woodland`."""

import numpy as np

from hedgemap.settings import ShapeRule


def compactness(area_m2: np.ndarray, perimeter_m: np.ndarray) -> np.ndarray:
    """Polsby–Popper score: 1 for a circle, near 0 for a thread."""
    return 4 * np.pi * area_m2 / perimeter_m**2


def woody_class(is_woodland: np.ndarray, score: np.ndarray, rule: ShapeRule) -> np.ndarray:
    return np.select([is_woodland, score < rule.linear_compactness], ["woodland", "linear_woody"], "woody_patch")
