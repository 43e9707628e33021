"""Weights on disk, as safetensors: loading one never runs code."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hedgemap.errors import InputError
from hedgemap.model.card import FAMILIAR_TENSOR, FORMAT, METADATA_KEY, read_card
from hedgemap.model.network import Architecture, Segmenter


def save_checkpoint(network: Segmenter, path: Path, credits: list[str], familiar: np.ndarray) -> None:
    """Write the weights at half precision, with all that is needed to use and credit them."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    tensors[FAMILIAR_TENSOR] = torch.from_numpy(familiar).half()
    card = {**FORMAT, "architecture": asdict(network.architecture), "credits": credits}
    path.write_bytes(save(tensors, {METADATA_KEY: json.dumps(card)}))


def load_checkpoint(path: Path) -> Segmenter:
    try:
        with torch.device("meta"):
            network = Segmenter(Architecture(**read_card(path)["architecture"]))
        with safe_open(path, "pt") as weights:
            network.load_state_dict({name: weights.get_tensor(name) for name in network.state_dict()}, assign=True)
    except (KeyError, TypeError, RuntimeError, SafetensorError):
        raise InputError(f"The weights in {path} do not fit the network that it names. Make the model again.") from None
    return network.float()
