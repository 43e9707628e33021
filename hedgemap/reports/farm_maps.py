"""A holding's maps: imagery or relief, under fields, numbered hedges and planting that stay sharp in print."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import LightSource

from hedgemap.geometry.partition import inside
from hedgemap.geopackage import picture
from hedgemap.geopackage.backdrop import open_imagery, open_relief, read_image
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.styles import label
from hedgemap.grid import Grid
from hedgemap.reports.maps import Map, as_map

_NARROWEST_M = 200
_WIDEST_M = 1100
"""A map of this much land is about 1:7,000 on A4."""
_LEAST_HEIGHT_SHARE = 0.55
_MOST_HEIGHT_SHARE = 1.12
"""The limits of a map's height, as a share of its width."""
_PIXELS = 1300
"""The width of the picture."""
_UNITS = 800
"""The width of the drawing over it, in SVG's units."""
_MARK_UNITS = 10
_LETTER_UNITS = 7
_LONGEST_NAME = 24
_PLANTING_COLOUR = "#00b33c"
_FIELD_COLOUR = "#ffd400"


class Mark(NamedTuple):
    text: str
    colour: str
    at: complex
    on_line: complex


@dataclass(frozen=True)
class FarmMap:
    backdrop: Map
    size: complex
    fields: str
    """An SVG path, as each line is."""
    lines: list[tuple[str, str, bool]]
    """Each with its colour, and whether it is to be planted."""
    names: list[tuple[str, complex]]
    marks: list[Mark]
    legend: picture.Legend


def views_of(fields: np.ndarray) -> list[np.ndarray]:
    """The indices of the fields on each map. Land that is too wide for one is cut across its longer side."""
    bounds = shapely.bounds(fields)
    spans_m = (bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0)) / (1, _MOST_HEIGHT_SHARE)
    middles = (bounds[:, :2] + bounds[:, 2:])[:, spans_m.argmax()]
    if spans_m.max() <= _WIDEST_M or middles.min() == middles.max():
        return [np.arange(len(fields))]
    first = middles < (middles.min() + middles.max()) / 2
    return [side[view] for side in map(np.flatnonzero, (first, ~first)) for view in views_of(fields[side])]


class MapMaker:
    def __init__(self, source: Inventory) -> None:
        self.source = source
        where = source.fact("backdrop"), source.path, source.crs
        self.images, self.relief = open_imagery(*where), open_relief(*where)

    def draw(self, view: np.ndarray, fields: pd.DataFrame, hedges: pd.DataFrame, planting: pd.DataFrame) -> FarmMap:
        """Framed on the shapes of one map, with all of the holding that shows. Lines have a `number`."""
        page = _Page(self._frame(view))
        fields, hedges, planting = (page.visible(rows) for rows in (fields, hedges, planting))
        names = [page.name(name, shape) for name, shape in zip(fields.name, fields.geometry, strict=True)]
        colours = self.source.schema["hedgerows"].colours
        kinds = hedges.kind.where(hedges.kind.isin(colours), "hedge")
        lines = pd.concat([planting.assign(colour=_PLANTING_COLOUR), hedges.assign(colour=kinds.map(colours))])
        legend = {"Your fields": _FIELD_COLOUR} | {
            label(kind): colours[kind] for kind in colours if (kinds == kind).any()
        }
        return FarmMap(
            as_map(self._backdrop(page.grid), {}, page.grid),
            complex(*page.box.bounds[2:]),
            _path(shapely.boundary(fields.geometry.to_numpy())),
            [(_path(row.geometry), row.colour, row.colour == _PLANTING_COLOUR) for row in lines[::-1].itertuples()],
            list(filter(None, names)),
            [page.mark(row.number, row.colour, row.geometry) for row in lines.itertuples()],
            legend | ({"Planting": _PLANTING_COLOUR} if len(planting) else {}),
        )

    def _frame(self, shapes: np.ndarray) -> Grid:
        west, south, east, north = shapely.total_bounds(shapes)
        width_m = 1.1 * max(east - west, (north - south) / _MOST_HEIGHT_SHARE, _NARROWEST_M)
        half = np.array([width_m, max(1.1 * (north - south), _LEAST_HEIGHT_SHARE * width_m)]) / 2
        middle = np.array([west + east, south + north]) / 2
        return picture.frame(shapely.box(*(middle - half), *(middle + half)), self.source.crs, _PIXELS)

    def _backdrop(self, grid: Grid) -> np.ndarray:
        """With neither imagery nor heights at hand, the inventory's own canopy and roofs."""
        if self.images:
            return read_image(self.images, grid)
        shade = np.where(inside(self.source.surveyed, grid), 0.93, 1)
        if self.relief:
            with np.errstate(invalid="ignore"):
                rise_south, rise_east = np.gradient(self.relief.read_metres(grid), grid.pixel_m)
                east, north, up = LightSource(315, 45).direction
                lit = (up - east * rise_east + north * rise_south) / np.hypot(1, np.hypot(rise_east, rise_south))
            shade = np.where(np.isnan(lit), shade, 0.45 + 0.55 * lit.clip(0))
        grey = (255 * shade).astype(np.uint8)
        return picture.paint(self.source, grid, ["buildings", "woody"], np.dstack([grey] * 3))[0]


class _Page:
    """The drawing's own coordinates, and the room that its labels have taken."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.scale = grid, _UNITS / grid.width
        self.box = shapely.box(0, 0, _UNITS, grid.height * self.scale)
        self._taken: list[shapely.Geometry] = []

    def visible(self, rows: pd.DataFrame) -> pd.DataFrame:
        shapes = shapely.transform(
            rows.geometry.to_numpy(), lambda xy: np.column_stack(self.grid.to_pixels(*xy.T)) * self.scale
        )
        shapes = shapely.clip_by_rect(shapes, *self.box.buffer(3).bounds)
        return pd.DataFrame(rows).assign(geometry=shapes)[shapely.intersects(self.box, shapes)]

    def name(self, text: str, field: shapely.Geometry) -> tuple[str, complex] | None:
        """In the middle of a field, unless too little of it shows."""
        text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
        x, y = shapely.maximum_inscribed_circle(field, 2).coords[0]
        half = len(text) * _LETTER_UNITS / 2
        room = shapely.box(x - half, y - _LETTER_UNITS, x + half, y + _LETTER_UNITS)
        if not self.box.contains(room) or shapely.intersects(room, self._taken).any():
            return None
        self._taken.append(room)
        return text, complex(x, y)

    def mark(self, text: str, colour: str, line: shapely.Geometry) -> Mark:
        """At the nearest free place that is clear of the middle of its line."""
        middle = complex(*line.interpolate(0.5, normalized=True).coords[0])
        around = np.outer([1.5, 2.6, 4, 6], np.exp(2j * np.pi * np.arange(12) / 12)).ravel()
        places = middle + _MARK_UNITS * around
        points = shapely.points(places.real, places.imag)
        crowding = np.bincount(
            shapely.STRtree(points).query([line, *self._taken], "dwithin", _MARK_UNITS)[1], minlength=len(points)
        )
        outside = ~shapely.contains(self.box.buffer(-_MARK_UNITS), points)
        best = np.lexsort([crowding, outside])[0]
        self._taken.append(points[best].buffer(_MARK_UNITS, 2))
        return Mark(text, colour, places[best], middle)


def _path(lines: np.ndarray | shapely.Geometry) -> str:
    parts = shapely.get_parts(shapely.simplify(lines, 0.2))
    return " ".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in part.coords) for part in parts)
