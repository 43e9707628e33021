"""How often the 95% intervals hold the truth:  python workflows/benchmarks/interval_coverage.py [MAP.gpkg TRUTH.gpkg]

With no arguments the map's errors are made up. With two inventories of one place, the second stands for the truth.
"""

import sys

import numpy as np
import pandas as pd

from hedgemap.audit import sampling
from hedgemap.audit.estimators import estimate_areas, estimate_length
from hedgemap.geopackage.reader import Inventory

AUDITS, POINTS, SQUARES = 500, 600, 150


def made_up() -> tuple[np.ndarray, ...]:
    """The mapped and true class of each point, and the mapped and true length in each square."""
    rng = np.random.default_rng(1)
    mapped = rng.choice(5, 20_000, p=[0.08, 0.07, 0.5, 0.25, 0.1])
    true = np.where(rng.random(len(mapped)) < 0.15, rng.integers(5, size=len(mapped)), mapped)
    mapped_m = rng.gamma(2, 50, 5000) * (rng.random(5000) < 0.6)
    missed_m = rng.exponential(40, 5000) * (rng.random(5000) < 0.3)
    return mapped, true, mapped_m, mapped_m * rng.beta(8, 1, 5000) + missed_m


def from_inventories(*paths: str) -> tuple[np.ndarray, ...]:
    sources = [Inventory(path) for path in paths]
    classes = [sampling.classed_points(source, np.random.default_rng(0))[0].stratum.to_numpy(str) for source in sources]
    squares = sampling.classed_squares(sources[0])[0]
    return *classes, *(sampling.describe_squares(source, squares).mapped_m.to_numpy() for source in sources)


def coverage(mapped: np.ndarray, true: np.ndarray, mapped_m: np.ndarray, true_m: np.ndarray) -> pd.Series:
    rng, strata, covered = np.random.default_rng(0), sampling.length_strata(mapped_m), []
    names, codes = np.unique([mapped, true], return_inverse=True)
    (mapped, true), size = codes.reshape(2, -1), len(names)
    populations, areas = pd.Series(strata).value_counts().to_dict(), pd.Series(np.bincount(mapped, minlength=size))
    for _ in range(AUDITS):
        points = sampling.choose(mapped, POINTS, rng)
        squares = sampling.choose(strata, min(SQUARES, len(strata) // 2), rng)
        counts = np.bincount(size * mapped[points] + true[points], minlength=size**2).reshape(size, size)
        table, _ = estimate_areas(pd.DataFrame(counts), areas)
        length = estimate_length(mapped_m.sum(), pd.Series((true_m - mapped_m)[squares], strata[squares]), populations)
        within = pd.Series(np.bincount(true, minlength=size)).between(table.area_low - 1e-6, table.area_high + 1e-6)
        covered.append([abs(length.value - true_m.sum()) <= length.margin, *within])
    return pd.Series(np.mean(covered, axis=0), ["hedgerow length", *names])


if __name__ == "__main__":
    print(coverage(*(from_inventories(*sys.argv[1:]) if sys.argv[1:] else made_up())).to_string())
