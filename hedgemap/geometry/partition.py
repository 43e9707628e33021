"""Turns a raster of classes into polygons with no gaps or overlaps, and polygons back into a raster."""

import warnings

import numpy as np
import shapely
from rasterio import features
from rasterio.errors import NotGeoreferencedWarning

from hedgemap.geometry.outlines import reading_order
from hedgemap.grid import Grid

_STAIR_TOLERANCE_PIXELS = 1.5

# rasterio silences this about its own scratch rasters, in a way that fails between threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio.features")


def partition(classes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Polygons along pixel edges, and their classes."""
    if classes.min() == classes.max():
        return np.array([grid.box]), classes[:1, 0]
    # A row or column that repeats the one before has no corner, so it need not be walked.
    rows, columns = (np.flatnonzero(np.append(True, changes)) for changes in _changes(classes))
    outlines, codes = zip(*features.shapes(classes.take(rows, axis=0).take(columns, axis=1)), strict=True)
    rings = [ring for outline in outlines for ring in outline["coordinates"]]
    sizes = [0, *map(len, rings)], [0, *(len(outline["coordinates"]) for outline in outlines)]
    across, down = np.array([point for ring in rings for point in ring]).astype(int).T
    xy = np.column_stack(grid.to_map(np.append(columns, grid.width)[across], np.append(rows, grid.height)[down]))
    polygons = shapely.normalize(
        shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, tuple(map(np.cumsum, sizes)))
    )
    order = reading_order(polygons)
    return polygons[order], np.array(codes, np.uint8)[order]


def _changes(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (classes[1:] != classes[:-1]).any(axis=1), (classes[:, 1:] != classes[:, :-1]).any(axis=0)


def smooth_partition(classes: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The same without the pixels' stairs. The grid's own edge stays where it is."""
    polygons, codes = partition(classes, grid)
    # A coverage needs neighbours to have the same vertices, so each gets one wherever any outline turns.
    rings, owners = shapely.get_rings(shapely.segmentize(polygons, grid.pixel_m), return_index=True)
    xy, ring_of = shapely.get_coordinates(rings, return_index=True)
    columns, rows = np.rint(grid.to_pixels(*xy.T)).astype(int)
    kept = _turns(classes)[rows, columns]
    corners = np.column_stack(grid.to_map(columns[kept], rows[kept]))
    noded = shapely.polygons(shapely.linearrings(corners, indices=ring_of[kept]), indices=owners)
    return shapely.coverage_simplify(noded, _STAIR_TOLERANCE_PIXELS * grid.pixel_m, simplify_boundary=False), codes


def _turns(classes: np.ndarray) -> np.ndarray:
    """For each corner of a pixel, whether an outline turns or forks there. All along the grid's edge, it does."""
    across, down = classes[:, 1:] == classes[:, :-1], classes[1:] == classes[:-1]
    return np.pad(~((across[1:] & across[:-1]) | (down[:, 1:] & down[:, :-1])), 1, constant_values=True)


def held_pixels(polygons: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The flat index of each pixel whose centre a polygon holds, and which polygon that is, in their order."""
    members, owners = shapely.get_parts(polygons, return_index=True)
    parts, member_of = shapely.get_parts(members, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    xy, ring_of = shapely.get_coordinates(rings, return_index=True)
    x, y = (axis - 0.5 for axis in grid.to_pixels(*xy.T))
    # Each row of centres is inside a polygon from one crossing of its outline to the next.
    edges, next_row = np.flatnonzero(ring_of[1:] == ring_of[:-1]), np.ceil(y).clip(0, grid.height).astype(int)
    rows, crossing = _ranges(*np.sort([next_row[edges], next_row[edges + 1]], axis=0))
    start = edges[crossing]
    columns = x[start] + (rows - y[start]) / (y[start + 1] - y[start]) * (x[start + 1] - x[start])
    crossings = rows * grid.width + np.ceil(columns).clip(0, grid.width).astype(int)
    part = part_of[ring_of[start]]
    order = np.lexsort((crossings, part))
    pixels, spans = _ranges(*crossings[order].reshape(-1, 2).T)
    return pixels, owners[member_of[part[order[::2]]]][spans]


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of each range, and which range it is of."""
    which = np.repeat(np.arange(len(starts)), stops - starts)
    return np.arange(len(which)) + (stops - np.cumsum(stops - starts))[which], which


def burn(shapes: np.ndarray, values: np.ndarray | int, grid: Grid, out: np.ndarray) -> np.ndarray:
    """Give each shape's value to the pixels whose centres it holds."""
    pixels, owners = held_pixels(shapes, grid)
    out.put(pixels, np.broadcast_to(values, len(shapes))[owners])
    return out


def inside(shapes: np.ndarray | shapely.Geometry, grid: Grid) -> np.ndarray:
    return burn(np.atleast_1d(shapes), 1, grid, np.zeros(grid.shape, np.uint8)).view(bool)


def sieve(classes: np.ndarray, least_pixels: int) -> np.ndarray:
    """Give each region that is too small to its largest neighbour."""
    return features.sieve(classes, least_pixels) if 1 < least_pixels < classes.size else classes
