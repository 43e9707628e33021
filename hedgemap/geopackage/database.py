"""A GeoPackage as the SQLite database that it is."""

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import shapely

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. Not read-only even to read, since that can leave a journal behind."""
    # In WAL mode SQLite makes files beside it even to read, unless told that it cannot change.
    is_frozen = not os.access(Path(path).parent, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
    name = f"{Path(path).absolute().as_uri()}?immutable=1" if is_frozen and not Path(f"{path}-wal").exists() else path
    with closing(sqlite3.connect(name, uri=name != path)) as tables, tables:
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


def geometry_column(tables: sqlite3.Connection, layer: str) -> tuple[str, int]:
    """The name of a layer's geometry column, and the id of its CRS."""
    return tables.execute(
        "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?", (layer,)
    ).fetchone()


def wkb_of(blob: bytes | None) -> bytes | None:
    """A GeoPackage geometry is a header, an envelope whose size is in its flags, and WKB."""
    return blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] if blob else None


def to_blob(wkb: bytes, crs_id: int) -> bytes:
    """Version 1, little-endian, with no envelope."""
    return b"GP\x00\x01" + struct.pack("<i", crs_id) + wkb


@contextmanager
def spatial_database(path: Path) -> Iterator[sqlite3.Connection]:
    """With the functions that the spatial index's triggers call."""
    shape = lru_cache(1)(lambda blob: shapely.from_wkb(wkb_of(blob)) if blob else shapely.Point())
    with database(path) as tables:
        tables.create_function("ST_IsEmpty", 1, lambda blob: int(shape(blob).is_empty))
        for edge, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
            tables.create_function(name, 1, lambda blob, edge=edge: shape(blob).bounds[edge])
        yield tables
