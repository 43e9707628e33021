"""Photographs a scene from above."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from hedgemap.simulate.scene import PIXEL_M, Scene, noise

Texture = Callable[[str, tuple[int, ...], Generator], np.ndarray]
"""Gives rows × columns × RGB floats, 0 to 255, of a material."""

_COLOURS = {
    "grass": [(92, 124, 72), (108, 134, 84), (78, 116, 74), (124, 136, 92)],
    "crop": [(70, 108, 70), (168, 148, 122), (186, 172, 128), (138, 116, 98), (104, 132, 78), (160, 160, 76)],
    "rough": [(104, 112, 78), (122, 120, 88)],
    "foliage": [(58, 86, 52), (70, 98, 56), (52, 78, 56), (80, 96, 60)],
    "water": [(42, 58, 68), (62, 84, 84), (84, 92, 76)],
    "paving": [(128, 128, 130), (96, 98, 104), (178, 176, 172), (204, 200, 192)],
    "soil": [(182, 168, 146), (158, 140, 118)],
    "stone": [(150, 148, 140), (118, 116, 110), (176, 170, 156)],
    "roof": [(168, 104, 84), (92, 94, 102), (138, 136, 136), (222, 222, 220), (112, 88, 80), (66, 68, 74)],
    "panel": [(44, 54, 82), (70, 80, 104)],
    "paint": [(235, 235, 235), (40, 42, 50), (150, 40, 40), (50, 70, 140), (160, 164, 170)],
}
_GRAIN = {"foliage": 0.13, "stone": 0.12, "rough": 0.07, "grass": 0.025, "crop": 0.025, "soil": 0.03}


def plain_texture(material: str, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """A made-up texture, which needs no real imagery."""
    colour = (rng.choice(_COLOURS[material]) + rng.normal(0, 4, 3)).astype(np.float32)
    grain = _GRAIN.get(material, 0.01)
    shade = 1 + grain * (noise(shape, 0.5, rng) + 0.6 * noise(shape, 2.5, rng)) + 0.025 * noise(shape, 20, rng)
    if material == "crop":
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        angle = rng.uniform(0, np.pi)
        across = ((rows * np.cos(angle) + columns * np.sin(angle)) * PIXEL_M).astype(np.float32)
        tramlines = np.abs(np.abs(across % rng.uniform(12, 24) - 2) - 0.9) < 0.25
        shade += 0.025 * np.sin(across * rng.uniform(1, 5)) + rng.uniform(-0.15, 0.15) * tramlines
    return shade[..., None] * colour


def photograph(scene: Scene, rng: Generator, texture: Texture = plain_texture) -> np.ndarray:
    """The scene in sunlight, as rows × columns × RGB bytes."""
    shape = scene.ground.shape
    image = np.zeros((*shape, 3), np.float32)
    for (window, mask), surface in scene.surfaces:
        # A number after the material makes several surfaces match, such as the wings of one house.
        material, _, seed = surface.partition(" ")
        paint = texture(material, mask.shape, np.random.default_rng(int(seed)) if seed else rng)
        np.copyto(image[window], paint, where=mask[..., None])

    woody = scene.woody
    mix = (0.5 + noise(shape, 14, rng)).clip(0, 1)[..., None]
    foliage = mix * texture("foliage", shape, rng) + (1 - mix) * texture("foliage", shape, rng)
    leaf_cover = 1.0
    if rng.random() < 0.15:
        leaf_cover = rng.uniform(0.55, 0.85)
        foliage = foliage.mean(axis=2, keepdims=True) * np.array([1.35, 1.22, 1.1], np.float32)
    image += (foliage - image) * leaf_cover * cv2.GaussianBlur(woody.astype(np.float32), (0, 0), 0.8)[..., None]

    surface_m = np.maximum(scene.canopy, scene.solid)
    azimuth, rise = rng.uniform(0, 2 * np.pi), np.tan(np.radians(rng.uniform(30, 65)))
    smooth = cv2.GaussianBlur(surface_m + scene.terrain, (0, 0), 1)
    south, east = np.gradient(smooth, PIXEL_M)
    image *= (1 + 0.2 * np.tanh(east * np.cos(azimuth) + south * np.sin(azimuth)))[..., None]
    shadow = _shadow(surface_m, azimuth, rise) * np.where(woody, 0.65, leaf_cover).astype(np.float32)
    darkness = rng.uniform(0.4, 0.72) * np.array([1, 0.92, 0.76], np.float32)
    image *= 1 - cv2.GaussianBlur(shadow, (0, 0), 0.9)[..., None] * darkness
    return cv2.GaussianBlur(image, (0, 0), 0.55).clip(0, 255).astype(np.uint8)


def _shadow(surface_m: np.ndarray, azimuth: float, rise: float) -> np.ndarray:
    """How deep in shade each pixel is, found by sliding the surface away from the sun in doubling steps."""
    ceiling = surface_m
    for step in 2 ** np.arange(8):
        slide = np.array([[1, 0, step * np.cos(azimuth)], [0, 1, step * np.sin(azimuth)]])
        slid = cv2.warpAffine(ceiling, slide, surface_m.shape[::-1], flags=cv2.INTER_NEAREST)
        ceiling = np.maximum(ceiling, slid - np.float32(step * PIXEL_M * rise))
    return ((ceiling - surface_m - 0.1) * 3).clip(0, 1)
