"""Reads shapes that users supply: areas of interest, zones, labels and examples."""

import re
from pathlib import Path

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import GEOSException

from hedgemap.buckets import ObjectPath, downloaded
from hedgemap.errors import InputError, parameter
from hedgemap.paths import PathLike, check_vector_path, located
from hedgemap.sources.listing import absent, find_files

_LONGEST_EDGE_M = 200
_VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson", ".gml", ".kml", ".tab", ".fgb", ".gdb/gdb")
_COORDINATE_COLUMNS = {"X_POSSIBLE_NAMES": "x,east*,lon,lng,longitude", "Y_POSSIBLE_NAMES": "y,north*,lat,latitude"}
_HEADINGS = " The first line of a CSV file must be its headings, with WKT or with x and y among them."
_NUMBERS = " Write coordinates with nothing between their thousands."


def read_polygons(
    path: PathLike, given_as: str, crs: str, assumed_crs: str | None = None, as_drawn: bool = False
) -> geopandas.GeoDataFrame:
    frame = read_shapes(path, given_as, crs, assumed_crs, "polygons", as_drawn)
    if np.isin(shapely.get_dimensions(frame.geometry.values), (0, 1)).any():
        raise InputError(f"{Path(path).name} holds points or lines. Give {parameter(given_as)} polygons.")
    return frame


def read_shapes(
    path: PathLike,
    given_as: str,
    crs: str,
    assumed_crs: str | None,
    wanted: str = "points, lines or polygons",
    as_drawn: bool = False,
) -> geopandas.GeoDataFrame:
    """Valid shapes in the CRS asked for. `FILE|layername=NAME|subset=FILTER`, as QGIS writes it, picks among them.

    With `as_drawn`, invalid and missing shapes are left for the caller to judge.
    """
    frame, name = _read_rows(str(path), given_as, wanted), Path(str(path).partition("|")[0]).name
    if frame.crs is None or frame.crs.is_engineering:
        if assumed_crs is None:
            raise InputError(
                f"{name} has no coordinate system. Save it with one, or give it with {parameter('input_crs')}."
            )
        frame = frame.set_crs(assumed_crs, allow_override=True)
    shapes = frame.geometry.force_2d()
    if not frame.crs.equals(crs):
        # A long straight edge is a curve in another CRS.
        step = _LONGEST_EDGE_M / (111_000 if frame.crs.is_geographic else 1)
        on_earth = not frame.crs.is_geographic or np.abs(shapes.total_bounds).max() <= 360
        # Adding vertices to an outline that crosses itself would drop one of its lobes.
        shapes = shapes.segmentize(step).where(shapes.is_valid, shapes).to_crs(crs) if on_earth else shapes
        if not (on_earth and np.isfinite(shapes.total_bounds).all()):
            raise InputError(f"{name} has coordinates that do not fit its CRS, {frame.crs.name}. Save it with its own.")
    if not as_drawn:
        shapes = shapes.make_valid(method="structure", keep_collapsed=False)
        # GDAL gives a shape that it cannot parse as none at all.
        if (lost := shapes.isna() | shapes.is_empty).any():
            rows = ", ".join(map(str, shapes.index[lost][:10] + 1))
            raise InputError(f"In {name}, no shape can be read in row {rows}. Mend it, or delete it.")
    return frame.set_geometry(shapes)


def _read_rows(path: str, given_as: str, wanted: str) -> geopandas.GeoDataFrame:
    location, choices = _parsed(path, given_as)
    name = Path(path.partition("|")[0]).name
    columns = _COORDINATE_COLUMNS if location.lower().endswith(".csv") else {}
    try:
        layer = choices.get("layername") or _only_layer(location, name, given_as, wanted, bool(columns))
        frame = geopandas.read_file(location, layer=layer, where=choices.get("subset"), on_invalid="fix", **columns)
    except DataSourceError, DataLayerError, GEOSException, ValueError:
        raise InputError(
            f"{path} cannot be read. Give {parameter(given_as)} a GeoPackage, Shapefile, GeoJSON or CSV file."
        ) from None
    if not isinstance(frame, geopandas.GeoDataFrame):
        raise InputError(f"{path} has no geometry. Give {parameter(given_as)} {wanted}.{_HEADINGS * bool(columns)}")
    shapeless = frame.geometry.isna() | frame.geometry.is_empty
    if shapeless.all():
        lack = "holds no shape that can be read" if len(frame) else "holds nothing"
        raise InputError(f"{name} {lack}. Give {parameter(given_as)} {wanted}.{_NUMBERS * bool(columns)}")
    if not columns:
        return frame
    # Spreadsheets leave blank lines.
    cells = frame.drop(columns="geometry").astype("string").fillna("")
    is_blank = shapeless & cells.apply(lambda column: column.str.strip() == "").all(axis=1)
    return frame[~is_blank].drop(columns=[column for column in cells if column.upper() == "WKT"])


def _parsed(path: str, given_as: str) -> tuple[str, dict[str, str]]:
    """The file as GDAL names it, and QGIS's choices within it."""
    typed, *choices = re.split(r"\|(?=[a-z]+=)", path)
    # A `Path` makes one slash of two. The address is not repeated, since it may hold a password or token.
    if re.match(r"https?:[/\\]", typed, re.IGNORECASE):
        raise InputError(f"{parameter(given_as)} cannot read shapes from the web. Download the file, and give that.")
    file = located(typed)
    if not file.exists():
        raise absent(file, given_as)
    if isinstance(file, ObjectPath):
        # It is read at once, while it is still among the latest downloads.
        file = downloaded(file.parent, file.files() or file.namesakes()).folder / file.name
    check_vector_path(file)
    chosen = dict(choice.split("=", 1) for choice in choices)
    if file.suffix.lower() != ".zip":
        return str(file), chosen
    members = find_files(file, _VECTOR_SUFFIXES, given_as)
    members = [one for one in members if Path(one.member).stem == chosen.get("layername")] or members
    if len(members) > 1:
        _refuse_several(file.name, [Path(one.member).stem for one in members], given_as)
    return members[0].for_gdal.removesuffix("/gdb"), chosen


def _refuse_several(name: str, layers: list[str], given_as: str) -> None:
    raise InputError(
        f'{name} has the layers {", ".join(layers)}. Choose one: {parameter(given_as)} "{name}|layername={layers[0]}".'
    )


def _only_layer(location: str, name: str, given_as: str, wanted: str, is_table: bool) -> str:
    layers = [layer for layer, kind in pyogrio.list_layers(location) if kind or is_table]
    if not layers:
        raise InputError(f"{name} has no geometry. Give {parameter(given_as)} {wanted}.")
    if len(layers) > 1:
        _refuse_several(name, layers, given_as)
    return str(layers[0])
