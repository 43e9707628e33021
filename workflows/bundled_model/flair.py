"""Examples from FLAIR: real imagery, labelled by IGN's photo-interpreters."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hedgemap.classes import CERTAIN, UNKNOWN, Ground
from hedgemap.model.examples import Example
from hedgemap.simulate.scene import PIXEL_M, Scene, noise
from rasters import IMAGE_PIXEL_M, cover, nearest, read, resample
from simulated import random_scan

WOODY, BUILDING, BRUSHWOOD, UNCLEAR = [6, 7, 16, 17], [1, 18], 8, [13, 19]
GROUND = {
    Ground.farmland: [9, 11, 12],
    Ground.other_vegetation: [10],
    Ground.water: [5],
    Ground.sealed: [3, 1],
    Ground.bare: [2, 4],
}


def ground_labels(classes: np.ndarray, height: np.ndarray) -> np.ndarray:
    ground = np.full(classes.shape, UNKNOWN, np.uint8)
    for name, codes in GROUND.items():
        ground[np.isin(classes, codes)] = name
    ground[(classes == BRUSHWOOD) & (height < 1)] = Ground.other_vegetation
    return ground


def flair_example(zone: Path, embedding: np.ndarray | None = None) -> Example:
    (image, pixel_m), (height, _), (classes, _) = (read(zone / f"{name}.tif") for name in ("rgb", "height", "classes"))
    woody, building, clear = np.isin(classes, WOODY), np.isin(classes, BUILDING), ~np.isin(classes, UNCLEAR)
    ground = ground_labels(classes, height)
    # Without a label here the ground head would invent roads and lakes beneath woods.
    ground[ndimage.minimum_filter(woody, 41)] = Ground.other_vegetation
    # Walls are not labelled, but none stands well inside a roof, road, lake, field or wood.
    no_wall = ndimage.minimum_filter(np.isin(classes, [1, 3, 5, 9, 11, 12, *WOODY]), 21)
    labels = [
        cover(woody, clear & (classes != BRUSHWOOD), pixel_m),
        cover(np.zeros_like(woody), no_wall, pixel_m),
        cover(building, clear, pixel_m),
    ]
    return Example(
        np.dstack(labels),
        nearest(ground, pixel_m),
        resample(image, pixel_m, IMAGE_PIXEL_M),
        resample(height, pixel_m).astype(np.float16),
        embedding=embedding,
        offset_image=False,
        input_shares=(0.62, 0.33, 0.05),
    )


def repainted(example: Example, rng: Generator) -> Example:
    """The same place in a wetter country: green fields and lawns, and roofs of slate as well as tile."""
    assert example.image is not None
    woody, _, building = np.moveaxis(example.above_ground % UNKNOWN > CERTAIN / 2, 2, 0)
    shape = woody.shape
    tint, fading = np.ones((*shape, 3), np.float32), np.zeros(shape, np.float32)
    plants = (example.ground <= Ground.other_vegetation) | woody
    lushness = (0.7 + 0.4 * noise(shape, 50, rng)).clip(0, 1.2)[plants, None]
    tint[plants], fading[plants] = 1 + lushness * rng.normal((-0.25, 0.05, -0.27), 0.04), lushness[:, 0].clip(0, 0.7)
    roofs, count = ndimage.label(building)
    shades = rng.uniform(0.4, 1.15, (count + 1, 1)) * rng.normal((0.98, 1, 1.05), 0.03, (count + 1, 3))
    slate = (rng.random(count + 1) < 0.7)[roofs] & building
    tint[slate], fading[slate] = shades[roofs[slate]], 0.95
    tint, fading = (cv2.resize(values, example.image.shape[1::-1]) for values in (tint, fading))
    grey = cv2.cvtColor(example.image, cv2.COLOR_RGB2GRAY).astype(np.float32)[..., None]
    image = (example.image + (grey - example.image) * fading[..., None]) * tint
    return replace(example, image=image.clip(0, 255).astype(np.uint8))


def rescanned(example: Example, rng: Generator) -> Example:
    """The same place with simulated LiDAR in place of FLAIR's heights, which miss much real forest."""
    assert example.height is not None
    woody, _, building = (cv2.resize(labels, None, fx=2, fy=2) for labels in cv2.split(example.above_ground % UNKNOWN))
    measured = cv2.resize(example.height.astype(np.float32), None, fx=2, fy=2)
    scene = Scene.blank(woody.shape)
    scene.terrain += noise(woody.shape, 30, rng) * 0.3 + noise(woody.shape, 3, rng) * 0.03

    inside_m = cv2.distanceTransform((woody > CERTAIN / 2).view(np.uint8), cv2.DIST_L2, 3) * PIXEL_M
    stature = np.maximum(measured, 6 * np.exp(0.45 * noise(woody.shape, 40, rng)))
    crowns = 1 + 0.17 * noise(woody.shape, 4, rng) + 0.06 * noise(woody.shape, 1, rng)
    scene.canopy += stature * crowns * np.sqrt((inside_m / 4).clip(0, 1))

    roofs = building > CERTAIN / 2
    objects, count = ndimage.label(roofs)
    eaves_m = np.append(0, ndimage.mean(measured, objects, np.arange(count) + 1).clip(2.6)).astype(np.float32)
    from_eaves_m = np.minimum(cv2.distanceTransform(roofs.view(np.uint8), cv2.DIST_L2, 5) * PIXEL_M, 6)
    scene.solid += eaves_m[objects] + from_eaves_m * rng.choice([0, 0.3, 0.6], count + 1)[objects]
    unclear = cv2.resize((example.above_ground[..., 0] == UNKNOWN).view(np.uint8), None, fx=2, fy=2).view(bool)
    scene.solid[unclear] = measured[unclear].clip(0, 2)
    height, relief = random_scan(scene, rng)
    return replace(example, height=height, relief=relief, offset_image=True, input_shares=Example.input_shares)
