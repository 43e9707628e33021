"""Kriging of the network's errors: land is corrected as the examples that look like it were, most of all near ones.

Away from every example the correction falls to nothing. The network's errors come a field at a time, so half of an
error is put down to its place, and ten clicks in one field say little more of other fields than one does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from hedgemap.model.learners.features import squared_distances

_RANGE_M = 60
NUGGET = 0.5
"""The variance of what no other pixel shares, such as a click that fell just over an edge."""


@dataclass(frozen=True)
class Resemblance:
    """How alike and how near some pixels are to others, a row for each of the first. Both measures run from 0 to 1."""

    alike: np.ndarray
    near: np.ndarray

    @property
    def likeness(self) -> np.ndarray:
        """How alike each pixel is to the likest of the others, as a column."""
        return self.alike.max(axis=1, keepdims=True)

    @property
    def covariance(self) -> np.ndarray:
        return self.alike * (1 + self.near) / 2


@dataclass
class Sites:
    """Pixels, by how they look and where they lie."""

    features: np.ndarray
    places: np.ndarray
    scale: np.ndarray
    """What each feature is multiplied by before they are compared."""

    def compare(self, features: np.ndarray, places: np.ndarray) -> Resemblance:
        apart_m = cdist(places, self.places).astype(np.float32)
        # Kept from underflowing, since arithmetic on the least floats is many times slower.
        return Resemblance(
            np.exp(-squared_distances(features * self.scale, self.features * self.scale).clip(max=20)),
            np.exp(-(apart_m / _RANGE_M).clip(max=20)),
        )


def precision(among: Resemblance, areas: np.ndarray) -> np.ndarray:
    """The inverse of the examples' covariance. One that stands for more land is followed more closely."""
    return np.linalg.inv(among.covariance + np.diag(NUGGET / areas))


def kriged_without(groups: np.ndarray, inverse: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Each example's error as kriged from the other groups alone, in closed form (Dubrule 1983)."""
    weights, kriged = inverse @ errors, errors.copy()
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        kriged[own] -= np.linalg.solve(inverse[np.ix_(own, own)], weights[own])
    return kriged
