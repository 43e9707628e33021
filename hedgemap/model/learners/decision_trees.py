"""Fitted decision trees as plain arrays, so that a stored model outlives the scikit-learn that made it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

LEAF = -1


@dataclass
class Trees:
    """A row goes left where its feature is at most the threshold. The values of the leaves that it reaches add up."""

    splits: np.ndarray
    """For each node: its left and right child within its tree, or `LEAF`; its feature; and its threshold."""
    values: np.ndarray
    """Nodes × classes."""
    roots: np.ndarray
    are_log_odds: np.ndarray

    def __post_init__(self) -> None:
        # A damaged tree could be walked for ever.
        for splits in np.split(self.splits, self.roots[1:]):
            forks = np.flatnonzero(splits[:, 0] != LEAF)
            children, features = splits[forks, :2], splits[forks, 2]
            in_tree = (children >= forks[:, None] + 1) & (children < len(splits))
            if not (len(splits) and in_tree.all() and (features >= 0).all()):
                raise ValueError("a tree leads outside itself")

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        columns, total = np.ascontiguousarray(rows.T), np.zeros((len(rows), self.values.shape[1]), np.float32)
        for root, splits in zip(self.roots, np.split(self.splits, self.roots[1:]), strict=True):
            total += self.values[root:].take(_leaves(splits, columns), axis=0)
        return softmax(total, axis=1) if self.are_log_odds else total


def _leaves(splits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The node of one tree at which each row ends. Each fork parts all the rows that reach it at once."""
    leaves = np.empty(columns.shape[1], np.intp)
    waiting = [(0, np.arange(len(leaves)))]
    while waiting:
        node, rows = waiting.pop()
        left, right, feature, threshold = splits[node]
        if left == LEAF:
            leaves[rows] = node
        elif len(rows):
            goes_left = columns[int(feature)].take(rows) <= threshold
            waiting += [(int(left), rows.compress(goes_left)), (int(right), rows.compress(~goes_left))]
    return leaves
