"""Four classifiers that vote with the network, weighted by kappa."""

from dataclasses import dataclass

import numpy as np

from hedgemap.model.learners.adapter import Correction
from hedgemap.model.learners.decision_trees import Trees
from hedgemap.model.learners.features import columns_of
from hedgemap.model.learners.mistakes import Mistakes

ADAPTER, NETWORK = "residual adapter", "network"


@dataclass
class Ensemble:
    groups: list[str]
    """The groups of features that it uses."""
    classes: np.ndarray
    members: dict[str, Trees | Correction]
    weights: dict[str, float]
    mistakes: Mistakes
    leaning: np.ndarray
    """Makes up for rare classes being as many as common ones among the examples."""

    def revise(self, features: np.ndarray, network: np.ndarray) -> np.ndarray:
        """Probabilities in place of the network's, which are in a column for each code."""
        votes = {
            name: member.predict_proba(member_rows(name, self.groups, features, network[:, self.classes]))
            for name, member in self.members.items()
        }
        return self.count(votes, features, network)

    def count(self, votes: dict[str, np.ndarray], features: np.ndarray, network: np.ndarray) -> np.ndarray:
        """As `revise`, given each member's probability of each of `classes`."""
        odds = self.leaning * sum(self.weights[name] * vote for name, vote in votes.items())
        revised = self.mistakes.upheld(features, network)
        left = (1 - revised.sum(axis=1, keepdims=True)).clip(0)
        revised[:, self.classes] = odds / odds.sum(axis=1, keepdims=True) * left
        return revised + self.weights[NETWORK] * (network - revised)


def member_rows(member: str, groups: list[str], features: np.ndarray, network: np.ndarray) -> np.ndarray:
    if member == ADAPTER:
        return np.column_stack([features[:, columns_of("embedding")], network * ("network" in groups)])
    return features[:, columns_of(*groups)]
