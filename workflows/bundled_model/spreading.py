"""Spreads the labelled samples of cover over the whole of each picture.

The samples are a few pixels in a hundred, too few for the cover network's own convolutions, which began untrained.
A pretrained ResNet learns from them far better, and its answers then teach the cover network.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import default_collate

from hedgemap.classes import UNKNOWN
from hedgemap.model.chips import View
from hedgemap.model.degrading import vary_image
from hedgemap.model.line_inputs import COARSEST_STEP_PIXELS, LineObservation, encode_lines, halved
from hedgemap.model.line_network import LineNetwork
from hedgemap.model.training import Schedule
from places import Place

ROLES = ("field", "lawn", "bare", "water", "paved", "wood", "roof", "shadow")
_SHARES = np.array([4, 2, 1, 2, 3, 3, 3, 3]) / 21
_SIDE_PIXELS, _CHIPS, _SPOT_PIXELS = 96, 16, 12


def with_cover_head(lines: LineNetwork) -> LineNetwork:
    """The line network, which already knows these pictures, made to give a logit of each of `ROLES`."""
    lines.head = nn.Conv2d(lines.head.in_channels, len(ROLES), 1)
    return lines


@dataclass
class SampleBatches:
    """Chips around the samples, with each role in its share however small its shapes are."""

    places: Sequence[tuple[np.ndarray, np.ndarray]]
    """Each picture and its codes of `ROLES`, at 1 m."""
    schedule: Schedule

    def __post_init__(self) -> None:
        self.spots = [
            np.vstack([np.insert(_spots(codes == code), 0, n, axis=1) for n, (_, codes) in enumerate(self.places)])
            for code in range(len(ROLES))
        ]

    def __getitem__(self, step: int) -> list[Tensor]:
        rng, chips = np.random.default_rng([self.schedule.seed, step]), []
        for code in rng.choice(len(ROLES), _CHIPS, p=_SHARES):
            number, *spot = rng.choice(self.spots[code])
            image, codes = self.places[number]
            view = View.around(np.array(spot), codes.shape, _SIDE_PIXELS, rng)
            picture = vary_image(view.cut(image, 0), rng, most_blur=1.6)
            chips.append((*_encoded(picture), view.cut(codes, UNKNOWN, blend=False).astype(np.int64)))
        return default_collate(chips)

    @staticmethod
    def loss(logits: Tensor, codes: Tensor) -> Tensor:
        """Each role counts by the square root of its area, or fields would drown the roads and shadows."""
        pixels = torch.bincount(codes.ravel(), minlength=UNKNOWN)[: len(ROLES)]
        return functional.cross_entropy(logits.float(), codes, (pixels + 200) ** -0.5, ignore_index=UNKNOWN)


def sample_codes(place: Place, sure: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    codes = np.full(place.grid.shape, UNKNOWN, np.uint8)
    for code, role in enumerate(ROLES):
        codes[sure[role]] = code
    codes[~place.seen] = UNKNOWN
    image = halved(halved(place.image))
    # A pixel must be wholly inside a sample.
    quarters = [codes[row::2, column::2][: len(image), : image.shape[1]] for row, column in np.ndindex(2, 2)]
    return image, np.where(np.ptp(quarters, axis=0) == 0, quarters[0], np.uint8(UNKNOWN))


@torch.inference_mode()
def spread(network: LineNetwork, place: Place) -> dict[str, np.ndarray]:
    """The probability of each role, on the place's grid: the mean of the picture's and its half turn's."""
    image = halved(halved(place.image))
    padded = np.pad(image, [*((0, -side % COARSEST_STEP_PIXELS) for side in image.shape[:2]), (0, 0)], "reflect")
    odds = 0
    for turns in (0, 2):
        inputs = default_collate([_encoded(np.rot90(padded, turns).copy())])
        odds += network.eval()(*inputs)[0].softmax(dim=0).rot90(-turns, (1, 2)).numpy() / 2
    planes = odds[:, : len(image), : image.shape[1]]
    return {role: cv2.resize(plane, place.grid.shape[::-1]) for role, plane in zip(ROLES, planes, strict=True)}


def _encoded(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen, nothing = image.any(axis=2), np.full(image.shape[:2], np.nan, np.float32)
    return encode_lines(LineObservation(None, seen, image, seen, nothing, nothing))


def _spots(mask: np.ndarray) -> np.ndarray:
    return np.unique(np.argwhere(mask[::2, ::2]) * 2 // _SPOT_PIXELS, axis=0) * _SPOT_PIXELS + _SPOT_PIXELS // 2
