"""Trains the bundled model:  python workflows/bundled_model/train.py DATA FOLDER

The first round learns from labelled and simulated land. The second carries on from it, adding the unlabelled
imagery as the first round labels it. A finished round is not run again. Only data marked for training is read.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from flair import flair_example, rescanned
from green import boxed_examples, self_labelled_example
from hedgemap.model.checkpoint import load_checkpoint, save_checkpoint
from hedgemap.model.inference import Predictor
from hedgemap.model.network import Architecture, Segmenter
from hedgemap.model.training import Mixture, Schedule, fit
from nispen import nispen_example
from simulated import simulated_example
from textures import RealTextures

CREDITS = [
    "ViT-tiny AugReg weights: Steiner et al. 2021, through timm, Apache-2.0",
    "FLAIR #1: IGN (Garioud et al. 2022), Licence Ouverte 2.0",
    "DHMV II: Digitaal Vlaanderen",
    "Orthophotos: swisstopo; ČÚZK, CC BY 4.0; Geobasis NRW, dl-de/zero-2-0; IGN BD ORTHO, Licence Ouverte 2.0",
]
REPORT_EVERY = 250


def labelled_mixture(data: Path, scenes: range) -> Mixture:
    rng, textures = np.random.default_rng(scenes.start), RealTextures(data)
    # One zone is narrower than a window.
    flair = [flair_example(zone) for zone in sorted((data / "flair/train").iterdir()) if zone.name != "quarry_a"]
    return [
        (0.42, [simulated_example(number, textures) for number in scenes]),
        (0.24, flair),
        (0.12, [rescanned(example, rng) for example in flair * 2]),
        (0.12, [nispen_example(data / "nispen")]),
        (0.04, list(boxed_examples(data / "imagery"))),
    ]


def train(network: Segmenter, mixture: Mixture, schedule: Schedule, path: Path, device: str) -> None:
    started, losses = time.monotonic(), []
    for step, loss in enumerate(fit(network, mixture, schedule, device), start=1):
        losses.append(loss)
        if step % REPORT_EVERY == 0:
            minutes = (time.monotonic() - started) / 60
            print(f"{path.stem} {step}: loss {np.mean(losses[-REPORT_EVERY:]):.3f}, {minutes:.0f} min", flush=True)
            save_checkpoint(network, path.with_stem("latest"), CREDITS)
    save_checkpoint(network, path, CREDITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    data, folder, device = vars(parser.parse_args()).values()
    folder.mkdir(exist_ok=True)
    first = folder / "first.safetensors"
    if not first.exists():
        torch.manual_seed(0)
        network = Segmenter(Architecture(), pretrained=True)
        train(network, labelled_mixture(data, range(200)), Schedule(4000), first, device)
    teacher = Predictor(load_checkpoint(first), device)
    green = [self_labelled_example(path, teacher) for path in sorted(data.glob("imagery/[cdf]*.tif"))]
    mixture = [*labelled_mixture(data, range(200, 500)), (0.08, green)]
    schedule = Schedule(11_000, learning_rate=1.6e-3, seed=1)
    train(load_checkpoint(first), mixture, schedule, folder / "bundled.safetensors", device)


if __name__ == "__main__":
    main()
