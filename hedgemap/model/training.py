"""Fits the network to weighted groups of examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from segmentation_models_pytorch.losses import DiceLoss, SoftBCEWithLogitsLoss, SoftCrossEntropyLoss
from torch import Tensor, nn

from hedgemap.classes import UNKNOWN
from hedgemap.model.chips import Example, cut_chip
from hedgemap.model.inputs import WINDOW_CELLS
from hedgemap.model.network import Segmenter

Mixture = Sequence[tuple[float, Sequence[Example]]]
"""Groups of examples, each with its share of the chips."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 2e-3
    pretrained_share: float = 0.12
    """The pretrained ViT's share of the learning rate."""
    windows_per_step: int = 4
    seed: int = 0


def fit(network: Segmenter, mixture: Mixture, schedule: Schedule, device: str = "cpu") -> Iterator[float]:
    """Train in place, yielding each step's loss."""
    rng = np.random.default_rng(schedule.seed)
    torch.manual_seed(schedule.seed)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pretrained = {*network.blocks.parameters(), *network.patches.parameters(), network.positions}
    rates = [schedule.learning_rate * schedule.pretrained_share, schedule.learning_rate]
    groups = [{"params": [p for p in network.parameters() if (p in pretrained) == kept]} for kept in (True, False)]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    pace = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rates, schedule.steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for step in range(schedule.steps):
        # Quarter windows give more variety for the same work. Whole ones are too few for batch statistics.
        settling = step > 0.8 * schedule.steps
        whole = step % (2 if settling else 6) == 1
        network.train()
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1 if step < 100 else 0.01
                module.train(not settling and not (whole and step > 200))
        side, count = (WINDOW_CELLS, 1) if whole else (WINDOW_CELLS // 2, 4)
        batch = _batch(mixture, side, count * schedule.windows_per_step, rng)
        image, planes, cover, ground = (tensor.to(device) for tensor in batch)
        above_logits, ground_logits = network(image, planes)
        loss = _loss(above_logits, ground_logits, cover.permute(0, 3, 1, 2), ground)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        pace.step()
        yield loss.item()


def _batch(mixture: Mixture, side: int, count: int, rng: Generator) -> list[Tensor]:
    """Chips from every group in about its share, and from its examples by area."""
    shares = np.cumsum([share for share, _ in mixture])
    chips = []
    for group in np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1]):
        examples = mixture[group][1]
        areas = np.array([example.ground.size for example in examples])
        chips.append(cut_chip(examples[rng.choice(len(examples), p=areas / areas.sum())], side, rng))
    return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*chips, strict=True)]


def _loss(above_logits: Tensor, ground_logits: Tensor, cover: Tensor, ground: Tensor) -> Tensor:
    """Every term is masked where its label is unknown. Dice keeps rare, thin classes from being ignored."""
    above_logits, cover = above_logits.contiguous(), cover.contiguous()
    # Hedges are nearly all edge, so edges count for more than the insides of woods and fields.
    woody = cover[:, :1].clamp(min=0)
    nearby = nn.functional.avg_pool2d(woody, 7, 1, 3)
    weight = 1 + 3 * (woody - nearby).abs()
    return (
        4 * SoftBCEWithLogitsLoss(weight, ignore_index=-1)(above_logits, cover)
        + 0.6 * DiceLoss("multilabel", ignore_index=-1, smooth=20)(above_logits, cover)
        + 0.6 * SoftCrossEntropyLoss(smooth_factor=0.02, ignore_index=UNKNOWN)(ground_logits, ground)
    )
