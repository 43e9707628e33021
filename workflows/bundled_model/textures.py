"""Swatches of real imagery with which to paint simulated land."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from hedgemap.simulate.camera import plain_texture
from rasters import IMAGE_PIXEL_M, REGIONS, box_window, read, resample

# Material: the FLAIR codes that show it, and the side of a swatch in FLAIR's pixels.
FLAIR_SWATCHES = {
    "crop": ([9, 11, 12], 200),
    "rough": ([10], 120),
    "foliage": ([6, 7], 120),
    "water": ([5], 200),
    "paving": ([3], 50),
    "soil": ([2, 4], 80),
    "roof": ([1], 40),
}


class RealTextures:
    """A `Texture` that mirrors a real swatch out to any size, at any bearing."""

    def __init__(self, data: Path) -> None:
        self.green: dict[str, list[np.ndarray]] = defaultdict(list)
        self.flair: dict[str, list[np.ndarray]] = defaultdict(list)
        for name, materials in REGIONS["imagery"].items():
            image = resample(*read(data / "imagery" / f"{name}.tif"), IMAGE_PIXEL_M)
            for material, boxes in materials.items():
                self.green[material] += [image[box_window(box, IMAGE_PIXEL_M)].copy() for box in boxes]
        for zone in sorted((data / "flair/train").iterdir()):
            (image, pixel_m), (classes, _) = read(zone / "rgb.tif"), read(zone / "classes.tif")
            for material, (codes, side) in FLAIR_SWATCHES.items():
                rows, columns = np.array(classes.shape) // side
                blocks = np.isin(classes[: rows * side, : columns * side], codes).reshape(rows, side, columns, side)
                corners = np.argwhere(blocks.all(axis=(1, 3))) * side
                for top, left in corners[:: len(corners) // 20 + 1]:
                    swatch = image[top : top + side, left : left + side]
                    self.flair[material].append(resample(swatch, pixel_m, IMAGE_PIXEL_M))

    def __call__(self, material: str, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
        use_green = self.green[material] and rng.random() < (0.4 if material == "water" else 0.8)
        swatches = (self.green if use_green else self.flair)[material]
        if not swatches or rng.random() < (0.5 if material in ("roof", "paving", "water") else 0.15):
            return plain_texture(material, shape, rng)
        swatch = swatches[rng.integers(len(swatches))]
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.8, 1.35))
        turn[:, 2] = rng.uniform(0, 1000, 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mirrored = cv2.warpAffine(swatch, turn, shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
        return mirrored * (rng.lognormal(0.03, 0.08) * rng.lognormal(0, 0.03, 3)).astype(np.float32)
