"""How hedgerows meet: their nodes, connections and networks. A line is an array of places, x + iy."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from hedgemap.geometry.lines.graph import Path
from hedgemap.geometry.lines.places import Lookup, as_xy

MEETS_M = 2.5
"""An end this near to a line, a wood or the edge of the data meets it."""
TOUCHES_M = 0.01
_AROUND = MEETS_M * np.outer((0.4, 1), np.exp(0.25j * np.pi * np.arange(8))).ravel()
_WOOD_CONNECTIONS = 2


class Ending(IntEnum):
    """What a line meets where it stops."""

    end = 1
    junction = 2
    wood_edge = 3
    data_edge = 4


class Meeting(NamedTuple):
    """The numbers of two lines, and a place that lies on both."""

    first: int
    second: int
    place: complex


class Joins(NamedTuple):
    """Pairs of lines that are in one network, and the way from an end of the first to the second."""

    first: np.ndarray
    second: np.ndarray
    start: np.ndarray
    stop: np.ndarray


def as_shapes(lines: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([shapely.linestrings(as_xy(line)) for line in lines], object)


def as_places(shapes: np.ndarray | shapely.Geometry) -> np.ndarray:
    """Every vertex of some shapes."""
    return shapely.get_coordinates(shapes) @ np.array([1, 1j])


def as_paths(lines: Sequence[np.ndarray]) -> list[Path]:
    """Lines as paths whose width is not known."""
    return [Path(line, np.zeros(len(line))) for line in lines]


def ends_of(lines: Sequence[np.ndarray]) -> np.ndarray:
    """Both ends of each line in turn, so that end `n` belongs to line `n // 2`."""
    return np.array([line[[0, -1]] for line in lines], complex).ravel()


def ends_near(lines: Sequence[np.ndarray], shapes: np.ndarray) -> np.ndarray:
    """The numbers of the ends that meet any of some shapes."""
    tips = shapely.points(as_xy(ends_of(lines)))
    return np.unique(shapely.STRtree(tips).query(shapes, "dwithin", MEETS_M)[1])


def extended_to_meet(lines: Sequence[np.ndarray], ends: np.ndarray) -> list[np.ndarray]:
    """Lines with one more place at each of some `ends`, on whatever line that end is beside.

    Drawn lines seldom meet exactly. An end goes to another's end if it can, and earlier ends give way to later ones.
    """
    lines = list(lines)
    shapes = as_shapes(lines)
    nearby = shapely.STRtree(shapes)
    for number, is_last in zip(*np.divmod(ends, 2), strict=True):
        line = lines[number] if is_last else lines[number][::-1]
        tip = shapely.Point(line[-1].real, line[-1].imag)
        others = np.setdiff1d(nearby.query(tip, "dwithin", MEETS_M), number)
        nodes = ends_of([lines[other] for other in others])
        # Only a line that is long enough can close on itself, or reach where its other end has.
        nodes = np.append(nodes, line[0]) if shapes[number].length > 4 * MEETS_M else nodes[nodes != line[0]]
        meeting = _nearest(line[-1], nodes)
        if meeting is None:
            meeting = _nearest(line[-1], as_places(shapely.shortest_line(shapes[others], tip))[::2])
        if meeting is not None and meeting != line[-1]:
            lines[number] = np.append(line, meeting) if is_last else np.append(meeting, lines[number])
    return lines


def _nearest(place: complex, others: np.ndarray) -> complex | None:
    """The nearest of the places that one meets, if there are any."""
    distance_m = np.abs(others - place)
    return complex(others[np.argmin(distance_m)]) if np.any(distance_m <= MEETS_M) else None


def crossings(lines: Sequence[np.ndarray]) -> list[Meeting]:
    """Where lines cross, other than at the end of a line."""
    shapes = as_shapes(lines)
    first, second = shapely.STRtree(shapes).query(shapes, "crosses")
    first, second = first[first < second], second[first < second]
    xy, pair = shapely.get_coordinates(shapely.intersection(shapes[first], shapes[second]), return_index=True)
    places = xy @ np.array([1, 1j])
    new = ~np.isin(places, ends_of(lines))
    return list(map(Meeting, first[pair[new]].tolist(), second[pair[new]].tolist(), places[new].tolist(), strict=True))


def abutments(lines: Sequence[np.ndarray]) -> list[Meeting]:
    """Where one line, the `first`, ends on another."""
    ends = ends_of(lines)
    end, line = shapely.STRtree(as_shapes(lines)).query(shapely.points(as_xy(ends)), "dwithin", TOUCHES_M)
    apart = end // 2 != line
    return list(map(Meeting, (end[apart] // 2).tolist(), line[apart].tolist(), ends[end[apart]].tolist(), strict=True))


def cut_at(paths: Sequence[Path], meetings: Sequence[Meeting]) -> list[list[Path]]:
    """The pieces of each path, cut so that the two of each meeting share a node."""
    ends = ends_of([path.places for path in paths]).reshape(-1, 2)
    nodes: dict[int, list[complex]] = defaultdict(list)
    # Reading order is the same in any window.
    for first, second, place in sorted(meetings, key=lambda meeting: (-meeting.place.imag, meeting.place.real)):
        # A meeting beside a node is that node, or it would leave an arm too short to be a hedgerow.
        known = _nearest(place, np.concatenate([ends[first], ends[second], nodes[first], nodes[second]]))
        node = place if known is None else known
        for number in (first, second):
            if _nearest(node, np.append(ends[number], nodes[number])) is None:
                nodes[number].append(node)
    return [_cut(path, nodes[number]) for number, path in enumerate(paths)]


def _cut(path: Path, nodes: list[complex]) -> list[Path]:
    if not nodes:
        return [path]
    along_m = np.append(0, np.cumsum(np.abs(np.diff(path.places))))
    cuts_m = shapely.line_locate_point(shapely.linestrings(as_xy(path.places)), shapely.points(as_xy(np.array(nodes))))
    marks = [(0.0, path.start), *sorted(zip(cuts_m, nodes, strict=True), key=lambda cut: cut[0])]
    pieces = []
    for (start_m, start), (stop_m, stop) in pairwise([*marks, (along_m[-1], path.end)]):
        between = (along_m > start_m + TOUCHES_M) & (along_m < stop_m - TOUCHES_M)
        radii = np.interp([start_m, *along_m[between], stop_m], along_m, path.radii)
        pieces.append(Path(np.array([start, *path.places[between], stop]), radii))
    return pieces


def degrees(lines: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each end, the number of arms at its node, and whether that is a junction."""
    ends = ends_of(lines)
    # A line may also pass through another's end, where a link was too short to stand alone.
    passing = np.concatenate([np.empty(0, complex), *(line[1:-1] for line in lines)])
    nodes, arms = np.unique(np.append(ends, passing[np.isin(passing, ends)].repeat(2)), return_counts=True)
    degree = arms[np.searchsorted(nodes, ends)]
    # Where a ring closes, it meets no other hedgerow.
    own_arms = 1 + (ends[::2] == ends[1::2]).repeat(2)
    return degree, degree > own_arms


