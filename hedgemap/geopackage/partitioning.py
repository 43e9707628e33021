"""Writes an inventory as a folder of GeoParquet. Any process may write any of its files, and the manifest ends it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from hedgemap.errors import InputError
from hedgemap.geopackage.geoparquet import BOX, GEOMETRY, write_geoparquet
from hedgemap.geopackage.partitions import MANIFEST, SCHEMA, Extents, Manifest, block_name
from hedgemap.geopackage.queries import STANDING_FIELDS, counts_as_hedgerow
from hedgemap.geopackage.schema import COUNTED, Layer
from hedgemap.geopackage.writer import arrow_schema, as_texts, whole_provenance
from hedgemap.grid import SQUARE_M
from hedgemap.paths import Location, write_file


def for_export(table: pa.Table, layer: Layer) -> pa.Table:
    """A table from `to_arrow` as other programs are given it: hedgerows gain `counted`, and the shape is `geometry`."""
    for name in (BOX.name, COUNTED.name) if layer.name == "hedgerows" else (BOX.name,):
        if name in table.column_names:
            raise InputError(f"Your column {name} in {layer.name} has a name that exports use. Rename it.")
    if layer.name == "hedgerows":
        counted = counts_as_hedgerow(table.select(STANDING_FIELDS).to_pandas(use_threads=False))
        table = table.add_column(len(layer.fields), COUNTED.name, pa.array(counted, pa.bool_()))
    return table.rename_columns([*table.column_names[:-1], GEOMETRY])


def write_block(
    path: Location, layer: Layer, tables: Iterable[pa.Table], crs: str, own: Sequence[pa.Field] = ()
) -> list[float]:
    """One file of a layer, unless it would be empty. Returns its bounds. `own` are the user's own columns."""
    data, bounds = _encoded(layer, tables, crs, own)
    if bounds:
        write_file(path, data)
    return bounds


def write_schema(folder: Location, layer: Layer, crs: str, own: Sequence[pa.Field] = ()) -> None:
    write_file(folder / layer.name / SCHEMA, _encoded(layer, [], crs, own)[0])


def write_manifest(folder: Location, crs: str, layers: list[Layer], extents: Extents, facts: dict[str, Any]) -> None:
    written = {layer: {name: box for name, box in sorted(files.items()) if box} for layer, files in extents.items()}
    manifest = Manifest(as_texts(whole_provenance(crs, layers, facts)), written)
    write_file(folder / MANIFEST, json.dumps(asdict(manifest), ensure_ascii=False).encode())


def by_block(rows: pd.DataFrame) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    """The file for each of some rows, by its middle, and that file's rows a square kilometre at a time."""
    bounds = shapely.bounds(rows.geometry.to_numpy(object))
    x, y = (bounds[:, :2] + bounds[:, 2:]).T / 2
    blocks: dict[str, list[pd.DataFrame]] = {}
    for (south, east), square in rows.groupby([-np.floor(y / SQUARE_M), np.floor(x / SQUARE_M)]):
        blocks.setdefault(block_name(east * SQUARE_M, -south * SQUARE_M), []).append(square)
    yield from blocks.items()


def _encoded(layer: Layer, tables: Iterable[pa.Table], crs: str, own: Sequence[pa.Field]) -> tuple[bytes, list[float]]:
    sink, schema = pa.BufferOutputStream(), for_export(arrow_schema(layer, own).empty_table(), layer).schema
    bounds = write_geoparquet(sink, schema, (for_export(table, layer) for table in tables), crs)
    return sink.getvalue().to_pybytes(), bounds
