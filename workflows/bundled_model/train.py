"""Trains the bundled model on from an earlier one:  python workflows/bundled_model/train.py DATA FOLDER EARLIER

The cover network goes first. The line network then learns to read both the earlier cover and the new, so that it
serves older models too. An interrupted run resumes. Only data marked for training is read.
"""

import argparse
import copy
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes

from clouds import cloud_examples
from dino import dino_views
from drawn_masks import drawn_example
from flair import flair_example, repainted, rescanned
from green import around_shadows, lidar_example, picture_example
from hedgemap.classes import LineClass
from hedgemap.model.card import line_network_file
from hedgemap.model.checkpoint import load_checkpoint, load_line_network, save_checkpoint
from hedgemap.model.devices import choose_device
from hedgemap.model.examples import Pool
from hedgemap.model.familiarity import familiar_directions
from hedgemap.model.inference import LinePredictor
from hedgemap.model.line_chips import LineExample, LinePool
from hedgemap.model.line_network import LineNetwork
from hedgemap.model.torch_runner import TorchRunner
from hedgemap.model.training import CoverBatches, LineBatches, LineMixture, Mixture, Schedule, Trainer
from line_examples import flair_growth_example, place_example, simulated_line_example, with_errors
from nispen import nispen_example
from places import Place, training_places
from simulated import simulated_examples
from teacher import Teacher

CREDITS = [
    "ViT-tiny AugReg weights: Steiner et al. 2021, through timm, Apache-2.0",
    "ResNet-18 weights: torchvision, through timm, BSD-3-Clause",
    "DINOv2-small, imitated in training: Oquab et al. 2023, Apache-2.0",
    "FLAIR #1: IGN (Garioud et al. 2022), Licence Ouverte 2.0",
    "LiDAR: Crown copyright Scottish Government, SEPA and Scottish Water (2012), Open Government Licence v3",
    "LiDAR: Digitaal Vlaanderen, DHMV II; KyFromAbove; Environment Agency, Open Government Licence; IGN; NEON",
    "Orthophotos: swisstopo; ČÚZK, CC BY 4.0; Geobasis NRW, dl-de/zero-2-0; IGN BD ORTHO, Licence Ouverte 2.0",
    "Orthophotos: USDA NAIP",
    "Outlines: © OpenStreetMap contributors, ODbL",
]
COVER = Schedule(12_500, learning_rate=1.5e-3, pretrained_share=0.2, seed=3)
FIRST_LINES = Schedule(7000, learning_rate=2e-3, pretrained_share=0.4, settle_after=0.9, windows_per_step=3)
LINES = replace(FIRST_LINES, steps=14_000, learning_rate=1.6e-3, seed=1)
SCENES, DRAWINGS = range(1000, 1200), range(700, 1100)
CALIBRATION = 0.7
"""Added to the logit of a hedgerow. On land that it has not seen, the network is less sure than it is right."""
REPORT_EVERY = 250


def embeddings(images: dict[str, np.ndarray], teacher: Teacher, folder: Path) -> dict[str, np.ndarray]:
    """DINOv2's views, turned to lie as the earlier network's embeddings do, so that it has nothing to unlearn."""
    views = dino_views(images, folder / "dino.npz")
    earlier = {name: teacher(name, image).embedding for name, image in images.items()}
    pairs = [(views[name][: len(old), : old.shape[1]], old) for name, old in earlier.items()]
    turn, _ = orthogonal_procrustes(
        *(np.vstack([one.reshape(-1, 64) for one in side]) for side in zip(*pairs, strict=True))
    )
    return {name: (view @ turn).astype(np.float16) for name, view in views.items()}


def cover_mixture(data: Path, folder: Path, places: list[Place], teacher: Teacher) -> Mixture:
    zones = {f"train{zone.name}": flair_example(zone) for zone in sorted(data.glob("flair/train/*"))}
    images = {place.name: place.image for place in places if place.image is not None}
    views = embeddings(images | {name: example.image for name, example in zones.items()}, teacher, folder)
    flair = [replace(example, embedding=views[name]) for name, example in zones.items()]
    pictures = [(picture_example(place, teacher, views[place.name]), place) for place in places if place.height is None]
    rng = np.random.default_rng(SCENES.start)
    shares = [
        (0.15, [example for example, _ in simulated_examples(SCENES, data, folder)]),
        (0.27, flair),
        (0.06, [rescanned(repainted(example, rng), rng) for example in flair * 2]),
        (0.06, [nispen_example(data / "nispen")]),
        (0.01, cloud_examples(data)),
        (0.22, [example for example, _ in pictures]),
        (0.05, [around_shadows(*picture) for picture in pictures]),
        (0.10, [lidar_example(place, teacher) for place in places if place.name.startswith("nt")]),
        (0.08, [lidar_example(place, teacher, views[place.name]) for place in places if place.name == "frankfort"]),
    ]
    return [(share, Pool(examples)) for share, examples in shares]


def line_mixture(
    data: Path, folder: Path, places: list[Place], teachers: list[Teacher], earlier: LinePredictor | None
) -> LineMixture:
    """Land on which an `earlier` line network errs is drawn more often."""

    def real(*prefixes: str) -> list[LineExample]:
        examples = [place_example(place, teachers) for place in places if place.name.startswith(prefixes)]
        return [with_errors(example, earlier) for example in examples] if earlier else examples

    scenes = enumerate(simulated_examples(SCENES, data, folder))
    shares = [
        (0.26, real("nt")),
        (0.16, real("nispen")),
        (0.05, real("frankfort")),
        (0.10, real("midwest")),
        (0.21, real("ch_", "cz_", "de_", "fr_")),
        (0.07, [simulated_line_example(f"sim{n}", *scene, [teachers[n % len(teachers)]]) for n, scene in scenes]),
        (0.135, [drawn_example(seed) for seed in DRAWINGS]),
        (0.015, [flair_growth_example(zone, teachers[:1]) for zone in sorted(data.glob("flair/train/*"))]),
    ]
    return [(share, LinePool(examples)) for share, examples in shares]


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


def main(data: Path, folder: Path, earlier: Path, device: str) -> None:
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    places, teachers = list(training_places(data, folder)), [Teacher(earlier, folder, device)]
    has_lines = line_network_file(earlier) == earlier
    cover, lines = load_checkpoint(earlier), load_line_network(earlier) if has_lines else LineNetwork(pretrained=True)

    mixture = cover_mixture(data, folder, places, teachers[0])
    train(Trainer(cover, CoverBatches(mixture, COVER), device), folder / "cover.state")
    familiar = familiar_directions(cover, mixture, 1024)
    save_checkpoint(cover, lines, folder / "green.safetensors", CREDITS, familiar)
    teachers.append(Teacher(folder / "green.safetensors", folder, device))

    if not has_lines:
        batches = LineBatches(line_mixture(data, folder, places, teachers[:1], None), FIRST_LINES)
        train(Trainer(lines, batches, device), folder / "first_lines.state")
    batches = LineBatches(
        line_mixture(
            data, folder, places, teachers, LinePredictor(TorchRunner(copy.deepcopy(lines), choose_device(device)))
        ),
        LINES,
    )
    train(Trainer(lines, batches, device), folder / "lines.state")
    lines.head.get_parameter("bias").data[LineClass.hedgerow] += CALIBRATION
    save_checkpoint(cover, lines, folder / "bundled.safetensors", CREDITS, familiar)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "folder", "earlier"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
