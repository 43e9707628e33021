"""Writes a layer as GeoParquet 1.1, with a column of bounding boxes by which a query can skip rows."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS

GEOMETRY = "geometry"
EDGES = ("xmin", "ymin", "xmax", "ymax")
BOX = pa.field("bbox", pa.struct(dict.fromkeys(EDGES, pa.float64())))
_GROUP_BYTES = 2**21
"""A row group is the least that can be read, and the most that is compressed together."""


def write_geoparquet(
    sink: Path | pa.NativeFile, schema: pa.Schema, tables: Iterable[pa.Table], crs: str
) -> list[float]:
    """The tables have WKB in their `geometry`. Returns the bounds of it all, or nothing if there were no rows."""
    from pyarrow import parquet  # not every run needs it

    types, extents = set(), []
    # Without Arrow's own copy of the schema, readers see the metadata that is added last.
    with parquet.ParquetWriter(sink, schema.append(BOX), compression="zstd", store_schema=False) as writer:
        for table in _row_groups(tables):
            shapes = shapely.from_wkb(table[GEOMETRY].to_numpy())
            types |= {shape.geom_type for shape in shapes}
            extents.append(shapely.box(*shapely.total_bounds(shapes)))
            boxes = pa.StructArray.from_arrays(list(np.transpose(shapely.bounds(shapes))), EDGES)
            writer.write_table(table.append_column(BOX, boxes))
        bounds = shapely.total_bounds(extents).tolist() if extents else []
        column = {
            "encoding": "WKB",
            "geometry_types": sorted(types),
            "crs": CRS(crs).to_json_dict(),
            "covering": {"bbox": {edge: [BOX.name, edge] for edge in EDGES}},
        } | ({"bbox": bounds} if bounds else {})
        geo = {"version": "1.1.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}}
        writer.add_key_value_metadata({"geo": json.dumps(geo)})
    return bounds


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in filter(len, tables):
        waiting.append(table)
        if sum(one.nbytes for one in waiting) >= _GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)
