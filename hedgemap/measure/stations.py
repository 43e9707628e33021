"""Cross-sections along a line, about half a metre apart, from which all its measures come."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage, special

from hedgemap.classes import HEDGEROW_LEANING, UNKNOWN, LineClass
from hedgemap.geometry.lines.graph import Path
from hedgemap.geometry.lines.places import Lookup, unit
from hedgemap.geometry.lines.smoothing import smooth_places
from hedgemap.land import GROUND_PIXEL_M, LINE_PIXEL_M, Land

_NATURES = {"among_buildings": LineClass.garden, "low": LineClass.low, "tree_line": LineClass.tree_line}
"""What the line network says of a line besides its being there, as probabilities."""
STATION = np.dtype(
    [(name, "c16") for name in ("anchor", "place")]
    + [(name, "f4") for name in ("width_m", "top_m", "section_m2", "probability", "other_layer", *_NATURES)]
    + [(name, "u1") for name in ("left", "right", "degree", "ending")]
)
"""`anchor` is where the skeleton was, which neighbouring squares agree on, and `place` is on the smoothed line.
`other_layer` is whether a hedge has a wall beneath, or a wall has canopy above. NaN means not measured.
`degree` and `ending` describe the node at an end, and are 0 on the way."""

_STEP_M = 0.125
_NARROW_REACH_M, _WIDE_REACH_M = 4, 18
_LINE_SLACK_M = 1.0
_BESIDE_M = 3
_UNMEASURED = -1000
"""Unlike NaN, this can be multiplied away where it is not under the line."""


def survey_stations(paths: Sequence[Path], land: Land, level: float, is_wall: bool) -> np.ndarray:
    """The stations of every path, end to end."""
    stations = np.zeros(sum(len(path.places) for path in paths), STATION)
    layer, other = (land.wall, land.woody) if is_wall else (land.woody, land.wall)
    if not paths or layer is None:
        return stations
    for name in ("top_m", "section_m2", "other_layer", "probability", *_NATURES):
        stations[name] = np.nan
    smoothed = [smooth_places(path) for path in paths]
    stations["anchor"], stations["place"] = np.concatenate([path.places for path in paths]), np.concatenate(smoothed)
    places, leftward = stations["place"], np.concatenate([_headings(line) for line in smoothed]) * 1j

    height = None
    if land.height is not None:
        tops = np.nan_to_num(land.height.clip(0), nan=_UNMEASURED)
        # A wall is so thin that most of its pixels are part ground.
        height = Lookup(cv2.dilate(tops, None) if is_wall else tops, land.grid)
    reach_m = np.concatenate([path.radii for path in paths]) + np.abs(places - stations["anchor"])
    wide = reach_m > _NARROW_REACH_M / 2
    for group, half_m in ((~wide, _NARROW_REACH_M), (wide, _WIDE_REACH_M)):
        rays = places[group], leftward[group], np.arange(-half_m, half_m + _STEP_M, _STEP_M)
        for name, values in _cross_sections(Lookup(layer, land.grid), height, rays, level).items():
            stations[name][group] = values
    if land.lines is not None:
        said = {"probability": LineClass.wall if is_wall else LineClass.hedgerow, **_NATURES}
        for name, line in said.items():
            lookup = Lookup(land.lines[line], land.grid.at(LINE_PIXEL_M))
            stations[name] = lookup.along(places, leftward, np.linspace(-1, 1, 3)).max(axis=1) / 255
        if not is_wall:
            stations["probability"] = special.expit(special.logit(stations["probability"]) - HEDGEROW_LEANING)
    if land.building is None:
        # A mask of canopy does not show where the houses are.
        stations["among_buildings"] = np.nan
    if ("wall" if is_wall else "woody") in land.plain_masks:
        stations["probability"] = np.nan
    if other is not None:
        stations["other_layer"] = (
            Lookup(other, land.grid).along(places, leftward, np.linspace(-1, 1, 5)).max(axis=1) > level
        )
    aside = leftward * (stations["width_m"] / 2 + _BESIDE_M)
    stations["left"], stations["right"] = _ground_at(land, places + aside), _ground_at(land, places - aside)
    return stations


def _cross_sections(
    layer: Lookup, height: Lookup | None, rays: tuple[np.ndarray, np.ndarray, np.ndarray], level: float
) -> dict[str, np.ndarray]:
    share = _share_of_own_run(layer.along(*rays), level)
    measures = {"width_m": share.sum(axis=1) * _STEP_M}
    if height is not None:
        own = height.along(*rays) * (share > 0.5)
        own[own.min(axis=1) < 0] = np.nan
        # At the sides, a height pixel is part ground, so the tallest near it stands in for it.
        section_m2 = (ndimage.maximum_filter1d(own, 9) * share).sum(axis=1) * _STEP_M
        measures |= {"top_m": own.max(axis=1), "section_m2": section_m2}
    return measures


def _ground_at(land: Land, places: np.ndarray) -> np.ndarray:
    ground = UNKNOWN if land.ground is None else Lookup(land.ground, land.grid.at(GROUND_PIXEL_M)).at(places)
    return np.where(Lookup(land.sources, land.grid).at(places), ground, UNKNOWN)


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
