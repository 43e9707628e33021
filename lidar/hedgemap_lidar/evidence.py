"""What points say beyond their heights: where pulses split, and where the supplier found buildings and water.

Suppliers do not all follow the standard, so each file's marks are checked against its own heights before they are used.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from hedgemap_lidar.binning import Bins, gather_bins
from hedgemap_lidar.blocks import BLOCK, binned_blocks
from hedgemap_lidar.interpolate import grown, spread
from hedgemap_lidar.marks import Mark, count_marks
from hedgemap_lidar.surfaces import WIDEST_VOID_M, build_surfaces, covered, gap_steps

CHECKED = {"foliage": Mark.split, "buildings": Mark.building, "water": Mark.water}
"""Each kind of evidence, and the mark that it rests on."""
_LEAST_PASSING, _ENOUGH_CASES = 0.75, 100
_LOWEST_ROOF_M = 1.5
_ROOF_SPLIT_SHARE = 0.15
"""Away from their eaves, roofs split under a twentieth of their pulses, and tall crowns over a quarter."""
_MOST_SPLIT_PER_WHOLE = 10
_RIPPLE_M, _LEVEL_ACROSS_M = 0.1, 9


def check_marks(folder: Path, pixel_m: float, reclassify: bool = False) -> np.ndarray:
    """For each of `CHECKED` in a binned file: its points so marked, the cases judged, and those that passed."""
    counts = count_marks(folder) | ({Mark.building: 0, Mark.water: 0} if reclassify else {})
    split, whole = counts[Mark.split], counts[Mark.first] - counts[Mark.split]
    # Some files give every pulse two returns, and some give a number of returns that they never hold.
    returns = split, min(split, counts[Mark.second], _MOST_SPLIT_PER_WHOLE * whole)
    classes = np.zeros((2, 2), int)
    for row, column in binned_blocks(folder) if counts[Mark.building] or counts[Mark.water] else ():
        bins = gather_bins([folder], row, column, (BLOCK, BLOCK), {folder: ~Mark(0)})
        if bins.marks[Mark.building].any() or bins.marks[Mark.water].any():
            surfaces = build_surfaces(bins, pixel_m, np.ones((BLOCK, BLOCK), bool))
            classes += _check_roofs(bins, surfaces.height), _check_water(bins, surfaces.terrain, pixel_m)
    return np.column_stack([[counts[mark] for mark in CHECKED.values()], [returns, *classes]])


def judge_marks(checks: Sequence[np.ndarray]) -> list[tuple[Mark, Mark]]:
    """The marks that are believed and those that are doubted, for each file of a survey, from its `check_marks`.

    A file with too few cases makes them up from the whole survey, so that a sliver of a roof is judged as the roof is.
    """
    marked, judged, passed = np.reshape(checks, (-1, len(CHECKED), 3)).transpose(2, 0, 1)
    overall = passed.sum(axis=0) / judged.sum(axis=0).clip(1)
    lacking = np.maximum(_ENOUGH_CASES - judged, 0)
    passes = passed + lacking * overall >= _LEAST_PASSING * (judged + lacking)
    flags = (marked > 0) * np.array(list(CHECKED.values()))
    verdicts = zip((flags * passes).sum(axis=1).tolist(), (flags * ~passes).sum(axis=1).tolist(), strict=True)
    return [(Mark(believed), Mark(doubted)) for believed, doubted in verdicts]


def build_evidence(bins: Bins, height: np.ndarray, pixel_m: float) -> dict[str, np.ndarray]:
    """Those of `CHECKED` that a window has any of.

    `buildings` and `water` are shares of a pixel. `foliage` is the share of pulses that split, less the most that a
    roof would split, and 0 where that says nothing.
    """
    evidence = {}
    marks = bins.marks
    pulses = np.where(marks[Mark.first] > 0, marks[Mark.first].astype(np.float32), np.float32(np.nan))
    if marks[Mark.split].any():
        excess = np.fmax(marks[Mark.split].astype(np.float32) / pulses, 0) - np.float32(_ROOF_SPLIT_SHARE)
        evidence["foliage"] = excess * (_on_top(height) & (marks[Mark.first] > 0))
    if marks[Mark.building].any():
        share = spread(marks[Mark.building].astype(np.float32) / pulses, gap_steps(pixel_m))
        evidence["buildings"] = np.fmax(share, 0) * (height > _LOWEST_ROOF_M)
    if marks[Mark.water].any():
        wet = np.where(np.isfinite(bins.ground), marks[Mark.water] > 0, np.float32(np.nan))
        seen = spread(wet, gap_steps(pixel_m)) > 0.5
        # Water returns few pulses, so the void around those that it does return is water too.
        void = ~covered(bins, pixel_m) & np.isfinite(height)
        evidence["water"] = grown(seen, seen | void, round(WIDEST_VOID_M / pixel_m)).astype(np.float32)
    return evidence


def _on_top(height: np.ndarray) -> np.ndarray:
    """What stands, less its edge: eaves split pulses as twigs do."""
    height = np.fmax(height, 0)
    return (height > _LOWEST_ROOF_M) & (cv2.erode(height, None) > height / 2)


def _check_roofs(bins: Bins, height: np.ndarray) -> tuple[int, int]:
    """Pixels judged and passed. A roof stands above the ground, and stops pulses."""
    pulses, on_top = bins.marks[Mark.first], _on_top(height)
    classed = 2 * bins.marks[Mark.building] > pulses
    solid = (2 * bins.marks[Mark.split] <= pulses) & np.isnan(bins.ground)
    return np.sum(classed & (on_top | (height <= _LOWEST_ROOF_M))), np.sum(classed & on_top & solid)


def _check_water(bins: Bins, terrain: np.ndarray, pixel_m: float) -> tuple[int, int]:
    """Pixels judged and passed. Water is level."""
    classed = (bins.marks[Mark.water] > 0) & np.isfinite(terrain)
    level, side = np.where(classed, terrain, 0).astype(float), (round(_LEVEL_ACROSS_M / pixel_m) | 1,) * 2
    share, total, squares = (cv2.blur(values, side)[classed] for values in (classed.astype(float), level, level**2))
    return len(share), int(np.sum(squares / share - (total / share) ** 2 < _RIPPLE_M**2))
