"""A residual adapter: it starts from the network's answer, and adds a correction from the frozen embedding."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

_FLOOR = 0.02


@dataclass
class Correction:
    """Takes rows of the embedding, followed by the network's probability of each class."""

    weights: np.ndarray
    """For each dimension of the embedding and then a constant, what it adds to each class's log odds."""

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        inputs, start = split_rows(rows, len(self.weights) - 1)
        return softmax(start + inputs @ self.weights, axis=1)


def split_rows(rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """What the weights multiply, and the log odds that they add to."""
    return np.column_stack([rows[:, :width], np.ones(len(rows), rows.dtype)]), np.log(rows[:, width:] + _FLOOR)
