"""Stratified random samples of an inventory: points for areas, and squares for hedgerow length."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely
from numpy.random import Generator
from rasterio import features

from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.seams import nudged
from hedgemap.geopackage.audit_schema import OPEN
from hedgemap.geopackage.queries import STANDING_FIELDS, counted_hedgerows, counts_as_hedgerow, surveyed_batches
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import Grid
from hedgemap.sources.areas import polygonal

FIRST_PHASE = 200_000
"""Random points that are classed by the map, to find its strata and to draw the sample from."""
SQUARE_M = 100
_EVEN_SHARE = 0.5


def choose(strata: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Indices in a random order. Half go evenly to the strata, so that rare ones are seen, and half by size."""
    names, sizes = np.unique(strata, return_counts=True)
    shares = _EVEN_SHARE / len(names) + (1 - _EVEN_SHARE) * sizes / sizes.sum()
    takes = np.minimum(sizes, 2)
    for _ in range(min(count, len(strata)) - takes.sum()):
        takes[np.where(takes < sizes, shares / (takes + 0.5), 0).argmax()] += 1
    chosen = [
        rng.choice(np.flatnonzero(strata == name), take, replace=False) for name, take in zip(names, takes, strict=True)
    ]
    return rng.permutation(np.concatenate(chosen))


def classed_points(source: Inventory, rng: Generator) -> tuple[pd.DataFrame, dict[str, float]]:
    """Random points on the surveyed land, each with the `stratum` that the map shows there; and the strata's areas."""
    points = random_points(source.surveyed, FIRST_PHASE, rng)
    tree = shapely.STRtree(points)
    strata = np.full(len(points), OPEN, object)
    exact_m2 = pd.Series(dtype=float)
    for layer in ("ground", "buildings", "woody"):
        for rows in surveyed_batches(source, layer, [] if layer == "buildings" else ["class"]):
            names = rows.get("class", pd.Series("building", rows.index)).fillna(OPEN).replace("unknown", OPEN)
            shape, point = tree.query(rows.geometry.to_numpy(), "intersects")
            strata[point] = names.to_numpy()[shape]
            if layer != "ground":
                sizes_m2 = pd.Series(shapely.area(rows.geometry), rows.index)
                exact_m2 = exact_m2.add(sizes_m2.groupby(names).sum(), fill_value=0)
    # Ground goes on beneath canopy, so how much of each class is in view is known only from the points.
    hits = pd.Series(strata).value_counts()
    exact_m2, in_view = exact_m2[exact_m2.index.isin(hits.index)], hits[~hits.index.isin(exact_m2.index)]
    areas_m2 = pd.concat([exact_m2, in_view / in_view.sum() * (shapely.area(source.surveyed).sum() - exact_m2.sum())])
    return pd.DataFrame({"stratum": strata, "geometry": points}), areas_m2.clip(lower=0).to_dict()


def random_points(land: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(land))
    corners, areas = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)
    chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
    return shapely.points((chosen * rng.dirichlet(np.ones(3), count)[..., None]).sum(axis=1))


def classed_squares(source: Inventory) -> tuple[np.ndarray, np.ndarray, float]:
    """Every square that holds surveyed land, as column + row j; its stratum; and the whole mapped length."""
    lattice, found = Grid(source.crs, SQUARE_M), []
    for tract in shapely.buffer(source.surveyed, -0.01, join_style="mitre"):
        if not tract.is_empty:
            grid = lattice.covering(tract.bounds)
            rows, columns = np.nonzero(features.geometry_mask([tract], grid.shape, grid.transform, True, invert=True))
            found.append(columns + grid.column + 1j * (rows + grid.row))
    squares = np.unique(np.concatenate(found))
    lengths_m, whole_m = np.zeros(len(squares)), 0.0
    for samples in field_hedgerows(source, 5):
        keys = np.floor(samples.place.real / SQUARE_M) + 1j * np.floor(-samples.place.imag / SQUARE_M)
        np.add.at(lengths_m, np.searchsorted(squares, keys).clip(max=len(squares) - 1), samples.length_m)
        whole_m += samples.length_m.sum()
    return squares, length_strata(lengths_m), whole_m


def field_hedgerows(source: Inventory, step_m: float) -> Iterator[LineSamples]:
    """Samples along the lines that count as hedgerow, a batch at a time."""
    for rows in surveyed_batches(source, "hedgerows", STANDING_FIELDS):
        yield LineSamples(rows.geometry.to_numpy()[counts_as_hedgerow(rows)], step_m)


def length_strata(lengths_m: np.ndarray) -> np.ndarray:
    middle_m = np.median(lengths_m[lengths_m > 0]) if lengths_m.any() else 0
    return np.array(["empty", "sparse", "dense"])[(lengths_m > 0).astype(int) + (lengths_m > middle_m)]


def describe_squares(source: Inventory, squares: np.ndarray) -> pd.DataFrame:
    """The surveyed part of each, and the length of hedgerow mapped in it."""
    land, rows = shapely.STRtree(source.surveyed), []
    for square in squares:
        box = Grid(source.crs, SQUARE_M, int(square.real), int(square.imag), 1, 1).box
        part = polygonal(shapely.union_all(shapely.intersection(source.surveyed[land.query(box)], box)))
        lines = counted_hedgerows(source, bounds=box.bounds).geometry.to_numpy()
        rows.append({"geometry": part, "mapped_m": length_within(lines, part)})
    return pd.DataFrame(rows, columns=["geometry", "mapped_m"])


def length_within(lines: np.ndarray, area: shapely.Geometry) -> float:
    """A stretch that is drawn twice counts once."""
    return float(shapely.intersection(nudged(shapely.union_all(lines)), area).length)
