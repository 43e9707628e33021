"""Tells undeclared fill from land that really is level, such as a lake or the zero of a height model."""

import cv2
import numpy as np

_SAME_M = 1e-3
_MOST_VALUES = 4
_STEP_M, _BANK_M, _CLIFF_M = 0.5, 5, 45


def is_at(metres: np.ndarray, value: float) -> np.ndarray:
    return np.abs(metres - np.float32(value)) < _SAME_M


def flat_values(metres: np.ndarray, are_elevations: bool) -> dict[float, bool | None]:
    """The values that cover an expanse, and whether each is fill; None if there is nothing else to compare it with."""
    metres = np.ascontiguousarray(metres[::2, ::2])
    known = np.isfinite(metres)
    filled = np.where(known, metres, np.float32(-1e6))
    relief = cv2.morphologyEx(filled, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    flat = known & (relief < _SAME_M / 10)
    values, counts = np.unique(metres[flat].round(3), return_counts=True)
    commonest = values[np.argsort(-counts)[:_MOST_VALUES]].tolist()
    # Nothing that stands on the ground lies far beneath it.
    deepest_m = -np.inf if are_elevations else -_BANK_M
    return {
        round(value, 3) + 0.0: value < deepest_m or _is_fill(metres, value, flat, relief)
        for value in commonest
        if are_elevations or value
    }


def _is_fill(metres: np.ndarray, value: float, flat: np.ndarray, relief: np.ndarray) -> bool | None:
    """Land runs into a lake, but stops short at fill."""
    area = is_at(metres, value)
    rest = np.isfinite(metres) & ~area
    inner, outer = (cv2.dilate((area & flat).view(np.uint8), None, iterations=steps) > 0 for steps in (2, 3))
    rim = metres[outer & ~inner & rest]
    if not rim.size:
        return None if value <= 0 else False
    step_m = np.percentile(np.abs(rim - value), 20)
    if value > 0:
        reaches_edge = area[[0, -1]].any() or area[:, [0, -1]].any()
        return bool(step_m > _CLIFF_M and reaches_edge and _has_ground(rest, relief, flat))
    # Water in a polder lies below its banks too, but not at exactly 0.
    stops_short = step_m > (_BANK_M if value else _STEP_M)
    return bool(step_m > _CLIFF_M or (stops_short and _has_ground(rest, relief, flat)))


def _has_ground(rest: np.ndarray, relief: np.ndarray, flat: np.ndarray) -> bool:
    """Whether the rest is land in its own right, and not only things that stand on the flat area."""
    gentle = rest & (relief < 1)
    return bool(np.sum(gentle & ~flat) > 0.3 * rest.sum() or gentle.mean() > 0.5)
