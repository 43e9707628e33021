"""Writes the hedgerow layers of Natural England's and Defra's Biodiversity Net Gain templates."""

import json
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import pandas as pd
import pyarrow as pa
import shapely
from pyproj import CRS

from hedgemap.errors import InputError
from hedgemap.exports.units import Baseline, baseline
from hedgemap.geopackage.database import database
from hedgemap.geopackage.queries import counted_hedgerows
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.seal import seal
from hedgemap.geopackage.writer import record, signature, write_tables
from hedgemap.sources.crs import transform_bounds

BRITISH_GRID = "EPSG:27700"
_FIELDS = ["feature_id", "height_m", "condition_a1", "condition_a2", "survey_type", "survey_condition"]


def _texts(width: int, *names: str) -> list[pa.Field]:
    return [pa.field(name, pa.string(), metadata={"GDAL:OGR:width": str(width)}) for name in names]


_TEMPLATES = {
    "Hedgerows": [
        *_texts(99, "Parcel Ref", "Baseline Hedge Type", "Baseline Condition", "Baseline Strategic Significance"),
        *_texts(
            99, "Retention Category", "Proposed Hedge Type", "Proposed Condition", "Proposed Strategic Significance"
        ),
        pa.field("Length", pa.int32()),
        *_texts(99, "Habitat created in advance/years", "Delay in starting habitat creation/years"),
        *_texts(99, "Spatial risk category", "Location"),
        *_texts(999, "Site Name"),
        pa.field("Survey Date", pa.date32()),
        *_texts(999, "Survey Details", "Comments", "Mapped by", "Company", "Base Map"),
        *_texts(999, "Baseline Distinctiveness", "Proposed Distinctiveness"),
    ],
    "Hedgerows Baseline": [
        *_texts(99, "Habitat Ref", "Baseline Hedge Type", "Baseline Distinctiveness", "Baseline Condition"),
        *_texts(99, "Baseline Strategic Significance"),
        pa.field("Length", pa.float64()),
        *_texts(999, "Comment"),
        pa.field("feature_uuid", pa.string()),
    ],
}
_VERSION_URI = "tag:defra.gov.uk,2026:bng-metric/gpkg-format"
_VERSION = {"format": "bng-service", "version": "1.0"}


def write_bng(path: Path, inventory: Inventory) -> pd.DataFrame:
    """Returns the table of baseline units, which is written too."""
    rows = _baselines(inventory)
    comments = [
        f"Mapped from the air as {str(kind).replace('_', ' ')}. Baseline units: "
        + (f"{low:.3f}." if low == high else f"{low:.3f} to {high:.3f}, until type and condition are surveyed.")
        for kind, low, high in zip(rows.kind, rows.units_low, rows.units_high, strict=True)
    ]
    surveyed = {
        "Baseline Hedge Type": rows.type,
        "Baseline Distinctiveness": rows.distinctiveness,
        "Baseline Condition": rows.condition,
    }
    natural_england = {"Parcel Ref": rows.ref, "Length": rows.length_m.round(), "Comments": comments}
    service = {
        "Habitat Ref": rows.ref,
        "Baseline Strategic Significance": ["Low"] * len(rows),
        "Length": rows.length_m,
        "Comment": comments,
        "feature_uuid": [str(uuid5(NAMESPACE_OID, shape.wkb_hex)) for shape in rows.geometry],
    }
    for name, known in zip(_TEMPLATES, (natural_england, service), strict=True):
        _write_template(path, name, surveyed | known | {"geom": shapely.to_wkb(rows.geometry.to_numpy())}, len(rows))
    units = rows[["ref", "kind", "length_m", "type", "condition", "units_low", "units_high"]]
    units = units.astype(dict.fromkeys(("ref", "kind", "type", "condition"), "string"))
    table = pa.Table.from_pandas(units, preserve_index=False)
    write_tables(path, table.schema, [table], layer="baseline_units", driver="GPKG")
    _record_version(path)
    # The seal keeps a copy that has been filled in from being overwritten.
    record(path, signature("export") | {"inputs": {"inventory": [inventory.path.name]}})
    seal(path)
    return units


def _baselines(inventory: Inventory) -> pd.DataFrame:
    """A row for each single line, since the templates take no multiple ones."""
    land = shapely.box(*transform_bounds(tuple(shapely.total_bounds(inventory.surveyed)), inventory.crs, "EPSG:4326"))
    britain = CRS(BRITISH_GRID).area_of_use
    if not (britain and land.intersects(shapely.box(*britain.bounds))):
        raise InputError(
            f"{inventory.path.name} is not in Great Britain, as these templates require. Choose another format."
        )
    hedgerows = counted_hedgerows(Inventory(inventory.location, BRITISH_GRID), _FIELDS)
    lines, owner = shapely.get_parts(hedgerows.geometry.to_numpy(), return_index=True)
    rows = hedgerows.iloc[owner].reset_index(drop=True).assign(geometry=lines, length_m=shapely.length(lines))
    try:
        rows = rows.join(pd.DataFrame([baseline(row) for row in rows.itertuples()], columns=Baseline._fields))
    except InputError as error:
        raise InputError(f"In {inventory.path.name}, {error}") from None
    repeat = rows.groupby("feature_id").cumcount()
    return rows.assign(
        ref=[f"{name}_{number + 1}" if number else name for name, number in zip(rows.feature_id, repeat, strict=True)],
        units_low=rows.low_per_km.astype(float) * rows.length_m / 1000,
        units_high=rows.high_per_km.astype(float) * rows.length_m / 1000,
    )


def _write_template(path: Path, name: str, columns: dict[str, object], count: int) -> None:
    schema = pa.schema([*_TEMPLATES[name], pa.field("geom", pa.binary())])
    arrays = [pa.array(columns.get(field.name, [None] * count), from_pandas=True).cast(field.type) for field in schema]
    write_tables(
        path,
        schema,
        [pa.table(arrays, schema=schema)],
        layer=name,
        driver="GPKG",
        geometry_name="geom",
        geometry_type="LineString",
        crs=BRITISH_GRID,
        dataset_options={"VERSION": "1.3", "METADATA_TABLES": "YES"},
    )


def _record_version(path: Path) -> None:
    with database(path) as tables:
        added = tables.execute(
            "INSERT INTO gpkg_metadata (md_scope, md_standard_uri, mime_type, metadata) "
            "VALUES ('dataset', ?, 'application/json', ?)",
            (_VERSION_URI, json.dumps(_VERSION)),
        )
        tables.execute(
            "INSERT INTO gpkg_metadata_reference (reference_scope, md_file_id) VALUES ('geopackage', ?)",
            (added.lastrowid,),
        )
