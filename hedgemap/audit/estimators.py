"""Design-based estimates from a stratified random sample, with 95% intervals (Olofsson et al. 2014)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float
    """Half the width of the 95% interval."""


def estimate_areas(
    counts: pd.DataFrame, mapped: pd.Series, first_phase: float = np.inf
) -> tuple[pd.DataFrame, Estimate]:
    """By class: `mapped`, then `area`, `users` and `producers` accuracy, each with a `_margin`. Also overall accuracy.

    `area_low` and `area_high` are the interval to quote: the margin alone is too narrow where errors are rare.

    `counts` has a row for each mapped class and a column for each true one. If the mapped areas were themselves
    found from random points, `first_phase` is how many.
    """
    classes = counts.index.union(counts.columns, sort=False)
    table = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy(float)
    areas = mapped.reindex(classes, fill_value=0).to_numpy(float)
    weights, sizes = (areas / areas.sum())[:, None], table.sum(axis=1, keepdims=True)
    shares = table / sizes.clip(1)
    spreads = shares * (1 - shares) / (sizes - 1).clip(1)
    variances, true_share = weights**2 * spreads, (weights * shares).sum(axis=0)
    mapped_variance = (weights * (shares - true_share) ** 2).sum(axis=0) / first_phase
    variance = variances.sum(axis=0) + mapped_variance
    below, above = (
        np.sqrt(((weights * (limit - shares)) ** 2).sum(axis=0) + _Z**2 * mapped_variance)
        for limit in _share_limits(table, sizes)
    )
    right, own = (weights * shares).diagonal(), variances.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        producers = right / true_share
        producers_variance = ((1 - producers) ** 2 * own + producers**2 * (variances.sum(axis=0) - own)) / true_share**2
    sampled = np.where(sizes[:, 0] > 0, 1, np.nan)
    by_class = {
        "mapped": areas,
        "area": true_share * areas.sum(),
        "area_margin": _Z * np.sqrt(variance) * areas.sum(),
        "area_low": (true_share - below).clip(0) * areas.sum(),
        "area_high": (true_share + above).clip(max=1) * areas.sum(),
        "users": shares.diagonal() * sampled,
        "users_margin": _Z * np.sqrt(spreads.diagonal()) * sampled,
        "producers": producers,
        "producers_margin": _Z * np.sqrt(producers_variance.clip(0)),
    }
    return pd.DataFrame(by_class, classes), Estimate(float(right.sum()), _Z * float(np.sqrt(own.sum())))


def _share_limits(counts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Jeffreys intervals. Unlike a variance, they allow for an error that a stratum's sample did not meet."""
    low, high = (stats.beta.ppf(tail, counts + 0.5, sizes - counts + 0.5) for tail in (0.025, 0.975))
    return np.where(counts > 0, low, 0), np.where(counts < sizes, high, 1)


def estimate_length(mapped_m: float, errors_m: pd.Series, squares: Mapping[str, int]) -> Estimate:
    """The stratified difference estimator. `errors_m` is true less mapped length, indexed by each square's stratum."""
    strata = errors_m.groupby(level=0).agg(["mean", "var", "size"])
    population = pd.Series(squares)[strata.index]
    variances = population**2 * (1 - strata["size"] / population) * strata["var"].fillna(0) / strata["size"]
    # Satterthwaite's degrees of freedom, since one small stratum can hold most of the variance.
    freedom = variances.sum() ** 2 / (variances**2 / (strata["size"] - 1).clip(1)).sum() if variances.sum() else 1
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    return Estimate(mapped_m + float(population @ strata["mean"]), float(margin))
