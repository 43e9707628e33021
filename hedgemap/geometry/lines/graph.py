"""A network of paths that can be cut, joined and pruned. A node is simply the place where paths end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

STEP_M = 0.5


@dataclass(eq=False)
class Path:
    """Places about a pixel apart, and the half-width of the cover at each: 0 where a gap is bridged."""

    places: np.ndarray
    radii: np.ndarray
    length_m: float = -1
    start: complex = field(init=False)
    end: complex = field(init=False)

    def __post_init__(self) -> None:
        self.start, self.end = complex(self.places[0]), complex(self.places[-1])
        if self.length_m < 0:
            self.length_m = float(np.abs(self.places[1:] - self.places[:-1]).sum())

    def leaving(self, node: complex) -> Path:
        return self if self.start == node else self.reversed()

    def reversed(self) -> Path:
        return Path(self.places[::-1], self.radii[::-1], self.length_m)

    def other(self, node: complex) -> complex:
        return self.end if self.start == node else self.start

    def __getitem__(self, part: Any) -> Path:
        return Path(self.places[part], self.radii[part])

    def __add__(self, onward: Path) -> Path:
        places, radii = np.concatenate([self.places, onward.places[1:]]), np.concatenate([self.radii, onward.radii[1:]])
        return Path(places, radii, self.length_m + onward.length_m)

    def half_width_m(self) -> float:
        """The middle radius outside the gaps."""
        return float(np.median(self.radii[self.radii > 0])) if self.radii.any() else 0.0

    def heading(self, skip_m: float, over_m: float) -> complex:
        """The direction in which the path sets off, judged after its first metres if it is long enough."""
        last = min(round((skip_m + over_m) / STEP_M), len(self.places) - 1)
        first = min(round(skip_m / STEP_M), last // 2)
        middle = (first + last + 1) // 2
        step = complex(self.places[middle : last + 1].sum()) / (last + 1 - middle)
        step -= complex(self.places[first:middle].sum()) / (middle - first)
        return step / (abs(step) or 1)


def straight(start: complex, end: complex, radius: float = 0) -> Path:
    places = np.linspace(start, end, max(round(abs(end - start) / STEP_M), 1) + 1)
    return Path(places, np.full(len(places), radius, float))


class Graph:
    def __init__(self) -> None:
        self.paths: dict[Path, None] = {}
        self.at: dict[complex, list[Path]] = defaultdict(list)

    def add(self, path: Path) -> Path:
        self.paths[path] = None
        self.at[path.start].append(path)
        self.at[path.end].append(path)
        return path

    def remove(self, path: Path) -> None:
        del self.paths[path]
        self.at[path.start].remove(path)
        self.at[path.end].remove(path)

    def degree(self, node: complex) -> int:
        return len(self.at[node])

    def join(self, first: Path, second: Path, node: complex) -> Path:
        self.remove(first)
        self.remove(second)
        return self.add(first.leaving(node).reversed() + second.leaving(node))

    def heal(self, node: complex) -> Path | None:
        """Make one path of the two at a node, if that is all it has, and return whatever path now ends or passes."""
        paths = self.at[node]
        if len(paths) == 2 and paths[0] is not paths[1]:
            return self.join(paths[0], paths[1], node)
        return paths[0] if len(paths) == 1 else None

    def drop(self, path: Path) -> list[Path]:
        """Remove a path and heal its ends. Returns the paths that this changed."""
        self.remove(path)
        healed = [self.heal(node) for node in (path.start, path.end)]
        return [changed for changed in healed if changed in self.paths and changed is not None]

    def cut(self, path: Path, indices: Iterable[int]) -> None:
        """Make a node at each of some of a path's places."""
        self.remove(path)
        for first, last in pairwise(sorted({0, len(path.places) - 1, *indices})):
            self.add(path[first : last + 1])

    def free_ends(self) -> Iterator[Path]:
        """For each end that meets nothing, the path as it leaves that end."""
        return (self.at[node][0].leaving(node) for node in self.nodes(1, 1) if self.degree(node) == 1)

    def nodes(self, least_degree: int, most_degree: float = np.inf) -> list[complex]:
        """In reading order, which is the same in any window."""
        found = [node for node, paths in self.at.items() if least_degree <= len(paths) <= most_degree]
        return sorted(found, key=lambda node: (-node.imag, node.real))
