"""Measures features that were drawn or reshaped, against the corrected map and any heights."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from hedgemap.classes import UNKNOWN, ground_codes
from hedgemap.geometry.lines.dots import Dots
from hedgemap.geometry.lines.field import Field
from hedgemap.geometry.lines.graph import Path
from hedgemap.geometry.partition import burn, inside
from hedgemap.geometry.shape import compactness, woody_class
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import Grid
from hedgemap.inventory.hedgerows import Walk, measure_hedgerow, measure_wall
from hedgemap.inventory.stations import survey_stations
from hedgemap.land import GROUND_PIXEL_M, PIXEL_M, Land

Row = dict[str, Any]
ReadHeight = Callable[[Grid], np.ndarray]
HALO_M = 48
_STANDING_M, _BESIDE_M = 0.7, 4
_FROM_CANOPY = ("gap_fraction", "longest_gap_m", "condition_b2", "carbon_low_t", "carbon_high_t", "volume_m3")


def measure_polygon(row: Row, layer: str, source: Inventory, read_height: ReadHeight | None) -> Row:
    """`row` has the new shape, its `original`, and the old measures. Its class is kept if it is `named`."""
    shape = row["geometry"]
    measures: Row = {"area_m2": shape.area}
    if layer == "woody":
        # One part of a large feature has cuts, which are no perimeter, and the class of the whole.
        cuts_m = (
            row["original"].length - row["perimeter_m"] if row["original"] and pd.notna(row.get("perimeter_m")) else 0
        )
        measures["perimeter_m"] = max(shape.length - cuts_m, 0)
        if cuts_m < 0.01:
            rule, area_m2, perimeter_m = source.settings.shape, np.array([shape.area]), np.array([shape.length])
            holds_disc = not shape.buffer(-rule.woodland_diameter_m / 2).is_empty
            holds_disc |= row.get("class") == "woodland" and not shapely.Polygon(shape.exterior).buffer(-10).is_empty
            measures["class"] = (
                row["named"] or woody_class(np.array([holds_disc]), area_m2, perimeter_m, rule)[0] or "woody_patch"
            )
            measures["compactness"] = compactness(area_m2, perimeter_m)[0]
    if layer != "ground" and read_height:
        grid = Grid(source.crs, PIXEL_M).covering(shape.bounds)
        heights = pd.Series(read_height(grid)[inside(np.array([shape]), grid)].clip(0), dtype=float)
        measures |= {"height_m": heights.mean(), "height_max_m": heights.max()} if heights.notna().any() else {}
    return measures


def land_around(lines: np.ndarray, source: Inventory, read_height: ReadHeight | None) -> Land:
    """The corrected map as rasters. Where the reviewer drew a line, whatever stands beside it is canopy too."""
    coarse = Grid(source.crs, GROUND_PIXEL_M).covering(tuple(shapely.total_bounds(lines))).padded(HALO_M)
    grid = coarse.at(PIXEL_M)

    def mask(layer: str) -> np.ndarray | None:
        shapes = source.read(layer, bounds=grid.bounds).geometry.to_numpy()
        shapes = shapely.buffer(shapes, 0.6) if layer == "walls" else shapes
        return inside(shapes, grid) * np.uint8(255) if layer in source.layers else None

    surveyed, woody, building = mask("coverage"), mask("woody"), mask("buildings")
    assert surveyed is not None and woody is not None
    height = read_height(grid) if read_height else None
    if height is not None:
        standing = (height > _STANDING_M) & inside(shapely.buffer(lines, _BESIDE_M), grid)
        woody[standing if building is None else standing & (building == 0)] = 255
    rows = source.read("ground", ["class"], grid.bounds)
    codes = rows["class"].map(ground_codes(source.own_classes)).fillna(UNKNOWN).to_numpy(int)
    ground = burn(rows.geometry.to_numpy(), codes, coarse, np.full(coarse.shape, UNKNOWN, np.uint8))
    return Land(grid, surveyed, woody, mask("walls"), building, height, ground, frozenset({"woody", "wall"}))


def measure_line(
    row: Row, layer: str, land: Land, trees: pd.DataFrame, source: Inventory
) -> tuple[Row, list[shapely.LineString]]:
    """Its measures, and its gaps. Without heights, a reshaped line keeps the height that it had."""
    line, rule = row["geometry"], source.settings.hedgerows
    start, end = (complex(*line.coords[tip]) for tip in (0, -1))
    places = np.array([start, *Dots(np.array([line])).place, end])
    near = land.grid.covering(line.bounds).padded(HALO_M / 2)
    cover = land.woody[near.within(land.grid)] if layer == "hedgerows" else np.zeros(near.shape, np.uint8)
    radii = Field(cv2.distanceTransform(cover, cv2.DIST_L2, 3) * PIXEL_M, near).at(places).clip(0, HALO_M / 4)
    stations = survey_stations([Path(places, radii)], land, source.settings.outlines.level, layer == "walls")
    if land.height is None:
        stations["top_m"] = math.nan if pd.isna(row.get("height_m")) else row["height_m"]
        stations["section_m2"] = stations["top_m"] * stations["width_m"]
    walk = Walk(stations)
    own = {
        "geometry": line,
        "length_m": line.length,
        "confidence": row.get("confidence"),
        "truncated": row.get("truncated"),
    }
    if layer == "walls":
        return measure_wall(walk) | own | {"gap_fraction": row.get("gap_fraction")}, []
    kind = row["named"] or (row.get("kind") if land.height is None else None)
    tops = trees[["height_m"]].astype(float).to_records()
    measures, gaps = measure_hedgerow(walk, tops, rule, source.own_classes, kind if pd.notna(kind) else None)
    # The reviewer says that there is a hedgerow, so a long stretch with no canopy is unmapped and not a gap.
    if measures["longest_gap_m"] >= rule.longest_gap_m or measures["gap_fraction"] > 0.5:
        measures, gaps = measures | dict.fromkeys(_FROM_CANOPY), []
    return measures | own, gaps
