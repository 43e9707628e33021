"""The report's maps. Each has a fixed size in pixels, however large the inventory."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.colors import to_hex

from hedgemap.audit.sampling import field_hedgerows
from hedgemap.geometry.partition import inside
from hedgemap.geopackage import picture
from hedgemap.geopackage.backdrop import open_imagery, read_image
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import Grid
from hedgemap.reports.charts import data_uri

_OVERVIEW_PIXELS = 1400
_CLOSE_UP_PIXELS = 700
_CLOSE_UP_M = 250
_CANDIDATE_SQUARES = 10_000
_COARSEST_DETAIL_M = 8
_DENSITY_PIXELS = 200


@dataclass(frozen=True)
class Map:
    uri: str
    legend: picture.Legend
    scale_m: float
    scale_share: float
    """The scale bar's share of the picture's width."""
    centre: tuple[float, float]
    aspect: float
    """Width over height."""


def overview(source: Inventory) -> Map:
    """The map itself or, where single hedgerows would be too small to see, their density."""
    grid = picture.frame(source.surveyed, source.crs, _OVERVIEW_PIXELS)
    if grid.pixel_m <= _COARSEST_DETAIL_M:
        blank = np.where(inside(source.surveyed, grid)[..., None], np.array([243, 241, 232], np.uint8), np.uint8(255))
        return as_map(*picture.paint(source, grid, picture.MAP_LAYERS, blank, solid=True), grid)
    grid = picture.frame(source.surveyed, source.crs, _DENSITY_PIXELS)
    surveyed_m2, length_m = _surveyed_m2(source.surveyed, grid), np.zeros(grid.shape)
    for samples in field_hedgerows(source, 20):
        np.add.at(length_m, _pixels_of(samples.place.real, samples.place.imag, grid), samples.length_m)
    surveyed = surveyed_m2 > 0
    density = length_m / np.where(surveyed, surveyed_m2, np.inf) * 10_000
    most, shades = np.percentile(density[density > 0], 98) if density.any() else 1, colormaps["YlGn"]
    image = np.where(surveyed[..., None], shades(0.1 + 0.9 * density / most, bytes=True)[..., :3], np.uint8(255))
    legend = {f"{share * most:.3g} m of hedgerow per ha": to_hex(shades(0.1 + 0.9 * share)) for share in (0, 0.5, 1)}
    return as_map(image.repeat(6, 0).repeat(6, 1), legend, grid)


def _surveyed_m2(tracts: np.ndarray, grid: Grid) -> np.ndarray:
    """In each pixel. A tract that is smaller than one is counted where its middle is."""
    small, side = shapely.area(tracts) < grid.pixel_m**2, 6
    finer = inside(tracts[~small], grid.at(grid.pixel_m / side)).reshape(grid.height, side, grid.width, side)
    area_m2 = finer.mean(axis=(1, 3)) * grid.pixel_m**2
    x, y = shapely.get_coordinates(shapely.centroid(tracts[small])).T
    np.add.at(area_m2, _pixels_of(x, y, grid), shapely.area(tracts[small]))
    return area_m2


def _pixels_of(x: np.ndarray, y: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    columns, rows = grid.to_pixels(x, y)
    return rows.astype(int).clip(0, grid.height - 1), columns.astype(int).clip(0, grid.width - 1)


def close_ups(source: Inventory, count: int = 4) -> list[Map]:
    """The squares with the most field hedgerow."""
    lengths_m = pd.Series(dtype=float)
    for samples in field_hedgerows(source, 20):
        squares = np.floor(samples.place.real / _CLOSE_UP_M) + 1j * np.floor(samples.place.imag / _CLOSE_UP_M)
        found = pd.Series(samples.length_m, squares)
        lengths_m = pd.concat([lengths_m, found]).groupby(level=0, sort=False).sum().nlargest(_CANDIDATE_SQUARES)
    images, maps = open_imagery(source.fact("backdrop"), source.path, source.crs), []
    for corner in lengths_m.nlargest(count).index.to_numpy(complex) * _CLOSE_UP_M:
        square = shapely.box(corner.real, corner.imag, corner.real + _CLOSE_UP_M, corner.imag + _CLOSE_UP_M)
        grid = picture.frame(square, source.crs, _CLOSE_UP_PIXELS)
        image = read_image(images, grid) if images else None
        layers = [name for name in (*picture.MAP_LAYERS, "gaps") if name != "ground" or not images]
        maps.append(as_map(*picture.paint(source, grid, layers, image), grid))
    return maps


def as_map(image: np.ndarray, legend: picture.Legend, grid: Grid) -> Map:
    width_m = grid.width * grid.pixel_m
    scale_m = max(
        step * 10.0**power for step in (1, 2, 5) for power in range(-1, 7) if step * 10.0**power <= width_m / 4
    )
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    return Map(
        data_uri("jpeg", encoded),
        legend,
        scale_m,
        scale_m / width_m,
        grid.box.centroid.coords[0],
        grid.width / grid.height,
    )
