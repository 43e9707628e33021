"""Measures one whole hedgerow or wall from its stations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from hedgemap.classes import UNKNOWN, ground_codes
from hedgemap.geometry.lines.places import as_xy, spans, unit
from hedgemap.geometry.lines.smoothing import straighten
from hedgemap.measure import condition
from hedgemap.measure.topology import end_fields
from hedgemap.settings import Hedgerows

Row = dict[str, Any]
_LEAST_GAP_M = 1.0
_TREE_LINE_SHARE = 0.7
_EMERGES_M = 2


class Walk:
    """A line, and how far along it each of its stations lies."""

    def __init__(self, stations: np.ndarray) -> None:
        self.stations = stations
        self.covered = stations["width_m"] > 0
        self.typical_width_m = float(np.median(stations["width_m"][self.covered])) if self.covered.any() else 0
        places = stations["place"]
        at_corner, self.corners = straighten(places, self.typical_width_m)
        self.line = shapely.linestrings(as_xy(self.corners))
        self.corner_m = np.append(0, np.cumsum(np.abs(np.diff(self.corners))))
        self.length_m = float(self.corner_m[-1])
        side = np.searchsorted(at_corner[1:-1], np.arange(len(places)), "right")
        ahead = ((places - self.corners[side]) * unit(np.diff(self.corners))[side].conjugate()).real
        along = np.maximum.accumulate(self.corner_m[side] + ahead).clip(0, self.length_m)
        self.limits = np.concatenate([[0], (along[1:] + along[:-1]) / 2, [self.length_m]])
        self.shares = np.diff(self.limits)

    def mean(self, name: str, among: np.ndarray) -> float:
        """The mean of one measure along some of the line. NaN unless most of the stations were measured."""
        values, shares = self.stations[name][among], self.shares[among]
        known = ~np.isnan(values)
        total = shares[known].sum()
        return float(values[known] @ shares[known] / total) if total > 0.5 * shares.sum() else math.nan

    def gaps(self) -> list[shapely.LineString]:
        """The stretches of the line that have no cover."""
        gaps, width = [], self.stations["width_m"]
        for first, after in spans(~self.covered):
            start, stop = self.limits[first], self.limits[after]
            # A section that only grazes the end of the canopy is partly in the gap.
            if first >= 2 and width[first - 2] > width[first - 1]:
                start -= self.shares[first - 1] * (1 - width[first - 1] / width[first - 2])
            if after + 1 < len(width) and width[after + 1] > width[after]:
                stop += self.shares[after] * (1 - width[after] / width[after + 1])
            if stop - start >= _LEAST_GAP_M:
                marks = [start, *self.corner_m[(self.corner_m > start) & (self.corner_m < stop)], stop]
                gaps.append(shapely.linestrings(as_xy(np.interp(marks, self.corner_m, self.corners))))
        return gaps

    def common_fields(self) -> Row:
        """The fields that hedgerows and walls measure alike."""
        span = self.corners[-1] - self.corners[0]
        ends = self.stations[[0, -1]]
        return end_fields(ends["ending"], ends["degree"]) | {
            "geometry": self.line,
            "length_m": self.length_m,
            "bearing_deg": round(math.degrees(math.atan2(span.real, span.imag)), 1) % 180 if span else math.nan,
            "confidence": self.mean("probability", np.ones_like(self.covered)),
        }


def measure_hedgerow(
    walk: Walk, trees: np.ndarray, rule: Hedgerows, own_classes: Sequence[str], kind: str | None = None
) -> tuple[Row, list[shapely.LineString]]:
    """The hedgerow's row, and its gaps. A reviewer may have settled its `kind`."""
    stations, gaps = walk.stations, walk.gaps()
    measured_kind, body = _kind_and_body(walk, trees, rule)
    kind = kind or measured_kind
    height_m, width_m = walk.mean("top_m", body), walk.mean("width_m", body)
    gap_m = sum(gap.length for gap in gaps)
    longest_gap_m = max((gap.length for gap in gaps), default=0.0)
    standing_m = walk.length_m - gap_m
    everywhere = np.ones(len(stations), bool)
    wall_share, built_share = walk.mean("other_layer", everywhere), walk.mean("among_buildings", everywhere)
    row = walk.common_fields() | {
        "kind": kind,
        "height_m": height_m,
        "height_class": condition.height_class(height_m),
        "width_m": width_m,
        "volume_m3": walk.mean("section_m2", body) * standing_m,
        "gap_fraction": gap_m / walk.length_m,
        "longest_gap_m": longest_gap_m,
        "tree_count": None if math.isnan(height_m) else len(trees),
        "ground_left": _commonest_ground(stations["left"], own_classes),
        "ground_right": _commonest_ground(stations["right"], own_classes),
        "wall_beneath": None if math.isnan(wall_share) else wall_share >= 0.5,
        "among_buildings": None if math.isnan(built_share) else built_share >= 0.5,
    }
    row |= condition.screen(kind, height_m, width_m, gap_m / walk.length_m, longest_gap_m, rule)
    return row | condition.carbon_t(kind, width_m * standing_m), gaps


