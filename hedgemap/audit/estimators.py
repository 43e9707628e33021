"""Design-based estimates from a stratified random sample, with 95% intervals (Olofsson et al. 2014)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

_Z = 1.96
_PARTS = ("", "_margin", "_low", "_high")


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float
    """Half the width of the 95% interval."""


@dataclass(frozen=True)
class Share(Estimate):
    """With the limits of a 95% interval that, unlike the margin, allows for errors that the sample did not meet."""

    low: float
    high: float


def estimate_areas(counts: pd.DataFrame, mapped: pd.Series, first_phase: float = np.inf) -> tuple[pd.DataFrame, Share]:
    """By class: `mapped`, then `area`, and `users` and `producers` accuracy. Also overall accuracy.

    Each estimate has the paper's `_margin`, which is too narrow where errors are rare, and a `_low` and `_high`,
    which are not. `counts` has a row for each mapped class and a column for each true one. If the mapped areas were
    themselves found from random points, `first_phase` is how many.
    """
    classes = counts.index.union(counts.columns, sort=False)
    table = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy(float)
    areas = mapped.reindex(classes, fill_value=0).to_numpy(float)
    strata = _Strata(table, (areas / areas.sum())[:, None])
    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = {
            "area": strata.true_shares(first_phase) * areas.sum(),
            "users": strata.users_accuracy(),
            "producers": strata.producers_accuracy(),
        }
    columns = {name + part: row for name, rows in estimates.items() for part, row in zip(_PARTS, rows, strict=True)}
    return pd.DataFrame({"mapped": areas} | columns, classes), strata.overall_accuracy()


class _Strata:
    """A row for each mapped class and a column for each true one. Estimates have a row for each of `_PARTS`."""

    def __init__(self, counts: np.ndarray, weights: np.ndarray) -> None:
        self.weights, self.sizes = weights, counts.sum(axis=1, keepdims=True)
        self.shares = counts / self.sizes.clip(1)
        self.errors = np.sqrt(self.shares * (1 - self.shares) / (self.sizes - 1).clip(1))
        low, high = _share_limits(counts, self.sizes)
        self.reaches = np.array([_Z * self.errors, self.shares - low, high - self.shares])
        """Of each share: its margin, and how far below and above it its interval goes."""

    def true_shares(self, first_phase: float) -> np.ndarray:
        share = (self.weights * self.shares).sum(axis=0)
        of_the_map = _Z**2 * (self.weights * (self.shares - share) ** 2).sum(axis=0) / first_phase
        return _with_interval(share, np.sqrt(((self.weights * self.reaches) ** 2).sum(axis=1) + of_the_map))

    def users_accuracy(self) -> np.ndarray:
        estimate = _with_interval(self.shares.diagonal(), self.reaches.diagonal(axis1=1, axis2=2))
        return np.where(self.sizes[:, 0] > 0, estimate, np.nan)

    def producers_accuracy(self) -> np.ndarray:
        land, reaches = self.weights * self.shares, self.weights * self.reaches
        found, missed = land.diagonal(), land.sum(axis=0) - land.diagonal()
        found_margin, less_found, more_found = reaches.diagonal(axis1=1, axis2=2)
        missed_margin, less_missed, more_missed = np.sqrt((reaches**2 * (1 - np.eye(len(land)))).sum(axis=1))
        accuracy = found / (found + missed)

        def moved_by(extra_found: np.ndarray, extra_missed: np.ndarray) -> np.ndarray:
            other = (found + extra_found) / (found + extra_found + missed), found / (found + missed + extra_missed)
            return np.hypot(*np.nan_to_num(np.subtract(other, accuracy)))

        margin = np.hypot((1 - accuracy) * found_margin, accuracy * missed_margin) / (found + missed)
        return _with_interval(
            accuracy, [margin, moved_by(-less_found, more_missed), moved_by(more_found, -less_missed)]
        )

    def overall_accuracy(self) -> Share:
        reaches = np.linalg.norm((self.weights * self.reaches).diagonal(axis1=1, axis2=2), axis=1)
        return Share(*_with_interval((self.weights * self.shares).trace(), reaches).tolist())


def _with_interval(share: np.ndarray, reaches: Iterable[np.ndarray]) -> np.ndarray:
    margin, below, above = reaches
    return np.array([share, margin, (share - below).clip(0), (share + above).clip(max=1)])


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
    # A few squares that are all but empty can take off more than was mapped.
    return Estimate(max(mapped_m + float(population @ strata["mean"]), 0), float(margin))
