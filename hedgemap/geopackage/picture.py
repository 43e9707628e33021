"""Draws an inventory in the colours of its QGIS styles."""

from pathlib import Path

import geopandas
import numpy as np
import pyogrio
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hedgemap.geopackage.schema import LAYERS
from hedgemap.grid import Grid
from hedgemap.sources import imagery
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.files import Paths
from hedgemap.sources.mosaic import Mosaic

_BOTTOM_TO_TOP = ("ground", "buildings", "woody", "walls", "hedgerows")
_IMAGE_PIXELS = 1500


def draw_side_by_side(inventory: Path, images: Paths, picture: Path, image_title: str) -> None:
    """The imagery on the left and the map on the right."""
    coverage = geopandas.read_file(inventory, layer="coverage")
    west, south, east, north = coverage.total_bounds
    crs = coverage.crs.to_string()
    grid = Grid(crs, max(east - west, north - south) / _IMAGE_PIXELS).covering((west, south, east, north))
    rasters = Catalogue(None, False).rasters(images, "--imagery", imagery.COARSEST_PIXEL_M)
    image, seen = Mosaic(imagery.imagery_sheets(rasters, None), crs).read(grid)

    figure = Figure(figsize=(15, 8.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(np.dstack([image, seen * np.uint8(255)]), extent=np.take(grid.bounds, [0, 2, 1, 3]))
    legend = draw_layers(right, inventory)
    for axes, title in ((left, image_title), (right, "Inventory")):
        axes.set(title=title, xlim=(west, east), ylim=(south, north), aspect="equal", xticks=[], yticks=[])
        axes.set(xlabel="", ylabel="")
    figure.legend(handles=legend, loc="outside lower center", ncols=7, frameon=False)
    figure.savefig(picture, dpi=110)


def draw_layers(axes: Axes, inventory: Path) -> list[Artist]:
    """Draw the map, and return its legend."""
    present = set(pyogrio.list_layers(inventory)[:, 0])
    legend: list[Artist] = []
    for layer in (LAYERS[name] for name in _BOTTOM_TO_TOP if name in present):
        rows = geopandas.read_file(inventory, layer=layer.name)
        for value, colour in layer.colours.items():
            chosen = rows[rows[layer.styled_by] == value] if layer.styled_by else rows
            if not chosen.empty:
                label, is_line = (value or layer.name).replace("_", " "), layer.geometry == "LineString"
                chosen.plot(ax=axes, color=colour, linewidth=1.2 if is_line else 0)
                legend.append(
                    Line2D([], [], color=colour, label=label) if is_line else Patch(color=colour, label=label)
                )
    return legend[::-1]
