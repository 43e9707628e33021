"""Lets a change through only on land like the examples, and as far as it helped those when they were held out."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hedgemap.classes import Ground
from hedgemap.model.learners.ensemble import Ensemble
from hedgemap.model.learners.kriging import Resemblance, Sites

_ENSEMBLE_SHARE = 0.4
_LEAST_EVIDENCE, _CHUNK = 0.01, 1024


@dataclass
class Trial:
    """How each example fared when its group was held out. Each counts by the land that it stands for."""

    groups: np.ndarray
    gains: np.ndarray
    """The product of the change that it got and the change that it needed."""
    sizes: np.ndarray
    """The square of the change that it got."""
    margin: float
    """How many standard errors of a gain are put down to chance. A group's examples gain or lose together."""

    def trust(self, alike: np.ndarray) -> np.ndarray:
        """The share of a change to make: the least-squares best for like examples, less the margin."""
        by_group = sparse.csr_array((self.gains, (self.groups, np.arange(len(self.groups))))) @ alike.T
        gain = by_group.sum(axis=0) - self.margin * np.sqrt(np.square(by_group).sum(axis=0))
        return (gain / (alike @ self.sizes + _LEAST_EVIDENCE)).clip(0, 1)


@dataclass
class Guard:
    examples: Sites
    weights: np.ndarray
    """Examples × classes: the weights with which the error is kriged."""
    singly: Trial
    """Speaks for land among the examples."""
    in_blocks: Trial
    """Speaks for land away from them."""
    usual_likeness: float
    """The median likeness of an example to the likest one in another block."""

    def trust(self, resemblance: Resemblance) -> np.ndarray:
        among, away = self.singly.trust(resemblance.alike), self.in_blocks.trust(resemblance.alike)
        return (away + resemblance.near.max(axis=1) * (among - away))[:, None]

    def change(self, ensemble: Ensemble, features: np.ndarray, places: np.ndarray, network: np.ndarray) -> np.ndarray:
        """What to add to the network's probabilities."""
        change = ensemble.revise(features, network) - network
        for start in range(0, len(network), _CHUNK):
            rows = slice(start, start + _CHUNK)
            resemblance = self.examples.compare(features[rows], places[rows])
            change[rows] = self.let_through(
                resemblance, resemblance.covariance @ self.weights, change[rows], network[rows]
            )
        return change

    def let_through(
        self, resemblance: Resemblance, kriged: np.ndarray, voted: np.ndarray, network: np.ndarray
    ) -> np.ndarray:
        """The change to make, given the kriged error and the change that the ensemble voted for."""
        revised = (network + self.trust(resemblance) * unguarded(resemblance, kriged, voted)).clip(1e-6)
        known, own = np.hsplit(revised / revised.sum(axis=1, keepdims=True), [len(Ground)])
        # Of a user's own classes the network has no opinion to protect, so the ensemble decides on familiar land.
        familiar = (resemblance.likeness / self.usual_likeness).clip(max=1)
        own = np.maximum(own, familiar * voted[:, len(Ground) :])
        known *= (1 - own.sum(axis=1, keepdims=True)).clip(0) / known.sum(axis=1, keepdims=True)
        return np.hstack([known, own]) - network


def unguarded(resemblance: Resemblance, kriged: np.ndarray, voted: np.ndarray) -> np.ndarray:
    """Trees are as sure of strange land as of familiar, so their share falls with likeness to the examples."""
    return kriged + _ENSEMBLE_SHARE * resemblance.likeness * voted
