"""Works out which pieces on the squares' borders are one polygon. The client holds only a strip of them at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from hedgemap.geometry import seams
from hedgemap.grid import SQUARE_M, Grid, square_name
from hedgemap.measure.pieces import PolygonLayer
from hedgemap.measure.traced import Traced

WIDEST_WHOLE_M = 2000
"""A feature that is wider than this is never held whole, and is written in parts."""
STRIP_ROWS = 8
_HALO_ROWS = WIDEST_WHOLE_M // SQUARE_M + 1
_SUMS = ("area_m2", "perimeter_m", "core_pixels", "edge_pixels")


class Member(NamedTuple):
    """A piece of a feature that is written whole."""

    result: Traced
    piece: int
    feature_id: str


class BorderPiece(NamedTuple):
    """A piece on its square's edge, with the sums of the whole feature."""

    piece: int
    feature_id: str
    part: int
    """0 if the feature is written whole."""
    perimeter_m: float
    whole_area_m2: float
    whole_perimeter_m: float
    whole_core_pixels: float
    whole_edge_pixels: float


@dataclass(frozen=True)
class _Strip:
    """The border pieces of some rows of squares, and of enough rows around them to hold any whole feature."""

    own_squares: range
    pieces: np.ndarray
    homes: np.ndarray
    keys: np.ndarray
    """Each piece's square, number and layer in one rising integer: the number has 28 bits, and the layer 4."""
    feature: np.ndarray
    in_parts: np.ndarray

    def own_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The pieces of wide features in the strip's own squares, and a label for those that connect here."""
        parts = np.flatnonzero(
            self.in_parts & (self.homes >= self.own_squares.start) & (self.homes < self.own_squares.stop)
        )
        return parts, np.unique(self.feature[parts], return_inverse=True)[1]

    def sums(self, labels: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.column_stack([np.bincount(labels, self.pieces[name][which]) for name in _SUMS])


def feature_id(layer: int, square: str, piece: int) -> str:
    return f"{PolygonLayer(layer).name[0].upper()}{square}_{piece}"


def square_polygons(
    squares: Sequence[Grid], results: Sequence[Traced]
) -> Iterator[tuple[tuple[BorderPiece, ...], tuple[Member, ...]]]:
    """For each square: its border pieces, and the members of the whole features that begin in it.

    Squares must come north to south, then west to east. A feature takes its id from its first piece.
    """
    wide_of, wide_heads, wide_sums = _wide_features(squares, results)
    written, labels_so_far = np.zeros(len(wide_heads), int), 0
    for strip in _strips(squares, results):
        first = np.unique(strip.feature, return_index=True)[1][strip.feature]
        heads = strip.keys[first]
        sums = strip.sums(strip.feature)[strip.feature]
        part = np.zeros(len(first), int)
        parts, labels = strip.own_parts()
        wide = wide_of[labels_so_far + labels]
        heads[parts], sums[parts] = wide_heads[wide], wide_sums[wide]
        part[parts] = written[wide] + pd.Series(wide).groupby(wide).cumcount().to_numpy() + 1
        np.add.at(written, wide, 1)
        labels_so_far += labels.max(initial=-1) + 1

        whole = np.flatnonzero(~strip.in_parts)
        whole = whole[np.argsort(first[whole], kind="stable")]
        beginnings = first[whole]
        numbers, perimeters = strip.pieces["piece"], strip.pieces["perimeter_m"]
        for square in strip.own_squares:
            here = range(*np.searchsorted(strip.homes, [square, square + 1]))
            names = {i: _name(int(heads[i]), squares) for i in here}
            border = (
                BorderPiece(int(numbers[i]), names[i], int(part[i]), float(perimeters[i]), *sums[i].tolist())
                for i in here
            )
            begun = whole[slice(*np.searchsorted(beginnings, [here.start, here.stop]))]
            yield tuple(border), tuple(Member(results[strip.homes[i]], int(numbers[i]), names[first[i]]) for i in begun)


def _wide_features(squares: Sequence[Grid], results: Sequence[Traced]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the wide features of successive strips: the feature of each strip's labels, its first key, and its sums."""
    heads, sums, pairs = [], [], []
    below_keys = below_labels = np.empty(0, int)
    count = 0
    for strip in _strips(squares, results):
        parts, labels = strip.own_parts()
        first = parts[np.unique(labels, return_index=True)[1]]
        heads.append(strip.keys[first])
        sums.append(strip.sums(labels, parts))
        _, mine, theirs = np.intersect1d(strip.keys[parts], below_keys, return_indices=True)
        pairs.append(np.unique([count + labels[mine], below_labels[theirs]], axis=1))
        below = np.flatnonzero(np.isin(strip.feature, strip.feature[first]) & (strip.homes >= strip.own_squares.stop))
        below_keys = strip.keys[below]
        below_labels = count + np.searchsorted(strip.feature[first], strip.feature[below])
        count += len(first)
    feature = seams.components(count, *np.hstack(pairs))
    totals = pd.DataFrame(np.vstack(sums)).groupby(feature).sum().to_numpy()
    return feature, pd.Series(np.concatenate(heads)).groupby(feature).min().to_numpy(), totals


def _strips(squares: Sequence[Grid], results: Sequence[Traced]) -> Iterator[_Strip]:
    rows = np.array([square.row for square in squares])
    for top in np.unique(rows // STRIP_ROWS) * STRIP_ROWS:
        start, own_start, own_stop, stop = np.searchsorted(
            rows, top + np.array([-_HALO_ROWS, 0, STRIP_ROWS, STRIP_ROWS + _HALO_ROWS])
        )
        pieces, homes, feature = _link(squares[start:stop], results[start:stop])
        homes += start
        first = np.unique(feature, return_index=True)[1]
        low, high = pieces["bounds"][first, :2], pieces["bounds"][first, 2:]
        np.minimum.at(low, feature, pieces["bounds"][:, :2])
        np.maximum.at(high, feature, pieces["bounds"][:, 2:])
        keys = (homes << 28 | pieces["piece"]) << 4 | pieces["layer"]
        in_parts = (high - low).max(axis=1) > WIDEST_WHOLE_M
        yield _Strip(range(own_start, own_stop), pieces, homes, keys, feature, in_parts[feature])


def _name(key: int, squares: Sequence[Grid]) -> str:
    return feature_id(key % 2**4, square_name(squares[key >> 32]), (key >> 4) % 2**28)


def _link(squares: Sequence[Grid], results: Sequence[Traced]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every border piece, with its cuts left out of its perimeter; its square; and its feature."""
    tables, met = [], [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
    waiting: dict[tuple[int, int, int], np.ndarray] = {}
    count = 0
    for square, result in zip(squares, results, strict=True):
        stored = result.read_arrays("borders")
        tables.append(stored["pieces"])
        contacts = stored["contacts"]
        contacts["piece"] += count
        count += len(tables[-1])
        sides = [contacts[contacts["side"] == side] for side in range(4)]
        for side in (seams.WEST, seams.NORTH):
            if (square.column, square.row, side) in waiting:
                met.append(seams.meetings(sides[side], waiting.pop((square.column, square.row, side))))
        waiting[square.column + 1, square.row, seams.WEST] = sides[seams.EAST]
        waiting[square.column, square.row + 1, seams.NORTH] = sides[seams.SOUTH]
    pieces = np.concatenate(tables)
    mine, theirs, shared_m = (np.concatenate(column) for column in zip(*met, strict=True))
    pieces["perimeter_m"] -= np.bincount(mine, shared_m, count) + np.bincount(theirs, shared_m, count)
    homes = np.repeat(np.arange(len(squares)), [len(table) for table in tables])
    return pieces, homes, seams.components(count, mine, theirs)
