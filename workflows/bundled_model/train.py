"""Trains the bundled model, then a U-Net to compare it with:  python workflows/bundled_model/train.py DATA FOLDER

Each round carries on from the one before, which also labels the unlabelled imagery for it. An interrupted run
resumes. Only data marked for training is read.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_model

from baseline import Baseline
from clouds import cloud_example
from dino import dino_views
from flair import flair_example, repainted, rescanned
from green import boxed_example, patch_reader, self_labelled
from hedgemap.model.checkpoint import load_checkpoint, save_checkpoint
from hedgemap.model.examples import Pool
from hedgemap.model.familiarity import familiar_directions
from hedgemap.model.inference import Predictor
from hedgemap.model.network import Architecture, Segmenter
from hedgemap.model.training import Mixture, Schedule, Trainer
from nispen import nispen_example
from simulated import simulated_example
from textures import RealTextures

CREDITS = [
    "ViT-tiny AugReg weights: Steiner et al. 2021, through timm, Apache-2.0",
    "DINOv2-small, imitated in training: Oquab et al. 2023, Apache-2.0",
    "FLAIR #1: IGN (Garioud et al. 2022), Licence Ouverte 2.0",
    "LiDAR: Digitaal Vlaanderen, DHMV II; Environment Agency, Open Government Licence; IGN; NEON",
    "Orthophotos: swisstopo; ČÚZK, CC BY 4.0; Geobasis NRW, dl-de/zero-2-0; IGN BD ORTHO, Licence Ouverte 2.0",
]
ROUNDS = {
    "first": (range(200), Schedule(4000)),
    "second": (range(200, 500), Schedule(11_000, learning_rate=1.6e-3, seed=1)),
    "bundled": (range(500, 800), Schedule(10_000, learning_rate=1.5e-3, pretrained_share=0.2, seed=2)),
}
"""The simulated scenes and the schedule of each."""
BASELINE = Schedule(250, seed=3)
REPORT_EVERY = 250


def gather(data: Path, folder: Path, scenes: range, teacher: Predictor | None) -> Mixture:
    rng, textures = np.random.default_rng(scenes.start), RealTextures(data)
    zones, pictures = sorted(data.glob("flair/train/*/rgb.tif")), sorted(data.glob("imagery/[cdf]*.tif"))
    views = dino_views(zones + pictures, folder / "dino.npz")
    flair = [flair_example(zone.parent, views[zone]) for zone in zones]
    green = [boxed_example(picture, views[picture]) for picture in pictures]
    if teacher:
        reader = patch_reader(flair + green)
        green = [self_labelled(example, teacher, reader) for example in green]
    clouds = [
        *(cloud_example(data / "oxburgh/points.laz", None, pixel_m) for pixel_m in (0.5, 1)),
        cloud_example(data / "poitou/points.laz", data / "poitou/rgbn.tif", 1),
        *(cloud_example(plot, plot.with_suffix(".tif"), 1, "EPSG:32611") for plot in sorted(data.glob("neon/*.laz"))),
    ]
    shares = [
        (0.33, [simulated_example(number, textures) for number in scenes]),
        (0.32, flair),
        (0.13, [rescanned(repainted(example, rng), rng) for example in flair * 2]),
        (0.09, [nispen_example(data / "nispen")]),
        (0.02, clouds),
        (0.11, green),
    ]
    return [(share, Pool(examples)) for share, examples in shares]


def train(trainer: Trainer, state: Path) -> None:
    if state.exists():
        trainer.resume(state)
    started, losses = time.monotonic(), []
    for loss in trainer.run():
        losses.append(loss)
        if trainer.step % REPORT_EVERY == 0:
            minutes = (time.monotonic() - started) / 60
            print(f"{state.stem} {trainer.step}: {np.mean(losses[-REPORT_EVERY:]):.3f}, {minutes:.0f} min", flush=True)
            trainer.save(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="auto")
    data, folder, device = vars(parser.parse_args()).values()
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    earlier = None
    for name, (scenes, schedule) in ROUNDS.items():
        weights = folder / f"{name}.safetensors"
        if not weights.exists() or name == "bundled":
            mixture = gather(data, folder, scenes, earlier and Predictor(load_checkpoint(earlier), device))
            network = load_checkpoint(earlier) if earlier else Segmenter(Architecture(), pretrained=True)
            train(Trainer(network, mixture, schedule, device), weights.with_suffix(".state"))
            save_checkpoint(network, weights, CREDITS, familiar_directions(network, mixture, 1024))
        earlier = weights
    baseline = Baseline()
    train(Trainer(baseline, mixture, BASELINE, device), folder / "baseline.state")
    save_model(baseline.to(memory_format=torch.contiguous_format), folder / "baseline.safetensors")


if __name__ == "__main__":
    main()
