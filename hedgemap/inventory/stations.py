"""Cross-sections along a line, about half a metre apart, from which all its measures come."""

from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np
from scipy import ndimage

from hedgemap.classes import UNKNOWN
from hedgemap.geometry.lines.field import Field, unit
from hedgemap.geometry.lines.graph import Path
from hedgemap.geometry.lines.smoothing import smooth_places
from hedgemap.land import GROUND_PIXEL_M, Land

STATION = np.dtype(
    [(name, "c16") for name in ("anchor", "place")]
    + [(name, "f4") for name in ("width_m", "top_m", "section_m2", "probability", "other_layer", "among_buildings")]
    + [(name, "u1") for name in ("left", "right", "degree", "ending")]
)
"""`anchor` is where the skeleton was, which neighbouring cells agree on, and `place` is on the smoothed line.
`other_layer` is whether a hedge has a wall beneath, or a wall has canopy above. NaN means not measured."""

_STEP_M = 0.25
_NARROW_REACH_M, _WIDE_REACH_M = 4, 18
_LINE_SLACK_M = 1.0
_BESIDE_M = 3
_BUILT_UP_REACH_M, _BUILT_UP_M2 = 32, 150
_COARSE = 8


class Ending(IntEnum):
    """What a line meets where it stops. Stations on the way have 0."""

    end = 1
    junction = 2
    wood_edge = 3
    data_edge = 4


def survey_stations(
    paths: Sequence[Path], land: Land, layer: np.ndarray, other: np.ndarray | None, level: float
) -> np.ndarray:
    """The stations of every path, end to end. `layer` holds the probabilities that the paths were drawn from."""
    stations = np.zeros(sum(len(path.places) for path in paths), STATION)
    if not paths:
        return stations
    smoothed = [smooth_places(path) for path in paths]
    stations["anchor"], stations["place"] = np.concatenate([path.places for path in paths]), np.concatenate(smoothed)
    places, leftward = stations["place"], np.concatenate([_headings(line) for line in smoothed]) * 1j
    radii = np.concatenate([path.radii for path in paths])
    height = None if land.height is None else np.where(np.isnan(land.height), -1000, np.maximum(land.height, 0))
    wide = radii + np.abs(places - stations["anchor"]) > _NARROW_REACH_M / 2
    for group, reach_m in ((~wide, _NARROW_REACH_M), (wide, _WIDE_REACH_M)):
        offsets = np.arange(-reach_m, reach_m + _STEP_M, _STEP_M)
        rays = places[group], leftward[group], offsets
        probability = Field(layer, land.grid).along(*rays)
        share = _share_of_own_run(probability, level)
        stations["width_m"][group] = share.sum(axis=1) * _STEP_M
        with np.errstate(invalid="ignore"):
            stations["probability"][group] = (probability * share).sum(axis=1) / share.sum(axis=1) / 255
        if height is not None:
            heights = Field(height, land.grid).along(*rays)
            own = heights * (share > 0.5)
            unmeasured = np.where(own.min(axis=1, initial=0) < 0, np.nan, 1)
            stations["top_m"][group] = own.max(axis=1, initial=0) * unmeasured
            # At the sides, a height pixel is part ground.
            stations["section_m2"][group] = (
                (ndimage.maximum_filter1d(own, 5) * share).sum(axis=1) * _STEP_M * unmeasured
            )
    if height is None:
        stations["top_m"] = stations["section_m2"] = np.nan
    across = np.arange(-1.0, 1.5, 0.5)
    stations["other_layer"] = (
        np.nan if other is None else Field(other, land.grid).along(places, leftward, across).max(axis=1) > level
    )
    stations["among_buildings"] = np.nan if land.building is None else _built_up(land, land.building > level).at(places)
    for side, sign in (("left", 1), ("right", -1)):
        beside = places + sign * leftward * (stations["width_m"] / 2 + _BESIDE_M)
        known = land.ground is not None and Field(land.ground, land.grid.at(GROUND_PIXEL_M)).at(beside)
        stations[side] = (
            UNKNOWN if known is False else np.where(Field(land.sources, land.grid).at(beside), known, UNKNOWN)
        )
    return stations


def _headings(places: np.ndarray) -> np.ndarray:
    index = np.arange(len(places))
    return unit(places.take(index + 6, mode="clip") - places.take(index - 6, mode="clip"))


def _share_of_own_run(probability: np.ndarray, level: float) -> np.ndarray:
    """How much of each sample is the line's own cover, and not that of a neighbour across a lane."""
    middle, slack = probability.shape[1] // 2, round(_LINE_SLACK_M / _STEP_M)
    inside = probability > level
    covered = inside[:, middle - slack : middle + slack + 1].any(axis=1, keepdims=True)
    inside[:, middle - slack : middle + slack + 1] = True
    inside[:, middle:] = np.logical_and.accumulate(inside[:, middle:], axis=1)
    inside[:, middle::-1] = np.logical_and.accumulate(inside[:, middle::-1], axis=1)
    inside[:, 1:-1] |= inside[:, :-2] | inside[:, 2:]
    # A soft edge places the outline between samples.
    share = ((np.arange(256, dtype=np.float32) - level) / 64 + 0.5).clip(0, 1).astype(np.float32)
    return share[probability] * (inside & covered)


def _built_up(land: Land, roofs: np.ndarray) -> Field:
    """Where there is more roof close by than one small shed has."""
    grid = land.grid.at(_COARSE * land.grid.pixel_m)
    whole = np.zeros(grid.at(land.grid.pixel_m).shape, np.uint8)
    whole[land.grid.within(grid.at(land.grid.pixel_m))] = roofs * np.uint8(_COARSE**2)
    pixels = cv2.resize(whole, grid.shape[::-1], interpolation=cv2.INTER_AREA)
    side = 2 * round(_BUILT_UP_REACH_M / grid.pixel_m) + 1
    nearby = cv2.boxFilter(pixels, cv2.CV_32F, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return Field(nearby * land.grid.pixel_m**2 > _BUILT_UP_M2, grid)
