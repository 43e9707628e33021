"""The client's memory while it stitches a country:  python workflows/benchmarks/client_memory.py DATA FOLDER SIDE_KM

Four real cells, which mirror each other, are traced once. Their edges then stand in for every cell of a square.
"""

import resource
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

import numpy as np

import hedgemap
import scenes
from hedgemap.grid import Grid
from hedgemap.pipeline import drawing, stitching

data, folder, side = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
real: dict[tuple[int, int], tuple[Grid, dict[str, np.ndarray]]] = {}


def keep_edges(cells: list[Grid], folders: list[Path], *_: object) -> None:
    for cell, drawn in zip(cells, folders, strict=True):
        if cell.column - cells[0].column in (1, 2) and cell.row - cells[0].row in (1, 2):
            real[cell.column % 2, cell.row % 2] = (
                cell,
                {**np.load(drawn / "borders.npz"), "runs": np.load(drawn / "runs.npz")["runs"]},
            )
    raise InterruptedError


def moved_edges(path: Path) -> nullcontext:
    column, row = map(int, path.parent.name.split("_"))
    cell, stored = real[column % 2, row % 2]
    east, north = 1000 * (column - cell.column), 1000 * (cell.row - row)
    edges = {name: array.copy() for name, array in stored.items()}
    edges["pieces"]["bounds"] += (east, north, east, north)
    edges["runs"]["tips"] += complex(east, north)
    for name in ("start", "end"):
        edges["contacts"][name] += np.where(edges["contacts"]["side"] % 2, east, north)
    return nullcontext(edges)


with mock.patch.object(drawing, "finishing_tasks", keep_edges), suppress(InterruptedError):
    hedgemap.map(scenes.woodford_survey(data, folder / "map4", 4), folder / "edges.gpkg")
cells = [Grid(scenes.CRS, 1000, column, row, 1, 1) for row in range(side) for column in range(side)]
started = time.monotonic()
with mock.patch.object(np, "load", moved_edges):
    tasks = stitching.finishing_tasks(
        cells, [folder / f"{cell.column}_{cell.row}" for cell in cells], hedgemap.Settings(), ()
    )
    pieces = sum(len(task.border) for task in tasks)
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{len(cells):,} cells, {pieces:,} border pieces: {time.monotonic() - started:.0f} s, {peak_mb:.0f} MB")
