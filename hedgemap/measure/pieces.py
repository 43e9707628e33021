"""One square's share of every polygon, with measures that add up across squares."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
import pandas as pd
import shapely

from hedgemap.classes import LineClass
from hedgemap.geometry import outlines
from hedgemap.geometry.partition import held_pixels, inside, partition, sieve, smooth_partition
from hedgemap.grid import Grid
from hedgemap.land import GROUND_PIXEL_M, NOVELTY_SQUARE_M, Land, Source
from hedgemap.settings import Outlines

TALLIES = {
    "pixels": "sum",
    "probability": "sum",
    "height_pixels": "sum",
    "height_sum": "sum",
    "height_max": "max",
    "tall_pixels": "sum",
    "pictured_pixels": "sum",
    "pictured_tree_pixels": "sum",
    "core_pixels": "sum",
    "edge_pixels": "sum",
}
"""Each measure of a piece, and how those of a feature's pieces combine."""
WOODLAND = 1
"""The code of canopy in a wood's zone."""
_LEAST_TREE_M, _CROWN_RIM_PIXELS = 5, 9
SOURCE_CODES, NOVELTY_STEP_DEG = 8, 4


class PolygonLayer(IntEnum):
    woody = 0
    buildings = 1
    ground = 2
    coverage = 3


@dataclass(frozen=True)
class Frame:
    """A square, and the part of it that is to be mapped."""

    box: shapely.Polygon
    land: shapely.Geometry


def outline_pieces(shapes: list[np.ndarray], layer: PolygonLayer, frame: Frame, settings: Outlines) -> pd.DataFrame:
    """Cut and generalise traced polygons. Those of `shapes[n]` get the code n."""
    polygons, owners = outlines.cut_to_square(outlines.fill_pinholes(np.concatenate(shapes)), frame.box)
    codes = np.repeat(np.arange(len(shapes)), [len(group) for group in shapes])[owners]
    polygons = shapely.normalize(polygons)
    kept = outlines.without_buried(polygons)
    order = kept[outlines.reading_order(polygons[kept])]
    tolerance_m = settings.tolerance_m * (2 if layer == PolygonLayer.buildings else 1)
    return _pieces(outlines.generalise(polygons[order], frame.box, tolerance_m), codes[order], layer, frame.land)


def cover_pieces(land: Land, frame: Frame, settings: Outlines) -> list[pd.DataFrame]:
    """What was surveyed, and the ground classes that fill it."""
    window = land.grid.covering(frame.box.bounds) & land.grid
    polygons, codes = partition(_coverage_codes(land, window), window)
    coverage = _pieces(polygons[codes > 0], codes[codes > 0], PolygonLayer.coverage, frame.land)
    if land.ground is None or coverage.empty:
        return [coverage]
    grid, window = land.grid.at(GROUND_PIXEL_M), window.at(GROUND_PIXEL_M)
    classes = sieve(land.ground, round(settings.least_ground_m2 / GROUND_PIXEL_M**2))[window.within(grid)]
    surveyed = shapely.union_all(coverage.geometry.values)
    return [coverage, _pieces(*smooth_partition(np.ascontiguousarray(classes), window), PolygonLayer.ground, surveyed)]


def _coverage_codes(land: Land, window: Grid) -> np.ndarray:
    """The sources, plus `SOURCE_CODES` for each step of novelty."""
    sources = land.sources[window.within(land.grid)]
    if land.novelty_deg is None:
        return sources
    columns, rows = (axis.astype(int) for axis in land.grid.at(NOVELTY_SQUARE_M).to_pixels(*window.centres()))
    steps = (land.novelty_deg / NOVELTY_STEP_DEG).round().astype(np.uint8) * np.uint8(SOURCE_CODES)
    return sources + steps[rows][:, columns] * (sources > 0)


def tallied(
    pieces: pd.DataFrame, land: Land, probability: np.ndarray, core: np.ndarray, edge: np.ndarray
) -> pd.DataFrame:
    """Add the `TALLIES` of the pixels whose centres each piece holds."""
    if pieces.empty:
        return pieces
    held = HeldPixels(pieces.geometry.to_numpy(), land.grid)
    pieces = pieces.assign(
        pixels=held.total(None),
        probability=held.total(held.values(probability)) / 255,
        core_pixels=held.total(held.values(core)),
        edge_pixels=held.total(held.values(edge)),
    )
    if land.lines is not None:
        pictured = held.values(land.sources) == Source.imagery
        seem_trees = held.values(land.lines[LineClass.trees].repeat(2, 0).repeat(2, 1)) > 127
        pieces = pieces.assign(
            pictured_pixels=held.total(pictured), pictured_tree_pixels=held.total(pictured & seem_trees)
        )
    return pieces if land.height is None else pieces.assign(**held.height_tallies(land.height, probability))


class HeldPixels:
    """The pixels whose centres lie in each of some polygons that do not overlap."""

    def __init__(self, polygons: np.ndarray, grid: Grid) -> None:
        self._count = len(polygons)
        self._pixels, self._owners = held_pixels(polygons, grid)

    def values(self, raster: np.ndarray) -> np.ndarray:
        return raster.take(self._pixels)

    def total(self, values: np.ndarray | None) -> np.ndarray:
        """Each polygon's sum of `values`, or its count of pixels."""
        return np.bincount(self._owners, values, self._count)

    def height_tallies(self, height: np.ndarray, probability: np.ndarray) -> dict[str, np.ndarray]:
        """Those of the `TALLIES` that are of height. `probability` is that of the polygons' layer."""
        measured = np.isfinite(self.values(height))
        height = np.fmax(height, 0)
        # A pixel on the outline is part ground, so the tallest one beside it stands in for it.
        interior = self.values(cv2.erode((probability > 127).view(np.uint8), None))
        top = np.where(interior, self.values(height), self.values(cv2.dilate(height, None)))
        tallest = np.full(self._count, np.nan, np.float32)
        np.fmax.at(tallest, self._owners[measured], top[measured])
        # The rim of a crown is low, and belongs to the tree all the same.
        is_tall = self.values(cv2.dilate(height, np.ones((_CROWN_RIM_PIXELS,) * 2, np.uint8))) >= _LEAST_TREE_M
        return {
            "tall_pixels": self.total(is_tall & measured),
            "height_pixels": self.total(measured),
            "height_sum": self.total(top * measured),
            "height_max": tallest,
        }


def data_edge(land: Land, wanted: shapely.Geometry) -> np.ndarray:
    """The pixels beside land that was not surveyed or is not wanted."""
    mapped = land.sources > 0
    if not wanted.covers(land.grid.box):
        mapped &= inside(wanted, land.grid)
    return cv2.erode(mapped.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0) == 0


def _pieces(polygons: np.ndarray, codes: np.ndarray, layer: PolygonLayer, area: shapely.Geometry) -> pd.DataFrame:
    polygons, owners = outlines.clip(polygons, area)
    return pd.DataFrame({"layer": int(layer), "code": codes[owners].astype(int), "geometry": polygons})
