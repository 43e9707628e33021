"""Joins the cells' runs into hedgerows and walls, and those into networks. The client sees only the runs' tips."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hedgemap.geometry.lines.field import as_xy
from hedgemap.geometry.seams import components
from hedgemap.grid import Grid
from hedgemap.pipeline.cells import cell_name
from hedgemap.pipeline.line_rows import CellLines, Leg, Names, line_id, network_id

_TIP_TOLERANCE_M = 2.0


def cell_lines(cells: Sequence[Grid], folders: Sequence[Path]) -> Iterator[CellLines]:
    """For each cell in turn. A line or network takes its id from its first run."""
    tables = []
    for home, folder in enumerate(folders):
        with np.load(folder / "runs.npz") as stored:
            runs = stored["runs"]
        numbers = np.flatnonzero(np.isfinite(runs["tips"][:, :, 1]).any(axis=1))
        tables.append((runs[numbers], numbers, np.full(len(numbers), home)))
    runs, numbers, homes = (np.concatenate(column) for column in zip(*tables, strict=True))
    partner = _match_tips(runs)
    first, second = np.flatnonzero(partner >= 0) // 2, partner[partner >= 0] // 2
    line_head = _first_of_group(components(len(runs), first, second))
    local_head = _first_of_group(np.unique([homes, runs["is_wall"], runs["network"]], axis=1, return_inverse=True)[1])
    network_head = _first_of_group(
        components(len(runs), np.append(first, np.arange(len(runs))), np.append(second, local_head))
    )
    starts = np.searchsorted(homes, np.arange(len(cells) + 1))
    index_of = {(cell.column, cell.row): home for home, cell in enumerate(cells)}

    def names(home: int) -> Names:
        lines, networks = {}, {}
        for i in range(starts[home], starts[home + 1]):
            head, root = line_head[i], network_head[i]
            lines[int(numbers[i])] = line_id(cell_name(cells[homes[head]]), numbers[head], runs["is_wall"][i])
            if not runs["is_wall"][i]:
                networks[int(runs["network"][i])] = network_id(cell_name(cells[homes[root]]), runs["network"][root])
        return Names(cell_name(cells[home]), folders[home], lines, networks)

    for home, cell in enumerate(cells):
        crossing = tuple(
            tuple(Leg(folders[homes[i]], int(numbers[i]), backwards) for i, backwards in _walk(head, partner))
            for head in range(starts[home], starts[home + 1])
            if line_head[head] == head
        )
        around = (
            (cell.column + east, cell.row + south) for east in (-1, 0, 1) for south in (-1, 0, 1) if east or south
        )
        yield CellLines(names(home), crossing, tuple(names(index_of[key]) for key in around if key in index_of))


def _match_tips(runs: np.ndarray) -> np.ndarray:
    """For tip `2 * run + end`, the tip across the seam that continues it, or -1."""
    own, onward = runs["tips"].reshape(-1, 2).T
    partner, open_tips = np.full(len(own), -1), np.flatnonzero(np.isfinite(onward))
    if len(open_tips):
        layer = np.repeat(runs["is_wall"], 2)[open_tips, None] * 1e3
        own, onward = as_xy(own[open_tips]), as_xy(onward[open_tips])
        distance, nearest = KDTree(np.hstack([onward, own, layer])).query(np.hstack([own, onward, layer]), 2)
        # A tip also lies close to its own reverse.
        choice = (nearest[:, 0] == np.arange(len(nearest))).astype(int)
        distance, nearest = (values[np.arange(len(choice)), choice] for values in (distance, nearest))
        mutual = (distance < _TIP_TOLERANCE_M) & (nearest.take(nearest, mode="clip") == np.arange(len(nearest)))
        partner[open_tips[mutual]] = open_tips[nearest[mutual]]
    return partner


def _first_of_group(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_index=True)[1][labels]


def _walk(run: int, partner: np.ndarray) -> Iterator[tuple[int, bool]]:
    """The runs of a line from one end to the other, and whether each is walked backwards."""
    entry = 2 * run
    while partner[entry] >= 0 and partner[entry] // 2 != run:
        entry = partner[entry] ^ 1
    start = entry
    while True:
        yield entry // 2, bool(entry % 2)
        entry = partner[entry ^ 1]
        if entry < 0 or entry == start:
            return
