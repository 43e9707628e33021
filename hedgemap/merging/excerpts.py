"""Lets a merge change a folder of GeoParquet: the rows that it may touch go into a GeoPackage, and come back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from hedgemap.geopackage.audit_schema import SAMPLE_LAYERS
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.geoparquet import GEOMETRY
from hedgemap.geopackage.partitioning import by_block, write_block, write_manifest, write_schema
from hedgemap.geopackage.partitions import FILE_ROWS, ROW, Extents, Partitions
from hedgemap.geopackage.queries import bounds_around, rows_near, rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.writer import arrow_schema, to_arrow, write_geopackage
from hedgemap.grid import SQUARE_M
from hedgemap.measure.topology import MEETS_M
from hedgemap.paths import Location, copy_files
from hedgemap.sources.areas import CONTEXT_M

Rows = dict[str, pd.DataFrame]
"""Some rows of each layer, with every column."""


def map_layers(source: Inventory) -> list[Layer]:
    """The layers that go wherever an inventory's features do. A sample is of one file's land, and stays there."""
    return [layer for layer in source.known_layers() if layer.name not in SAMPLE_LAYERS]


def all_columns(source: Inventory, layer: Layer) -> list[str]:
    return [*layer.names, *(column.name for column in source.own_columns(layer.name))]


def write_excerpt(
    path: Path, destination: Location, source: Inventory, rows: Mapping[str, pd.DataFrame] | None, facts: dict[str, Any]
) -> None:
    """A whole GeoPackage of some rows, or of all, to be moved to `destination`. A fact that is None is left out."""
    layers = map_layers(source)
    own = {layer.name: source.own_columns(layer.name) for layer in layers}

    def tables(layer: Layer) -> Iterator[pa.Table]:
        batches = source.batches(layer.name, all_columns(source, layer)) if rows is None else [rows[layer.name]]
        return (to_arrow(batch, layer, own[layer.name]) for batch in batches)

    backdrop = moved(source.fact("backdrop"), source.location, destination)
    facts = source.provenance | {"sample": None, "backdrop": backdrop} | facts
    write_geopackage(
        path, source.crs, layers, tables, {key: facts[key] for key in facts if facts[key] is not None}, own
    )


def rows_in_reach(source: Inventory, land: np.ndarray, has_join: bool) -> Rows:
    """All that a merge may read or write, if it changes only what meets some land."""
    columns = {layer.name: all_columns(source, layer) for layer in map_layers(source)}

    def near(layer: str, shapes: Iterable[shapely.Geometry], reach_m: float) -> pd.DataFrame:
        return rows_near(source, layer, columns[layer], list(shapes), reach_m)

    changing = list(chain(land, *(near(layer, land, CONTEXT_M).geometry for layer in ("hedgerows", "woody"))))
    # A hedgerow that is cut or joined by a change is measured again from end to end.
    changing += list(near("hedgerows", changing, CONTEXT_M).geometry)
    rows = {layer: near(layer, changing, 2 * SQUARE_M if layer == "coverage" else CONTEXT_M) for layer in columns}
    for layer in rows.keys() & {"ground", "buildings"} if has_join else ():
        rows[layer] = _with_kin(source, layer, "feature_id", rows[layer])

    # A network may be renamed, and then each wood that it reaches is linked again to all its hedgerows.
    link_m = source.settings.hedgerows.longest_gap_m + 2 * MEETS_M
    lines = _with_kin(source, "hedgerows", "network_id", rows["hedgerows"])
    woody = _with_kin(source, "woody", "feature_id", _joined(rows["woody"], near("woody", lines.geometry, 2 * link_m)))
    rows |= {"woody": woody, "hedgerows": _joined(lines, near("hedgerows", woody.geometry, link_m))}
    if "links" in rows:
        rows["links"] = _joined(rows["links"], near("links", woody.geometry, link_m))
    return rows


def _with_kin(source: Inventory, layer: str, column: str, rows: pd.DataFrame) -> pd.DataFrame:
    """With every row that shares a value with them. Such rows adjoin, so the search widens until it finds no more."""
    values = set(rows[column].dropna())
    names = list(rows.columns.drop("geometry"))
    reach_m = SQUARE_M
    while values:
        bounds = bounds_around(rows.geometry.to_numpy(), reach_m)
        found = rows_where(source, layer, column, values, names, bounds)
        if found.index.isin(rows.index).all():
            break
        rows, reach_m = _joined(rows, found), 2 * reach_m
    return rows


def _joined(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat([one for one in (first, second) if len(one)] or [first])
    return rows[~rows.index.duplicated()].sort_index()


def write_folder(folder: Location, merged: Inventory, base: Inventory | None, taken: Rows) -> None:
    """The rows of `merged`, and those of a `base` folder that were not `taken`. Files with no change are copied."""
    stored = base.stored if base and isinstance(base.stored, Partitions) else None
    layers, facts = map_layers(merged), {key: fact for key, fact in merged.provenance.items() if key != "sample"}
    extents: Extents = {}
    for layer in layers:
        gone = taken[layer.name].index.to_numpy(int) if layer.name in taken else np.empty(0, int)
        extents[layer.name] = _write_layer(folder, layer, merged, stored, gone)
    write_manifest(folder, merged.crs, layers, extents, facts)


def _write_layer(
    folder: Location, layer: Layer, merged: Inventory, stored: Partitions | None, gone: np.ndarray
) -> dict[str, list[float]]:
    """Returns the bounds of each file."""
    own, arriving = merged.own_columns(layer.name), _rows_by_file(merged, layer)
    schema, files = arrow_schema(layer, own), dict(stored.extents.get(layer.name, {})) if stored else {}
    firsts = {name: number * FILE_ROWS for number, name in enumerate(files)}
    changed = {*arriving, *(list(files)[number] for number in np.unique(gone // FILE_ROWS))}
    # Until its first merge, all of an inventory's land is from one run, which its rows do not name.
    unnamed = stored and layer.name == "coverage" and "runs" not in stored.provenance
    changed |= set(files if unnamed else ())

    def tables(name: str) -> Iterator[pa.Table]:
        if stored and name in firsts:
            for table in stored.tables_of(layer.name, name, schema.names[:-1], None, None, firsts[name]):
                kept = table.filter(~np.isin(table[ROW].to_numpy(), gone)).select([*schema.names[:-1], GEOMETRY])
                columns = dict(zip(schema.names, kept.columns, strict=True))
                columns |= {"run": pa.repeat(stored.provenance["id"], len(kept))} if unnamed else {}
                yield pa.table(columns).cast(schema)
        for _, squares in by_block(rows_where(merged, layer.name, "rowid", arriving.get(name, []), schema.names[:-1])):
            yield from (to_arrow(square, layer, own) for square in squares)

    if stored:
        copy_files(stored.folder / layer.name, folder / layer.name, files.keys() - changed)
    for name in changed:
        files[name] = write_block(folder / layer.name / name, layer, tables(name), merged.crs, own)
    write_schema(folder, layer, merged.crs, own)
    return files


def _rows_by_file(source: Inventory, layer: Layer) -> dict[str, list[int]]:
    numbers = defaultdict[str, list[int]](list)
    for rows in source.batches(layer.name):
        for name, squares in by_block(rows):
            numbers[name] += chain.from_iterable(square.index.tolist() for square in squares)
    return numbers
