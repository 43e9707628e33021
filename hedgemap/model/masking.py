"""Masked pre-training (He et al. 2022): most patches of a chip are hidden, and the encoder learns to restore them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hedgemap.model.inputs import GROUND_STEP, IMAGE_SCALE, MID_GREY, PATCH_PIXELS
from hedgemap.model.network import Segmenter
from hedgemap.model.training import CoverBatches

HIDDEN_SHARE = 0.75
_SEEN, _MEASURED, _LOG_HEIGHT = 0, 1, 3
"""Among the planes of `inputs.encode`."""
_RESTORED, _SIDE = 4, PATCH_PIXELS // GROUND_STEP
"""Red, green, blue and height are restored at 1 m."""


class MaskedChips(NamedTuple):
    image: Tensor
    planes: Tensor
    hidden: Tensor
    """What is to be restored, with channels first."""
    counted: Tensor
    """1 where that was both surveyed and hidden."""


class Restorer(nn.Module):
    """A cover network, with a head on its ViT that is thrown away afterwards."""

    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.encoder = network
        self.head = nn.Conv2d(network.positions.shape[-1], _RESTORED * _SIDE**2, 1)
        # A random head would scramble the encoder before it had learnt anything itself.
        for values in self.head.parameters():
            nn.init.zeros_(values)

    def forward(self, image: Tensor, planes: Tensor) -> Tensor:
        tokens: list[Tensor] = []
        with self.encoder.from_tokens.register_forward_pre_hook(lambda _, inputs: tokens.extend(inputs)):
            self.encoder(image, planes)
        return functional.pixel_shuffle(self.head(tokens[0]), _SIDE)


def restoration_loss(restored: Tensor, hidden: Tensor, counted: Tensor) -> Tensor:
    return ((restored.float() - hidden).abs() * counted).sum() / counted.sum().clamp(min=1)


@dataclass
class MaskedBatches(CoverBatches):
    """The cover network's chips. A hidden patch looks as a hole in the survey does."""

    loss = staticmethod(restoration_loss)  # type: ignore[assignment]

    def __getitem__(self, step: int) -> MaskedChips:  # type: ignore[override]
        image, planes = map(torch.as_tensor, super().__getitem__(step)[:2])
        count, side = len(planes), planes.shape[1] // PATCH_PIXELS
        chance = torch.Generator().manual_seed(self.schedule.seed * self.schedule.steps + step)
        is_hidden = torch.rand(count, side, side, 1, generator=chance) < HIDDEN_SHARE

        def spread(pixels: int) -> Tensor:
            return is_hidden.repeat_interleave(pixels, 1).repeat_interleave(pixels, 2)

        colour = functional.avg_pool2d(image.permute(0, 3, 1, 2) / 127.5 - 1, IMAGE_SCALE * GROUND_STEP)
        coarse = functional.avg_pool2d(planes.permute(0, 3, 1, 2), GROUND_STEP)
        surveyed = coarse[:, [_SEEN, _SEEN, _SEEN, _MEASURED]] == 1
        return MaskedChips(
            image.masked_fill(spread(PATCH_PIXELS * IMAGE_SCALE), MID_GREY),
            planes.masked_fill(spread(PATCH_PIXELS), 0),
            torch.cat([colour, coarse[:, [_LOG_HEIGHT]]], dim=1),
            (surveyed & spread(_SIDE).permute(0, 3, 1, 2)).float(),
        )
