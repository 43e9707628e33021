"""Takes the speckle out of ground classes. Hedges and walls are in other rasters, which this never touches."""

import cv2
import numpy as np

from hedgemap.land import GROUND_PIXEL_M
from hedgemap.model.inputs import Prediction
from hedgemap.settings import Cleanup


def cleaned_ground(prediction: Prediction, image: np.ndarray, rule: Cleanup) -> np.ndarray:
    """Each class's share of the vote around a pixel. It fades as the probabilities did, so blocks still add up."""
    if rule.method == "none":
        return prediction.ground
    fade, radius = prediction.fade, rule.radius_m / GROUND_PIXEL_M
    if rule.method == "weighted_majority":
        votes = np.stack([cv2.GaussianBlur(odds.astype(np.float32), (0, 0), radius / 2) for odds in prediction.ground])
    else:
        chosen = (prediction.ground.argmax(axis=0) == np.arange(len(prediction.ground))[:, None, None]) * fade
        votes = _by_disc(chosen, radius) if rule.method == "majority" else _by_superpixel(chosen, image, radius)
    return (votes * (fade / votes.sum(axis=0).clip(1e-6))).round().clip(0, 255).astype(np.uint8)


def _by_disc(chosen: np.ndarray, radius: float) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
    return np.stack([cv2.filter2D(plane, -1, disc) for plane in chosen])


def _by_superpixel(chosen: np.ndarray, image: np.ndarray, radius: float) -> np.ndarray:
    from skimage.segmentation import slic  # slow to import

    small = cv2.resize(image, chosen.shape[:0:-1], interpolation=cv2.INTER_AREA)
    parts = slic(small, int(chosen[0].size / (2 * radius + 1) ** 2), max_num_iter=4)
    return np.stack([np.bincount(parts.ravel(), plane.ravel())[parts] for plane in chosen])
