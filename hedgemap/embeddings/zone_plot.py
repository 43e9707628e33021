"""Plots zones in two dimensions, with a picture of the most typical spot in some."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from hedgemap.embeddings.embedding_file import Embeddings
from hedgemap.geopackage.backdrop import read_image
from hedgemap.grid import Grid
from hedgemap.model.directions import false_colour
from hedgemap.sources.mosaic import Mosaic

LAYOUTS = ("pca", "tsne")
_MOST_CHIPS = 30
_CHIP_M, _CHIP_PIXELS = 64, 64
_CHIP_APART = 0.13
"""As a share of the plot's side."""
_MOST_POINTS = 5000
_ARROWS: dict = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.0015, "color": "grey", "zorder": 3}


def plot_zones(
    table: pd.DataFrame, vectors: np.ndarray, layout: str, source: Embeddings, images: Mosaic, path: Path
) -> None:
    shown = table.zone.isin(table.zone.unique()[:: -(-len(table) // _MOST_POINTS)]).to_numpy()
    table, xy = table[shown].reset_index(drop=True), _flattened(vectors[shown], layout)
    figure = Figure(figsize=(12, 10), layout="constrained")
    axes = figure.subplots()
    for name, rows in table.groupby("survey", sort=False):
        literal = " " + str(name).replace("$", r"\$")  # A legend hides a leading _, and reads $ as mathematics.
        axes.scatter(xy[rows.index, 0], xy[rows.index, 1], s=22, label=literal, zorder=4, edgecolors="white")
    if len(steps := np.flatnonzero(table.zone.duplicated())):
        axes.quiver(*xy[steps - 1].T, *(xy[steps] - xy[steps - 1]).T, **_ARROWS)
    for row in _spread_out(xy, np.flatnonzero(~table.zone.duplicated())):
        chip = OffsetImage(_chip(table.typical[row], source, images), zoom=0.85)
        axes.add_artist(AnnotationBbox(chip, xy[row], (0, 34), boxcoords="offset points", pad=0.05, zorder=2))
        axes.annotate(
            table.zone[row][:24], xy[row], (0, -12), textcoords="offset points", ha="center", size=8, parse_math=False
        )
    axes.margins(0.14)
    axes.set(title=f"Zones by their mean embedding ({layout})", xticks=[], yticks=[])
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def _flattened(vectors: np.ndarray, layout: str) -> np.ndarray:
    if len(vectors) < 4 or not np.ptp(vectors, axis=0).any():
        middle = vectors - vectors.mean(axis=0)
        return middle @ np.linalg.svd(middle)[2][:2].T
    method = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), random_state=0) if layout == "tsne" else PCA(2)
    return method.fit_transform(vectors)


def _spread_out(xy: np.ndarray, candidates: np.ndarray) -> list[int]:
    """Farthest first, until chips would overlap."""
    places = (xy / np.ptp(xy, axis=0).clip(1e-9))[candidates]
    chosen, apart = list[int](), np.full(len(places), np.inf)
    while len(chosen) < _MOST_CHIPS and apart.max() > _CHIP_APART:
        chosen.append(int(apart.argmax()))
        apart = np.minimum(apart, np.abs(places - places[chosen[-1]]).max(axis=1))
    return candidates[chosen].tolist()


def _chip(centre: shapely.Point, source: Embeddings, images: Mosaic) -> np.ndarray:
    """The imagery if there is any, and otherwise the embeddings in false colour."""
    side_m = max(_CHIP_M, 8 * source.rasters[0].pixel_m)
    grid = Grid(source.crs, side_m / _CHIP_PIXELS).covering(centre.buffer(side_m / 2).bounds)
    if images:
        return read_image(images, grid)
    chip = np.full((*grid.shape, 3), 255, np.uint8)
    spots = shapely.points(*np.meshgrid(*grid.centres())).ravel()
    for patches in source.blocks(np.array([grid.box])):
        near = np.flatnonzero(np.abs(patches.places(patches.pixels) - centre.coords[0]).max(axis=1) < side_m)
        patch, spot = shapely.STRtree(spots).query(patches.outlines(near), "intersects")
        chip.reshape(-1, 3)[spot] = false_colour(patches.vectors[near[patch]])
    return chip
