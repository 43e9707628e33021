"""Tells whether a GeoPackage has been changed since hedgemap wrote it, by whatever program."""

import hashlib
import sqlite3
from collections.abc import Collection
from pathlib import Path

from hedgemap.geopackage.database import database, has_table, quoted
from hedgemap.geopackage.schema import LAYERS, PROVENANCE_TABLE
from hedgemap.geopackage.watching import touched_pages, watch

_SEAL = "hedgemap_seal"


def seal(path: Path, only: Collection[str] | None = None) -> None:
    """Record the state of each table, or only of some. This forgets which rows changed: keep the originals first."""
    with database(path) as tables:
        tables.execute(f"CREATE TABLE IF NOT EXISTS {_SEAL} (name TEXT PRIMARY KEY, digest TEXT)")
        if only is None:
            tables.execute(f"DELETE FROM {_SEAL}")
        names = only or _users_tables(tables)
        for name in LAYERS.keys() & names:
            watch(tables, name)
        digests = [(name, _digest(tables, name)) for name in names]
        tables.executemany(f"REPLACE INTO {_SEAL} VALUES (?, ?)", digests)


def edited_tables(path: Path, among: Collection[str] | None = None) -> set[str]:
    """The tables that were changed, added or removed since the seal. Empty for a file that has no seal."""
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


def _users_tables(tables: sqlite3.Connection) -> set[str]:
    names = tables.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name for (name,) in names if not name.startswith(("gpkg_", "rtree_", "sqlite_", "hedgemap_"))}


def _digest(tables: sqlite3.Connection, name: str) -> str:
    """Of its columns and rows. A layer that may be a country's is watched, so its rows need not be read."""
    rows = tables.execute(f"SELECT * FROM {quoted(name)}")
    digest = hashlib.sha256(ascii([column[0] for column in rows.description]).encode())
    if (touched := touched_pages(tables, name)) is not None:
        return f"{digest.hexdigest()} with {len(touched)} pages touched"
    while batch := rows.fetchmany(2000):
        for column in zip(*batch, strict=True):
            blobs = all(type(value) is bytes for value in column)
            digest.update(b"".join(column) if blobs else ascii(column).encode())
    return digest.hexdigest()
