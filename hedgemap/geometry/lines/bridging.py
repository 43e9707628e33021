"""Carries lines on across gaps: to other ends, through bushes and trees, and along rows of them."""

import heapq
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.clumps import Clumps
from hedgemap.geometry.lines.graph import STEP_M, Graph, straight
from hedgemap.geometry.lines.places import Lookup, as_xy, unit

TOUCHING_M = 2.5
"""Across so small a gap, lines join at any angle short of doubling back."""
_FARTHEST_TIP_M = 30
_LEAST_ROW = 4
_WIDEST_OBSTACLE_M = 3


@dataclass
class Site:
    """A line's end or a clump. A clump that a line has reached becomes that line's end."""

    place: complex
    radius: float
    reach_m: float
    """From the place to the edge of the mask."""
    heading: complex = 0
    """Outward; 0 for a clump."""
    run_m: float = 0
    """The length of line behind it."""
    is_open: bool = True


def bridge(graph: Graph, clumps: Clumps, cover: Lookup, barred: Lookup, longest_gap_m: float) -> None:
    """Bridge the gaps, the surest first, then run each end that is still free out to the edge of the mask."""
    ends = _trimmed_ends(graph, cover)
    sites = ends + [
        Site(complex(p), float(r), float(r), run_m=2 * r) for p, r in zip(clumps.places, clumps.radii, strict=True)
    ]
    if not sites:
        return
    bridger = _Bridger(graph, sites, barred, longest_gap_m)
    bridger.grow(list(range(len(ends))))
    for number in range(len(ends), len(sites)):
        bridger.start_row(number)
    for site in sites:
        if site.is_open and site.heading and site.reach_m > 0:
            tip = graph.add(straight(site.place, site.place + site.heading * site.reach_m))
            tip.radii[:] = site.radius
            graph.heal(site.place)


def is_barred(barred: Lookup, start: complex, end: complex) -> bool:
    between = np.arange(1, abs(end - start) - 1, STEP_M)
    return bool(
        len(between)
        and barred.at(start + (end - start) / abs(end - start) * between).sum() * STEP_M >= _WIDEST_OBSTACLE_M
    )


