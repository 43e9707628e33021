"""What the network sees and says. Scaling is fixed, so a pixel's inputs never depend on the rest of its tile."""

from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap.land import PIXEL_M

IMAGE_SCALE = 2
"""How many times finer the image is than the run's pixels."""
GROUND_STEP = 2
"""How many times coarser the ground head is than the run's pixels."""
WINDOW_PIXELS = 256
OVERLAP_PIXELS = 32
STRIDE_PIXELS = WINDOW_PIXELS - OVERLAP_PIXELS
PATCH_PIXELS = 16
"""Pixels along one side of a ViT token."""
PATCH_M = PATCH_PIXELS * PIXEL_M
EMBEDDING_SIZE = 64
PLANE_COUNT, SEEN_PLANE = 8, 0
RELIEF_REACH_PIXELS = 12
HALO_M = RELIEF_REACH_PIXELS * PIXEL_M

MID_GREY = 115


@dataclass(frozen=True)
class Observation:
    """One place as the sources saw it. Heights are in metres, and NaN where they were not measured."""

    image: np.ndarray
    """Rows × columns × RGB bytes, `IMAGE_SCALE` times finer than the other arrays."""
    seen: np.ndarray
    """True where the image has data."""
    height: np.ndarray
    relief: np.ndarray

    def window(self, row: int, column: int) -> Observation:
        def cut(array: np.ndarray, scale: int = 1) -> np.ndarray:
            return array[row * scale :, column * scale :][: WINDOW_PIXELS * scale, : WINDOW_PIXELS * scale]

        return Observation(cut(self.image, IMAGE_SCALE), cut(self.seen), cut(self.height), cut(self.relief))


@dataclass(frozen=True)
class Prediction:
    """Probabilities are bytes with channels first, and fade out over the outer overlap."""

    above: np.ndarray
    ground: np.ndarray
    embedding: np.ndarray
    """A unit vector for each patch, channels last."""

    @property
    def fade(self) -> np.ndarray:
        """What certainty comes to at each pixel of the ground."""
        return self.ground.sum(axis=0, dtype=np.float32)


def at_patches(pixels: np.ndarray) -> np.ndarray:
    """The pixel in the middle of each patch."""
    return pixels[PATCH_PIXELS // 2 :: PATCH_PIXELS, PATCH_PIXELS // 2 :: PATCH_PIXELS]


def fine_relief(terrain: np.ndarray) -> np.ndarray:
    """Terrain above its surroundings, where a bank or wall that was classed as ground still shows."""
    size = 2 * RELIEF_REACH_PIXELS + 1
    return terrain - cv2.GaussianBlur(terrain, (size, size), RELIEF_REACH_PIXELS / 2.5)


def encode(observation: Observation) -> tuple[np.ndarray, np.ndarray]:
    """The image with its holes greyed, and the height and validity planes, both with channels last."""
    image = observation.image
    if not observation.seen.all():
        seen = cv2.resize(observation.seen.view(np.uint8), image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        image = cv2.copyTo(image, seen, np.full_like(image, MID_GREY))
    planes = [observation.seen, *height_planes(observation.height, observation.relief)]
    return image, cv2.merge([plane.astype(np.float32, copy=False) for plane in planes])


def height_planes(height_m: np.ndarray, relief_m: np.ndarray) -> list[np.ndarray]:
    """Where there are heights and relief; the height on two scales; its bend and roughness; and the relief."""
    height = np.fmin(np.fmax(height_m, 0), 60)
    # Roofs are flat or evenly pitched and crowns are not; the logarithm of the height would hide that.
    bend = height - cv2.blur(height, (3, 3))
    has_relief = np.isfinite(relief_m)
    return [
        np.isfinite(height_m),
        has_relief,
        cv2.log(height + 1) * 0.6,
        np.minimum(height, 3) * 0.6,
        2 * bend / (np.abs(bend) + 0.3),
        cv2.log(cv2.blur(np.abs(bend), (3, 3)) * 50 + 1) * 0.5,
        np.where(has_relief, relief_m.clip(-1, 1) * 3, 0),
    ]