def endings(places: np.ndarray, is_junction: np.ndarray, woodland: Lookup, surveyed: Lookup) -> np.ndarray:
    """The `Ending` of each of some ends."""
    around = places[:, None] + _AROUND
    tests = [is_junction, woodland.at(around).any(axis=1), (surveyed.at(around) == 0).any(axis=1)]
    return np.select(tests, [Ending.junction, Ending.wood_edge, Ending.data_edge], Ending.end)


def end_fields(ending: np.ndarray, degree: np.ndarray) -> dict[str, int | bool]:
    """A line's `connections` and `truncated`, from the nodes at its two ends."""
    others = np.sum(degree[ending == Ending.junction].astype(int) - 1)
    woods = np.sum(ending == Ending.wood_edge)
    return {"connections": int(others + _WOOD_CONNECTIONS * woods), "truncated": Ending.data_edge in ending}


def node_row(place: complex, ending: int, degree: int, hedgerow_ids: Sequence[str]) -> dict[str, object]:
    """All the fields of a node but its id."""
    return {
        "kind": Ending(ending).name,
        "degree": int(degree),
        "hedgerow_id": min(hedgerow_ids),
        "hedgerow_ids": " ".join(sorted(set(hedgerow_ids))),
        "geometry": shapely.Point(place.real, place.imag),
    }


def network_joins(lines: Sequence[np.ndarray], longest_gap_m: float) -> Joins:
    """Lines join where they touch, and across a gateway or other opening between a free end and any line."""
    shapes, ends = as_shapes(lines), ends_of(lines)
    tips = shapely.points(as_xy(ends))
    end, line = shapely.STRtree(shapes).query(tips, "dwithin", max(longest_gap_m, TOUCHES_M))
    end, line = end[end // 2 != line], line[end // 2 != line]
    stops = as_places(shapely.shortest_line(tips[end], shapes[line]))[1::2]
    opening_m = np.abs(stops - ends[end])
    touches = opening_m <= TOUCHES_M
    is_free = ~np.isin(end, end[touches]) & (ends[end] != ends[end ^ 1])
    joined = touches | (is_free & (opening_m < longest_gap_m))
    return Joins(end[joined] // 2, line[joined], ends[end][joined], stops[joined])
