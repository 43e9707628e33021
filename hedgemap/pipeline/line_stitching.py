"""Joins the cells' runs into hedgerows and walls, and those into networks. The client sees only the runs' tips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from hedgemap.geometry.lines.field import as_xy
from hedgemap.geometry.seams import components
from hedgemap.grid import Grid
from hedgemap.inventory.hedgerows import Row, Walk, measure_hedgerow, measure_wall
from hedgemap.inventory.runs import Runs
from hedgemap.inventory.stations import Ending
from hedgemap.inventory.trees import LONE
from hedgemap.pipeline.cells import cell_name
from hedgemap.settings import Settings

_TIP_TOLERANCE_M = 2.0
_LEAST_LINKED_PATCH_M2 = 100
_LEAST_ROW_M = 1.0


class Leg(NamedTuple):
    """A run, as part of a line that crosses seams."""

    folder: Path
    run: int
    backwards: bool


class Names(NamedTuple):
    """The ids of a cell's runs and networks that cross seams. The rest are named after the cell."""

    cell: str
    folder: Path
    lines: dict[int, str]
    networks: dict[int, str]

    def line(self, run: int, is_wall: bool) -> str:
        return self.lines.get(run) or _line_id(self.cell, run, is_wall)

    def network(self, label: int) -> str:
        return self.networks.get(label) or f"N{self.cell}_{label}"


@dataclass(frozen=True)
class CellLines:
    """The lines that begin in one cell."""

    names: Names
    crossing: tuple[tuple[Leg, ...], ...]
    neighbours: tuple[Names, ...]

    def layers(self, woody: pd.DataFrame, settings: Settings) -> dict[str, pd.DataFrame]:
        """`woody` holds this cell's own pieces of canopy, classed and named as their whole features are."""
        folders = {self.names.folder, *(leg.folder for legs in self.crossing for leg in legs)}
        stored = {folder: load_runs(folder) for folder in folders | {names.folder for names in self.neighbours}}
        own, rows = stored[self.names.folder], defaultdict[str, list[Row]](list)
        inside = [(Leg(self.names.folder, run, False),) for run in range(len(own.runs)) if run not in self.names.lines]
        for legs in (*inside, *self.crossing):
            self._add_line(rows, legs, stored, settings)
        rows["trees"] += _tree_rows(own.trees[own.trees["run"] == LONE], f"T{self.names.cell}", None)
        rows["nodes"] = self._nodes(own)
        rows["links"] = self._links(woody, stored, settings.hedgerows.longest_gap_m)
        return {name: pd.DataFrame(rows[name]) for name in ("hedgerows", "walls", "gaps", "trees", "nodes", "links")}

    def _add_line(
        self, rows: dict[str, list[Row]], legs: Sequence[Leg], stored: dict[Path, Runs], settings: Settings
    ) -> None:
        stations = np.concatenate([_walked(stored[leg.folder].stations_of(leg.run), leg.backwards) for leg in legs])
        if len(stations) < 2 or (walk := Walk(stations)).length_m < _LEAST_ROW_M:
            return
        number = min(leg.run for leg in legs if leg.folder == self.names.folder)
        run = stored[self.names.folder].runs[number]
        name = self.names.line(number, run["is_wall"])
        if run["is_wall"]:
            rows["walls"].append(measure_wall(walk) | {"feature_id": name})
            return
        trees = np.concatenate([(found := stored[leg.folder].trees)[found["run"] == leg.run] for leg in legs])
        row, gaps = measure_hedgerow(walk, trees, settings.hedgerows)
        rows["hedgerows"].append(row | {"feature_id": name, "network_id": self.names.network(int(run["network"]))})
        rows["trees"] += _tree_rows(trees, f"{name}_tree", name)
        rows["gaps"] += [
            {"feature_id": f"{name}_gap_{n}", "hedgerow_id": name, "length_m": gap.length, "geometry": gap}
            for n, gap in enumerate(gaps, start=1)
        ]

    def _nodes(self, own: Runs) -> list[Row]:
        meeting: dict[complex, list[tuple[str, np.void]]] = defaultdict(list)
        for number in np.flatnonzero(~own.runs["is_wall"]).tolist():
            stations = own.stations_of(number)
            is_ring = len(stations) > 1 and stations["place"][0] == stations["place"][-1]
            for station in stations[stations["ending"] > 0][: 1 if is_ring else 2]:
                meeting[complex(station["place"])].append((self.names.line(number, False), station))
        return [
            {
                "feature_id": f"J{self.names.cell}_{number}",
                "kind": Ending(ends[0][1]["ending"]).name,
                "degree": int(ends[0][1]["degree"]),
                "hedgerow_id": min(name for name, _ in ends),
                "hedgerow_ids": " ".join(sorted({name for name, _ in ends})),
                "geometry": shapely.Point(place.real, place.imag),
            }
            for number, (place, ends) in enumerate(meeting.items())
        ]

    def _links(self, woody: pd.DataFrame, stored: dict[Path, Runs], reach_m: float) -> list[Row]:
        """Where a network comes within a gap's length of one of this cell's woods or sizeable patches."""
        large = (woody["class"] == "woody_patch") & (woody.whole_area_m2 >= _LEAST_LINKED_PATCH_M2)
        habitats = woody[(woody["class"] == "woodland") | large]
        if habitats.empty:
            return []
        routes, networks = [], []
        for names in (self.names, *self.neighbours):
            runs = stored[names.folder]
            for number in np.flatnonzero(~runs.runs["is_wall"]).tolist():
                places = runs.stations_of(number)["place"]
                routes.append(shapely.linestrings(as_xy(np.append(places[::8], places[-1]))))
                networks.append(names.network(int(runs.runs["network"][number])))
        shapes, lines = habitats.geometry.to_numpy(), np.array(routes, object)
        habitat, route = shapely.STRtree(lines).query(shapes, "dwithin", reach_m)
        ways = shapely.shortest_line(shapes[habitat], lines[route])
        links = pd.DataFrame(
            {
                "network_id": np.array(networks, object)[route],
                "woody_id": habitats.feature_id.to_numpy()[habitat],
                "class": habitats["class"].to_numpy()[habitat],
                "distance_m": shapely.length(ways),
                "geometry": shapely.get_point(ways, 0),
            }
        )
        links = links.sort_values(["woody_id", "network_id", "distance_m"]).drop_duplicates(["woody_id", "network_id"])
        return [row | {"feature_id": f"L{self.names.cell}_{n}"} for n, row in enumerate(links.to_dict("records"))]


