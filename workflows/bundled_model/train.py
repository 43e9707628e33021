"""Trains the bundled model further:  python workflows/bundled_model/train.py DATA FOLDER FIRST_RELEASE

FIRST_RELEASE is the model of 0.1.0, which places the edges of canopy in pictures. The cover network goes first. The
line network then learns to read both that model's cover and the new, so that it serves older models too. The new model
is left in FOLDER. An interrupted run resumes. It reads only training data.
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
from green import around, lidar_example, picture_example, sure_samples
from hedgemap.classes import HEDGEROW_LEANING, LineClass
from hedgemap.model.card import BUNDLED_MODEL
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
from painted import painted_examples
from places import Place, training_places
from simulated import simulated_examples
from spreading import SampleBatches, sample_codes, spread, with_cover_head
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
SPREADING = Schedule(2500, pretrained_share=0.4)
COVER = Schedule(8500, learning_rate=1.4e-3, pretrained_share=0.25, seed=5)
LINES = Schedule(6000, learning_rate=8e-4, pretrained_share=0.4, settle_after=0.85, windows_per_step=3, seed=6)
NEW_SHARE = 0.6
"""The new line weights are averaged with the old, which does better on unseen land than either."""
SETTLING = replace(LINES, steps=1250, learning_rate=2e-4, settle_after=0, seed=7)
"""A last run with more of the drawn masks, which makes their lines exact again."""
SCENES, DRAWINGS = range(1000, 1200), range(700, 1200)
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


def spreader(places: list[Place], teacher: Teacher, lines: LineNetwork, folder: Path, device: str) -> LineNetwork:
    samples = [sample_codes(place, sure_samples(place, teacher)) for place in places if place.image is not None]
    network = with_cover_head(copy.deepcopy(lines))
    train(Trainer(network, SampleBatches(samples, SPREADING), device), folder / "spreading.state")
    return network.cpu()


def cover_mixture(data: Path, folder: Path, places: list[Place], teacher: Teacher, spreading: LineNetwork) -> Mixture:
    zones = {f"train{zone.name}": flair_example(zone) for zone in sorted(data.glob("flair/train/*"))}
    images = {place.name: place.image for place in places if place.image is not None}
    views = embeddings(images | {name: example.image for name, example in zones.items()}, teacher, folder)
    flair = [replace(example, embedding=views[name]) for name, example in zones.items()]
    pictures = [
        (picture_example(place, teacher, spread(spreading, place), views[place.name]), place)
        for place in places
        if place.height is None
    ]
    rng = np.random.default_rng(SCENES.start)
    shares = [
        (0.14, [example for example, _ in simulated_examples(SCENES, data, folder)]),
        (0.26, flair),
        (0.04, [rescanned(repainted(example, rng), rng) for example in flair * 2]),
        (0.05, [nispen_example(data / "nispen")]),
        (0.01, cloud_examples(data)),
        (0.17, [example for example, _ in pictures]),
        (0.12, [around(example, place.labelled("shadow", "paved", "water", "roof")) for example, place in pictures]),
        (0.04, [painted for example, _ in pictures for painted in painted_examples(example, 14, rng)]),
        (0.09, [lidar_example(place, teacher) for place in places if place.name.startswith("nt")]),
        (0.08, [lidar_example(place, teacher, views[place.name]) for place in places if place.name == "frankfort"]),
    ]
    return [(share, Pool(examples)) for share, examples in shares]


def line_mixture(
    data: Path, folder: Path, places: list[Place], teachers: list[Teacher], earlier: LinePredictor
) -> LineMixture:
    """Land on which the `earlier` line network errs is drawn more often."""

    def real(*prefixes: str) -> list[LineExample]:
        return [with_errors(place_example(one, teachers), earlier) for one in places if one.name.startswith(prefixes)]

    scenes = enumerate(simulated_examples(SCENES, data, folder))
    shares = [
        (0.24, real("nt")),
        (0.16, real("nispen")),
        (0.04, real("frankfort")),
        (0.11, real("midwest")),
        (0.21, real("ch_", "cz_", "de_", "fr_")),
        (0.07, [simulated_line_example(f"sim{n}", *scene, [teachers[n % 2]]) for n, scene in scenes]),
        (0.015, [flair_growth_example(zone, teachers[:1]) for zone in sorted(data.glob("flair/train/*"))]),
        (0.20, [with_errors(drawn_example(seed), earlier) for seed in DRAWINGS]),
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


def main(data: Path, folder: Path, first_release: Path, device: str) -> None:
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    places, first = list(training_places(data, folder)), Teacher(first_release, folder, device)
    cover, lines = load_checkpoint(BUNDLED_MODEL), load_line_network(BUNDLED_MODEL)
    earlier_lines = LinePredictor(TorchRunner(copy.deepcopy(lines), choose_device(device)))

    mixture = cover_mixture(data, folder, places, first, spreader(places, first, lines, folder, device))
    train(Trainer(cover, CoverBatches(mixture, COVER), device), folder / "cover.state")
    familiar = familiar_directions(cover, mixture, 1024)
    save_checkpoint(cover, lines, green := folder / "green.safetensors", CREDITS, familiar)

    teachers = [first, *[Teacher(green, folder, device)] * 2]
    batches = LineBatches(line_mixture(data, folder, places, teachers, earlier_lines), LINES)
    lines.head.get_parameter("bias").data[LineClass.hedgerow] -= HEDGEROW_LEANING
    old = copy.deepcopy(lines.state_dict())
    train(Trainer(lines, batches, device), folder / "lines.state")
    for name, weights in lines.cpu().state_dict().items():
        weights.copy_(NEW_SHARE * weights + (1 - NEW_SHARE) * old[name])
    more_drawn = [*batches.mixture, (0.13, batches.mixture[-1][1])]
    train(Trainer(lines, LineBatches(more_drawn, SETTLING), device), folder / "settling.state")
    lines.head.get_parameter("bias").data[LineClass.hedgerow] += HEDGEROW_LEANING
    save_checkpoint(cover, lines, folder / "bundled.safetensors", CREDITS, familiar)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "folder", "first_release"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
