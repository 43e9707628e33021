"""A QGIS project inside the GeoPackage: its layers, styled, over the imagery."""

import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, SubElement, tostring

import pyogrio
from pyproj import CRS

from hedgemap.geopackage.backdrop import Backdrop
from hedgemap.geopackage.database import database
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.styles import label, styled
from hedgemap.sources.files import File
from hedgemap.sources.imagery import GAMMA

_OFF_AT_FIRST = ("nodes", "links", "ground", "coverage", "matched_hedgerows")
_KINDS = {"Point": "Point", "LineString": "Line", "Polygon": "Polygon", "MultiPolygon": "Polygon"}


def embed_project(path: Path, name: str, crs: str, layers: list[Layer], backdrop: list[Backdrop]) -> None:
    """A project of the same name is replaced, unless a user saved it."""
    root = Element("qgis", version="3.22.0", projectname=name)
    _add_crs(SubElement(root, "projectCrs"), crs)
    tree, definitions = SubElement(root, "layer-tree-group"), SubElement(root, "projectlayers")
    drawn = sorted((layer for layer in layers if layer.geometry in _KINDS), key=_depth)
    for layer in drawn:
        shown = layer.name not in _OFF_AT_FIRST
        source = f"./{path.name}|layername={layer.name}"
        definition = _add_layer(tree, definitions, label(layer.name), source, "ogr", crs, shown)
        definition.attrib |= {"type": "vector", "geometry": _KINDS[layer.geometry]}
        styled(definition, layer)
    group = SubElement(tree, "layer-tree-group", name="Survey", checked="Qt::Checked", expanded="0")
    for one in backdrop:
        title = PurePosixPath(one["member"] or one["location"]).name
        _style_raster(_add_layer(group, definitions, title, _source(one), "gdal", one["crs"], True), one)
    _add_view(root, path, crs, drawn)

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as project:
        project.writestr("project.qgs", tostring(root, encoding="utf-8"))
    about = {"last_modified_time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S"), "last_modified_user": "hedgemap"}
    with database(path) as tables:
        tables.execute("CREATE TABLE IF NOT EXISTS qgis_projects (name TEXT PRIMARY KEY, metadata BLOB, content BLOB)")
        tables.execute("DELETE FROM qgis_projects WHERE name = ? AND metadata LIKE '%hedgemap%'", (name,))
        tables.execute(
            "INSERT OR IGNORE INTO qgis_projects VALUES (?, ?, ?)", (name, json.dumps(about), archive.getvalue().hex())
        )


def _depth(layer: Layer) -> tuple[int, bool]:
    """Points go over lines and lines over polygons. A gap would be hidden beneath its hedgerow."""
    return list(_KINDS).index(layer.geometry), layer.name != "gaps"


def _add_layer(
    tree: Element, definitions: Element, title: str, source: str, provider: str, crs: str, shown: bool
) -> Element:
    key = f"hedgemap_layer_{len(definitions)}"
    state = "Qt::Checked" if shown else "Qt::Unchecked"
    SubElement(tree, "layer-tree-layer", id=key, name=title, checked=state, expanded=str(int(shown)))
    definition = SubElement(definitions, "maplayer")
    _add_texts(definition, id=key, datasource=source, layername=title, provider=provider)
    _add_crs(SubElement(definition, "srs"), crs)
    return definition


def _source(one: Backdrop) -> str:
    file = File(one["location"], one["member"])
    # QGIS resolves a relative path inside a zip only when it has no braces.
    return f"/vsizip/{file.location}/{file.member}" if file.member and not file.is_url else file.for_gdal


def _style_raster(definition: Element, one: Backdrop) -> None:
    definition.set("type", "raster")
    pipe = SubElement(definition, "pipe")
    SubElement(pipe, "rasterresampler", zoomedInResampler="bilinear", maxOversampling="2")
    SubElement(
        pipe, "brightnesscontrast", brightness="0", contrast="0", gamma=str(GAMMA if one.get("is_linear") else 1)
    )
    if one["bands"] == [1, 1, 1]:
        # With no renderer named, QGIS takes the file's own palette.
        return
    renderer = SubElement(pipe, "rasterrenderer", opacity="1", alphaBand="-1")
    if len(one["bands"]) == 1:
        renderer.attrib |= {"type": "hillshade", "band": "1", "azimuth": "315", "angle": "45", "zfactor": "1"}
        return
    renderer.set("type", "multibandcolor")
    for colour, band in zip(("red", "green", "blue"), one["bands"], strict=True):
        renderer.set(f"{colour}Band", str(band))
        stretch = SubElement(renderer, f"{colour}ContrastEnhancement")
        _add_texts(stretch, minValue=0, maxValue=one["white"], algorithm="StretchToMinimumMaximum")


def _add_view(root: Element, path: Path, crs: str, layers: list[Layer]) -> None:
    """Open on the whole of the lowest layer that has anything, with snapping on."""
    extents = (pyogrio.read_info(path, layer=layer.name)["total_bounds"] for layer in reversed(layers))
    if bounds := next(filter(None, extents), None):
        edges = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(str, bounds), strict=True))
        canvas = SubElement(root, "mapcanvas", name="theMapCanvas")
        _add_texts(SubElement(canvas, "extent"), **edges)
        _add_crs(SubElement(canvas, "destinationsrs"), crs)
        _add_crs(SubElement(SubElement(root, "ProjectViewSettings"), "DefaultViewExtent", edges), crs)
    SubElement(root, "snapping-settings", enabled="1", mode="1", type="1", tolerance="8", unit="1")
    properties = SubElement(root, "properties")
    SubElement(SubElement(properties, "Paths"), "Absolute", type="bool").text = "false"
    SubElement(SubElement(properties, "SpatialRefSys"), "ProjectionsEnabled", type="int").text = "1"


def _add_crs(parent: Element, crs: str) -> None:
    _add_texts(SubElement(parent, "spatialrefsys"), wkt=CRS(crs).to_wkt(), authid=crs * crs.startswith("EPSG:"))


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
