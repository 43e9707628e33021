"""Reads an inventory back, a batch of rows at a time, and says so if QGIS has changed what it needs."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pandas.api.types import infer_dtype
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from hedgemap.buckets import ObjectPath, downloaded
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.audit_schema import AUDIT_LAYERS, queue, sample_points
from hedgemap.geopackage.geoparquet import GEOMETRY
from hedgemap.geopackage.partitions import MANIFEST, ROW, Partitions
from hedgemap.geopackage.schema import PROVENANCE_TABLE, SCHEMA_VERSION, Field, Layer, inventory_layers
from hedgemap.paths import Location, PathLike, check_vector_path, located, on_disk
from hedgemap.settings import Settings, stored_settings
from hedgemap.sources.crs import transform_bounds, transformer

_BATCH_ROWS = 20_000
_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}


def is_from_hedgemap(path: PathLike) -> bool:
    """Whether this names the whole of a GeoPackage or folder that hedgemap wrote, as against a user's own layer."""
    file = located(path)
    try:
        if not file.is_file():
            return (file / MANIFEST).is_file()
        return PROVENANCE_TABLE in pyogrio.list_layers(on_disk(file))[:, 0]
    except DataSourceError:
        return False


class _GeoPackage:
    """Its rows as they are stored. `Partitions` gives a folder's in the same way."""

    def __init__(self, location: Location) -> None:
        self._location = location
        if isinstance(location, ObjectPath):
            # Holding the download keeps its file.
            self._download = downloaded(location.parent, {location: location.stamp()})
        self.path = on_disk(location)
        check_vector_path(self.path)
        facts = pyogrio.read_dataframe(self.path, layer=PROVENANCE_TABLE, columns=["key", "value"])
        self.provenance: dict[str, str] = dict(facts.to_numpy())

    def columns(self, layer: str) -> list[str]:
        try:
            about = pyogrio.read_info(self.path, layer=layer)
        except DataLayerError:
            raise InputError(f"{self._location} has lost its layer {layer}. Restore it under that name.") from None
        if about["geometry_type"] and not (about["crs"] and CRS(about["crs"]).equals(self.provenance["crs"])):
            raise InputError(f"In {self._location}, the layer {layer} is no longer in the inventory's CRS. Restore it.")
        return list(about["fields"])

    def types(self, layer: str) -> pa.Schema:
        with pyogrio.open_arrow(self.path, layer, read_geometry=False, use_pyarrow=True) as (_, reader):
            return pa.schema(field.remove_metadata() for field in reader.schema)

    def tables(
        self, layer: str, columns: list[str], box: Sequence[float] | None, where: str | None
    ) -> Iterator[pa.RecordBatch]:
        choice = {"columns": columns, "bbox": box, "where": where, "batch_size": _BATCH_ROWS}
        with pyogrio.open_arrow(self.path, layer, return_fids=True, use_pyarrow=True, **choice) as (about, reader):
            renamed = {about["fid_column"]: ROW, about["geometry_name"]: GEOMETRY}
            names = [renamed.get(name, name) for name in reader.schema.names]
            yield from (batch.rename_columns(names) for batch in reader)


