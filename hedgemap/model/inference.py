"""Runs the networks. The cover network's windows overlap, and fade into each other so that their edges never show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Protocol

import numpy as np

from hedgemap.classes import ABOVE_GROUND, Ground
from hedgemap.model.card import Network, has_graph
from hedgemap.model.devices import CPU, choose_device, needs_torch
from hedgemap.model.directions import unit_vectors
from hedgemap.model.inputs import (
    EMBEDDING_SIZE,
    GROUND_STEP,
    OVERLAP_PIXELS,
    PATCH_PIXELS,
    STRIDE_PIXELS,
    WINDOW_PIXELS,
    Observation,
    Prediction,
    encode,
)
from hedgemap.model.line_inputs import LineObservation, encode_lines

_OUTPUTS = ((len(ABOVE_GROUND), 1), (len(Ground), GROUND_STEP), (EMBEDDING_SIZE, PATCH_PIXELS))
"""The channels of each, and how many times coarser it is than the run's pixels."""
_LOADING = Lock()


class Runner(Protocol):
    """A network that is ready on one device."""

    batch_size: int

    def __call__(self, image: np.ndarray, planes: np.ndarray) -> list[np.ndarray]:
        """From a batch of encoded inputs to its probabilities, with channels first."""

    def release_memory(self) -> None:
        """Give back the room in which it worked for this thread."""


_LOADED: dict[Network, tuple[tuple[Path, str, str], Runner]] = {}


@dataclass(frozen=True)
class LinePredictor:
    run: Runner

    def __call__(self, observation: LineObservation) -> np.ndarray:
        """The probability of each `LineClass`, as bytes with channels first."""
        image, planes = encode_lines(observation)
        return self.run(image[None], planes[None])[0][0]


@dataclass(frozen=True)
class Predictor:
    run: Runner

    def __call__(self, observation: Observation) -> Prediction:
        """The observation must be whole strides plus one overlap across.

        Probabilities for neighbouring observations add up, where they overlap, to those for the two together.
        """
        rows, columns = observation.seen.shape
        totals = [np.zeros((channels, rows // step, columns // step), np.float32) for channels, step in _OUTPUTS]
        corners = list(_windows_with_data(observation))
        for start in range(0, len(corners), self.run.batch_size):
            batch = corners[start : start + self.run.batch_size]
            encoded = [encode(observation.window(*corner)) for corner in batch]
            outputs = self.run(*(np.stack(arrays) for arrays in zip(*encoded, strict=True)))
            for total, results, (_, step) in zip(totals, outputs, _OUTPUTS, strict=True):
                for (row, column), window in zip(batch, results, strict=True):
                    side = WINDOW_PIXELS // step
                    # Rounded window by window, the sum is the same however the windows are shared among blocks.
                    total[:, row // step :, column // step :][:, :side, :side] += np.rint(window * _fade(step))
        above, ground = (np.minimum(total, 255, out=total).astype(np.uint8) for total in totals[:2])
        return Prediction(above, ground, unit_vectors(totals[2].transpose(1, 2, 0)))


def load_runner(path: Path, digest: str, network: Network, device: str) -> Runner:
    """Loaded once in each process. The digest tells a file from a later one of the same name."""
    with _LOADING:
        if network not in _LOADED or _LOADED[network][0] != (path, digest, device):
            _LOADED[network] = (path, digest, device), _runner(path, network, device)
        return _LOADED[network][1]


def release_memory() -> None:
    """For the stage after the networks. Their features are most of a worker's memory, and slow to ask for anew."""
    with _LOADING:
        for _, runner in _LOADED.values():
            runner.release_memory()


def _runner(path: Path, network: Network, device: str) -> Runner:
    # Chosen here, since a worker may have a GPU that the client lacks.
    device = choose_device(device)
    if device == CPU and has_graph(path, network):
        from hedgemap.model.cpu_runner import CpuRunner

        return CpuRunner(path, network)
    needs_torch(f"{path.name} has an encoder of its own, which")
    from hedgemap.model.checkpoint import load_network
    from hedgemap.model.torch_runner import TorchRunner

    return TorchRunner(load_network(path, network), device)


def _windows_with_data(observation: Observation) -> Iterator[tuple[int, int]]:
    surveyed = observation.seen | np.isfinite(observation.height)
    for row in range(0, surveyed.shape[0] - OVERLAP_PIXELS, STRIDE_PIXELS):
        for column in range(0, surveyed.shape[1] - OVERLAP_PIXELS, STRIDE_PIXELS):
            if surveyed[row : row + WINDOW_PIXELS, column : column + WINDOW_PIXELS].any():
                yield row, column


@lru_cache
def _fade(step: int) -> np.ndarray:
    """A window's weights. With those of its neighbours they come to 255 everywhere."""
    place = (np.arange(WINDOW_PIXELS // step, dtype=np.float32) + 0.5) * step
    inward = np.minimum(np.minimum(place, WINDOW_PIXELS - place) / OVERLAP_PIXELS, 1)
    weight = np.sin(inward * np.pi / 2) ** 2
    return 255 * weight[:, None] * weight
