"""Finds where an image has no data. Black and white are colours too, so only an expanse of one is missing."""

from functools import lru_cache
from itertools import product

import cv2
import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.sources.raster import Raster, opened

_DECLARED_PIXELS, _UNDECLARED_PIXELS = 7, 31
_CORNER_PIXELS = 4
_NOISE, _RINGING = 3 / 255, 40 / 255
"""As shares of white: how far lossy compression moves a fill's colour, inside it and along its edge."""
Colour = tuple[float, ...]


def read_colours(raster: Raster, dataset: DatasetReader, bands: tuple[int, ...], window: Window) -> np.ndarray:
    """Red, green and blue as they are stored, with the bands last."""
    if raster.has_palette:
        palette = np.array([colour[:3] for colour in dataset.colormap(1).values()], np.uint8)
        codes = dataset.read(1, window=window)
        return palette.take(codes, axis=0, mode="clip") * (codes != raster.nodata)[..., None]
    stored = np.empty((window.height, window.width, 3), raster.dtype)
    dataset.read(bands, window=window, out=stored.transpose(2, 0, 1))
    return stored


def image_fill(stored: np.ndarray, raster: Raster, bands: tuple[int, ...], white: float) -> np.ndarray:
    missing = np.zeros(stored.shape[:2], bool)
    if stored.dtype != np.uint8:
        stored = stored.astype(np.float32)
        # A grey far outside the range of the picture is a code, and NaN is never in range.
        outside = cv2.inRange(stored, (-white / 10,) * 3, (1.5 * white,) * 3) == 0
        missing[outside] = ~(np.ptp(stored[outside], axis=1) > 0)
    corners = _corner_fills(raster, bands, white)
    sides = dict.fromkeys([(0, 0, 0), *corners], _UNDECLARED_PIXELS)
    if raster.nodata is not None and not raster.has_palette:
        sides[(raster.nodata,) * 3] = _DECLARED_PIXELS
    for colour, side in sides.items():
        # Deep shadow comes near to black, so only a colour that is known to be fill gets any leeway.
        leeway = white * (raster.is_lossy and colour in corners)
        found = _near(stored, colour, _NOISE * leeway)
        if cv2.countNonZero(found) >= side:
            square = np.ones((side, side), np.uint8)
            if (wide := cv2.morphologyEx(found, cv2.MORPH_OPEN, square)).any():
                # The square does not reach into tips, or into the ringing along an edge.
                missing |= (cv2.dilate(wide, square) & _near(stored, colour, _RINGING * leeway)) > 0
    return missing


def _near(image: np.ndarray, colour: Colour, tolerance: float) -> np.ndarray:
    return cv2.inRange(image, *(tuple(float(value + side * tolerance) for value in colour) for side in (-1, 1)))


@lru_cache(maxsize=256)
def _corner_fills(raster: Raster, bands: tuple[int, ...], white: float) -> set[Colour]:
    """The fill beyond a border or a clip reaches a corner of the file, and an overexposed roof does not.

    It is a grey, or a key colour such as magenta.
    """
    side, slack = min(_CORNER_PIXELS, raster.width, raster.height), _NOISE * white * raster.is_lossy
    fills = set()
    with opened(raster.file) as dataset:
        for top, left in product((0, raster.height - side), (0, raster.width - side)):
            corner = read_colours(raster, dataset, bands, Window(left, top, side, side)).reshape(-1, 3).astype(float)
            is_key = (np.minimum(np.abs(corner[0]), np.abs(corner[0] - white)) <= slack).all()
            if np.ptp(corner, axis=0).max() <= slack and (np.ptp(corner[0]) <= slack or is_key):
                fills.add(tuple(corner[0].tolist()))
    return fills
