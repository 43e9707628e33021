"""Exports the networks, without their weights, to ONNX:  python workflows/bundled_model/export.py

Run it whenever a network's definition changes. It needs onnx and onnxscript.
"""

import onnx
import torch
from onnxscript.optimizer import optimize

from hedgemap.model.card import Network
from hedgemap.model.cpu_runner import FULL_DEPTH, GRAPHS, INPUTS, TOKENS
from hedgemap.model.inputs import IMAGE_SCALE, PLANE_COUNT, WINDOW_PIXELS
from hedgemap.model.line_inputs import COARSEST_STEP_PIXELS, LINE_PLANE_COUNT
from hedgemap.model.line_network import LineNetwork
from hedgemap.model.network import Architecture, Segmenter
from hedgemap.model.torch_runner import WithProbabilities


def exported(network: Segmenter | LineNetwork, scale: int, planes: int, **options: object) -> onnx.ModelProto:
    """Its weights become inputs, under the names that they have in a model's file."""
    image = torch.zeros(1, scale * WINDOW_PIXELS, scale * WINDOW_PIXELS, 3, dtype=torch.uint8)
    example = image, torch.zeros(1, WINDOW_PIXELS, WINDOW_PIXELS, planes)
    module = WithProbabilities(network).eval()
    # Optimised while it has weights, it would fold them into each other.
    model = torch.onnx.export(
        module, example, input_names=INPUTS, opset_version=20, optimize=False, **options
    ).model_proto
    graph = model.graph
    for weight in [one for one in graph.initializer if one.name.startswith("network.")]:
        graph.initializer.remove(weight)
        graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    rename(graph, {one.name: one.name.removeprefix("network.") for one in graph.input})
    return optimize(model)


def rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
    for value in graph.input:
        value.name = names.get(value.name, value.name)


def name_tokens(graph: onnx.GraphProto) -> None:
    """A block's output is what the next layer norm reads, so that a shallower network can skip the later blocks."""
    normed = {node.input[1]: node.input[0] for node in graph.node if node.op_type == "LayerNormalization"}
    norms = [*(f"blocks.{depth}.norm1.weight" for depth in range(1, FULL_DEPTH)), "norm.weight"]
    rename(graph, {normed[norm]: TOKENS.format(depth=depth) for depth, norm in enumerate(norms, start=1)})


def save(model: onnx.ModelProto, network: Network) -> None:
    """Without the exporter's notes, which hold this machine's paths."""
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    onnx.save(model, GRAPHS / f"{network.name}.onnx")


if __name__ == "__main__":
    cover = exported(Segmenter(Architecture(depth=FULL_DEPTH)), IMAGE_SCALE, PLANE_COUNT)
    name_tokens(cover.graph)
    save(cover, Network.cover)
    sides = {axis: COARSEST_STEP_PIXELS * torch.export.Dim(name) for axis, name in ((1, "rows"), (2, "columns"))}
    save(exported(LineNetwork(), 1, LINE_PLANE_COUNT, dynamic_shapes=(sides, sides)), Network.lines)
