"""Reads masks, class rasters and probability rasters as bytes, 255 being certain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.errors import InputError, parameter
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap.sources.raster import Raster

COARSEST_PIXEL_M = 10.0
BLANK = np.zeros((), np.uint8)


@dataclass(frozen=True)
class ProbabilityDecoder:
    bands: tuple[int, ...]
    classes: tuple[float, ...] = ()
    """The values that mean presence, in a raster of classes."""
    certain: float = 1
    """The value, after the band's scale, that means certainty."""
    is_mask: bool = False
    missing_is_absent: bool = False

    @property
    def blank(self) -> np.ndarray:
        return BLANK

    def read(self, raster: Raster, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        values, valid = self.read_values(raster, dataset, window)
        if self.missing_is_absent:
            valid[:] = True
        positive = values if values.dtype == np.uint8 else np.maximum(values, 0)
        return cv2.convertScaleAbs(positive, alpha=255 / self.certain), valid

    def read_values(self, raster: Raster, dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The highest of the bands, on the file's own scale, and zero where there are no data."""
        values = dataset.read(self.bands, window=window)
        valid = np.isfinite(values) if values.dtype.kind == "f" else np.ones(values.shape, bool)
        # Masks are often saved with 0 as "no data" only so that it draws as transparent.
        if raster.nodata:
            valid &= values != raster.nodata
        scale, offset = raster.scales[self.bands[0] - 1], raster.offsets[self.bands[0] - 1]
        if self.classes:
            values = np.isin(values, self.classes).view(np.uint8)
        elif (scale, offset) != (1, 0) or values.dtype not in (np.uint8, np.float32):
            values = values.astype(np.float32) * np.float32(scale) + np.float32(offset)
        if not valid.all():
            values[~valid] = 0
        return reduce(np.maximum, values), reduce(np.logical_or, valid)


def probability_sheets(
    rasters: Sequence[Raster], role: str, bands: Sequence[int], classes: Sequence[float]
) -> list[Sheet]:
    """Their scale is yet to be settled, from all that they hold."""
    return [Sheet(raster, ProbabilityDecoder(_bands(raster, role, bands), tuple(classes))) for raster in rasters]


def is_plain_mask(mosaic: Mosaic) -> bool:
    return all(isinstance(sheet.decoder, ProbabilityDecoder) and sheet.decoder.is_mask for sheet in mosaic.sheets)


def _bands(raster: Raster, role: str, asked: Sequence[int]) -> tuple[int, ...]:
    count = len(raster.colours) - raster.has_alpha
    if (count > 1 and not asked) or not all(1 <= band <= count for band in asked):
        raise InputError(
            f"{raster.file.name} has {count} band{'s' * (count > 1)}. Say which to use, e.g. "
            f"{parameter(f'{role}_band', 1)}."
        )
    return tuple(asked) or (1,)
