"""Reads imagery of any band order and bit depth as RGB bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.errors import InputError, parameter
from hedgemap.sources.image_fill import image_fill, read_colours
from hedgemap.sources.mosaic import Sheet
from hedgemap.sources.raster import Raster, opened, sample_windows
from hedgemap.sources.sampling import evenly_spaced, sample_values

COARSEST_PIXEL_M = 2.5
BLANK = np.zeros(3, np.uint8)
_BAND_LETTERS = {"red": "r", "green": "g", "blue": "b", "nir": "n", "alpha": "a"}
_WHITES = (1, 255, 1023, 2047, 4095, 10_000, 16383, 32767, 65535)
GAMMA = 2.2
_LINEAR_MEDIAN = 0.28
"""The median brightness of land, over its highlights', is 0.3 to 0.65 in a picture and mostly under 0.25 if linear."""
_MOST_DIMMING = 8
"""A tile of water or forest is darker than its neighbours, but not by so much."""


@dataclass(frozen=True)
class ImageDecoder:
    bands: tuple[int, int, int]
    alpha: int | None
    white: float = 255
    """The stored value of full brightness."""
    is_linear: bool = False

    @property
    def blank(self) -> np.ndarray:
        return BLANK

    def read(self, raster: Raster, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        stored = read_colours(raster, dataset, self.bands, window)
        white, is_linear = self.tone_of(raster)
        valid = ~image_fill(stored, raster, self.bands, white)
        if self.alpha:
            opaque = dataset.read(self.alpha, window=window) > 0
            if not opaque.all() and _is_transparency(raster, self.alpha):
                valid &= opaque
        if stored.dtype == np.uint8 and white == 255:
            return stored, valid
        brightness = np.fmax(stored, 0, dtype=np.float32) / np.float32(white)
        return cv2.convertScaleAbs(brightness ** (1 / GAMMA) if is_linear else brightness, alpha=255), valid

    def tone_of(self, raster: Raster) -> tuple[float, bool]:
        """A file's `white` and `is_linear`: the shared ones, so that tiles match, unless its bit depth differs."""
        own = _own_tone(raster, self.bands)
        return own if own and not self.white / _MOST_DIMMING < own[0] <= self.white else (self.white, self.is_linear)


def imagery_sheets(rasters: Sequence[Raster], band_order: str | None) -> list[Sheet]:
    """Settle bands and brightness."""
    decoders = {raster: _decoder(raster, band_order) for raster in rasters}
    for dtype in {raster.dtype for raster in rasters}:
        alike = [raster for raster in rasters if raster.dtype == dtype]
        tones = [tone for one in evenly_spaced(alike) if (tone := _own_tone(one, decoders[one].bands))]
        white = max(tones, default=(255,))[0]
        is_linear = 2 * sum(linear for _, linear in tones) > len(tones)
        decoders |= {one: replace(decoders[one], white=white, is_linear=is_linear) for one in alike}
    sheets = [Sheet(raster, decoder) for raster, decoder in decoders.items()]
    if band_order is None:
        for sheet in evenly_spaced(sheets):
            _refuse_false_colour(sheet)
    return sheets


def is_grey(sheet: Sheet) -> bool:
    colours = sample_values(sheet)
    return bool(colours.size and np.percentile(np.ptp(colours, axis=1), 99) <= 1)


def _decoder(raster: Raster, band_order: str | None) -> ImageDecoder:
    name, count = raster.file.name, len(raster.colours)
    if raster.has_palette:
        return ImageDecoder((1, 1, 1), None)
    if count < 3:
        raise InputError(
            f"{name} has {count} band{'s' * (count > 1)}, and imagery needs red, green and blue. "
            f"Give {parameter('imagery')} only colour images; "
            f"heights go to {parameter('dsm')}, {parameter('dtm')} or {parameter('height')}."
        )
    if band_order is None:
        described = "".join(_BAND_LETTERS.get((text or "").lower(), "x") for text in raster.descriptions)
        tagged = "".join(_BAND_LETTERS.get(colour, "x") for colour in raster.colours)
        order = next((order for order in (described, tagged) if _has_colour(order)), "rgb")
    else:
        order = band_order.lower()
        if "," in order:
            order = "".join(_BAND_LETTERS.get(word.strip(), word.strip()) for word in order.split(","))
        if not _has_colour(order) or set(order) - set("rgbnax") or len(order) > count:
            raise InputError(
                f"{parameter('bands', band_order)} does not fit the {count} bands of {name}. "
                "Give a letter for each band, from "
                f"r, g, b, n (infrared), a (alpha) and x (other), e.g. {parameter('bands', 'nrg')}."
            )
    red, green = order.index("r") + 1, order.index("g") + 1
    # Colour-infrared has no blue, and green is the nearest thing to it.
    return ImageDecoder((red, green, order.find("b") + 1 or green), order.find("a") + 1 or None)


def _has_colour(order: str) -> bool:
    return order.count("r") == order.count("g") == 1


@lru_cache(maxsize=256)
def _own_tone(raster: Raster, bands: tuple[int, ...]) -> tuple[float, bool] | None:
    """The least usual bit depth that holds a file's values, and whether they are linear. None for a plain picture."""
    if raster.dtype == "uint8" or raster.has_palette:
        return None
    with opened(raster.file) as dataset:
        windows = [read_colours(raster, dataset, bands, window) for window in sample_windows(raster)]
    # Fill, whatever its value, is the same from one pixel to the next.
    changes = [(one[:, 1:] != one[:, :-1]).any(axis=2) for one in windows]
    colours = np.concatenate(
        [one[:, 1:-1][new[:, 1:] & new[:, :-1]] for one, new in zip(windows, changes, strict=True)]
    )
    colours = colours[(np.isfinite(colours) & (colours != raster.nodata)).all(axis=1)]
    if not colours.size:
        return None
    brightest = float(np.percentile(colours, 99.9))
    white = next((white for white in _WHITES if brightest <= white * 1.02), brightest)
    return white, white != 255 and bool(np.median(colours.mean(axis=1)) < _LINEAR_MEDIAN * brightest)


@lru_cache(maxsize=256)
def _is_transparency(raster: Raster, band: int) -> bool:
    """A true alpha band is nearly all clear or opaque; infrared that is tagged as alpha is not."""
    with opened(raster.file) as dataset:
        values = np.concatenate([dataset.read(band, window=window).ravel() for window in sample_windows(raster)])
    values = values[values > 0]
    return not values.size or bool(np.mean(values == values.max()) > 0.8)


def _refuse_false_colour(sheet: Sheet) -> None:
    """In colour-infrared, plants are crimson and nothing is green. Red soil has far less blue than green."""
    red, green, blue = sample_values(sheet).astype(np.float32).T
    crimson = (red > 1.3 * green) & (red > 1.15 * blue) & (blue > 0.95 * green)
    if red.size and crimson.mean() > 0.25 and np.mean(green > 1.05 * np.maximum(red, blue)) < 0.02:
        raise InputError(
            f"{sheet.raster.file.name} looks like colour-infrared. "
            f"Give its band order with {parameter('bands', 'nrg')}, "
            f"or {parameter('bands', 'rgb')} if these are its true colours."
        )
