"""Weights on disk, as safetensors: loading one never runs code."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from hedgemap.errors import InputError
from hedgemap.model.card import FORMAT, METADATA_KEY, read_card
from hedgemap.model.network import Architecture, Segmenter


def save_checkpoint(network: Segmenter, path: Path, credits: list[str]) -> None:
    """Write the weights at half precision, with all that is needed to use and credit them."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    card = {**FORMAT, "architecture": asdict(network.architecture), "credits": credits}
    save_file(tensors, path, {METADATA_KEY: json.dumps(card)})


def load_checkpoint(path: Path) -> Segmenter:
    try:
        with torch.device("meta"):
            network = Segmenter(Architecture(**read_card(path)["architecture"]))
        with safe_open(path, "pt") as weights:
            if "embedding_head.bias" not in weights.keys():  # noqa: SIM118
                # The bundled weights have yet to be trained with this head.
                torch.manual_seed(0)
                network.embedding_head.to_empty(device="cpu").reset_parameters()
            stored = [name for name, values in network.state_dict().items() if values.is_meta]
            network.load_state_dict({name: weights.get_tensor(name) for name in stored}, strict=False, assign=True)
    except (KeyError, TypeError, RuntimeError, SafetensorError):
        raise InputError(f"The weights in {path} do not fit the network that it names. Make the model again.") from None
    return network.float()
