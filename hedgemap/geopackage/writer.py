"""Streams layers into a GeoPackage."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from hedgemap.errors import OutputError
from hedgemap.geopackage.schema import PROVENANCE_TABLE, SCHEMA_VERSION, Layer
from hedgemap.geopackage.styles import style_table

_TYPES = {str: pa.string(), int: pa.int32(), float: pa.float64(), bool: pa.bool_()}


def arrow_schema(layer: Layer) -> pa.Schema:
    return pa.schema({**{field.name: _TYPES[field.type] for field in layer.fields}, "geom": pa.binary()})


def to_arrow(rows: pd.DataFrame, layer: Layer) -> pa.Table:
    """A layer's own fields, in its types, with null for whatever was not measured."""
    if rows.empty:
        return arrow_schema(layer).empty_table()
    columns = []
    for field in layer.fields:
        values = rows[field.name]
        if field.type is float and field.decimals is not None:
            values = np.round(values.astype(float), field.decimals)
        blank = values.isna().all()
        columns.append(pa.nulls(len(rows)) if blank else pa.array(values, from_pandas=True))
    table = pa.table([*columns, shapely.to_wkb(rows.geometry.to_numpy())], names=arrow_schema(layer).names)
    return table.cast(arrow_schema(layer))


def write_inventory(
    path: Path, crs: str, layers: list[Layer], tables: Callable[[Layer], Iterable[pa.Table]], provenance: dict[str, Any]
) -> None:
    """Write each layer from its tables, one at a time, then the styles and the provenance."""
    try:
        for layer in layers:
            _write_layer(path, crs, layer, tables(layer))
        facts = {"schema_version": SCHEMA_VERSION, **provenance}
        values = [
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in facts.values()
        ]
        pyogrio.write_arrow(pa.table({"key": list(facts), "value": values}), path, layer=PROVENANCE_TABLE)
        pyogrio.write_arrow(style_table(layers), path, layer="layer_styles")
    except (DataLayerError, DataSourceError) as error:
        raise OutputError(f"{path.name} could not be written ({error}). Free some disk and run this again.") from None


def _write_layer(path: Path, crs: str, layer: Layer, tables: Iterable[pa.Table]) -> None:
    interruptions: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        # An exception, such as Ctrl-C, would lose its type on the way through GDAL.
        try:
            for table in tables:
                yield from table.to_batches()
        except (Exception, KeyboardInterrupt) as error:
            interruptions.append(error)

    pyogrio.write_arrow(
        pa.RecordBatchReader.from_batches(arrow_schema(layer), batches()),
        path,
        layer=layer.name,
        driver="GPKG",
        geometry_name="geom",
        geometry_type=layer.geometry,
        crs=crs,
        # Older QGIS warns about version 1.4.
        dataset_options={"VERSION": "1.3"},
        layer_options={"DESCRIPTION": layer.meaning},
    )
    if interruptions:
        raise interruptions[0]
