import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from hedgemap.errors import InputError
from hedgemap.model.card import BUNDLED_MODEL, METADATA_KEY, Network, read_card
from hedgemap.model.checkpoint import load_line_network, load_network, save_checkpoint
from hedgemap.model.cpu_runner import GRAPHS, Compiled, CpuRunner, graph_with_weights
from hedgemap.model.devices import gpu_seats
from hedgemap.model.inference import load_runner
from hedgemap.model.inputs import PLANE_COUNT
from hedgemap.model.line_inputs import LINE_PLANE_COUNT
from hedgemap.model.network import Architecture, Segmenter
from hedgemap.model.torch_runner import TorchRunner, WithProbabilities

FIRST_RELEASE = Path(__file__).with_name("formats") / "0.1.0"
WITHOUT_TORCH = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name == "torch" else find(name, *more)
from hedgemap.cli import main
main()
"""


def noise(network):
    rng = np.random.default_rng(0)
    image, planes = ((512, 512), (256, 256, PLANE_COUNT)), ((96, 160), (96, 160, LINE_PLANE_COUNT))
    image, planes = image if network is Network.cover else planes
    return rng.integers(256, size=(1, *image, 3), dtype=np.uint8), rng.random((1, *planes), np.float32)


def with_encoder(path, architecture):
    save_checkpoint(Segmenter(architecture), load_line_network(BUNDLED_MODEL), path, [], np.eye(64))
    return path


@pytest.mark.parametrize(
    ("path", "network"),
    [
        (BUNDLED_MODEL, Network.cover),
        (BUNDLED_MODEL, Network.lines),
        (FIRST_RELEASE / "model.safetensors", Network.cover),
    ],
)
def test_each_graph_is_the_network_that_torch_defines(path, network):
    inputs = noise(network)
    with torch.inference_mode():
        expected = WithProbabilities(load_network(path, network))(*map(torch.from_numpy, inputs))
    outputs = Compiled(graph_with_weights(path, network))(inputs)
    for ours, theirs in zip(outputs, expected, strict=True):
        assert theirs.max() > theirs.min()
        assert ours == pytest.approx(theirs.numpy(), abs=1 if network is Network.lines else 1e-3)


@pytest.mark.parametrize("path", [BUNDLED_MODEL, FIRST_RELEASE / "model.safetensors"])
def test_a_window_with_no_imagery_gives_the_same_by_the_short_way(path):
    runner, (image, planes) = CpuRunner(path, Network.cover, "f32"), noise(Network.cover)
    image[:], planes[..., 0] = 115, 0
    short_way = runner(image, planes)[0]
    planes[0, 0, 0, 0] = 1e-30
    assert np.ptp(short_way) > 0.01 and np.abs(short_way - runner(image, planes)[0]).max() < 1e-4


def test_no_graph_reads_another_file(tmp_path, monkeypatch):
    monkeypatch.setattr("hedgemap.model.cpu_runner.GRAPHS", tmp_path)
    for network in Network:
        shutil.copy(GRAPHS / f"{network.name}.onnx", tmp_path)
        assert np.ptp(CpuRunner(BUNDLED_MODEL, network)(*noise(network))[0]) > 0


def test_the_runtime_is_loaded_without_its_telemetry():
    script = "import sys, hedgemap.model.cpu_runner; print(*(name for name in sys.modules if 'openvino' in name))"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "openvino" in loaded and "telemetry" not in loaded and "ovc" not in loaded


@pytest.mark.parametrize("fault", ["missing", "shape", "depth"])
def test_weights_that_do_not_fit_are_refused(tmp_path, fault):
    tensors, card = load_file(BUNDLED_MODEL), read_card(BUNDLED_MODEL)
    if fault == "missing":
        del tensors["blocks.2.mlp.fc1.weight"]
    elif fault == "shape":
        tensors["positions"] = tensors["positions"][:, :8].copy()
    else:
        card["architecture"]["depth"] += 1
    save_file(tensors, tmp_path / "a.safetensors", {METADATA_KEY: json.dumps(card)})
    with pytest.raises(InputError, match="do not fit"):
        graph_with_weights(tmp_path / "a.safetensors", Network.cover)


def test_a_model_with_another_encoder_runs_in_torch(tmp_path):
    path = with_encoder(tmp_path / "a.safetensors", Architecture("vit_small_patch16_224", 1))
    runner = load_runner(path, "small", Network.cover, "cpu")
    assert isinstance(runner, TorchRunner)
    assert runner(*noise(Network.cover))[1].sum(axis=1) == pytest.approx(1, abs=1e-3)


def test_mapping_needs_no_torch_and_the_rest_says_how_to_get_it(tmp_path):
    def run(*words):
        command = [sys.executable, "-c", WITHOUT_TORCH, *words, "--imagery", FIRST_RELEASE / "image.tif"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run("map", "-o", "new.gpkg").returncode == 0
    assert run("map", "-o", "old.gpkg", "--model", FIRST_RELEASE / "model.safetensors").returncode == 0
    other = with_encoder(tmp_path / "other.safetensors", Architecture("vit_small_patch16_224", 1))
    for refused in (
        run("train", "--labels", "old.gpkg", "-o", "a.safetensors"),
        run("map", "-o", "a.gpkg", "--device", "cuda"),
        run("map", "-o", "a.gpkg", "--model", other),
    ):
        assert refused.returncode == 1
        assert refused.stderr.splitlines()[-1].endswith('pip install ".[train]"') and "Traceback" not in refused.stderr


def test_gpus_are_shared_out_in_turn_as_far_as_their_memory_goes(monkeypatch):
    sizes = [SimpleNamespace(total_memory=gigabytes * 10**9) for gigabytes in (10, 2, 6)]
    monkeypatch.setattr("torch.cuda.device_count", lambda: len(sizes))
    monkeypatch.setattr("torch.cuda.get_device_properties", sizes.__getitem__)
    assert gpu_seats("cuda") == [0, 1, 2, 0, 2, 0]
    assert gpu_seats("cuda:2") == [2, 2]
    assert gpu_seats("cpu") == []
