"""Weights on disk, as safetensors: loading one never runs code."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from hedgemap.model.card import FAMILIAR_TENSOR, FORMAT, METADATA_KEY, Network, misfit, read_card, read_weights
from hedgemap.model.line_network import LineNetwork
from hedgemap.model.network import Architecture, Segmenter


def save_checkpoint(cover: Segmenter, lines: LineNetwork, path: Path, credits: list[str], familiar: np.ndarray) -> None:
    """Write both networks at half precision, with all that is needed to use and credit them."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in (cover.state_dict() | lines.state_dict(prefix=Network.lines)).items()
    }
    tensors[FAMILIAR_TENSOR] = torch.from_numpy(familiar).half()
    card = {**FORMAT, "architecture": asdict(cover.architecture), "credits": credits}
    path.write_bytes(save(tensors, {METADATA_KEY: json.dumps(card)}))


def load_checkpoint(path: Path) -> Segmenter:
    """A model's cover network."""
    return _load(lambda: Segmenter(Architecture(**read_card(path)["architecture"])), path, Network.cover)


def load_line_network(path: Path) -> LineNetwork:
    return _load(LineNetwork, path, Network.lines)


def load_network(path: Path, network: Network) -> Segmenter | LineNetwork:
    return load_checkpoint(path) if network is Network.cover else load_line_network(path)


def _load[Module: nn.Module](build: Callable[[], Module], path: Path, network: Network) -> Module:
    try:
        with torch.device("meta"):
            module = build()
        weights = read_weights(path, network)
        module.load_state_dict({name: torch.from_numpy(weights[name]) for name in module.state_dict()}, assign=True)
    except KeyError, TypeError, RuntimeError:
        raise misfit(path) from None
    return module.float()
