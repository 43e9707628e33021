"""`change`: what was lost, gained, grown and cut between two inventories."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from hedgemap.changes.comparison import compare
from hedgemap.changes.heights import PAIR, height_changes
from hedgemap.errors import InputError
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.result_schema import AREA_CHANGES, CHANGES, ID_LINKS
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.grid import Grid
from hedgemap.options import Options
from hedgemap.outputs import check_free, named
from hedgemap.paths import PathLike
from hedgemap.pipeline.cells import CELL_M
from hedgemap.pipeline.job import start_job
from hedgemap.pipeline.tables import read_frame, write_frame
from hedgemap.pipeline.tiling import squares
from hedgemap.sources.areas import Region
from hedgemap.sources.files import stamp

_CPU_S_PER_CELL = 1.0
_LEAST_LINK_M2 = 2


@dataclass(frozen=True)
class Change:
    path: Path
    length_m: dict[str, float]
    """Of hedgerow, by what became of it."""
    area_m2: dict[tuple[str, str], float]
    """By class, and `lost` or `gained`."""
    compared_m2: float
    surveyed_once_m2: float
    shift_m: float
    """The median over the square kilometres."""
    height_bias_m: float


@dataclass(frozen=True)
class CompareCell:
    old: Path
    new: Path
    stamps: tuple[tuple[int, ...], ...]
    cell: Grid

    def run(self, folder: Path) -> None:
        for name, table in compare(Inventory(self.old), Inventory(self.new, self.cell.crs), self.cell).items():
            write_frame(folder / f"{name}.arrow", table)


def change(old: PathLike, new: PathLike, output: PathLike, options: Options | None = None) -> Change:
    """Compare the land that both inventories cover, in the CRS of the older."""
    options, path, before = options or Options(), named(output, ".gpkg"), Inventory(old)
    after = Inventory(new, before.crs)
    check_free(path, options.overwrite, [old, new])
    for source in (before, after):
        source.warn_of_waiting_verdicts()
    mine, theirs = shapely.STRtree(after.surveyed).query(before.surveyed, "intersects")
    shared = shapely.intersection(before.surveyed[mine], after.surveyed[theirs])
    shared = shared[shapely.area(shared) > 0]
    if not len(shared):
        raise InputError(f"{before.path} and {after.path} share no land. Give two inventories of the same place.")
    cells, paths = (
        squares(Grid(before.crs, CELL_M), 1, shared, Region()),
        (before.path.absolute(), after.path.absolute()),
    )

    with start_job([path], options) as job:
        job.engine.expect(len(cells) * _CPU_S_PER_CELL)
        folders = job.engine.run(
            "Comparing", (CompareCell(*paths, tuple(map(stamp, paths)), cell) for cell in cells), len(cells)
        )

        def read(name: str) -> Iterator[pd.DataFrame]:
            return (read_frame(folder / f"{name}.arrow") for folder in folders)

        pairs = pd.concat(_pairs(rows) for rows in read("stretches"))
        pairs = pairs.groupby(PAIR, dropna=False, as_index=False).shared.sum()
        heights, bias_m = height_changes(pairs)
        heights = heights.set_index(["old_id", "new_id"])
        woody = pd.concat(read("woody_links")).groupby(["old_id", "new_id"], as_index=False).shared.sum()
        links = pd.concat(
            [pairs.assign(layer="hedgerows"), woody[woody.shared >= _LEAST_LINK_M2].assign(layer="woody")]
        )
        length_m, area_m2 = Counter[str](dict.fromkeys(CHANGES.colours, 0)), Counter[tuple[str, str]]()

        def tables(layer: Layer) -> Iterator[pa.Table]:
            for rows in {CHANGES.name: read("stretches"), AREA_CHANGES.name: read("areas"), ID_LINKS.name: [links]}[
                layer.name
            ]:
                if layer is CHANGES and len(rows):
                    found = heights.reindex(
                        pd.MultiIndex.from_frame(rows[["old_id", "new_id"]].astype(object))
                    ).set_axis(rows.index)
                    rows = rows.assign(change=found.grown.fillna(rows.change), height_change_m=found.height_change_m)
                    rows["length_m"] = shapely.length(rows.geometry.to_numpy())
                    length_m.update(rows.groupby("change").length_m.sum().to_dict())
                elif layer is AREA_CHANGES:
                    area_m2.update(rows.groupby(["class", "change"]).area_m2.sum().to_dict())
                yield to_arrow(rows, layer)

        compared_m2 = float(shapely.area(shared).sum())
        facts = {
            "compared_m2": compared_m2,
            "surveyed_once_m2": max(
                float(shapely.area(np.append(before.surveyed, after.surveyed)).sum()) - 2 * compared_m2, 0
            ),
            "shift_m": float(pd.concat(read("facts")).shift_m.median()),
            "height_bias_m": bias_m,
        }
        inputs = {
            "inputs": {"old": [before.path.name], "new": [after.path.name]},
            "backdrop": moved(after.fact("backdrop"), after.path, path),
        }
        write_geopackage(
            job.staged(path),
            before.crs,
            [CHANGES, AREA_CHANGES, ID_LINKS],
            tables,
            signature("change") | inputs | facts,
        )
    return Change(path, dict(length_m), dict(area_m2), **facts)


def _pairs(stretches: pd.DataFrame) -> pd.DataFrame:
    linked = stretches[stretches.old_id.notna() & stretches.new_id.notna()]
    return linked[PAIR].assign(shared=shapely.length(linked.geometry.to_numpy()))