class Inventory:
    def __init__(self, path: PathLike, crs: str | None = None) -> None:
        """Shapes and bounds are in `crs` if one is given, and otherwise in the inventory's own."""
        self.location = path = located(path)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give an inventory made by map or vectorise.")
        try:
            self.stored = Partitions(path) if path.is_dir() else _GeoPackage(path)
            self.provenance = self.stored.provenance
            version, command = int(self.provenance["schema_version"]), self.provenance["command"]
        except DataSourceError, DataLayerError, KeyError, ValueError:
            raise InputError(f"{path} is not a hedgemap inventory. Give one made by map or vectorise.") from None
        self.path = self.stored.path if isinstance(self.stored, _GeoPackage) else Path(path)
        """The file that SQLite opens, which for an object is a copy. Of a folder it is only the name."""
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{path} has schema version {version}, from a later hedgemap. Upgrade hedgemap to read it."
            )
        if command not in ("map", "vectorise"):
            raise InputError(
                f"{path} was made by {command}, and is not an inventory. Give one made by map or vectorise."
            )
        if missing := {"id", "crs", "layers", "settings", "backdrop"} - self.provenance.keys():
            raise InputError(f"{path} has lost {min(missing)} from its table {PROVENANCE_TABLE}. Restore that row.")
        self.layers = set(self.fact("layers"))
        self.own_classes: tuple[str, ...] = tuple(self.fact("own_classes", ()))
        self.schema: dict[str, Layer] = inventory_layers(self.own_classes)
        self._columns: dict[str, list[str]] = {}
        self.own_crs = self.provenance["crs"]
        self.crs = crs or self.own_crs

    @property
    def is_folder(self) -> bool:
        return isinstance(self.stored, Partitions)

    @property
    def is_cut(self) -> bool:
        """Whether `export` cut it from a larger inventory."""
        return "cut" in self.provenance

    def check_editable(self) -> None:
        if self.is_folder:
            raise InputError(
                f"{self.location} is a folder of GeoParquet, which is reviewed a part at a time. Cut a GeoPackage from "
                f"it with `hedgemap export` and {parameter('aoi')}, and take that back with `hedgemap merge`."
            )

    def fact(self, key: str, otherwise: Any = None) -> Any:
        """A value of the provenance that is JSON."""
        return json.loads(self.provenance[key]) if key in self.provenance else otherwise

    @property
    def runs(self) -> dict[str, dict[str, Any]]:
        """What is known of each `map` or `vectorise` that it came from, by the id of the file which that wrote."""
        words = {key: self.provenance.get(key) for key in ("command", "created", "hedgemap_version", "model_sha256")}
        own = words | {key: self.fact(key, {}) for key in ("settings", "inputs", "point_evidence")}
        return self.fact("runs") or {self.provenance["id"]: own}

    @cached_property
    def settings(self) -> Settings:
        return stored_settings(self.fact("settings"))

    @cached_property
    def surveyed(self) -> np.ndarray:
        shapes = self.read("coverage").geometry.to_numpy()
        if not len(shapes):
            raise InputError(
                f"In {self.location}, the layer coverage is empty, so nothing counts as surveyed. Restore it."
            )
        return shapes

    def known_layers(self) -> list[Layer]:
        """The layers that it has of an inventory's and an audit's, with its own choices in their forms."""
        points = sample_points(tuple(self.fact("sample", {}).get("classes", ())))
        layers = self.schema | AUDIT_LAYERS | {layer.name: layer for layer in (points, queue(self.schema))}
        return [layer for name, layer in layers.items() if name in self.layers]

    def columns(self, layer: str, needed: Sequence[str] = ()) -> list[str]:
        """All of a layer's fields, a reviewer's own included. The `needed` must be there, unless added later."""
        if layer not in self._columns:
            self._columns[layer] = self.stored.columns(layer)
        fields = AUDIT_LAYERS[layer].fields if layer in AUDIT_LAYERS else self._fields(layer)
        added_later = {field.name for field in fields if field.added_later}
        if missing := [name for name in needed if name not in self._columns[layer] and name not in added_later]:
            raise InputError(
                f"In {self.location}, the layer {layer} has no column {', '.join(missing)}. "
                "If it was renamed or deleted in QGIS, put it back under that name."
            )
        return self._columns[layer]

    def own_columns(self, layer: str) -> list[pa.Field]:
        """The columns that a user has added to one of the known layers."""
        known = {GEOMETRY, *(self.schema | AUDIT_LAYERS)[layer].names}
        names = [name for name in self.columns(layer) if name not in known]
        return list(map(self.stored.types(layer).field, names)) if names else []

    def batches(
        self, layer: str, fields: Sequence[str] = (), bounds: Sequence[float] | None = None, where: str | None = None
    ) -> Iterator[pd.DataFrame]:
        """Rows by their row number, with a `geometry` column that is made valid if an edit left it otherwise."""
        if layer not in self.layers:
            return
        columns = self.columns(layer, fields)
        present, absent = ([name for name in fields if (name in columns) == there] for there in (True, False))
        box = None if bounds is None else transform_bounds(tuple(bounds), self.crs, self.own_crs)  # type: ignore[arg-type]
        for table in self.stored.tables(layer, present, box, where):
            rows = self._typed(layer, table.to_pandas(use_threads=False).set_index(ROW).rename_axis(None))
            rows = rows.assign(**dict.fromkeys(absent))
            if GEOMETRY in rows:
                rows["geometry"] = self.shapes(rows.pop(GEOMETRY).to_numpy(object))
                rows = rows[~(shapely.is_missing(rows.geometry) | shapely.is_empty(rows.geometry))]
            if len(rows):
                yield rows

    def read(
        self, layer: str, fields: Sequence[str] = (), bounds: Sequence[float] | None = None, where: str | None = None
    ) -> pd.DataFrame:
        found = list(self.batches(layer, fields, bounds, where))
        return pd.concat(found) if found else pd.DataFrame(columns=[*fields, "geometry"])

    def shapes(self, wkb: np.ndarray) -> np.ndarray:
        """From WKB in the file's own CRS."""
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
        if shapely.has_z(shapes).any():
            shapes = shapely.force_2d(shapes)
        if self.crs != self.own_crs:
            shapes = shapely.transform(shapes, transformer(self.own_crs, self.crs).transform, interleaved=False)
        broken = ~shapely.is_valid(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
        return shapes

    def _fields(self, layer: str) -> tuple[Field, ...]:
        return self.schema[layer].fields if layer in self.schema else ()

    def _typed(self, layer: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Numbers that QGIS has turned into text are numbers again."""
        for field in self._fields(layer):
            if field.type is not str and field.name in rows and infer_dtype(rows[field.name]) == "string":
                try:
                    rows[field.name] = pd.to_numeric(rows[field.name].str.lower().astype(object).replace(_TRUTHS))
                except ValueError:
                    raise InputError(
                        f"In {self.location}, the column {field.name} of {layer} now holds text. Make it numbers again."
                    ) from None
        return rows
