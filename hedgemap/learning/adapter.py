"""A residual adapter: it starts from the network's answer, and learns a correction from the frozen embedding."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

_FLOOR = 0.02


class ResidualAdapter(ClassifierMixin, BaseEstimator):
    """Takes rows of the embedding followed by the network's probability of each class, whose codes index those."""

    def __init__(self, width: int, penalty: float = 1.0) -> None:
        self.width, self.penalty = width, penalty

    def fit(self, rows: np.ndarray, codes: np.ndarray) -> "ResidualAdapter":
        self.classes_, index = np.unique(codes, return_inverse=True)
        inputs, start = self._split(rows)
        truth = np.eye(len(self.classes_))[index]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(inputs.shape[1], -1)
            log_odds = log_softmax(start + inputs @ weights, axis=1)
            slope = inputs.T @ (np.exp(log_odds) - truth) + self.penalty * weights
            return self.penalty * flat @ flat / 2 - (log_odds * truth).sum(), slope.ravel()

        best = minimize(loss, np.zeros(inputs.shape[1] * len(self.classes_)), jac=True, method="L-BFGS-B")
        self.weights_ = best.x.reshape(inputs.shape[1], -1).astype(np.float32)
        return self

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        inputs, start = self._split(rows)
        return softmax(start + inputs @ self.weights_, axis=1)

    def _split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with_bias = np.column_stack([rows[:, : self.width], np.ones(len(rows), rows.dtype)])
        return with_bias, np.log(rows[:, self.width :][:, self.classes_] + _FLOOR)
