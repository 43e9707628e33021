"""Ways to link pieces of habitat in one block of land: straight across it, or along the edges of parcels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay, KDTree

from hedgemap.grid import Bounds
from hedgemap.planting.habitat import Habitat

_STEP_M = 4
_HOP_COST = 2
"""A metre from one outline to another costs this many along one, so that routes do not cut corners."""


@dataclass(frozen=True)
class Site:
    """The habitat in a block, as points along its edges, and what cannot be planted across."""

    bounds: Bounds
    xy: np.ndarray
    piece: np.ndarray
    group: np.ndarray
    barriers: np.ndarray

    @classmethod
    def of(cls, habitat: Habitat, bounds: Bounds, barriers: np.ndarray) -> Site:
        near = np.sort(habitat.tree.query(shapely.box(*bounds)))
        xy, owner = _vertices(habitat.tree.geometries[near], bounds)
        return cls(bounds, xy, near[owner], habitat.groups[near[owner]], barriers)

    def is_clear(self, lines: np.ndarray) -> np.ndarray:
        blocked = shapely.STRtree(lines).query(self.barriers, "intersects")[1]
        return np.bincount(blocked, minlength=len(lines)) == 0


def straight_links(site: Site, longest_m: float) -> pd.DataFrame:
    """The shortest clear line between each two groups that face each other: its `start` and `end` pieces."""
    if len(site.xy) < 4:
        return _links(site, [], [], [])
    # Joggling lets Qhull take points that are all in one line.
    triangles = Delaunay(site.xy - site.xy[0], qhull_options="QJ").simplices
    start, end = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    lengths_m = np.hypot(*(site.xy[start] - site.xy[end]).T)
    wanted = (site.group[start] != site.group[end]) & (lengths_m <= longest_m)
    start, end, lengths_m = start[wanted], end[wanted], lengths_m[wanted]
    lines = _segments(site.xy, start, end)
    clear = np.flatnonzero(site.is_clear(lines))
    best = clear[shortest_of_each_pair(site.group[start[clear]], site.group[end[clear]], lengths_m[clear])]
    return _links(site, start[best], end[best], lines[best])


def edge_links(site: Site, parcels: np.ndarray, tolerance_m: float, longest_m: float) -> pd.DataFrame:
    """The shortest links along parcels' outlines, passing from one to another where they are within the tolerance.

    Routes spread out from all the habitat at once, and a link is where those from two groups meet.
    """
    xy, ring = _vertices(shapely.get_parts(shapely.boundary(parcels)), site.bounds)
    reach_m = np.hypot(tolerance_m, _STEP_M / 2)
    apart_m, touched = KDTree(site.xy).query(xy, distance_upper_bound=reach_m)
    if not np.isfinite(apart_m).any():
        return _links(site, [], [], [])
    first, second, costs = _steps(site, xy, ring, np.append(site.group, -1)[touched], reach_m)
    graph = coo_array((costs, (first, second)), (len(xy), len(xy))).tocsr()
    cost, previous, source = dijkstra(
        graph, False, np.flatnonzero(np.isfinite(apart_m)), return_predecessors=True, limit=longest_m, min_only=True
    )
    reached = np.isfinite(cost[first] + cost[second])
    first, second, costs = first[reached], second[reached], costs[reached]
    start, end = touched[source[first]], touched[source[second]]
    met = np.flatnonzero(site.group[start] != site.group[end])
    totals = (cost[first] + costs + cost[second])[met]
    best = met[shortest_of_each_pair(site.group[start[met]], site.group[end[met]], totals)]

    def back_to_habitat(node: int) -> list[np.ndarray]:
        path = [node]
        while previous[path[-1]] >= 0:
            path.append(previous[path[-1]])
        return [*xy[path], site.xy[touched[path[-1]]]]

    paths = ([*back_to_habitat(first[step])[::-1], *back_to_habitat(second[step])] for step in best)
    lines = shapely.simplify(np.array([shapely.linestrings(path) for path in paths], object), 0.1)
    return _links(site, start[best], end[best], lines)[site.is_clear(lines) & (shapely.length(lines) <= longest_m)]


def _steps(site: Site, xy: np.ndarray, ring: np.ndarray, group: np.ndarray, reach_m: float) -> tuple[np.ndarray, ...]:
    """The clear steps between vertices, and their costs. `group` is the habitat at each vertex, or -1."""
    # An outline that leaves the block comes back in somewhere else.
    along = np.flatnonzero((np.diff(ring) == 0) & (np.hypot(*np.diff(xy, axis=0).T) < _STEP_M + 1e-6))
    hops = KDTree(xy).query_pairs(reach_m, output_type="ndarray")
    hops = hops[~(np.isin(hops[:, 0], along) & (hops[:, 1] == hops[:, 0] + 1))]
    first, second = np.append(along, hops[:, 0]), np.append(along + 1, hops[:, 1])
    factors = np.repeat([1, _HOP_COST], [len(along), len(hops)])
    wanted = np.flatnonzero((group[first] < 0) | (group[first] != group[second]))
    wanted = wanted[site.is_clear(_segments(xy, first[wanted], second[wanted]))]
    first, second = first[wanted], second[wanted]
    # A sparse graph has no steps that cost nothing.
    return first, second, np.hypot(*(xy[first] - xy[second]).T) * factors[wanted] + 1e-6


def shortest_of_each_pair(first: np.ndarray, second: np.ndarray, lengths_m: np.ndarray) -> np.ndarray:
    """The index of the shortest way between each pair of groups, in either direction."""
    order = np.argsort(lengths_m, kind="stable")
    pairs = pd.DataFrame(np.sort([first[order], second[order]], axis=0).T)
    return order[~pairs.duplicated().to_numpy()]


def _vertices(shapes: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """Points within the bounds, no more than a step apart along the shapes; and which shape each is on."""
    xy, owner = shapely.get_coordinates(shapely.segmentize(shapes, _STEP_M), return_index=True)
    inside = ((xy >= bounds[:2]) & (xy <= bounds[2:])).all(axis=1)
    return xy[inside], owner[inside]


def _segments(xy: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return shapely.linestrings(np.stack([xy[first], xy[second]], axis=1))


def _links(site: Site, start: np.ndarray | list, end: np.ndarray | list, lines: np.ndarray | list) -> pd.DataFrame:
    return pd.DataFrame({"start": site.piece[start], "end": site.piece[end], "geometry": np.array(lines, object)})
