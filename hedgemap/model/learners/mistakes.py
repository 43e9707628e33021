"""Decides where the network keeps its say on classes that nobody labelled, which would otherwise vanish."""

from dataclasses import dataclass

import numpy as np

from hedgemap.model.learners.features import balancing_scale, squared_distances

_MISTAKEN = 0.25
"""An example was taken for a class if the network gave that more probability than this."""
_WORTH_A_LOOK = 0.02
"""A lower probability is left as it is, to save comparing its pixel with the examples."""
_CHUNK = 4096


@dataclass
class Mistakes:
    """The examples that the network took for an unlabelled class. It is overruled only on land like those."""

    by_class: dict[int, np.ndarray]
    scale: np.ndarray
    reach: float

    @classmethod
    def among(cls, features: np.ndarray, network: np.ndarray, codes: np.ndarray, blocks: np.ndarray) -> Mistakes:
        scale = balancing_scale(features)
        apart = np.sqrt(squared_distances(features * scale, features * scale))
        apart[(blocks[:, None] == blocks) | (codes[:, None] != codes)] = np.inf
        nearest = apart.min(axis=1)
        unlabelled = np.setdiff1d(np.arange(network.shape[1]), codes).tolist()
        by_class = {code: features[network[:, code] > _MISTAKEN] * scale for code in unlabelled}
        return cls(by_class, scale, float(np.percentile(nearest[np.isfinite(nearest)], 90)))

    def upheld(self, features: np.ndarray, network: np.ndarray) -> np.ndarray:
        """The network's probabilities of unlabelled classes that still stand, and zeros for the labelled ones."""
        kept = np.zeros_like(network)
        for code, examples in self.by_class.items():
            kept[:, code] = network[:, code]
            doubted = np.flatnonzero(network[:, code] > _WORTH_A_LOOK)
            if len(examples) and len(doubted):
                chunks = np.array_split(features[doubted] * self.scale, len(doubted) // _CHUNK + 1)
                apart = np.sqrt(np.concatenate([squared_distances(rows, examples).min(axis=1) for rows in chunks]))
                kept[doubted, code] *= (2 * (apart / self.reach - 1.25)).clip(0, 1)
        return kept
