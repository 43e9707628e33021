"""Moves rows and values between GeoPackages in SQL, so that a user's own columns keep their types."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyogrio

from hedgemap.audit.conflicts import Values
from hedgemap.audit.reviews import SIGNED, SURVEYED
from hedgemap.geopackage.database import database, geometry_column, has_table, quoted, spatial_database
from hedgemap.geopackage.editing import note_change
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.writer import write_tables

_ID_COLUMNS = ("feature_id", "hedgerow_id", "hedgerow_ids", "network_id", "woody_id")
_NOT_THE_USERS = ("hedgemap_", "qgis_", "layer_styles")


def column_types(path: Path, table: str) -> dict[str, str]:
    """Every column but the row's number and its shape."""
    with database(path) as tables:
        shape = geometry_column(tables, table) or ("",)
        listing = "SELECT name, type FROM pragma_table_info(?) WHERE NOT pk AND name <> ?"
        return dict(tables.execute(listing, [table, shape[0]]))


def said_columns(source: Inventory, layer: str) -> list[str]:
    """The columns that people fill in, besides a verdict: notes, signatures, a field survey, and their own."""
    measured = set(source.schema[layer].names) - {"note", *SIGNED, *SURVEYED}
    return [name for name in column_types(source.path, layer) if name not in measured]


def add_columns(path: Path, other: Path, table: str) -> None:
    """Give a table the columns that it has in another file."""
    present = {name.lower() for name in column_types(path, table)}
    with database(path) as tables:
        for name, kind in column_types(other, table).items():
            if name.lower() not in present:
                tables.execute(f"ALTER TABLE {quoted(table)} ADD {quoted(name)} {kind}")


def read_values(
    path: Path, table: str, columns: Sequence[str], numbers: Iterable[int] | None = None
) -> dict[int, Values]:
    """The values of some rows, or of all, by their numbers. A column that the table lacks is null."""
    present = {name.lower() for name in column_types(path, table)}
    listed = "".join(f", {quoted(name) if name.lower() in present else 'NULL'}" for name in columns)
    with database(path) as tables:
        rows = tables.execute(f"SELECT rowid{listed} FROM {quoted(table)} WHERE {_chosen(numbers)}")
        return {number: dict(zip(columns, values, strict=True)) for number, *values in rows}


def rows_by_id(path: Path, table: str, ids: Iterable[str]) -> dict[str, list[int]]:
    """The numbers of the rows of each of some features, without reading their shapes."""
    found = defaultdict(list)
    with database(path) as tables:
        choice = f"SELECT feature_id, rowid FROM {table} WHERE feature_id IN (SELECT value FROM json_each(?))"
        for name, number in tables.execute(choice, [json.dumps(list(ids))]):
            found[name].append(number)
    return found


def write_values(path: Path, table: str, rows: dict[int, Values]) -> None:
    with spatial_database(path) as tables:
        for number, values in rows.items():
            if values:
                settings = ", ".join(f"{quoted(name)} = ?" for name in values)
                tables.execute(f"UPDATE {quoted(table)} SET {settings} WHERE rowid = ?", [*values.values(), number])


def append_rows(path: Path, other: Path, table: str, numbers: Iterable[int] | None = None) -> list[int]:
    """Copy some rows of another file, or all, with every column. Returns their new numbers, in the old ones' order."""
    add_columns(path, other, table)
    names = list(column_types(other, table))
    with database(other) as tables:
        theirs = geometry_column(tables, table)
    with spatial_database(path) as tables:
        mine = geometry_column(tables, table)
        into, taken = (", ".join(map(quoted, [*names, *(shape or ())[:1]])) for shape in (mine, theirs))
        tables.execute("ATTACH ? AS other", [str(other)])
        rows = f"SELECT {taken} FROM other.{quoted(table)} WHERE {_chosen(numbers)} ORDER BY rowid"
        added = tables.execute(f"INSERT INTO main.{quoted(table)} ({into}) {rows} RETURNING rowid").fetchall()
        extent = "SELECT min_x, min_y, max_x, max_y FROM other.gpkg_contents WHERE table_name = ?"
        note_change(tables, table, tables.execute(extent, [table]).fetchone())
    return sorted(number for (number,) in added)


def append_lacking(path: Path, other: Path, table: str, ignoring: Sequence[str] = ()) -> None:
    """Copy the rows of another file that this one has no equal of."""
    add_columns(path, other, table)
    names = [name for name in column_types(other, table) if name not in ignoring]

    def contents(file: Path) -> dict[int, tuple[object, ...]]:
        with database(file) as tables:
            listed = ", ".join(map(quoted, [*names, *(geometry_column(tables, table) or ())[:1]]))
            return {row[0]: row[1:] for row in tables.execute(f"SELECT rowid, {listed} FROM {quoted(table)}")}

    present = set(contents(path).values())
    append_rows(path, other, table, [number for number, row in contents(other).items() if row not in present])


def own_layers(source: Inventory) -> list[str]:
    """The layers that a user has added to an inventory."""
    names = [] if source.is_folder else pyogrio.list_layers(source.path)[:, 0]
    return [name for name in names if name not in source.layers and not name.startswith(_NOT_THE_USERS)]


def add_own_layers(target: Inventory, source: Inventory) -> None:
    for name in own_layers(source):
        with database(target.path) as tables:
            is_there = has_table(tables, name)
        if is_there:
            append_lacking(target.path, source.path, name)
            continue
        with pyogrio.open_arrow(source.path, name, use_pyarrow=True) as (about, reader):
            shape = {key: about[key] for key in ("geometry_name", "geometry_type", "crs") if about["geometry_type"]}
            write_tables(target.path, reader.schema, [reader.read_all()], layer=name, **shape)


def rename_features(source: Inventory, layers: Iterable[str], renamed: Callable[[str], str]) -> None:
    """Change each id in some layers, wherever it appears."""
    columns = {name: set(column_types(source.path, name)) & set(_ID_COLUMNS) for name in source.layers & set(layers)}
    with spatial_database(source.path) as tables:
        tables.create_function("renamed", 1, lambda ids: ids and " ".join(sorted(map(renamed, ids.split()))))
        for layer, names in columns.items():
            for name in names:
                tables.execute(f"UPDATE {layer} SET {name} = renamed({name}) WHERE {name} <> renamed({name})")


def _chosen(numbers: Iterable[int] | None) -> str:
    return "1" if numbers is None else f"rowid IN ({', '.join(str(int(number)) for number in numbers)})"
