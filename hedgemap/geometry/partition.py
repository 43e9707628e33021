"""Turns a raster of classes into polygons with no gaps or overlaps, and polygons back into a raster."""

import json

import numpy as np
import shapely
from rasterio import features

from hedgemap.geometry.outlines import reading_order
from hedgemap.grid import Grid

_STAIR_TOLERANCE_PIXELS = 1.5


def partition(classes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Polygons along pixel edges, and their classes."""
    if classes.min() == classes.max():
        return np.array([grid.box]), classes[:1, 0]
    outlines, codes = zip(*features.shapes(classes, transform=grid.transform), strict=True)
    rings = [ring for outline in outlines for ring in outline["coordinates"]]
    sizes = [0, *map(len, rings)], [0, *(len(outline["coordinates"]) for outline in outlines)]
    xy = np.array([point for ring in rings for point in ring])
    polygons = shapely.normalize(
        shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, tuple(map(np.cumsum, sizes)))
    )
    order = reading_order(polygons)
    return polygons[order], np.array(codes, np.uint8)[order]


def smooth_partition(classes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The same without the pixels' stairs. The grid's own edge stays where it is."""
    polygons, codes = partition(classes, grid)
    # A vertex at every pixel corner gives neighbours the same ones, which a coverage needs.
    noded = shapely.transform(
        shapely.segmentize(polygons, grid.pixel_m), lambda xy: np.rint(xy / grid.pixel_m) * grid.pixel_m
    )
    return shapely.coverage_simplify(noded, _STAIR_TOLERANCE_PIXELS * grid.pixel_m, simplify_boundary=False), codes


def burn(shapes: np.ndarray, values: np.ndarray | int, grid: Grid, out: np.ndarray) -> np.ndarray:
    """Give each shape's value to the pixels whose centres it holds."""
    solid = ~shapely.is_empty(shapes)
    if solid.any():
        # GeoJSON text is a much quicker way into rasterio than shapely's own mapping.
        outlines = map(json.loads, shapely.to_geojson(shapes[solid]))
        features.rasterize(
            zip(outlines, np.broadcast_to(values, len(shapes))[solid].tolist(), strict=True),
            out=out,
            transform=grid.transform,
        )
    return out


def inside(shapes: np.ndarray | shapely.Geometry, grid: Grid) -> np.ndarray:
    return burn(np.atleast_1d(shapes), 1, grid, np.zeros(grid.shape, np.uint8)).view(bool)


def sieve(classes: np.ndarray, least_pixels: int) -> np.ndarray:
    """Give each region that is too small to its largest neighbour."""
    return features.sieve(classes, least_pixels) if 1 < least_pixels < classes.size else classes
