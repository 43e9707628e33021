"""Puts links in the order that gains most connectivity for each metre.

The index is the landscape coincidence probability of Pascual-Hortal and Saura (2006): the sum of the squared areas of
the connected groups of habitat, over the squared area of the land. So joining groups of areas a and b gains 2ab. It is
given as an equivalent connected area, the root of that sum, which orders any choice of links in the same way.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
import pandas as pd

_SCHEMES_PER_GROUP = 3


class Scheme(NamedTuple):
    """One link, or a chain of them by way of smaller groups, that joins two groups."""

    first: int
    second: int
    length_m: float
    links: tuple[int, ...]


def connected_area_m2(areas_m2: np.ndarray) -> float:
    """The area of one unbroken piece of habitat that would have the same index as these groups."""
    return float(np.linalg.norm(areas_m2))


def rank_links(
    areas_m2: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    lengths_m: np.ndarray,
    longest_m: float,
    budget_m: float | None,
) -> pd.DataFrame:
    """The links between groups that gain anything, in order: `link`, `scheme`, `gain` and `in_budget`."""
    ends = zip(first.tolist(), second.tolist(), lengths_m.tolist(), strict=True)
    links = [Scheme(*link, (number,)) for number, link in enumerate(ends)]
    areas = areas_m2.tolist()
    schemes = [link for link in links if link.first != link.second]
    schemes += _chains(areas, schemes, longest_m)
    planting = _Planting(areas, links) if budget_m is None else _within_budget(areas, links, schemes, budget_m)
    affordable = len(planting.planted)
    _Queue(planting, schemes).spend(math.inf)
    order = pd.DataFrame(planting.planted, columns=["link", "scheme", "gain"]).astype({"link": int, "gain": float})
    return order.assign(in_budget=order.index < affordable)


def _chains(areas: list[float], links: list[Scheme], longest_m: float) -> list[Scheme]:
    """From each group to the nearest larger ones. Alone, none of the gaps in a hedge between two woods joins them."""
    neighbours = defaultdict(list)
    for link in links:
        neighbours[link.first].append((link.second, link))
        neighbours[link.second].append((link.first, link))
    chains = []
    for origin in neighbours:
        frontier: list[tuple[float, int, tuple[int, ...]]] = [(0.0, origin, ())]
        seen, found = set(), 0
        while frontier and found < _SCHEMES_PER_GROUP:
            length_m, group, path = heappop(frontier)
            if group in seen:
                continue
            seen.add(group)
            if (areas[group], group) > (areas[origin], origin):
                found += 1
                if len(path) > 1:
                    chains.append(Scheme(origin, group, length_m, path))
                continue
            for other, link in neighbours[group]:
                if other not in seen and length_m + link.length_m <= longest_m:
                    heappush(frontier, (length_m + link.length_m, other, path + link.links))
    return chains


def _within_budget(areas: list[float], links: list[Scheme], schemes: list[Scheme], budget_m: float) -> _Planting:
    """Taking the best for each metre can leave no room for one long scheme that is worth more, so both are tried."""
    affordable = [scheme for scheme in schemes if scheme.length_m <= budget_m]
    trials = [_Planting(areas, links), _Planting(areas, links)]
    if affordable:
        trials[1].plant(max(affordable, key=lambda scheme: areas[scheme.first] * areas[scheme.second]))
    for planting in trials:
        _Queue(planting, affordable).spend(budget_m)
    return max(trials, key=lambda planting: round(planting.connected_m2, 6))


class _Planting:
    """The groups as they merge. Each is known by the number of one of its members."""

    def __init__(self, areas: list[float], links: list[Scheme]) -> None:
        self.areas, self.links = list(areas), links
        self.connected_m2, self.length_m = connected_area_m2(np.array(areas)), 0.0
        self.planted: list[tuple[int, int, float]] = []
        self._merged_into, self._schemes = list(range(len(areas))), 0

    def groups_of(self, scheme: Scheme) -> tuple[int, int]:
        """The two that it now lies between, the larger first."""
        first, second = self._group(scheme.first), self._group(scheme.second)
        return (first, second) if self.areas[first] >= self.areas[second] else (second, first)

    def _group(self, member: int) -> int:
        while self._merged_into[member] != member:
            member = self._merged_into[member]
        return member

    def plant(self, scheme: Scheme) -> list[tuple[int, int]]:
        """Its links share its gain by their lengths. Returns each group that grew, and the one that it took in."""
        merges = []
        needed_m = {}
        rise = 0.0
        for number in scheme.links:
            larger, smaller = self.groups_of(self.links[number])
            if larger != smaller:
                rise += 2 * self.areas[larger] * self.areas[smaller]
                self.areas[larger] += self.areas[smaller]
                self._merged_into[smaller] = larger
                merges.append((larger, smaller))
                needed_m[number] = self.links[number].length_m
        gain_m2 = rise / (math.sqrt(self.connected_m2**2 + rise) + self.connected_m2)
        length_m = sum(needed_m.values())
        self._schemes += 1
        self.planted += [(number, self._schemes, gain_m2 * own_m / length_m) for number, own_m in needed_m.items()]
        self.connected_m2 += gain_m2
        self.length_m += length_m
        return merges


class _Queue:
    """Plants the scheme with the greatest ab/length, again and again.

    A scheme is filed with its larger group by b/length, an order that holds as that group grows. So the group that is
    absorbing a county need not score its thousands of schemes again at every step.
    """

    def __init__(self, planting: _Planting, schemes: list[Scheme]) -> None:
        self.planting = planting
        self.filed: dict[int, list[tuple[float, Scheme]]] = defaultdict(list)
        self.filed_elsewhere: dict[int, list[Scheme]] = defaultdict(list)
        self.scores: dict[int, float] = {}
        self.best: list[tuple[float, int]] = []
        self._file(schemes)

    def spend(self, budget_m: float) -> None:
        while self.best:
            score, group = heappop(self.best)
            if self.scores.get(group) != score:
                continue
            del self.scores[group]
            scheme = heappop(self.filed[group])[1]
            larger, smaller = self.planting.groups_of(scheme)
            if larger != smaller and self.planting.length_m + scheme.length_m <= budget_m:
                for grown, taken_in in self.planting.plant(scheme):
                    self._refile(grown, taken_in)
            self._score(group)

    def _refile(self, grown: int, taken_in: int) -> None:
        self.scores.pop(taken_in, None)
        changed = {scheme for _, scheme in self.filed.pop(taken_in, ())}
        changed.update(self.filed_elsewhere.pop(grown, ()), self.filed_elsewhere.pop(taken_in, ()))
        self._file(changed)
        self._score(grown)

    def _file(self, schemes: Iterable[Scheme]) -> None:
        for scheme in schemes:
            larger, smaller = self.planting.groups_of(scheme)
            if larger != smaller:
                heappush(self.filed[larger], (-self.planting.areas[smaller] / scheme.length_m, scheme))
                self.filed_elsewhere[smaller].append(scheme)
                self._score(larger)

    def _score(self, group: int) -> None:
        """Scores are negative, since a heap gives its least first."""
        if filed := self.filed.get(group):
            score = filed[0][0] * self.planting.areas[group]
            if score != self.scores.get(group):
                self.scores[group] = score
                heappush(self.best, (score, group))
