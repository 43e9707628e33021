"""Chooses where the networks run. torch takes seconds to import, so it is asked only if there may be a GPU."""

import os
import platform
import shutil
from importlib.util import find_spec

from hedgemap.errors import HedgemapError, InputError, parameter

CPU = "cpu"
WORKER_GPU = "HEDGEMAP_WORKER_GPU"
"""The environment variable by which a worker is told the number of its CUDA device."""
_GPU_DRIVER_TOOLS = ("nvidia-smi", "rocm-smi")
_GPU_BYTES_PER_WORKER = 3e9


def needs_torch(subject: str) -> None:
    if not find_spec("torch"):
        raise HedgemapError(f'{subject} needs PyTorch. Add it in hedgemap\'s folder with: pip install ".[train]"')


def choose_device(name: str) -> str:
    """The device's name in torch, which `auto` stands for or which is known to work."""
    if name == CPU or (name == "auto" and not _may_have_gpu()):
        return CPU
    needs_torch(parameter("device", name))
    import torch

    if WORKER_GPU in os.environ:
        return f"cuda:{os.environ[WORKER_GPU]}"
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else CPU
    try:
        torch.empty(0, device=name)
    except RuntimeError, AssertionError:
        raise InputError(
            f"{parameter('device', name)} is not available here. Use {parameter('device', CPU)}, or leave it out."
        ) from None
    return name


def gpu_seats(device: str) -> list[int]:
    """The number of a CUDA device for each worker that may use one: in turn, and as many as their memory holds."""
    if not device.startswith("cuda"):
        return []
    import torch

    numbers = range(torch.cuda.device_count()) if device == "cuda" else [torch.device(device).index]
    room = {n: max(int(torch.cuda.get_device_properties(n).total_memory / _GPU_BYTES_PER_WORKER), 1) for n in numbers}
    return [number for turn in range(max(room.values())) for number in numbers if turn < room[number]]


def _may_have_gpu() -> bool:
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return bool(find_spec("torch")) and (is_apple_silicon or any(map(shutil.which, _GPU_DRIVER_TOOLS)))
