"""An example from real LiDAR, labelled from its own shapes: roofs are planes and crowns are rough."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from hedgemap.classes import UNKNOWN
from hedgemap.model.examples import Example
from hedgemap.model.inputs import fine_relief
from rasters import REGIONS, box_window, cover, read, resample

SQUARE = np.ones((3, 3), bool)


def nispen_example(folder: Path) -> Example:
    (surface, pixel_m), (terrain, _) = read(folder / "dsm.tif"), read(folder / "dtm.tif")
    height = surface - terrain
    tall, bend = height > 2, _bend(height)
    planar = tall & (bend < 0.17)
    roof = _at_least(ndimage.binary_opening(planar & (_share(planar, tall, 5) > 0.4), np.ones((2, 2))), 10)
    roof = ndimage.binary_dilation(ndimage.binary_closing(roof, SQUARE), SQUARE) & tall

    # Among houses only plainly rough, tall crowns are trusted; in the open, any sizeable growth is.
    rough = _share(tall & (bend < 0.3), tall, 7) < 0.3
    built_up = ndimage.maximum_filter(roof, 31)
    crown = _at_least(ndimage.binary_opening((height > 4) & rough & ~ndimage.maximum_filter(roof, 7), SQUARE), 20)
    growth = _at_least((height > 1) & ~built_up, 12) | (ndimage.binary_dilation(crown) & tall & ~roof)
    woody = ndimage.binary_closing(growth, SQUARE) & ~roof | growth
    bare = ~ndimage.binary_closing(height > 0.5, SQUARE) & (height < 0.5)
    known = roof | woody | bare
    for box in REGIONS["nispen"]["unclear"]:
        known[box_window(box, pixel_m)] = False
    for box in REGIONS["nispen"]["glasshouse"]:
        window = box_window(box, pixel_m)
        known[window], roof[window], woody[window] = True, True, False

    wires = _power_lines(height.shape, pixel_m)
    height = np.maximum(height, wires)

    # These polders have ditches and fences, but no field walls or banks.
    labels = [cover(woody, known, pixel_m), cover(np.zeros_like(roof), ~built_up | roof, pixel_m)]
    above_ground = np.dstack([*labels, cover(roof, known, pixel_m)])
    return Example(
        above_ground,
        np.full(above_ground.shape[:2], UNKNOWN, np.uint8),
        height=resample(height, pixel_m).astype(np.float16),
        relief=fine_relief(resample(terrain, pixel_m)).astype(np.float16),
    )


def _power_lines(shape: tuple[int, ...], pixel_m: float) -> np.ndarray:
    """Made-up wires across the real land, which has too few of its own to learn from."""
    rng, wires = np.random.default_rng(0), np.zeros(shape, np.float32)
    for start, end in rng.uniform(0, shape[0], (14, 2, 2)):
        returns = int(np.linalg.norm(end - start) * rng.uniform(0.5, 4))
        height_m, across = rng.uniform(9, 40), (end - start)[::-1] * (1, -1) / np.linalg.norm(end - start)
        for offset_m in rng.uniform(-0.35, 0.35, rng.integers(2, 8)) * height_m:
            places = start + (end - start) * rng.random((returns, 1)) + across * offset_m / pixel_m
            sag = 1 - 0.25 * np.abs(np.sin(np.linalg.norm(places - start, axis=1) / height_m / 3))
            wires[*places.astype(int).clip(0, shape[0] - 1).T] = height_m * sag * rng.uniform(0.8, 1.2)
    return wires


def _bend(height: np.ndarray) -> np.ndarray:
    """The second smallest of the four second differences: near zero on a plane, even beside a ridge."""
    steps = [(0, 1), (1, 0), (1, 1), (1, -1)]
    bends = [np.roll(height, (a, b), (0, 1)) + np.roll(height, (-a, -b), (0, 1)) - 2 * height for a, b in steps]
    return np.sort(np.abs(bends), axis=0)[1]


def _share(part: np.ndarray, whole: np.ndarray, size: int) -> np.ndarray:
    return ndimage.uniform_filter(part * 1.0, size) / np.maximum(ndimage.uniform_filter(whole * 1.0, size), 0.01)


def _at_least(mask: np.ndarray, pixels: int) -> np.ndarray:
    objects, _ = ndimage.label(mask, SQUARE)
    return mask & (np.bincount(objects.ravel()) >= pixels)[objects]
