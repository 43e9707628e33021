"""An inventory as a folder of GeoParquet: how it is laid out, and how its rows are read.

Each layer has a folder, with a file for each 10 km block. The manifest has the provenance and each file's bounds.
"""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import shapely

from hedgemap.buckets import Stamp
from hedgemap.errors import InputError
from hedgemap.geopackage.geoparquet import BOX, EDGES, GEOMETRY
from hedgemap.geopackage.schema import COUNTED
from hedgemap.paths import Location, stamp
from hedgemap.sources.files import File

if TYPE_CHECKING:
    from pyarrow import parquet

BLOCK_M = 10_000
MANIFEST = "inventory.json"
SCHEMA = "_common_metadata"
"""Parquet's name for a file with all of a layer's columns and no rows, which other readers pass over."""
ROW = "hedgemap_row"
"""The column in which rows' numbers are given."""
FILE_ROWS = 2**32
"""A row's number is its file's times this, plus its place there."""
_OWN_FILE = re.compile(rf"{MANIFEST}|\w+/({SCHEMA}|E-?\d+_N-?\d+\.parquet)")

Extents = dict[str, dict[str, list[float]]]
"""The bounds of each file, by layer and name."""


def block_name(x: float, y: float) -> str:
    """The file for a place, named in kilometres after its block's south-west corner."""
    east, north = (int(metres // BLOCK_M) * BLOCK_M // 1000 for metres in (x, y))
    return f"E{east}_N{north}.parquet"


def is_own_file(name: str) -> bool:
    """Whether a path within a folder is one that an inventory has."""
    return bool(_OWN_FILE.fullmatch(name))


@dataclass(frozen=True)
class Manifest:
    provenance: dict[str, str]
    extents: Extents


def read_manifest(folder: Location) -> Manifest:
    return _manifest(folder / MANIFEST, stamp(folder / MANIFEST))


@lru_cache(maxsize=4)
def _manifest(path: Location, _: Stamp) -> Manifest:
    """Each task of `change` opens both its inventories anew."""
    try:
        return Manifest(**json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        raise InputError(
            f"{path.parent} is not a hedgemap inventory: it has no readable {MANIFEST}. "
            "Give one made by map or vectorise."
        ) from None


class Partitions:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        manifest = read_manifest(folder)
        self.provenance, self.extents = dict(manifest.provenance), manifest.extents

    def columns(self, layer: str) -> list[str]:
        return self.types(layer).names

    def types(self, layer: str) -> pa.Schema:
        with _opened(self.folder / layer / SCHEMA) as file:
            added = (GEOMETRY, BOX.name, COUNTED.name) if layer == "hedgerows" else (GEOMETRY, BOX.name)
            return pa.schema(field.remove_metadata() for field in file.schema_arrow if field.name not in added)

    def tables(
        self, layer: str, columns: list[str], box: Sequence[float] | None, where: str | None
    ) -> Iterator[pa.Table]:
        """Some columns of the rows that meet a box and a condition in SQL, with their `ROW` and `geometry`."""
        for number, (name, bounds) in enumerate(self.extents.get(layer, {}).items()):
            if _meets(bounds, box):
                yield from self.tables_of(layer, name, columns, box, where, number * FILE_ROWS)

    def tables_of(
        self, layer: str, name: str, columns: list[str], box: Sequence[float] | None, where: str | None, first: int
    ) -> Iterator[pa.Table]:
        """The same from one file, whose `first` row has some number."""
        tested = re.findall(r"\w+", re.sub("'[^']*'", "", where or ""))
        with _opened(self.folder / layer / name) as file:
            # A file that a merge left alone lacks the columns that came with that merge.
            stored = [column for column in columns if column in file.schema_arrow.names]
            tests = [BOX.name, *(column for column in file.schema_arrow.names if column in tested)]
            for group in range(file.num_row_groups):
                about = file.metadata.row_group(group)
                numbers = first + np.arange(about.num_rows)
                first += about.num_rows
                if not _meets(_bounds(about), box):
                    continue
                chosen = _chosen(file.read_row_group(group, tests, use_threads=False), numbers, box, where)
                if len(chosen):
                    table = file.read_row_group(group, [*stored, GEOMETRY], use_threads=False).take(chosen)
                    for column in set(columns) - set(stored):
                        table = table.append_column(column, pa.nulls(len(table)))
                    yield _touching(table.append_column(ROW, pa.array(numbers[chosen])), box)


@contextmanager
def _opened(path: Location) -> Iterator[parquet.ParquetFile]:
    from pyarrow import parquet  # not every run needs it

    damaged = InputError(f"{path} is missing or damaged. Restore it, or make the inventory again.")
    if not (version := stamp(path)):
        raise damaged
    with File(str(path), stamp=version).open() as stream:
        try:
            yield parquet.ParquetFile(stream, pre_buffer=False)
        except pa.ArrowInvalid, OSError:
            raise damaged from None


def _bounds(group: parquet.RowGroupMetaData) -> list[float]:
    """The boxes are the last columns."""
    west, south, east, north = (group.column(group.num_columns - 4 + edge).statistics for edge in range(4))
    return [west.min, south.min, east.max, north.max]


def _meets(bounds: Sequence, box: Sequence[float] | None) -> np.ndarray | bool:
    """Of one set of bounds, or of four arrays of them."""
    if box is None:
        return True
    return (bounds[0] <= box[2]) & (bounds[1] <= box[3]) & (bounds[2] >= box[0]) & (bounds[3] >= box[1])


def _chosen(table: pa.Table, numbers: np.ndarray, box: Sequence[float] | None, where: str | None) -> np.ndarray:
    """The places of the rows whose boxes meet a box, and that pass a test."""
    boxes = table[BOX.name].combine_chunks()
    places = np.flatnonzero(np.ones(len(table), bool) & _meets([boxes.field(edge).to_numpy() for edge in EDGES], box))
    if where is None or not len(places):
        return places
    # SQLite judges the test, so that it means what it does in a GeoPackage.
    values = [numbers[places].tolist(), *table.drop_columns(BOX.name).take(places).to_pydict().values()]
    with closing(sqlite3.connect(":memory:")) as tables:
        tables.execute(f"CREATE TABLE tested ({', '.join([f'{ROW} INTEGER PRIMARY KEY', *table.column_names[1:]])})")
        tables.executemany(f"INSERT INTO tested VALUES ({', '.join('?' * len(values))})", zip(*values, strict=True))
        return np.array([row for (row,) in tables.execute(f"SELECT rowid FROM tested WHERE {where}")], int) - numbers[0]


def _touching(table: pa.Table, box: Sequence[float] | None) -> pa.Table:
    if box is None:
        return table
    return table.filter(shapely.intersects(shapely.from_wkb(table[GEOMETRY].to_numpy()), shapely.envelope(_ends(box))))


def _ends(box: Sequence[float]) -> shapely.MultiPoint:
    """Their envelope is sound even if the box has no width."""
    return shapely.MultiPoint([box[:2], box[2:]])
