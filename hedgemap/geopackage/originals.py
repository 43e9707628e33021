"""Keeps each feature as it was written, and tells which ones a reviewer has changed since.

Features are packed a page of rows at a time. Release 0.1.0 kept a plain row for each, which is still read.
"""

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import shapely

from hedgemap.errors import InputError
from hedgemap.geopackage.database import database, geometry_column, has_table, quoted, wkb_of
from hedgemap.geopackage.packing import pack, unpack
from hedgemap.geopackage.schema import AMONG_BUILDINGS, LAYERS, Layer
from hedgemap.geopackage.watching import PAGE_ROWS, touched_pages

_ORIGINALS = "hedgemap_originals"
_KEPT = f"feature_id, part, class, verdict, note, {AMONG_BUILDINGS}, geom"
_IN_GARDEN = f"ifnull(lower({AMONG_BUILDINGS}) IN ('1', '1.0', 'true', 'yes'), 0)"
"""In whatever type another program has written the column back."""


class Original(NamedTuple):
    """A feature as it was written. A deleted one has no `row` now, and a drawn one had no `shape`."""

    row: int | None
    feature_id: str | None
    named: str | None
    shape: shapely.Geometry | None


def keep_originals(path: Path, layers: list[Layer]) -> None:
    """Put each feature's shape aside, so that a deleted or reshaped one can still be found in a later run."""
    with database(path) as tables:
        is_new = "page" not in _columns(tables, _ORIGINALS)
        if is_new and has_table(tables, _ORIGINALS):
            tables.execute(f"DROP TABLE {_ORIGINALS}")
            tables.execute("VACUUM")
        columns = "layer TEXT, page INTEGER, fields BLOB, make_up BLOB, coordinates BLOB, PRIMARY KEY (layer, page)"
        tables.execute(f"CREATE TABLE IF NOT EXISTS {_ORIGINALS} ({columns})")
        for layer in layers:
            for page in _all_pages(tables, layer) if is_new else _pages_in_doubt(tables, layer):
                tables.execute(f"DELETE FROM {_ORIGINALS} WHERE layer = ? AND page = ?", [layer.name, page])
                if rows := [row[1:] for row in tables.execute(_page_query(tables, layer, page)) if row[-1]]:
                    *fields, shapes = zip(*rows, strict=True)
                    packed = layer.name, page, zlib.compress(json.dumps(fields).encode()), *pack(shapes)
                    tables.execute(f"INSERT INTO {_ORIGINALS} VALUES (?, ?, ?, ?, ?)", packed)


def can_tell_changes(path: Path, layer: Layer, columns: Collection[str]) -> bool:
    """Whether the originals, and the columns that they are compared with, are still there."""
    compared = {"feature_id", "part", "verdict", "note", layer.styled_by} & set(layer.names)
    with database(path) as tables:
        return has_table(tables, _ORIGINALS) and compared <= set(columns)


def changed_rows(path: Path, layer: Layer) -> list[Original]:
    """Each feature that differs from its original. A copy of a row counts as drawn."""
    with _then_and_now(path, layer) as tables:
        rows = tables.execute(
            """
            SELECT now.row, now.feature_id, was.class, was.geom FROM now
            LEFT JOIN was ON (was.feature_id, was.part) = (now.feature_id, now.part)
            AND now.row IN (SELECT min(row) FROM now GROUP BY feature_id, part)
            WHERE (was.geom, was.verdict, was.note, was.class) IS NOT (now.geom, now.verdict, now.note, now.class)
            UNION ALL
            SELECT NULL, feature_id, class, geom FROM was
            WHERE (feature_id, part) NOT IN (SELECT feature_id, part FROM now WHERE feature_id || part IS NOT NULL)
            """
        ).fetchall()
    return [Original(row, name, named, shapely.from_wkb(wkb)) for row, name, named, wkb in rows]