def rows_of_gaps(gaps: list[shapely.LineString], hedgerow_id: str) -> list[Row]:
    return [
        {"feature_id": f"{hedgerow_id}_gap_{n}", "hedgerow_id": hedgerow_id, "length_m": gap.length, "geometry": gap}
        for n, gap in enumerate(gaps, start=1)
    ]


def measure_wall(walk: Walk) -> Row:
    in_the_open = walk.covered & (walk.stations["other_layer"] == 0)
    return walk.common_fields() | {
        "height_m": walk.mean("top_m", ndimage.binary_erosion(in_the_open, iterations=2)),
        "under_canopy_fraction": walk.mean("other_layer", np.ones(len(in_the_open), bool)),
        "gap_fraction": sum(gap.length for gap in walk.gaps()) / walk.length_m,
    }


def _kind_and_body(walk: Walk, trees: np.ndarray, rule: Hedgerows) -> tuple[str, np.ndarray]:
    """The body is what stands between the gaps, less the trees that emerge from it and the hedges that cross it."""
    top, width = walk.stations["top_m"], walk.stations["width_m"]
    kind = "belt" if walk.typical_width_m >= rule.belt_width_m else "hedge"
    body = walk.covered
    measured = top[body & ~np.isnan(top)]
    has_heights = len(measured) > body.sum() / 2
    is_tall = has_heights and np.mean(measured >= rule.tree_height_m) >= _TREE_LINE_SHARE
    if kind == "hedge" and (is_tall or walk.mean("tree_line", body) > 0.5):
        kind = "tree_line"
    elif kind == "hedge" and has_heights:
        low = np.percentile(measured, 20)
        emergent = top > max(1.5 * low, low + _EMERGES_M, rule.tree_height_m * 0.75)
        body = _or_else(body & ~_widened(emergent, 3), body)
        kind = "hedge_with_trees" if np.any(trees["height_m"] > low + _EMERGES_M) else "hedge"
    # A wall is no hedge for having a few trees beside it.
    if condition.is_hedge(kind) and walk.mean("low", body) > 0.5:
        kind = "low_boundary"
    if body.any():
        crossing = width > 2 * np.median(width[body]) + 1
        body = _or_else(body & ~_widened(crossing | ~walk.covered, 1), body)
    return kind, body


def _widened(marks: np.ndarray, steps: int) -> np.ndarray:
    return ndimage.maximum_filter1d(marks, 2 * steps + 1)


def _or_else(choice: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    return choice if choice.any() else fallback


def _commonest_ground(codes: np.ndarray, own_classes: Sequence[str]) -> str | None:
    code = int(np.bincount(codes).argmax())
    return None if code == UNKNOWN else list(ground_codes(own_classes))[code]
