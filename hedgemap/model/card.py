"""What a checkpoint says about itself, read without importing torch."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from hedgemap.classes import ABOVE_GROUND, ground_codes
from hedgemap.errors import InputError, parameter
from hedgemap.land import PIXEL_M
from hedgemap.model.inputs import IMAGE_SCALE

BUNDLED_MODEL = Path(__file__).with_name("bundled.safetensors")
METADATA_KEY, FAMILIAR_TENSOR = "hedgemap", "familiar"
LEARNER_KEY = "learner"
DEFAULT_ENCODER = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
FORMAT = {
    "format_version": 1,
    "above_ground": list(ABOVE_GROUND),
    "ground": list(ground_codes()),
    "inputs": ["rgb", "height", "relief"],
    "cell_m": PIXEL_M,
    "image_pixel_m": PIXEL_M / IMAGE_SCALE,
}


class Network(StrEnum):
    """A model's networks, by what the names of their tensors begin with."""

    cover = ""
    lines = "lines."


def read_card(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as weights:
            card = json.loads((weights.metadata() or {})[METADATA_KEY])
        later = card["format_version"] > FORMAT["format_version"]
    except FileNotFoundError:
        raise InputError(
            f"The model {path} does not exist. Check the path, or leave {parameter('model')} out."
        ) from None
    except SafetensorError, OSError, KeyError, TypeError, ValueError:
        raise InputError(
            f"{path} is not a hedgemap model. Give {parameter('model')} a .safetensors file made by hedgemap."
        ) from None
    if later:
        raise InputError(f"{path} was made by a later hedgemap. Upgrade hedgemap to use it.")
    if differing := [key for key, value in FORMAT.items() if card.get(key) != value]:
        raise InputError(f"{path} has another {differing[0]} than hedgemap's networks use. Make the model again.")
    match card.get("architecture"):
        case {"encoder": str(), "depth": int(depth)} if depth > 0:
            return card
    raise misfit(path)


def has_graph(path: Path, network: Network) -> bool:
    """Whether it can run without torch."""
    return network is Network.lines or read_card(path)["architecture"]["encoder"] == DEFAULT_ENCODER


def misfit(path: Path) -> InputError:
    return InputError(f"The weights in {path} do not fit the network that it names. Make the model again.")


def read_weights(path: Path, network: Network) -> dict[str, np.ndarray]:
    """By their names in the network."""
    others = (Network.lines, FAMILIAR_TENSOR, LEARNER_KEY) if network is Network.cover else ()
    try:
        with safe_open(line_network_file(path) if network is Network.lines else path, "numpy") as tensors:
            names = [name for name in tensors.keys() if name.startswith(network) and not name.startswith(others)]  # noqa: SIM118
            return {name.removeprefix(network): tensors.get_tensor(name) for name in names}
    except TypeError, SafetensorError:
        raise misfit(path) from None


def read_familiar(path: Path) -> np.ndarray:
    """Unit vectors that stand for the embeddings of the land that it was trained on."""
    with safe_open(path, "numpy") as tensors:
        return tensors.get_tensor(FAMILIAR_TENSOR).astype(np.float32)


def line_network_file(path: Path) -> Path:
    """The model itself or, if it has no line network of its own, the bundled one."""
    with safe_open(path, "numpy") as tensors:
        return path if any(name.startswith(Network.lines) for name in tensors.keys()) else BUNDLED_MODEL  # noqa: SIM118


def save_with_more(source: Path, path: Path, facts: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
    """Copy a checkpoint, adding to its card and its tensors."""
    path.write_bytes(save(load_file(source) | tensors, {METADATA_KEY: json.dumps(read_card(source) | facts)}))
