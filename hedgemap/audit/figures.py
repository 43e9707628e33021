"""The report's maps and charts. Each has a fixed size in pixels, however large the inventory."""

import base64
import io
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hedgemap.geometry.lines.dots import Dots
from hedgemap.geometry.partition import inside
from hedgemap.geopackage import picture
from hedgemap.geopackage.backdrop import open_imagery, read_image
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import Grid
from hedgemap.inventory.condition import HEIGHT_CLASSES

_OVERVIEW_PIXELS, _CLOSE_UP_PIXELS, _CLOSE_UP_M = 1400, 700, 250
_COARSEST_DETAIL_M, _DENSITY_PIXELS = 8, 200
_TESTS = {"a1": "A1: over 1.5 m tall", "a2": "A2: over 1.5 m wide", "b2": "B2: few gaps"}
_VERDICTS = {"pass": "#2e7d4f", "uncertain": "#d9b84a", "fail": "#b5432f"}


@dataclass(frozen=True)
class Map:
    uri: str
    legend: picture.Legend
    scale_m: float
    scale_share: float
    """The scale bar's share of the picture's width."""
    centre: tuple[float, float]


def overview(source: Inventory) -> Map:
    """The map itself or, where single hedgerows would be too small to see, their density."""
    grid = picture.frame(source.surveyed, source.crs, _OVERVIEW_PIXELS)
    if grid.pixel_m <= _COARSEST_DETAIL_M:
        blank = np.where(inside(source.surveyed, grid)[..., None], np.array([243, 241, 232], np.uint8), np.uint8(255))
        return _map(*picture.paint(source, grid, picture.MAP_LAYERS, blank, solid=True), grid)
    grid = picture.frame(source.surveyed, source.crs, _DENSITY_PIXELS)
    surveyed, length_m = inside(source.surveyed, grid), np.zeros(grid.shape)
    for rows in source.batches("hedgerows"):
        dots = Dots(rows.geometry.to_numpy(), 20)
        columns, lines = (axis.astype(int) for axis in grid.to_pixels(dots.place.real, dots.place.imag))
        np.add.at(length_m, (lines.clip(0, grid.height - 1), columns.clip(0, grid.width - 1)), dots.length_m)
    density = length_m / grid.pixel_m**2 * 10_000
    most, shades = np.percentile(density[density > 0], 98) if density.any() else 1, colormaps["YlGn"]
    image = np.where(
        (surveyed | (density > 0))[..., None], shades(0.1 + 0.9 * density / most, bytes=True)[..., :3], np.uint8(255)
    )
    legend = {f"{share * most:.3g} m of hedgerow per ha": to_hex(shades(0.1 + 0.9 * share)) for share in (0, 0.5, 1)}
    return _map(image.repeat(6, 0).repeat(6, 1), legend, grid)


def close_ups(source: Inventory, count: int = 4) -> list[Map]:
    """The squares with the most field hedgerow."""
    lengths_m = pd.Series(dtype=float)
    for rows in source.batches("hedgerows", ["among_buildings"], where="NOT coalesce(among_buildings, 0)"):
        dots = Dots(rows.geometry.to_numpy(), 20)
        keys = (
            np.floor(dots.place.real / _CLOSE_UP_M).astype(int) * 10**6
            + np.floor(dots.place.imag / _CLOSE_UP_M).astype(int)
            + 500_000
        )
        lengths_m = lengths_m.add(pd.Series(dots.length_m).groupby(keys).sum(), fill_value=0).nlargest(10_000)
    images, maps = open_imagery(source.fact("backdrop"), source.path, source.crs), []
    for key in lengths_m.nlargest(count).index:
        west, south = (np.array(divmod(int(key), 10**6)) - (0, 500_000)) * _CLOSE_UP_M
        grid = picture.frame(
            shapely.box(west, south, west + _CLOSE_UP_M, south + _CLOSE_UP_M), source.crs, _CLOSE_UP_PIXELS
        )
        image = read_image(images, grid) if images else None
        maps.append(_map(*picture.paint(source, grid, [*picture.MAP_LAYERS[bool(images) :], "gaps"], image), grid))
    return maps


def height_chart(totals: pd.Series) -> str | None:
    km = [totals[f"height_{name}_m"] / 1000 for name in HEIGHT_CLASSES]
    if not sum(km):
        return None
    lows = list(HEIGHT_CLASSES.values())
    figure = Figure(figsize=(5.6, 3), layout="constrained")
    axes = figure.subplots()
    bars = axes.bar(
        [*(f"{low:g}–{high:g}" for low, high in pairwise(lows)), f"over {lows[-1]:g}"],
        km,
        color=_VERDICTS["pass"],
    )
    axes.bar_label(bars, fmt="{:,.2f}", fontsize=8)
    axes.set(xlabel="Height (m)", ylabel="Length (km)")
    return _chart(figure)


def condition_chart(totals: pd.Series) -> str | None:
    km = pd.DataFrame(
        {
            verdict: {title: totals[f"{test}_{verdict}_m"] / 1000 for test, title in _TESTS.items()}
            for verdict in _VERDICTS
        }
    )
    km = km[km.sum(axis=1) > 0][::-1]
    if km.empty:
        return None
    figure = Figure(figsize=(5.6, 3), layout="constrained")
    axes = figure.subplots()
    for verdict, colour in _VERDICTS.items():
        axes.barh(
            km.index,
            km[verdict],
            left=km.cumsum(axis=1)[verdict] - km[verdict],
            color=colour,
            label=verdict.capitalize(),
        )
    axes.set(xlabel="Length (km)")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return _chart(figure)


def _chart(figure: Figure) -> str:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=170)
    return _uri("png", buffer.getvalue())


def _map(image: np.ndarray, legend: picture.Legend, grid: Grid) -> Map:
    width_m = grid.width * grid.pixel_m
    scale_m = max(
        step * 10.0**power for step in (1, 2, 5) for power in range(-1, 7) if step * 10.0**power <= width_m / 4
    )
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    return Map(_uri("jpeg", encoded), legend, scale_m, scale_m / width_m, grid.box.centroid.coords[0])


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
