"""Samples of a few pixels, from which a delivery's conventions are worked out."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hedgemap.sources.mosaic import Sheet
from hedgemap.sources.raster import sample_windows


def evenly_spaced[T](items: Sequence[T], most: int = 6) -> list[T]:
    """At most `most` of the items, evenly spread from first to last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


@lru_cache(maxsize=8)
def sample_values(sheet: Sheet) -> np.ndarray:
    """The valid values of every third pixel of a few windows."""
    windows = sheet.read_each(sample_windows(sheet.raster))
    return np.concatenate([values[::3, ::3][valid[::3, ::3]] for values, valid in windows])
