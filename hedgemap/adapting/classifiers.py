"""Tunes and fits the members of an ensemble under spatially blocked validation, and keeps them as plain arrays."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import ParameterGrid, StratifiedGroupKFold, cross_val_predict
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier

from hedgemap.model.learners.adapter import Correction, split_rows
from hedgemap.model.learners.decision_trees import Trees
from hedgemap.model.learners.ensemble import ADAPTER, NETWORK, Ensemble, member_rows
from hedgemap.model.learners.features import columns_of
from hedgemap.model.learners.mistakes import Mistakes

FOLDS = 4


def fit_ensemble(
    features: np.ndarray, network: np.ndarray, codes: np.ndarray, blocks: np.ndarray, groups: list[str], seed: int
) -> tuple[Ensemble, dict[str, np.ndarray]]:
    """The ensemble, and each member's probabilities for each example when its block was held out."""
    mistakes = Mistakes.among(features, network, codes, blocks)
    classes, codes = np.unique(codes, return_inverse=True)
    members, votes = {}, {}

    def kappa(odds: np.ndarray) -> float:
        return float(cohen_kappa_score(codes, odds.argmax(axis=1)))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of classes in training fold|The least populated class")
        splitter = StratifiedGroupKFold(min(FOLDS, len(set(blocks))), shuffle=True, random_state=seed)
        folds = [fold for fold in splitter.split(features, codes, blocks) if len(fold[1])]
        for name, (member, grid) in _candidates(groups, seed).items():
            rows = member_rows(name, groups, features, network[:, classes])
            tried = [clone(member).set_params(**setting) for setting in ParameterGrid(grid)]
            results = [(cross_val_predict(one, rows, codes, cv=folds, method="predict_proba"), one) for one in tried]
            votes[name], best = max(results, key=lambda result: kappa(result[0]))
            best.fit(rows, codes)
            members[name] = best.correction_ if name == ADAPTER else stored_trees(best)
    scores = {name: kappa(odds) for name, odds in votes.items()}
    scores[NETWORK] = cohen_kappa_score(classes[codes], network.argmax(axis=1)) * ("network" in groups)
    kappas = np.array(list(scores.values())).clip(1e-3)
    weights = dict(zip(scores, (kappas / kappas.sum()).tolist(), strict=True))
    return Ensemble(groups, classes, members, weights, mistakes, np.ones(len(classes))), votes


def _candidates(groups: list[str], seed: int) -> dict[str, tuple[BaseEstimator, dict[str, list[Any]]]]:
    boosting = GradientBoostingClassifier(
        n_estimators=20, learning_rate=0.3, max_features="sqrt", min_samples_leaf=5, init="zero", random_state=seed
    )
    candidates: dict[str, tuple[BaseEstimator, dict[str, list[Any]]]] = {
        "random forest": (RandomForestClassifier(40, random_state=seed), {"min_samples_leaf": [1, 3]}),
        "CART": (DecisionTreeClassifier(min_samples_leaf=3, random_state=seed), {"max_depth": [3, 6, 12]}),
        "gradient boosting": (boosting, {"max_depth": [2, 4]}),
    }
    if "embedding" in groups:
        candidates[ADAPTER] = ResidualAdapter(len(columns_of("embedding"))), {"penalty": [0.03, 0.3, 3]}
    return candidates


def stored_trees(fitted: DecisionTreeClassifier | RandomForestClassifier | GradientBoostingClassifier) -> Trees:
    """Reads only documented attributes. Boosting must have started from zero."""
    boosted = isinstance(fitted, GradientBoostingClassifier)
    trees, values = zip(*(_boosted(fitted) if boosted else _voting(fitted)), strict=True)
    splits = [
        np.column_stack([nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold])
        for nodes in (tree.tree_ for tree in trees)
    ]
    roots = np.cumsum([0, *map(len, splits[:-1])])
    return Trees(np.vstack(splits), np.vstack(values).astype(np.float32), roots, np.array(boosted))


def _voting(fitted: DecisionTreeClassifier | RandomForestClassifier) -> Iterator[tuple[BaseDecisionTree, np.ndarray]]:
    trees = getattr(fitted, "estimators_", [fitted])
    return ((tree, tree.tree_.value[:, 0] / len(trees)) for tree in trees)


def _boosted(fitted: GradientBoostingClassifier) -> Iterator[tuple[BaseDecisionTree, np.ndarray]]:
    """Each tree speaks for one class. Of two classes, only the second has trees."""
    speaks_for = np.eye(len(fitted.classes_))[-fitted.n_trees_per_iteration_ :]
    for step in fitted.estimators_:
        for tree, own_class in zip(step, speaks_for, strict=True):
            yield tree, fitted.learning_rate * tree.tree_.value[:, 0] * own_class


class ResidualAdapter(ClassifierMixin, BaseEstimator):
    """Fits a `Correction`. The codes index the network's probabilities."""

    def __init__(self, width: int, penalty: float = 1.0) -> None:
        self.width, self.penalty = width, penalty

    def fit(self, rows: np.ndarray, codes: np.ndarray) -> ResidualAdapter:
        self.classes_, index = np.unique(codes, return_inverse=True)
        inputs, start = split_rows(self._of_known_classes(rows), self.width)
        truth = np.eye(len(self.classes_))[index]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(inputs.shape[1], -1)
            log_odds = log_softmax(start + inputs @ weights, axis=1)
            slope = inputs.T @ (np.exp(log_odds) - truth) + self.penalty * weights
            return self.penalty * flat @ flat / 2 - (log_odds * truth).sum(), slope.ravel()

        best = minimize(loss, np.zeros(inputs.shape[1] * len(self.classes_)), jac=True, method="L-BFGS-B")
        self.correction_ = Correction(best.x.reshape(inputs.shape[1], -1).astype(np.float32))
        return self

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self.correction_.predict_proba(self._of_known_classes(rows))

    def _of_known_classes(self, rows: np.ndarray) -> np.ndarray:
        """A fold of the examples may lack a class."""
        return rows[:, np.append(np.arange(self.width), self.width + self.classes_)]
