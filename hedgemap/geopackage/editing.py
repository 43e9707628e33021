"""Changes some rows of a GeoPackage where they stand, leaving every other row and column alone."""

import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd
import shapely

from hedgemap.geopackage.edits import database, from_blob, geometry_column, quoted
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.writer import to_arrow


def delete_rows(path: Path, layer: str, numbers: Iterable[int]) -> None:
    with spatial_database(path) as tables:
        tables.executemany(f"DELETE FROM {layer} WHERE rowid = ?", [(int(number),) for number in numbers])


def put_rows(path: Path, layer: Layer, rows: pd.DataFrame) -> None:
    """Write the columns given. The index is the number of the row to change, or NaN for a new one."""
    if rows.empty:
        return
    given = replace(layer, fields=tuple(field for field in layer.fields if field.name in rows))
    given = given if "geometry" in rows else replace(given, geometry="")
    with spatial_database(path) as tables:
        shape, system = geometry_column(tables, layer.name)
        columns = ", ".join(map(quoted, given.names + [shape] * bool(given.geometry)))
        for number, row in zip(rows.index, to_arrow(rows, given).to_pylist(), strict=True):
            if given.geometry:
                row["geom"] = b"GP\x00\x01" + struct.pack("<i", system) + row["geom"]
            marks = ", ".join("?" * len(row))
            if pd.isna(number):
                tables.execute(f"INSERT INTO {layer.name} ({columns}) VALUES ({marks})", [*row.values()])
            else:
                update = f"UPDATE {layer.name} SET ({columns}) = ({marks}) WHERE rowid = ?"
                tables.execute(update, [*row.values(), int(number)])
        if given.geometry:
            tables.execute(
                "UPDATE gpkg_contents SET min_x = min(ifnull(min_x, ?1), ?1), min_y = min(ifnull(min_y, ?2), ?2), "
                "max_x = max(ifnull(max_x, ?3), ?3), max_y = max(ifnull(max_y, ?4), ?4) WHERE table_name = ?5",
                [*shapely.total_bounds(rows.geometry.to_numpy()).tolist(), layer.name],
            )


@contextmanager
def spatial_database(path: Path) -> Iterator[sqlite3.Connection]:
    """With the functions that the spatial index's triggers call."""
    shape = lru_cache(1)(lambda blob: from_blob(blob) if blob else shapely.Point())
    with database(path) as tables:
        tables.create_function("ST_IsEmpty", 1, lambda blob: int(shape(blob).is_empty))
        for edge, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
            tables.create_function(name, 1, lambda blob, edge=edge: shape(blob).bounds[edge])
        yield tables
