"""Writes what a command worked out from an inventory, styled and over the inventory's own backdrop."""

from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from geopandas import GeoDataFrame

from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.paths import Location


def as_layer(rows: pd.DataFrame, layer: Layer, crs: str) -> GeoDataFrame:
    """With just the layer's columns, and its type of geometry."""
    shapes = rows.geometry.to_numpy(object)
    if layer.geometry == "MultiPolygon" and len(shapes):
        parts, owner = shapely.get_parts(shapes, return_index=True)
        shapes = shapely.multipolygons(parts, indices=owner)
    return GeoDataFrame(rows.reindex(columns=layer.names).reset_index(drop=True), geometry=shapes, crs=crs)


def write_result(
    draft: Path,
    destination: Location,
    command: str,
    source: Inventory,
    contents: list[tuple[Layer, pd.DataFrame]],
    facts: dict[str, Any],
) -> None:
    """Write at `draft`, to be moved to `destination`. `facts` go in the provenance."""
    tables = {layer.name: rows for layer, rows in contents}
    provenance = signature(command) | facts | {"backdrop": moved(source.fact("backdrop"), source.location, destination)}
    provenance["inputs"] = {"inventory": [source.path.name]} | facts.get("inputs", {})
    layers = [layer for layer, _ in contents]
    write_geopackage(draft, source.crs, layers, lambda layer: [to_arrow(tables[layer.name], layer)], provenance)