def garden_changes(path: Path) -> set[int] | None:
    """The rows of `hedgerows` whose `among_buildings` differs from its original. None if that was not kept."""
    with _then_and_now(path, LAYERS["hedgerows"]) as tables:
        if not {"page", AMONG_BUILDINGS} & _columns(tables, _ORIGINALS):
            return None
        differs = f"was.{AMONG_BUILDINGS} <> now.{AMONG_BUILDINGS}"
        return {row for (row,) in tables.execute(f"SELECT row FROM now JOIN was USING (feature_id) WHERE {differs}")}


@contextmanager
def _then_and_now(path: Path, layer: Layer) -> Iterator[sqlite3.Connection]:
    """With the temporary tables `was` and `now`, which hold every row of a layer that may have changed."""
    with database(path) as tables:
        if not (kept := _columns(tables, _ORIGINALS)):
            raise InputError(
                f"{path} lacks the table {_ORIGINALS}, which exporting a GeoPackage leaves behind. "
                "Copy its edited layers into the file that hedgemap wrote."
            )
        typed = _KEPT.replace("part", "part INTEGER")
        tables.execute(f"CREATE TEMP TABLE was ({typed})")
        tables.execute(f"CREATE TEMP TABLE now (row INTEGER PRIMARY KEY, {typed})")
        tables.execute("CREATE INDEX was_key ON was (feature_id, part)")
        for page in _pages_in_doubt(tables, layer):
            tables.execute(f"INSERT INTO now {_page_query(tables, layer, page)}")
            if "page" in kept:
                tables.executemany("INSERT INTO was VALUES (?, ?, ?, ?, ?, ?, ?)", _unpacked(tables, layer, page))
        if "page" not in kept:
            garden = AMONG_BUILDINGS if AMONG_BUILDINGS in kept else "NULL"
            plain = f"SELECT feature_id, part, class, verdict, note, {garden}, wkb_of(geom) FROM {_ORIGINALS}"
            tables.create_function("wkb_of", 1, wkb_of)
            tables.execute(f"INSERT INTO was {plain} WHERE layer = ?", [layer.name])
        yield tables


def _unpacked(tables: sqlite3.Connection, layer: Layer, page: int) -> list[tuple[object, ...]]:
    query = f"SELECT fields, make_up, coordinates FROM {_ORIGINALS} WHERE layer = ? AND page = ?"
    if not (packed := tables.execute(query, [layer.name, page]).fetchone()):
        return []
    return list(zip(*json.loads(zlib.decompress(packed[0])), unpack(*packed[1:]), strict=True))


def _pages_in_doubt(tables: sqlite3.Connection, layer: Layer) -> list[int]:
    touched = touched_pages(tables, layer.name) if "page" in _columns(tables, _ORIGINALS) else None
    return _all_pages(tables, layer) if touched is None else touched


def _all_pages(tables: sqlite3.Connection, layer: Layer) -> list[int]:
    """The pages that have rows now, or had any."""
    query = f"SELECT DISTINCT rowid / {PAGE_ROWS} FROM {layer.name}"
    if "page" in _columns(tables, _ORIGINALS):
        query += f" UNION SELECT page FROM {_ORIGINALS} WHERE layer = '{layer.name}'"
    return [page for (page,) in tables.execute(query)]


def _page_query(tables: sqlite3.Connection, layer: Layer, page: int) -> str:
    """Selects the number of each row of a page, and what is kept of it."""
    tables.create_function("wkb_of", 1, wkb_of)
    part = "part" if "part" in layer.names else "1"
    garden = _IN_GARDEN if AMONG_BUILDINGS in _columns(tables, layer.name) else "NULL"
    shape = quoted(geometry_column(tables, layer.name)[0])
    return (
        f"SELECT rowid, feature_id, {part}, {layer.styled_by or 'NULL'}, verdict, note, {garden}, wkb_of({shape}) "
        f"FROM main.{layer.name} WHERE rowid BETWEEN {(page - 1) * PAGE_ROWS} AND {(page + 1) * PAGE_ROWS} "
        f"AND rowid / {PAGE_ROWS} = {page}"
    )


def _columns(tables: sqlite3.Connection, name: str) -> set[str]:
    return {column for (column,) in tables.execute("SELECT name FROM pragma_table_info(?)", [name])}