def load_runs(folder: Path) -> Runs:
    with np.load(folder / "runs.npz") as stored:
        return Runs(**stored)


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
            lines[int(numbers[i])] = _line_id(cell_name(cells[homes[head]]), numbers[head], runs["is_wall"][i])
            if not runs["is_wall"][i]:
                networks[int(runs["network"][i])] = f"N{cell_name(cells[homes[root]])}_{runs['network'][root]}"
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


def _walked(stations: np.ndarray, backwards: bool) -> np.ndarray:
    if not backwards:
        return stations
    turned = stations[::-1].copy()
    turned["left"], turned["right"] = stations["right"][::-1], stations["left"][::-1]
    return turned


def _line_id(cell: str, run: int, is_wall: bool) -> str:
    return f"{'S' if is_wall else 'H'}{cell}_{run}"


def _tree_rows(trees: np.ndarray, prefix: str, hedgerow_id: str | None) -> list[Row]:
    points = shapely.points(as_xy(trees["place"]))
    return [
        {
            "feature_id": f"{prefix}_{number}",
            "kind": "hedgerow_tree" if hedgerow_id else "lone_tree",
            "hedgerow_id": hedgerow_id,
            "height_m": height_m,
            "crown_diameter_m": diameter_m,
            "geometry": point,
        }
        for number, ((_, height_m, diameter_m, _), point) in enumerate(
            zip(trees.tolist(), points, strict=True), start=1
        )
    ]
