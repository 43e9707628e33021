"""Writes layers as zipped Shapefiles or as a file geodatabase."""

import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hedgemap.exports.tables import ExportedLayer
from hedgemap.geopackage.geoparquet import GEOMETRY
from hedgemap.geopackage.writer import write_tables
from hedgemap.totals.spreadsheets import write_csv

_NAME_BYTES = 10
_TEXT_BYTES = 254
SHORT_NAMES = {
    "among_buildings": "among_bldg",
    "bearing_deg": "bearing",
    "carbon_high_t": "carb_hi_t",
    "carbon_low_t": "carb_lo_t",
    "compactness": "compact",
    "condition_a1": "cond_a1",
    "condition_a2": "cond_a2",
    "condition_b2": "cond_b2",
    "connections": "n_connect",
    "crown_diameter_m": "crown_d_m",
    "gap_fraction": "gap_frac",
    "ground_left": "grnd_left",
    "ground_right": "grnd_right",
    "hedgerow_id": "hedge_id",
    "hedgerow_ids": "hedge_ids",
    "height_class": "ht_class",
    "height_max_m": "ht_max_m",
    "heights_date": "lidar_date",
    "imagery_date": "image_date",
    "longest_gap_m": "max_gap_m",
    "novelty_deg": "novelty",
    "perimeter_m": "perim_m",
    "reviewed_at": "review_at",
    "survey_condition": "surv_cond",
    "survey_type": "surv_type",
    "under_canopy_fraction": "under_cnpy",
    "wall_beneath": "wall_under",
}


def write_shapefiles(path: Path, layers: list[ExportedLayer]) -> None:
    """With `fields.csv`, which explains the short names, and `long_text.csv` if any text had to be cut."""
    folder = path.with_suffix(".files")
    folder.mkdir()
    meanings = []
    long_texts: list[dict[str, object]] = []
    for layer in layers:
        names = short_names(layer.schema.names[:-1])
        schema = pa.schema(
            [
                *(pa.field(name, _dbase_type(field.type)) for name, field in zip(names, layer.schema, strict=False)),
                layer.schema.field(GEOMETRY),
            ]
        )
        tables = (table.rename_columns(schema.names).cast(schema) for table in layer.tables())
        _write(
            folder / f"{layer.name}.shp", layer, schema, _cut(tables, layer.name, long_texts), driver="ESRI Shapefile"
        )
        meanings += [{"short_name": name, **row} for name, row in zip(names, layer.meanings(), strict=True)]
    write_csv(folder / "fields.csv", pd.DataFrame(meanings))
    if long_texts:
        write_csv(folder / "long_text.csv", pd.DataFrame(long_texts))
    Path(shutil.make_archive(str(folder), "zip", folder)).replace(path)


def short_names(names: list[str]) -> list[str]:
    """Distinct in any case. Names that have no short form are cut, and numbered if they then clash."""
    chosen: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"\W", "_", SHORT_NAMES.get(name, name), flags=re.ASCII)
        endings = chain([""], map(str, count(2)))
        options = (plain[: _NAME_BYTES - len(ending)] + ending for ending in endings)
        short = next(option for option in options if option.lower() not in chosen)
        chosen[short.lower()] = short
    return list(chosen.values())


def _dbase_type(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _cut(tables: Iterable[pa.Table], layer: str, long_texts: list[dict[str, object]]) -> Iterator[pa.Table]:
    """Cut each text to what a Shapefile holds, and add the whole of it to `long_texts`."""
    for table in tables:
        for number, field in enumerate(table.schema):
            if field.type == pa.string() and (pc.max(pc.binary_length(table[number])).as_py() or 0) > _TEXT_BYTES:
                ids = table["feature_id"] if "feature_id" in table.column_names else pa.nulls(len(table))
                whole = table[number].to_pylist()
                cut = [text and text.encode()[:_TEXT_BYTES].decode(errors="ignore") for text in whole]
                long_texts += [
                    {"layer": layer, "feature_id": name, "short_name": field.name, "text": text}
                    for name, text, kept in zip(ids.to_pylist(), whole, cut, strict=True)
                    if text != kept
                ]
                table = table.set_column(number, field, pa.array(cut, field.type))
        yield table


def write_geodatabase(path: Path, layers: list[ExportedLayer]) -> None:
    for layer in layers:
        aliases = {field.name: {"GDAL:OGR:alternative_name": field.label} for field in layer.layer.fields}
        schema = pa.schema(field.with_metadata(aliases.get(field.name, {})) for field in layer.schema)
        _write(path, layer, schema, layer.tables(), driver="OpenFileGDB", layer=layer.name)


def _write(path: Path, exported: ExportedLayer, schema: pa.Schema, tables: Iterable[pa.Table], **options: str) -> None:
    kind = exported.layer.geometry
    # Both formats store any line or polygon as a multiple one.
    kind = f"Multi{kind}" if kind in ("LineString", "Polygon") else kind
    write_tables(path, schema, tables, geometry_name=GEOMETRY, geometry_type=kind, crs=exported.source.crs, **options)
