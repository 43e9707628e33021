"""Streams layers into a GeoPackage."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from hedgemap import __version__
from hedgemap.errors import OutputError
from hedgemap.geopackage.database import database, has_table
from hedgemap.geopackage.originals import keep_originals
from hedgemap.geopackage.project import embed_project
from hedgemap.geopackage.schema import PROVENANCE_TABLE, REVIEWED, SCHEMA_VERSION, Layer
from hedgemap.geopackage.seal import seal
from hedgemap.geopackage.styles import style_table

_TYPES = {str: pa.string(), int: pa.int32(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
OwnColumns = Mapping[str, Sequence[pa.Field]]
"""The user's own columns, by layer."""


def arrow_schema(layer: Layer, own: Sequence[pa.Field] = ()) -> pa.Schema:
    types = {field.name: _TYPES[field.type] for field in layer.fields} | {column.name: column.type for column in own}
    return pa.schema(types | ({"geom": pa.binary()} if layer.geometry else {}))


def to_arrow(rows: pd.DataFrame, layer: Layer, own: Sequence[pa.Field] = ()) -> pa.Table:
    """A layer's fields in its types, with null for whatever was not measured, and any of the user's `own` columns."""
    schema = arrow_schema(layer, own)
    if rows.empty:
        return schema.empty_table()
    blank = pd.Series(np.nan, rows.index)
    columns = []
    for field in layer.fields:
        values = rows.get(field.name, blank)
        if field.type is float and field.decimals is not None:
            values = np.round(values.astype(float), field.decimals)
        columns.append(_as_array(values))
    columns += [_as_array(rows.get(column.name, blank)) for column in own]
    if layer.geometry:
        columns.append(shapely.to_wkb(rows.geometry.to_numpy()))
    return pa.table(columns, names=schema.names).cast(schema)


def _as_array(values: pd.Series) -> pa.Array:
    """A column with no values is left untyped, so that it casts to any type."""
    return pa.nulls(len(values)) if values.isna().all() else pa.array(values, from_pandas=True)


def write_geopackage(
    path: Path,
    crs: str,
    layers: list[Layer],
    tables: Callable[[Layer], Iterable[pa.Table]],
    provenance: dict[str, Any],
    own: OwnColumns | None = None,
) -> None:
    """Write each layer from its tables, one at a time, then the provenance, a QGIS project and the seal."""
    names = [layer.name for layer in layers]
    with _unsynced():
        add_layers(path, crs, layers, tables, own)
    record(path, whole_provenance(crs, layers, provenance))
    embed_project(
        path, "inventory" if "coverage" in names else provenance["command"], crs, layers, provenance.get("backdrop", [])
    )
    keep_originals(path, [layer for layer in layers if layer.name in REVIEWED])
    seal(path)


def whole_provenance(crs: str, layers: list[Layer], facts: dict[str, Any]) -> dict[str, Any]:
    return facts | {"schema_version": SCHEMA_VERSION, "crs": crs, "layers": [layer.name for layer in layers]}


@contextmanager
def _unsynced() -> Iterator[None]:
    """A new file need not wait for the disk after each layer. Its last transaction does."""
    pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": "OFF"})
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": None})


def add_layers(
    path: Path,
    crs: str,
    layers: list[Layer],
    tables: Callable[[Layer], Iterable[pa.Table]],
    own: OwnColumns | None = None,
) -> None:
    """Layers and their styles, in place of any of the same names."""
    try:
        for layer in layers:
            _write_layer(path, crs, layer, tables(layer), (own or {}).get(layer.name, ()))
        write_styles(path, layers)
    except (DataLayerError, DataSourceError) as error:
        raise OutputError(f"{path.name} could not be written ({error}). Free some disk and run this again.") from None


def write_styles(path: Path, layers: list[Layer]) -> None:
    """In place of any that hedgemap wrote for the same layers."""
    with database(path) as tables:
        if has_table(tables, "layer_styles"):
            names = [(layer.name, layer.name) for layer in layers]
            tables.executemany("DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = ?", names)
    if drawn := [layer for layer in layers if layer.colours]:
        pyogrio.write_arrow(style_table(drawn), path, "layer_styles", append=True)


def record(path: Path, facts: dict[str, Any]) -> None:
    """Add to the provenance, in place of any facts with the same keys."""
    with database(path) as tables:
        if has_table(tables, PROVENANCE_TABLE):
            tables.executemany(f"DELETE FROM {PROVENANCE_TABLE} WHERE key = ?", [(key,) for key in facts])
    rows = pa.table({"key": list(facts), "value": list(as_texts(facts).values())})
    pyogrio.write_arrow(rows, path, PROVENANCE_TABLE, append=True)


def as_texts(facts: dict[str, Any]) -> dict[str, str]:
    """As the provenance holds them: JSON, where they are not plain text."""
    return {key: fact if isinstance(fact, str) else json.dumps(fact, ensure_ascii=False) for key, fact in facts.items()}


def signature(command: str) -> dict[str, Any]:
    """The provenance that every file has."""
    return {
        "command": command,
        "id": uuid4().hex,
        "hedgemap_version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _write_layer(path: Path, crs: str, layer: Layer, tables: Iterable[pa.Table], own: Sequence[pa.Field]) -> None:
    write_tables(
        path,
        arrow_schema(layer, own),
        tables,
        layer=layer.name,
        driver="GPKG",
        **({"geometry_name": "geom", "geometry_type": layer.geometry, "crs": crs} if layer.geometry else {}),
        # Older QGIS warns about version 1.4.
        dataset_options={"VERSION": "1.3"},
        layer_options={"DESCRIPTION": layer.meaning},
    )


def write_tables(path: Path, schema: pa.Schema, tables: Iterable[pa.Table], **options: Any) -> None:
    """Stream tables into one layer of any format. The options are those of `pyogrio.write_arrow`."""
    interruptions: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        # An exception, such as Ctrl-C, would lose its type on the way through GDAL.
        try:
            for table in tables:
                yield from table.to_batches()
        except (Exception, KeyboardInterrupt) as error:
            interruptions.append(error)

    pyogrio.write_arrow(pa.RecordBatchReader.from_batches(schema, batches()), path, **options)
    if interruptions:
        raise interruptions[0]
