"""Joins the cells' pieces into features. The client sees only their edges; workers handle the geometry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hedgemap.geometry import seams
from hedgemap.geopackage.schema import LAYERS
from hedgemap.geopackage.writer import to_arrow
from hedgemap.grid import Grid
from hedgemap.inventory import polygons
from hedgemap.inventory.pieces import Layer
from hedgemap.pipeline.cells import cell_name
from hedgemap.pipeline.line_rows import CellLines
from hedgemap.pipeline.line_stitching import cell_lines
from hedgemap.pipeline.tables import read_frame, write_table
from hedgemap.settings import Settings

WIDEST_WHOLE_M = 2000
"""A feature that is wider than this is never held whole, and is written in parts."""


class Member(NamedTuple):
    """A piece of a feature that is written whole."""

    folder: Path
    piece: int
    feature_id: str


class BorderPiece(NamedTuple):
    """A piece on its cell's edge, with the sums of the whole feature."""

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
class FinishCell:
    """Writes the rows of the features that begin in one cell."""

    name: str
    folder: Path
    border: tuple[BorderPiece, ...]
    members: tuple[Member, ...]
    lines: CellLines
    settings: Settings

    def run(self, folder: Path) -> None:
        own = polygons.as_whole(read_frame(self.folder / "pieces.arrow"))
        own["feature_id"] = [_feature_id(layer, self.name, piece) for piece, layer in enumerate(own.layer)]
        if self.border:
            border = pd.DataFrame(self.border).set_index("piece")
            own.loc[border.index, border.columns] = border
        rows = [own[own.part > 0]]
        if self.members:
            scattered = [
                read_frame(home / "pieces.arrow", there.piece).assign(feature_id=there.feature_id.to_numpy())
                for home, there in pd.DataFrame(self.members).groupby("folder", sort=False)
            ]
            rows.append(polygons.as_whole(polygons.unite(pd.concat(scattered, ignore_index=True))))
        layers = polygons.polygon_layers(pd.concat(rows, ignore_index=True), self.settings)
        layers |= self.lines.layers(polygons.classified(own[own.layer == Layer.woody], self.settings), self.settings)
        for name, layer in layers.items():
            write_table(folder / f"{name}.arrow", to_arrow(layer, LAYERS[name]))


def finishing_tasks(cells: Sequence[Grid], folders: Sequence[Path], settings: Settings) -> Iterator[FinishCell]:
    """Cells must come north to south, then west to east. A feature takes its id from its first piece."""
    pieces, homes, feature = _link(cells, folders)
    first = np.unique(feature, return_index=True)[1]
    low, high = pieces["bounds"][first, :2], pieces["bounds"][first, 2:]
    np.minimum.at(low, feature, pieces["bounds"][:, :2])
    np.maximum.at(high, feature, pieces["bounds"][:, 2:])
    in_parts = ((high - low).max(axis=1) > WIDEST_WHOLE_M)[feature]
    sums = [np.bincount(feature, pieces[name]) for name in ("area_m2", "perimeter_m", "core_pixels", "edge_pixels")]
    part = (pd.Series(feature).groupby(feature).cumcount().to_numpy() + 1) * in_parts
    whole = np.flatnonzero(~in_parts)
    whole = whole[np.argsort(first[feature[whole]], kind="stable")]
    owned, at_home = (
        np.searchsorted(keys, np.arange(len(cells) + 1)) for keys in (homes[first[feature[whole]]], homes)
    )

    def name(i: int) -> str:
        head = first[feature[i]]
        return _feature_id(pieces["layer"][head], cell_name(cells[homes[head]]), pieces["piece"][head])

    def border_piece(i: int) -> BorderPiece:
        totals = (float(total[feature[i]]) for total in sums)
        return BorderPiece(int(pieces["piece"][i]), name(i), int(part[i]), float(pieces["perimeter_m"][i]), *totals)

    for number, (cell, lines) in enumerate(zip(cells, cell_lines(cells, folders), strict=True)):
        border = tuple(map(border_piece, range(at_home[number], at_home[number + 1])))
        members = (
            Member(folders[homes[i]], int(pieces["piece"][i]), name(i))
            for i in whole[owned[number] : owned[number + 1]]
        )
        yield FinishCell(cell_name(cell), folders[number], border, tuple(members), lines, settings)


def _link(cells: Sequence[Grid], folders: Sequence[Path]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every border piece, with its cuts left out of its perimeter; its cell; and its feature."""
    tables, met = [], [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
    waiting: dict[tuple[int, int, int], np.ndarray] = {}
    count = 0
    for cell, folder in zip(cells, folders, strict=True):
        with np.load(folder / "borders.npz") as stored:
            tables.append(stored["pieces"])
            contacts = stored["contacts"]
        contacts["piece"] += count
        count += len(tables[-1])
        sides = [contacts[contacts["side"] == side] for side in range(4)]
        for side in (seams.WEST, seams.NORTH):
            if (cell.column, cell.row, side) in waiting:
                met.append(seams.meetings(sides[side], waiting.pop((cell.column, cell.row, side))))
        waiting[cell.column + 1, cell.row, seams.WEST] = sides[seams.EAST]
        waiting[cell.column, cell.row + 1, seams.NORTH] = sides[seams.SOUTH]
    pieces = np.concatenate(tables)
    mine, theirs, shared_m = (np.concatenate(column) for column in zip(*met, strict=True))
    pieces["perimeter_m"] -= np.bincount(mine, shared_m, count) + np.bincount(theirs, shared_m, count)
    homes = np.repeat(np.arange(len(cells), dtype=np.int32), [len(table) for table in tables])
    return pieces, homes, seams.components(count, mine, theirs)


def _feature_id(layer: int, cell: str, piece: int) -> str:
    return f"{Layer(layer).name[0].upper()}{cell}_{piece}"
