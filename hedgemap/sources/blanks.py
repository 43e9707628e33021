"""Where a raster has no data, by the signs that do not lie in its values."""

from functools import lru_cache
from xml.etree.ElementTree import fromstring

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.sources.raster import Raster, opened


def clear_blanks(valid: np.ndarray, raster: Raster, dataset: DatasetReader, window: Window) -> None:
    """Mark what is masked, transparent, or between the tiles of a VRT. GDAL reads each of these as 0."""
    if raster.has_mask:
        valid &= dataset.read_masks(1, window=window) > 0
    # GDAL's own mask follows an alpha band only if that holds 8 or 16 bits.
    if raster.has_alpha:
        valid &= dataset.read(2, window=window) > 0
    if raster.members_stamp is not None and len(tiles := _vrt_tiles(raster)):
        tiles = (tiles - [window.col_off, window.row_off] * 2).clip(0, [window.width, window.height] * 2)
        covered = np.zeros_like(valid)
        for left, top, right, bottom in tiles[(tiles[:, 2:] > tiles[:, :2]).all(axis=1)]:
            covered[top:bottom, left:right] = True
        valid &= covered


@lru_cache(maxsize=8)
def _vrt_tiles(raster: Raster) -> np.ndarray:
    """The left, top, right and bottom of each source, or none if any fills the whole."""
    with opened(raster.file) as dataset:
        places = [fromstring(source).find("DstRect") for source in dataset.tags(1, ns="vrt_sources").values()]
    boxes = [
        [float(place.attrib[name]) for name in ("xOff", "yOff", "xSize", "ySize")]
        for place in places
        if place is not None
    ]
    corners, sizes = np.hsplit(np.reshape(boxes if len(boxes) == len(places) else [], (-1, 4)), 2)
    return np.hstack([corners, corners + sizes]).round().astype(int)
