"""Lines as evenly spaced samples, by which two sets of lines are compared however each is cut into features."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from hedgemap.geometry.lines.places import as_xy, unit

_PARALLEL = np.cos(np.radians(40))


class LineSamples:
    """Each sample stands for `length_m` of the line `owner`, at `place`. Places are complex numbers."""

    def __init__(self, lines: np.ndarray, step_m: float = 0.5) -> None:
        parts, owners = shapely.get_parts(lines, return_index=True)
        real = (shapely.get_dimensions(parts) == 1) & (shapely.length(parts) > 0)
        xy, part_of = shapely.get_coordinates(parts[real], return_index=True)
        lengths_m = shapely.length(parts[real])
        self._corners = xy @ np.array([1, 1j])
        # All the parts are laid end to end, a metre apart, so that one interpolation serves them all.
        steps = np.where(np.diff(part_of, prepend=-1), 1, np.abs(np.diff(self._corners, prepend=0)))
        self._corner_m = np.cumsum(steps)
        counts = np.ceil(lengths_m / step_m).astype(int)
        self.part = np.repeat(np.arange(len(counts)), counts)
        self.owner, self.length_m = owners[real][self.part], (lengths_m / counts)[self.part]
        number = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[self.part]
        self._along_m = self._corner_m[np.searchsorted(part_of, self.part)] + (number + 0.5) * self.length_m
        self.place = self._at(self._along_m)
        self.heading = unit(self._at(self._along_m + self.length_m / 2) - self._at(self._along_m - self.length_m / 2))

    def __len__(self) -> int:
        return len(self.place)

    def _at(self, along_m: np.ndarray) -> np.ndarray:
        return np.interp(along_m, self._corner_m, self._corners) if len(along_m) else np.empty(0, complex)

    def nearest(self, others: LineSamples, reach_m: float, shift: complex = 0, parallel: bool = False) -> np.ndarray:
        """For each sample, the nearest of the others once they are shifted, or -1 if none is within reach."""
        if not (len(self) and len(others)):
            return np.full(len(self), -1)
        tree = KDTree(as_xy(others.place + shift))
        found = tree.query(as_xy(self.place), range(1, 13 if parallel else 2), distance_upper_bound=reach_m)[1]
        fits = found < len(others)
        if parallel:
            fits &= np.abs((others.heading.take(found, mode="clip") * self.heading[:, None].conj()).real) > _PARALLEL
        return np.where(fits.any(axis=1), found[np.arange(len(self)), fits.argmax(axis=1)], -1)

    def runs(self, values: np.ndarray) -> np.ndarray:
        """For each sample, the number of its run of equal values along one line."""
        return np.cumsum(np.append(False, (values[1:] != values[:-1]) | (np.diff(self.part) > 0)))[: len(self)]

    def run_length_m(self, values: np.ndarray) -> np.ndarray:
        runs = self.runs(values)
        return np.bincount(runs, self.length_m)[runs]

    def only(self, wanted: np.ndarray) -> LineSamples:
        """The stretches of line that some of the samples stand for."""
        return LineSamples(self.stretches(wanted, wanted)[0])

    def stretches(self, values: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The line of each run of equal values among the wanted samples, and its first sample."""
        runs = self.runs(np.where(wanted, values.astype(int), -1))
        first = np.flatnonzero(np.diff(runs, prepend=-1))
        last = np.append(first[1:], len(self))[: len(first)] - 1
        first, last = first[wanted[first]], last[wanted[first]]
        starts_m = self._along_m[first] - self.length_m[first] / 2
        stops_m = self._along_m[last] + self.length_m[last] / 2
        between = np.searchsorted(self._corner_m, [starts_m + 1e-6, stops_m - 1e-6]).T
        marks = [
            [start, *self._corner_m[a:b], stop] for start, stop, (a, b) in zip(starts_m, stops_m, between, strict=True)
        ]
        return np.array([shapely.linestrings(as_xy(self._at(np.array(one)))) for one in marks], object), first
