"""Runs a network on the CPU, in OpenVINO. A model's file gives only weights: every graph is hedgemap's own.

`graphs` holds each network as torch exported it to ONNX, without its weights.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from threading import local

import numpy as np

from hedgemap.model.card import Network, misfit, read_card, read_weights
from hedgemap.model.inputs import SEEN_PLANE

# OpenVINO's converter reports to its maker as soon as it is imported. Running a graph does not need it.
sys.modules.setdefault(_CONVERTER := "openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]

GRAPHS = Path(__file__).with_name("graphs")
INPUTS = ("image", "planes")
TOKENS = "tokens_after_{depth}"
"""In the cover network's graph, which has every block of the ViT."""
FULL_DEPTH = 12
_CORE = openvino.Core()
FASTEST_PRECISION = "bf16" if "BF16" in _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"


class Compiled:
    """A graph that is ready for one thread. It takes one core, since the engine shares out the work."""

    def __init__(self, graph: openvino.Model | Path, precision: str = "f32") -> None:
        settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self._model = _CORE.compile_model(graph, "CPU", settings)

    def __call__(self, inputs: Sequence[np.ndarray] | dict[str, np.ndarray]) -> list[np.ndarray]:
        return list(self._model(inputs, share_inputs=True).values())

    def release_memory(self) -> None:
        self._model.release_memory()


class CpuRunner:
    """Threads may share it."""

    batch_size = 1

    def __init__(self, path: Path, network: Network, precision: str = FASTEST_PRECISION) -> None:
        self._graph = graph_with_weights(path, network)
        self._is_cover = network is Network.cover
        self._precision = precision
        self._by_thread = local()

    def __call__(self, image: np.ndarray, planes: np.ndarray) -> list[np.ndarray]:
        # With no imagery every window is the same grey, and what follows from that is worked out once.
        is_blank = self._is_cover and not planes[..., SEEN_PLANE].any()
        compiled, name = vars(self._by_thread), "blank" if is_blank else "whole"
        if name not in compiled:
            graph = _given(self._graph.clone(), {"image": image}) if is_blank else self._graph
            compiled[name] = Compiled(graph, self._precision)
        return compiled[name]([planes] if is_blank else [image, planes])

    def release_memory(self) -> None:
        for compiled in vars(self._by_thread).values():
            compiled.release_memory()


def graph_with_weights(path: Path, network: Network) -> openvino.Model:
    graph, weights = _CORE.read_model(GRAPHS / f"{network.name}.onnx"), read_weights(path, network)
    if network is Network.cover:
        depth = min(read_card(path)["architecture"]["depth"], FULL_DEPTH)
        named = {name: one for node in graph.get_ops() for one in node.outputs() for name in one.names}
        last, wanted = (named[TOKENS.format(depth=blocks)] for blocks in (FULL_DEPTH, depth))
        for reader in last.target_inputs:
            reader.replace_source_output(wanted)
    floats = {name: values.astype(np.float32) for name, values in weights.items() if name not in INPUTS}
    try:
        return _given(graph, floats)
    except RuntimeError:
        raise misfit(path) from None


def _given(graph: openvino.Model, values: dict[str, np.ndarray]) -> openvino.Model:
    """The graph with some inputs fixed. OpenVINO refuses it if a weight that it needs is still open."""
    for one in graph.inputs:
        if one.any_name in values and list(one.shape) == list(values[one.any_name].shape):
            one.replace(openvino.op.Constant(values[one.any_name]).output(0))
    still_open = [one.node for one in graph.inputs if one.target_inputs and one.names.intersection(INPUTS)]
    return openvino.Model(graph.get_results(), still_open)
