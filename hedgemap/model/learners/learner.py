"""What `learn` adds to a model: guarded ensembles that revise the network's probabilities."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from hedgemap.classes import ABOVE_GROUND, Ground
from hedgemap.grid import Grid
from hedgemap.model.inputs import Observation, Prediction
from hedgemap.model.learners.ensemble import Ensemble
from hedgemap.model.learners.features import FEATURE_PIXEL_M, at_pixels, columns_of, pixel_features
from hedgemap.model.learners.guard import Guard
from hedgemap.sources.crs import transformer

GROUND = "ground"
_SMOOTHING_PIXELS = 2


def network_odds(features: np.ndarray, target: str, ground_count: int) -> np.ndarray:
    """The network's probabilities for an ensemble: of each ground class, or of absence and presence."""
    ground, above = np.hsplit(features[:, columns_of("network")].clip(0, 1), [len(Ground)])
    if target == GROUND:
        return np.pad(ground, [(0, 0), (0, ground_count - len(Ground))])
    present = above[:, ABOVE_GROUND.index(target)]
    return np.column_stack([1 - present, present])


@dataclass
class Learner:
    ensembles: dict[str, Ensemble]
    """For the `GROUND`, and for classes above it."""
    ground_count: int
    needs_heights: bool
    guards: dict[str, Guard] = field(default_factory=dict)
    """Of each ensemble. Release 0.1.0 stored none, and its ensembles speak for all land."""
    crs: str | None = None
    """Of the guards' examples."""

    def can_revise(self, measured: np.ndarray) -> np.ndarray:
        """Land that lacks heights, when the examples had them, keeps the network's answer."""
        return measured | (not self.needs_heights)

    def change(self, target: str, features: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What to add to the `network_odds` of some pixels."""
        ensemble, network = self.ensembles[target], network_odds(features, target, self.ground_count)
        if target not in self.guards:
            return ensemble.revise(features, network) - network
        return self.guards[target].change(ensemble, features, places, network)

    def revise(self, observation: Observation, prediction: Prediction, grid: Grid) -> Prediction:
        usable = at_pixels(observation.seen & self.can_revise(np.isfinite(observation.height)))
        features, fade = pixel_features(observation, prediction)[usable], prediction.fade
        above, ground = prediction.above.astype(np.float32), prediction.ground.astype(np.float32)
        ground = np.pad(ground, [(0, self.ground_count - len(ground)), (0, 0), (0, 0)])
        finer_fade = cv2.resize(fade, observation.seen.shape[::-1])
        x, y = (values[usable] for values in np.meshgrid(*grid.at(FEATURE_PIXEL_M).centres()))
        places = np.column_stack(transformer(grid.crs, self.crs or grid.crs).transform(x, y))
        for target in self.ensembles if usable.any() else ():
            changes = self.change(target, features, places).T
            change = np.zeros((len(changes), *usable.shape), np.float32)
            change[:, usable] = changes
            if target != GROUND or target not in self.guards:
                # Smoothed, a change acts on a wood or a roof, and leaves the network its edges and its thin hedges.
                change = np.stack([cv2.GaussianBlur(plane, (0, 0), _SMOOTHING_PIXELS) for plane in change])
            if target == GROUND:
                ground += np.stack([cv2.resize(plane, fade.shape[::-1]) for plane in change]) * fade
            else:
                above[ABOVE_GROUND.index(target)] += cv2.resize(change[1], finer_fade.shape[::-1]) * finer_fade
        ground = ground.clip(0)
        ground *= fade / ground.sum(axis=0).clip(1e-3)
        above = np.minimum(above, np.maximum(finer_fade, prediction.above))
        above_bytes, ground_bytes = (values.round().clip(0, 255).astype(np.uint8) for values in (above, ground))
        return Prediction(above_bytes, ground_bytes, prediction.embedding)
