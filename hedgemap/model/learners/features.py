"""What the classical learners see of each 2 m pixel."""

import cv2
import numpy as np

from hedgemap.classes import ABOVE_GROUND, Ground
from hedgemap.land import PIXEL_M
from hedgemap.model.inputs import EMBEDDING_SIZE, Observation, Prediction

STEP_PIXELS = 4
FEATURE_PIXEL_M = STEP_PIXELS * PIXEL_M
GROUPS = {
    "bands": 6,
    "indices": 3,
    "fractions": 3,
    "height": 3,
    "roughness": 4,
    "embedding": EMBEDDING_SIZE,
    "network": len(Ground) + len(ABOVE_GROUND),
}
"""How many columns each has, in order."""
_ENDMEMBERS = np.array([(70, 125, 55), (205, 200, 195), (18, 24, 34)], np.float32)
"""The colours of vegetation, built surfaces and shadow."""
_AROUND_PIXELS = 2.5


def columns_of(*groups: str) -> np.ndarray:
    return np.flatnonzero(np.isin(np.repeat(list(GROUPS), list(GROUPS.values())), groups))


def balancing_scale(features: np.ndarray) -> np.ndarray:
    """Multiplied by this, each group of features has a variance of about 1, however many columns it has."""
    sizes = np.array(list(GROUPS.values()))
    return (1 / (features.std(axis=0) + 0.02) / np.repeat(np.sqrt(sizes), sizes)).astype(np.float32)


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As one matrix product, which is many times faster than scipy's `cdist` on so many columns."""
    return ((rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * rows @ others.T).clip(0)


def at_pixels(values: np.ndarray) -> np.ndarray:
    return values[STEP_PIXELS // 2 :: STEP_PIXELS, STEP_PIXELS // 2 :: STEP_PIXELS]


def pixel_features(observation: Observation, prediction: Prediction) -> np.ndarray:
    """Rows × columns × features."""
    size = tuple(side // STEP_PIXELS for side in observation.seen.shape[::-1])

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.sqrt((mean(np.square(values, dtype=np.float32)) - mean(values) ** 2).clip(0))

    def around(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), _AROUND_PIXELS)

    colour, grain = mean(observation.image), spread(cv2.cvtColor(observation.image, cv2.COLOR_RGB2GRAY))
    red, green, blue = cv2.split(colour + 1)
    height, relief = np.nan_to_num(observation.height).clip(0, 60), np.nan_to_num(observation.relief)
    fade = mean(prediction.fade).clip(1)
    groups = {
        "bands": [colour, around(colour)],
        "indices": [
            (2 * green - red - blue) / (red + green + blue),
            (green - red) / (green + red),
            (blue - red) / (blue + red),
        ],
        "fractions": [unmix(colour)],
        "height": [mean(height), mean(cv2.dilate(height, None)), around(mean(height))],
        "roughness": [grain, around(grain), spread(height), spread(relief)],
        "embedding": [cv2.resize(four, size) for four in np.dsplit(prediction.embedding, EMBEDDING_SIZE // 4)],
        "network": [mean(odds) / fade for odds in (*prediction.ground, *prediction.above)],
    }
    return np.dstack([plane for name in GROUPS for plane in groups[name]])


def unmix(colour: np.ndarray) -> np.ndarray:
    """The shares of `_ENDMEMBERS` that best make each colour. They are never negative, and add up to 1."""
    lit = (colour - _ENDMEMBERS[2]) @ np.linalg.pinv(_ENDMEMBERS[:2] - _ENDMEMBERS[2])
    shares = np.concatenate([lit, 1 - lit.sum(axis=-1, keepdims=True)], axis=-1).clip(0)
    return shares / shares.sum(axis=-1, keepdims=True)