def _trimmed_ends(graph: Graph, cover: Lookup) -> list[Site]:
    """Cut off each end's hook, where the skeleton veers into a corner, and see how far the mask goes straight on."""
    sites = []
    for node in graph.nodes(1, 1):
        path = graph.at[node][0]
        graph.remove(path)
        path = path.leaving(node)
        radius = float(path.radii[: round(10 / STEP_M)].max())
        # Thinning eats an end back by its half-width, so where the skeleton is narrower it has veered.
        settled = int(np.argmax(path.radii >= 0.8 * min(radius, path.half_width_m(40))))
        path = graph.add(path[min(settled, round(2 * radius / STEP_M), (len(path.places) - 1) // 3 - 2) + 2 :])
        radius = max(float(path.radii[:8].mean()), STEP_M / 2)
        sites.append(Site(path.start, radius, 0, -path.heading(0, 9 + 3 * radius), path.length_m + 2 * radius))
    distances = np.arange(0, _FARTHEST_TIP_M, STEP_M / 2)
    starts, headings = (np.array([getattr(site, name) for site in sites], complex) for name in ("place", "heading"))
    outside = cover.along(starts, headings, distances) < 128
    for site, steps in zip(sites, np.argmax(outside, axis=1), strict=True):
        site.reach_m = min(max(float(distances[steps]) - STEP_M / 4, 0), 4 * site.radius + 4)
    return sites


class _Bridger:
    def __init__(self, graph: Graph, sites: list[Site], barred: Lookup, longest_gap_m: float) -> None:
        self.graph, self.sites, self.barred, self.longest_gap_m = graph, sites, barred, longest_gap_m
        self.xy = as_xy(np.array([site.place for site in sites]))
        self.tree = KDTree(self.xy)
        self.queue: list[tuple[float, int, int, int]] = []

    def grow(self, ends: list[int]) -> None:
        for number in ends:
            self._offer(number)
        while self.queue:
            _, mine, theirs, was_end = heapq.heappop(self.queue)
            source, target = self.sites[mine], self.sites[theirs]
            if source.is_open and target.is_open and was_end == bool(target.heading) and self._is_clear(source, target):
                self._connect(source, target)
                if target.is_open:
                    self._offer(theirs)

    def start_row(self, number: int) -> None:
        """Begin a line at a clump from which enough others follow in a row."""
        first = self.sites[number]
        if not first.is_open or first.heading:
            return
        for second in sorted(self._free_clumps(number), key=lambda other: self._gap(first, self.sites[other]))[:2]:
            row, probe = [number, second], self._through(first, self.sites[second])
            if self._gap(first, self.sites[second]) > self._longest_gap(first, self.sites[second]):
                return
            while len(row) < _LEAST_ROW:
                costs = [(self._cost(probe, self.sites[n]), n) for n in self._free_clumps(row[-1]) if n not in row]
                cost, onward = min(costs, default=(np.inf, 0))
                if cost == np.inf:
                    break
                row, probe = [*row, onward], self._through(probe, self.sites[onward])
            sites = [self.sites[member] for member in row]
            if len(row) == _LEAST_ROW and all(map(self._is_clear, sites, sites[1:])):
                for source, target in pairwise(sites):
                    self._connect(source, target)
                first.is_open, first.heading = True, complex(unit(np.array(first.place - sites[-1].place)))
                first.run_m = sites[-1].run_m
                self.grow([number, row[-1]])
                return

    def _nearby(self, number: int) -> list[int]:
        around_m = self.longest_gap_m + self.sites[number].reach_m + 10
        found = self.tree.query_ball_point(self.xy[number], around_m, return_sorted=True)
        return [other for other in found if other != number and self.sites[other].is_open]

    def _free_clumps(self, number: int) -> list[int]:
        return [other for other in self._nearby(number) if not self.sites[other].heading]

    def _offer(self, number: int) -> None:
        for other in self._nearby(number):
            if (cost := self._cost(self.sites[number], self.sites[other])) < np.inf:
                heapq.heappush(self.queue, (round(cost, 3), number, other, bool(self.sites[other].heading)))

    @staticmethod
    def _gap(source: Site, target: Site) -> float:
        return abs(target.place - source.place) - source.reach_m - target.reach_m

    def _longest_gap(self, source: Site, target: Site) -> float:
        """Scraps do not vouch for a long gap."""
        shorter, longer = sorted((source.run_m, target.run_m))
        return min(self.longest_gap_m, 3 + 2 * longer, 7 + 6 * shorter)

    def _cost(self, source: Site, target: Site) -> float:
        """The gap's length, made longer by any kink; infinite if the two are not in line."""
        step = target.place - source.place
        if (step / source.heading).real <= 0:
            return np.inf
        gap_m = max(self._gap(source, target), 0)
        if gap_m >= self._longest_gap(source, target):
            return np.inf
        kink = 0.0
        for site, away in ((source, step), (target, -step)):
            if site.heading:
                ahead = away / site.heading
                # A short piece's heading is uncertain, and a crown need not be centred on the line.
                doubt = 0.1 + min((0.6 + site.radius) / site.run_m, 0.25)
                allowed_m = 0.7 + 0.4 * (source.radius + target.radius) + doubt * abs(step)
                if ahead.real <= 0:
                    return np.inf
                kink = max(kink, abs(ahead.imag) / allowed_m)
        if kink > 1 and not (gap_m < TOUCHING_M and target.heading and (source.heading / target.heading).real < 0.3):
            return np.inf
        return (gap_m + 2) * (1 + 2 * min(kink, 2) ** 2)

    def _is_clear(self, source: Site, target: Site) -> bool:
        """No road, building or wood lies between, and the two are not ends of one short line."""
        paths = self.graph.at[source.place]
        if paths and paths[0].other(source.place) == target.place and paths[0].length_m < 70:
            return False
        way = (target.place - source.place) / abs(target.place - source.place)
        return not is_barred(self.barred, source.place + way * source.reach_m, target.place - way * target.reach_m)

    @staticmethod
    def _through(source: Site, clump: Site) -> Site:
        """A clump as the end of the line that reaches it."""
        step = clump.place - source.place
        heading = source.heading * min(source.run_m, 20) + step
        return Site(clump.place, clump.radius, clump.reach_m, heading / abs(heading), source.run_m + abs(step))

    def _connect(self, source: Site, target: Site) -> None:
        self.graph.add(straight(source.place, target.place, source.radius, target.radius))
        self.graph.heal(source.place)
        self.graph.heal(target.place)
        source.is_open = False
        if target.heading:
            target.is_open = False
        else:
            onward = self._through(source, target)
            target.heading, target.run_m = onward.heading, onward.run_m
