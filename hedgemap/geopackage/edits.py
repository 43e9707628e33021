"""Tells what has been done to a GeoPackage since hedgemap wrote it, by whatever program."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import shapely

from hedgemap.errors import InputError
from hedgemap.geopackage.schema import PROVENANCE_TABLE, Layer

_SEAL, _ORIGINALS = "hedgemap_seal", "hedgemap_originals"
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


class Original(NamedTuple):
    """A feature as it was written. A deleted one has no `row` now, and a drawn one had no `shape`."""

    row: int | None
    feature_id: str | None
    named: str | None
    shape: shapely.Geometry | None


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. Not read-only even to read, since that can leave a journal behind."""
    with closing(sqlite3.connect(path)) as tables, tables:
        yield tables


def copy_database(source: Path, target: Path) -> None:
    """Unlike a copy of the file, this has the edits that QGIS has saved but still holds in its journal."""
    with database(source) as original, database(target) as copy:
        original.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def has_table(tables: sqlite3.Connection, name: str) -> bool:
    return bool(tables.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def seal(path: Path, only: Collection[str] | None = None) -> None:
    """Record a digest of each table, or only of some."""
    with database(path) as tables:
        tables.execute(f"CREATE TABLE IF NOT EXISTS {_SEAL} (name TEXT PRIMARY KEY, digest TEXT)")
        if only is None:
            tables.execute(f"DELETE FROM {_SEAL}")
        digests = [(name, _digest(tables, name)) for name in only or _users_tables(tables)]
        tables.executemany(f"REPLACE INTO {_SEAL} VALUES (?, ?)", digests)


def edited_tables(path: Path, among: Collection[str] | None = None) -> set[str]:
    """Those that were changed, added or removed. None, in a file that is not hedgemap's."""
    with database(path) as tables:
        if not has_table(tables, _SEAL):
            return set()
        sealed, present = dict(tables.execute(f"SELECT * FROM {_SEAL}")), _users_tables(tables)
        names = (present | sealed.keys()) & set(among) if among else present | sealed.keys()
        return {name for name in names if name not in present or sealed.get(name) != _digest(tables, name)}


def holds_edits(path: Path, corrects: str = "") -> bool:
    """Whether it was edited, or is corrected by edits to any inventory but the one with the id `corrects`."""
    try:
        with database(path) as tables:
            if not has_table(tables, PROVENANCE_TABLE):
                return False
            applied = tables.execute(f"SELECT value FROM {PROVENANCE_TABLE} WHERE key = 'corrects'").fetchone()
            unsealed = not has_table(tables, _SEAL)
        return unsealed or (applied and applied[0] != corrects) or bool(edited_tables(path))
    except sqlite3.OperationalError:
        return True
    except sqlite3.DatabaseError:
        return False


def keep_originals(path: Path, layers: list[Layer]) -> None:
    """Copy each feature's shape aside, so that a deleted or reshaped one can still be found in a later run."""
    with database(path) as tables:
        tables.execute(f"DROP TABLE IF EXISTS {_ORIGINALS}")
        columns = "layer TEXT, feature_id TEXT, part INTEGER, class TEXT, verdict TEXT, note TEXT, geom BLOB"
        tables.execute(f"CREATE TABLE {_ORIGINALS} ({columns})")
        for layer in layers:
            values = (
                f"'{layer.name}', feature_id, {_part(layer)}, {_class(layer)}, verdict, note, {_shape(tables, layer)}"
            )
            tables.execute(f"INSERT INTO {_ORIGINALS} SELECT {values} FROM {layer.name} now")
        tables.execute(f"CREATE INDEX {_ORIGINALS}_key ON {_ORIGINALS} (layer, feature_id, part)")


def changed_rows(path: Path, layer: Layer) -> list[Original]:
    """Each feature that differs from its original. A copy of a row counts as drawn."""
    with database(path) as tables:
        if not has_table(tables, _ORIGINALS):
            raise InputError(
                f"{path} lacks the table {_ORIGINALS}, which exporting a GeoPackage leaves behind. "
                "Copy its edited layers into the file that hedgemap wrote."
            )
        same = f"was.layer = '{layer.name}' AND was.feature_id = now.feature_id AND was.part = {_part(layer)}"
        shape = _shape(tables, layer)
        first = f"SELECT min(rowid) FROM {layer.name} now GROUP BY feature_id, {_part(layer)}"
        rows = tables.execute(
            f"""
            SELECT now.rowid, now.feature_id, was.class, was.geom FROM {layer.name} now
            LEFT JOIN {_ORIGINALS} was ON {same} AND now.rowid IN ({first})
            WHERE was.geom IS NOT {shape} OR was.verdict IS NOT now.verdict OR was.note IS NOT now.note
            OR was.class IS NOT {_class(layer)}
            UNION ALL
            SELECT NULL, feature_id, class, geom FROM {_ORIGINALS}
            WHERE layer = '{layer.name}' AND (feature_id, part) NOT IN
            (SELECT feature_id, {_part(layer)} FROM {layer.name} now WHERE feature_id || {_part(layer)} IS NOT NULL)
            """
        ).fetchall()
    return [Original(row, name, named, blob and from_blob(blob)) for row, name, named, blob in rows]


def geometry_column(tables: sqlite3.Connection, layer: str) -> tuple[str, int]:
    """Its name, and the id of its CRS."""
    return tables.execute(
        "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?", (layer,)
    ).fetchone()


def _part(layer: Layer) -> str:
    """A bare 1 would mean the first column in GROUP BY."""
    return "now.part" if "part" in layer.names else "(0 + 1)"


def _class(layer: Layer) -> str:
    return f"now.{layer.styled_by}" if layer.styled_by else "NULL"


def _shape(tables: sqlite3.Connection, layer: Layer) -> str:
    return "now." + quoted(geometry_column(tables, layer.name)[0])


def from_blob(blob: bytes) -> shapely.Geometry:
    """A GeoPackage geometry is a header, an envelope whose size is in its flags, and WKB."""
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])


def _users_tables(tables: sqlite3.Connection) -> set[str]:
    names = tables.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name for (name,) in names if not name.startswith(("gpkg_", "rtree_", "sqlite_", "hedgemap_"))}


def _digest(tables: sqlite3.Connection, name: str) -> str:
    rows = tables.execute(f"SELECT * FROM {quoted(name)}")
    digest = hashlib.sha256(ascii([column[0] for column in rows.description]).encode())
    while batch := rows.fetchmany(2000):
        for column in zip(*batch, strict=True):
            blobs = all(type(value) is bytes for value in column)
            digest.update(b"".join(column) if blobs else ascii(column).encode())
    return digest.hexdigest()
