"""Maps that the user trusts, and what checked points say. They settle the land that they cover, and no other."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely

from hedgemap.classes import Ground, LineClass
from hedgemap.errors import InputError, parameter
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import GROUND_PIXEL_M, PIXEL_M, Land
from hedgemap.mapping.false_roofs import without_false_roofs
from hedgemap.mapping.gridding import PointEvidence
from hedgemap.model.line_inputs import halved
from hedgemap.options import Survey
from hedgemap.paths import PathLike
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.mosaic import Mosaic
from hedgemap.sources.vector_file import read_polygons, read_shapes
from hedgemap_lidar import grown

_GROUND = {"farmland": Ground.farmland, "water": Ground.water, "roads": Ground.sealed, "buildings": Ground.sealed}
"""The ground beneath each map. Where two overlap, the later one wins."""
_ROAD_WIDTH_M, _WIDEST_ROAD_M = 5, 100
_OVERHANG_M = 4
_FARTHEST_M = 10_000
"""A map may have nothing on the surveyed land, but one that comes no nearer than this is misplaced."""


@dataclass(frozen=True)
class LocalMaps:
    """What is trusted around one square."""

    polygons: dict[str, bytes]
    """By map, a collection as WKB."""
    of_points: dict[str, Mosaic]
    """As `PointEvidence.rasters`. The points' buildings and water count as the maps of those names do."""

    def settle(self, land: Land, level: float) -> Land:
        if not self.polygons and not self.of_points:
            return land
        assert land.ground is not None
        ground, coarse = land.ground.copy(), land.grid.at(GROUND_PIXEL_M)
        for name, code in _GROUND.items():
            ground[np.maximum(self._drawn(name, coarse), self._classed(name, coarse)) > 127] = code
        land = replace(land, ground=ground)
        drawn = halved(self._drawn("buildings", land.grid.at(PIXEL_M / 2)))
        classed = self._classed("buildings", land.grid)
        if "foliage" in self.of_points:
            land = without_false_roofs(land, self.of_points["foliage"], np.maximum(drawn, classed) > 127, level)
        # The points are first returns, so nothing hangs over their roofs.
        return _with_roofs(_with_roofs(land, classed, 0, level), drawn, _OVERHANG_M, level)

    def _drawn(self, name: str, grid: Grid) -> np.ndarray:
        """255 in the pixels whose centres a map covers."""
        if name not in self.polygons:
            return np.zeros(grid.shape, np.uint8)
        return inside(shapely.get_parts(shapely.from_wkb(self.polygons[name])), grid) * np.uint8(255)

    def _classed(self, name: str, grid: Grid) -> np.ndarray:
        """The share of each pixel that the points put in a class, as bytes."""
        if name not in self.of_points:
            return np.zeros(grid.shape, np.uint8)
        return cv2.convertScaleAbs(self.of_points[name].read(grid)[0], alpha=255)


class TrustedMaps:
    """Those of a survey's `farmland`, `water`, `roads` and `buildings` that were given."""

    def __init__(self, survey: Survey, delivery: Delivery, input_crs: str | None) -> None:
        paths = {name: path for name in _GROUND if (path := getattr(survey, name))}
        self.file_names = {name: [Path(path).name] for name, path in paths.items()}
        self._trees = {name: shapely.STRtree(_read(path, name, delivery, input_crs)) for name, path in paths.items()}
        self._of_points: dict[str, Mosaic] = {}

    def add(self, evidence: PointEvidence) -> None:
        self._of_points = evidence.rasters

    def near(self, grid: Grid) -> LocalMaps:
        found = {name: tree.geometries[np.sort(tree.query(grid.box))] for name, tree in self._trees.items()}
        clipped = {name: shapely.get_parts(shapely.intersection(near, grid.box)) for name, near in found.items()}
        polygons = {name: shapely.GeometryCollection(list(parts)).wkb for name, parts in clipped.items()}
        return LocalMaps(polygons, {name: near for name, one in self._of_points.items() if (near := one.near(grid))})


def _read(path: PathLike, name: str, delivery: Delivery, input_crs: str | None) -> np.ndarray:
    rows = (read_shapes if name == "roads" else read_polygons)(path, name, delivery.crs, input_crs)
    shapes = rows.geometry.to_numpy().copy()
    dimensions = shapely.get_dimensions(shapes)
    if (dimensions == 0).any():
        raise InputError(f"{Path(path).name} holds points. Give {parameter(name)} polygons or centre lines.")
    apart_m = shapely.box(*rows.total_bounds).distance(shapely.box(*shapely.total_bounds(delivery.extent)))
    if not apart_m < _FARTHEST_M:
        raise InputError(f"{Path(path).name} lies {apart_m / 1000:,.0f} km from the survey. Check its CRS.")
    widths_m = pd.to_numeric(rows.get("width_m", pd.Series(np.nan, rows.index)), errors="coerce")
    widths_m = widths_m.where(widths_m.between(0, _WIDEST_ROAD_M, "right"), _ROAD_WIDTH_M).to_numpy(float)
    shapes[dimensions == 1] = shapely.buffer(shapes[dimensions == 1], widths_m[dimensions == 1] / 2, quad_segs=4)
    return shapes


def _with_roofs(land: Land, footprints: np.ndarray, overhang_m: float, level: float) -> Land:
    """Canopy inside a footprint is taken for roof, unless it hangs over from outside or is a hedgerow's."""
    assert land.building is not None and land.lines is not None
    if not footprints.any():
        return land
    covered = footprints * (land.sources > 0)
    canopy, under = land.woody > level, (covered > 0).view(np.uint8)
    on_hedgerow = (land.lines[LineClass.hedgerow] > 127).repeat(2, 0).repeat(2, 1)
    rooted = canopy & (on_hedgerow | (cv2.dilate(under, None, iterations=2) == 0))
    reached = grown(rooted, canopy, round(overhang_m / PIXEL_M)).view(np.uint8)
    hidden = cv2.dilate(under, None).view(bool) & (cv2.dilate(reached, None) == 0)
    roofs = np.where(reached, land.building, np.maximum(land.building, covered))
    return replace(land, woody=land.woody * ~hidden, building=roofs)
