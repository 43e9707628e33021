"""Fits a network to weighted pools of examples, in a way that can be stopped and resumed."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save_file
from torch import nn
from torch.utils.data import default_collate

from hedgemap.model.chips import TrainingChip, cut_chip
from hedgemap.model.devices import choose_device
from hedgemap.model.examples import Pool
from hedgemap.model.inputs import WINDOW_PIXELS
from hedgemap.model.line_chips import LineChip, LinePool, cut_line_chip
from hedgemap.model.losses import line_loss, total_loss
from hedgemap.model.torch_runner import fastest_dtype

Mixture = Sequence[tuple[float, Pool]]
"""Pools of examples, each with its share of the chips."""
LineMixture = Sequence[tuple[float, LinePool]]
_PRETRAINED = ("blocks.", "patches.", "positions", "encoder.")
_MOST_CUTTING_THREADS = 4


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 2e-3
    pretrained_share: float = 0.12
    """The pretrained encoder's share of the learning rate."""
    settle_after: float = 0.8
    """The share of the steps after which batch statistics are frozen."""
    windows_per_step: int = 4
    seed: int = 0

    def pace(self, step: int) -> float:
        """The share of the learning rate: a short rise, then a straight fall."""
        return min((step + 1) / (0.05 * self.steps + 1), 1 - step / self.steps)

    def chips(self, step: int) -> tuple[int, int]:
        """Their side and number. Quarters of a window give more variety, but a network must also know whole ones."""
        is_whole = step % (2 if step > 0.8 * self.steps else 5) == 1
        return (WINDOW_PIXELS, self.windows_per_step) if is_whole else (WINDOW_PIXELS // 2, 4 * self.windows_per_step)


class Trainer:
    """Trains a network in place. Each step depends only on the seed, its number and the steps before."""

    def __init__(self, network: nn.Module, batches: CoverBatches | LineBatches, device: str = "auto") -> None:
        self.device, self.batches = torch.device(choose_device(device)), batches
        self.schedule = schedule = batches.schedule
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = 0
        named = list(network.named_parameters())
        groups = [
            {"params": [values for name, values in named if name.startswith(_PRETRAINED) == kept], "share": share}
            for kept, share in ((True, schedule.pretrained_share), (False, 1))
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding the loss after each."""
        dtype = fastest_dtype(self.device)
        scaler = torch.GradScaler(self.device.type, enabled=dtype == torch.float16)
        for batch in self._remaining_batches():
            image, planes, *labels = (tensor.to(self.device) for tensor in batch)
            self._prepare(len(image))
            with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
                outputs = self.network(image, planes)
            loss = self.batches.loss(outputs, *labels)
            self.optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            scaler.step(self.optimiser)
            scaler.update()
            self.step += 1
            yield loss.item()

    def _remaining_batches(self) -> Iterator[tuple]:
        """Cut ahead by threads. Processes would each need a copy of the land, and a guard in the user's script."""
        threads = 1 if self.device.type == "cpu" else min(os.cpu_count() or 1, _MOST_CUTTING_THREADS)
        steps = range(self.step, self.schedule.steps)
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(self.batches.__getitem__, steps, buffersize=threads)

    def _prepare(self, chips: int) -> None:
        schedule, step = self.schedule, self.step
        torch.manual_seed(schedule.seed * schedule.steps + step)
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.learning_rate * group["share"] * schedule.pace(step)
        self.network.train()
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1 if step < 100 else 0.01
                # Whole windows are too few for batch statistics.
                few = chips < 8 and step > 200
                module.train(step < schedule.settle_after * schedule.steps and not few)

    def save(self, path: Path) -> None:
        """Keep all that `resume` needs."""
        tensors = {"step": torch.tensor(self.step), **{f"network.{k}": v for k, v in self.network.state_dict().items()}}
        for name, values in self.network.named_parameters():
            tensors |= {f"{name}:{kind}": moment for kind, moment in self.optimiser.state[values].items()}
        partial = path.with_suffix(".partial")
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, partial)
        partial.replace(path)

    def resume(self, path: Path) -> None:
        # Not mapped, since Windows cannot replace a file that is.
        tensors = {name: tensor.to(self.device) for name, tensor in load(path.read_bytes()).items()}
        self.step = int(tensors["step"])
        self.network.load_state_dict({name: tensors[f"network.{name}"] for name in self.network.state_dict()})
        for name, values in self.network.named_parameters():
            if f"{name}:step" in tensors:
                # The fused optimiser needs each moment laid out in memory like its weights.
                moments = {k: torch.empty_like(values).copy_(tensors[f"{name}:{k}"]) for k in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[values] = {"step": tensors[f"{name}:step"], **moments}


@dataclass
class CoverBatches:
    """What the cover network is shown at each step."""

    mixture: Mixture
    schedule: Schedule
    loss = staticmethod(total_loss)

    def __getitem__(self, step: int) -> TrainingChip:
        rng = np.random.default_rng([self.schedule.seed, step])
        side, count = self.schedule.chips(step)
        return default_collate([cut_chip(pool, side, rng) for pool in _in_shares(self.mixture, count, rng)])


@dataclass
class LineBatches:
    """What the line network is shown at each step."""

    mixture: LineMixture
    schedule: Schedule
    loss = staticmethod(line_loss)

    def __getitem__(self, step: int) -> LineChip:
        rng = np.random.default_rng([self.schedule.seed, step])
        side, count = self.schedule.chips(step)
        return default_collate([cut_line_chip(pool, side, rng) for pool in _in_shares(self.mixture, count, rng)])


def _in_shares[T](mixture: Sequence[tuple[float, T]], count: int, rng: np.random.Generator) -> list[T]:
    """A pool for each chip, with every pool in about its share."""
    shares = np.cumsum([share for share, _ in mixture])
    chosen = np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1])
    return [mixture[number][1] for number in chosen]
