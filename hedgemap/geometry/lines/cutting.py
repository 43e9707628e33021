"""Cuts lines into a surveyor's units: at right-angled corners, at walls, and where they become something else."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hedgemap.classes import BAND_M
from hedgemap.geometry.lines.graph import STEP_M, Graph, Path, straight
from hedgemap.geometry.lines.places import Lookup, as_xy, spans, unit
from hedgemap.geometry.lines.pruning import settle_node

CORNER_DEG = 60
"""A line that turns by more than this has a corner."""
_SIDE_STEPS, _BEVEL_STEPS = round(16 / STEP_M), round(2 * BAND_M / STEP_M)


def cut_into_units(graph: Graph, walls: Graph, natures: Sequence[Lookup], least_m: float) -> None:
    """`natures` are masks, such as that of gardens, whose edges end a line. No piece is under `least_m`."""
    least_steps = round((least_m + 2 * BAND_M) / STEP_M)
    crossings = _WallCrossings(walls)
    unsettled: list[complex] = []
    for path in list(graph.paths):
        if graph.at[path.start] == [path, path]:
            path = _from_its_sharpest_corner(graph, path)
            unsettled.append(path.start)
        corners = _corners(path.places)
        changes = (
            np.flatnonzero(np.diff(ndimage.median_filter(mask.at(path.places), 2 * least_steps + 1)))
            for mask in natures
        )
        cuts = [0, len(path.places) - 1]
        for index in np.concatenate([corners, crossings.along(path), *changes]).tolist():
            if np.abs(np.subtract(cuts, index)).min() >= least_steps:
                cuts.append(index)
        graph.cut(path, cuts)
        unsettled += path.places[np.intersect1d(corners, cuts)].tolist()
    # Only now, since settling replaces every path at a node, and another line may end on a corner.
    for node in unsettled:
        settle_node(graph, node)


def _turns_deg(places: np.ndarray, near: int, far: int) -> np.ndarray:
    """The angle at each place between the line's directions before and after it, each judged from `near` to `far`."""
    ahead, behind = (
        places.take(np.arange(len(places)) + way * far, mode="clip")
        - places.take(np.arange(len(places)) + way * near, mode="clip")
        for way in (1, -1)
    )
    return np.abs(np.angle(-ahead * behind.conj(), deg=True)) * (ahead * behind != 0)


def _corners(places: np.ndarray) -> np.ndarray:
    sharpness = _turns_deg(places, 0, _SIDE_STEPS // 2)
    turning = spans(_turns_deg(places, _BEVEL_STEPS, _SIDE_STEPS) > CORNER_DEG)
    return np.array([first + sharpness[first:stop].argmax() for first, stop in turning], int)


def _from_its_sharpest_corner(graph: Graph, ring: Path) -> Path:
    """A ring begins wherever thinning happened to begin it."""
    count = len(ring.places) - 1
    first = int(_turns_deg(np.tile(ring.places[1:], 3), 0, _SIDE_STEPS // 2)[count - 1 : 2 * count - 1].argmax())
    graph.remove(ring)
    return graph.add(ring[first:] + ring[: first + 1])


class _WallCrossings:
    """Where walls cross a line or run up to it. One that lies beneath the line does neither."""

    def __init__(self, walls: Graph) -> None:
        onward = [straight(end.start, end.start - 2 * BAND_M * end.heading(0, 12)) for end in walls.free_ends()]
        paths = [path.places for path in (*walls.paths, *onward)] or [np.full(2, 0j)]
        self._tree = KDTree(as_xy(np.concatenate(paths)))
        self._headings = np.concatenate([unit(np.gradient(places)) for places in paths])

    def along(self, path: Path) -> np.ndarray:
        apart_m, nearest = self._tree.query(as_xy(path.places), distance_upper_bound=STEP_M)
        turn = self._headings.take(nearest, mode="clip") * unit(np.gradient(path.places)).conj()
        return spans(np.isfinite(apart_m) & (np.abs(turn.imag) > np.abs(turn.real))).sum(axis=1) // 2
