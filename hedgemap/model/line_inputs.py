"""What the line network sees and says. It works at 1 m, on whatever sources a run has."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from hedgemap.model.inputs import height_planes

COARSEST_STEP_PIXELS = 16
"""The network's coarsest features are this far apart, so a window's corner and size must be multiples of it."""
LINE_PLANE_COUNT = 13


@dataclass(frozen=True)
class LineObservation:
    """One window at `LINE_PIXEL_M`. Heights are in metres, and NaN where they were not measured."""

    cover: np.ndarray | None
    """Rows × columns × `ABOVE_GROUND` probabilities, as bytes. Only training goes without them."""
    surveyed: np.ndarray
    image: np.ndarray
    """Rows × columns × RGB bytes."""
    seen: np.ndarray
    """True where the image has data."""
    height: np.ndarray
    relief: np.ndarray
    from_masks: bool = False
    """Whether the cover is a user's own, and not the cover network's."""

    def part(self, window: tuple[slice, slice]) -> LineObservation:
        arrays = {name: values[window] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


def halved(values: np.ndarray) -> np.ndarray:
    """From the cover network's pixels to the line network's."""
    return cv2.resize(values, (values.shape[1] // 2, values.shape[0] // 2), interpolation=cv2.INTER_AREA)


def encode_lines(observation: LineObservation) -> tuple[np.ndarray, np.ndarray]:
    """The image with its holes greyed, and all other planes, both with channels last."""
    surveyed = observation.surveyed
    image = cv2.copyTo(observation.image, observation.seen.view(np.uint8), np.full_like(observation.image, 128))
    has_height, has_relief, log_height, low_height, *shapes = height_planes(observation.height, observation.relief)
    cover = np.zeros((*surveyed.shape, 3), np.uint8) if observation.cover is None else observation.cover
    woody, wall, building = (plane * np.float32(2 / 255) for plane in cv2.split(cover))
    planes = [
        # The first three go through the filters that were pretrained on colour.
        *(log_height, low_height, woody),
        *(wall, building, *shapes),
        *(has_height, has_relief, observation.seen),
        surveyed & (observation.cover is not None),
        surveyed & observation.from_masks,
    ]
    return image, cv2.merge([plane.astype(np.float32, copy=False) for plane in planes])
