"""Runs a network on the CPU, in ONNX Runtime. A model's file gives only weights: every graph is hedgemap's own.

`graphs` holds each network as torch exported it, without its weights.
"""

import os
from pathlib import Path
from threading import Lock

import numpy as np

from hedgemap.model.card import DEFAULT_ENCODER, Network, misfit, read_card, read_weights
from hedgemap.model.inputs import SEEN_PLANE

# Or it reports on its use to its maker, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

GRAPHS = Path(__file__).with_name("graphs")
INPUTS = ("image", "planes")
TOKENS = "tokens_after_{depth}"
"""In the cover network's graph, which has every block of the ViT."""
FULL_DEPTH = 12


class OnnxRunner:
    """Threads may share it."""

    batch_size = 1

    def __init__(self, path: Path, network: Network) -> None:
        self._graph = graph_with_weights(path, network)
        self._is_cover = network is Network.cover
        self._sessions: dict[bool, onnxruntime.InferenceSession] = {}
        self._opening = Lock()

    def __call__(self, image: np.ndarray, planes: np.ndarray) -> list[np.ndarray]:
        # With no imagery every window is the same grey, and what follows from that is worked out once.
        is_blank = self._is_cover and not planes[..., SEEN_PLANE].any()
        with self._opening:
            if is_blank not in self._sessions:
                self._sessions[is_blank] = open_session(_with_image(self._graph, image) if is_blank else self._graph)
        session, given = self._sessions[is_blank], dict(zip(INPUTS, (image, planes), strict=True))
        return session.run(None, {one.name: given[one.name] for one in session.get_inputs()})


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    """On one core, since the engine shares out the work."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def can_run(path: Path, network: Network) -> bool:
    return network is Network.lines or read_card(path)["architecture"]["encoder"] == DEFAULT_ENCODER


def graph_with_weights(path: Path, network: Network) -> bytes:
    """A whole ONNX model."""
    import onnx.utils  # slow to import

    model, weights = onnx.load(GRAPHS / f"{network.name}.onnx"), read_weights(path, network)
    if network is Network.cover:
        depth = min(read_card(path)["architecture"]["depth"], FULL_DEPTH)
        last, wanted = TOKENS.format(depth=FULL_DEPTH), TOKENS.format(depth=depth)
        for node in model.graph.node:
            node.input[:] = [wanted if name == last else name for name in node.input]
    outputs = [one.name for one in model.graph.output]
    model = onnx.utils.Extractor(model).extract_model([one.name for one in model.graph.input], outputs)
    used = {name for node in model.graph.node for name in node.input}
    for one in (one for one in model.graph.input[len(INPUTS) :] if one.name in used):
        shape = tuple(side.dim_value for side in one.type.tensor_type.shape.dim)
        if one.name not in weights or weights[one.name].shape != shape:
            raise misfit(path)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights[one.name].astype(np.float32), one.name))
    del model.graph.input[len(INPUTS) :]
    return model.SerializeToString()


def _with_image(graph: bytes, image: np.ndarray) -> bytes:
    import onnx  # slow to import

    model = onnx.load_from_string(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(image, model.graph.input.pop(0).name))
    return model.SerializeToString()
