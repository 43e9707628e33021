"""Makes the int8 graphs of a model's networks, which `map` uses for just those weights."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from hedgemap.model.card import Network, read_weights
from hedgemap.model.inputs import PLANE_COUNT
from hedgemap.model.onnx_runner import GRAPHS, INPUTS, graph_with_weights, int8_file, onnxruntime

_BETWEEN_CONVOLUTIONS = {"Relu", "Add", "Concat", "Resize", "MaxPool"}


class Feeds(list):
    def get_next(self) -> dict[str, np.ndarray] | None:
        return dict(zip(INPUTS, (values[None] for values in self.pop()), strict=True)) if self else None


def quantise(model: Path, network: Network, chips: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    """The encoded `chips`, of training land, show what range each tensor needs."""
    from onnxruntime import quantization  # only once its telemetry is off

    for old in GRAPHS.glob(f"{network.name}_int8_*"):
        old.unlink()
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = folded = f"{folder}/folded.onnx"
        onnxruntime.InferenceSession(graph_with_weights(model, network), options)
        quantization.quantize_static(
            folded,
            int8_file(read_weights(model, network), network),
            Feeds(chips),
            per_channel=True,
            # With 7 bits, products do not overflow on processors that lack VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=_integer_nodes(onnx.load(folded), network),
        )


def _integer_nodes(model: onnx.ModelProto, network: Network) -> list[str]:
    """Attention, the ViT's running sum, the heads and the cover network's stems gain nothing, and stay in fp32."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {one.name: [side.dim_value for side in one.type.tensor_type.shape.dim] for one in graph.value_info}

    def is_features(name: str) -> bool:
        return len(shape := shapes.get(name, ())) == 4 and not 0 < shape[1] <= PLANE_COUNT

    integer: dict[str, str] = {}
    for node in graph.node:
        if node.op_type == "Conv":
            gains = is_features(node.output[0]) and (network is Network.lines or is_features(node.input[0]))
        else:
            gains = node.op_type in _BETWEEN_CONVOLUTIONS and not integer.keys().isdisjoint(node.input)
        if gains or node.op_type == "Gemm":
            integer[node.output[0]] = node.name
    return list(integer.values())
