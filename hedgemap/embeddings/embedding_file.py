"""Reads rasters of embeddings, hedgemap's or anyone's, as unit vectors, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.windows import Window, subdivide

from hedgemap.errors import InputError
from hedgemap.model.directions import unit_vectors
from hedgemap.paths import Paths
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.crs import footprints, transformer
from hedgemap.sources.crs_choice import choose_crs
from hedgemap.sources.raster import Raster, opened

MODEL_TAG, VERSION_TAG = "HEDGEMAP_MODEL_SHA256", "HEDGEMAP_EMBEDDING_VERSION"
CONCEPTS_TAG = "HEDGEMAP_SEARCHABLE_BY_TEXT"
_COARSEST_M = 100_000
_LEAST_BANDS = 8
_BLOCK_VALUES = 2**22
_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True)
class Patches:
    """The patches of one block that have data."""

    vectors: np.ndarray
    pixels: np.ndarray
    """The column and row of each one's centre."""
    raster: Raster
    crs: str

    def places(self, pixels: np.ndarray) -> np.ndarray:
        return _places(self.raster, pixels, self.crs)

    def centres(self) -> np.ndarray:
        return shapely.points(self.places(self.pixels))

    def outlines(self, chosen: np.ndarray) -> np.ndarray:
        return shapely.polygons(self.places(self.pixels[chosen, None] + _CORNERS))


class Embeddings:
    def __init__(self, paths: Paths, input_crs: str | None, crs: str | None = None) -> None:
        self.rasters = Catalogue(input_crs, False).rasters(paths, "EMBEDDINGS", _COARSEST_M)
        if not self.rasters:
            raise InputError("There are no embeddings. Make some with `hedgemap embed`.")
        self.name = self.rasters[0].file.name
        self.crs = crs or choose_crs(None, [raster.crs for raster in self.rasters], self.rasters)
        self.footprints = footprints(self.rasters, self.crs)
        check_one_model(self.rasters)

    def blocks(self, near: np.ndarray | None = None) -> Iterator[Patches]:
        """All the blocks, or only those that meet some shapes."""
        wanted = shapely.STRtree(self.footprints if near is None else near)
        for raster, footprint in zip(self.rasters, self.footprints, strict=True):
            if wanted.query(footprint).size:
                yield from self._blocks_of(raster, wanted)

    def _blocks_of(self, raster: Raster, wanted: shapely.STRtree) -> Iterator[Patches]:
        side = 2 ** int(np.log2(_BLOCK_VALUES / len(raster.colours)) / 2)
        with opened(raster.file) as dataset:
            for window in subdivide(Window(0, 0, raster.width, raster.height), side, side):
                corner = np.array([window.col_off, window.row_off])
                outline = _places(raster, corner + (_CORNERS + 0.5) * (window.width, window.height), self.crs)
                if wanted.query(shapely.polygons(outline)).size:
                    vectors, pixels = _decoded(dataset.read(window=window), raster)
                    if len(vectors):
                        yield Patches(vectors, pixels + corner + 0.5, raster, self.crs)


def check_one_model(rasters: Sequence[Raster]) -> None:
    """Vectors from two models are not in one space, so an angle between them means nothing."""
    makers = {_maker(raster): raster.file.name for raster in reversed(rasters)}
    if len(makers) > 1:
        listing = " and ".join(f"{name} ({maker})" for maker, name in list(makers.items())[:2])
        raise InputError(
            f"{listing} are embeddings from different models, and cannot be compared. Make them with one model."
        )


def tags_of(raster: Raster) -> dict[str, str]:
    with opened(raster.file) as dataset:
        return dataset.tags()


def _places(raster: Raster, pixels: np.ndarray, crs: str) -> np.ndarray:
    """Columns and rows, in the last axis, as x and y."""
    xy = raster.transform @ tuple(np.moveaxis(pixels, -1, 0))
    return np.stack(xy if crs == raster.crs else transformer(raster.crs, crs).transform(*xy), axis=-1)


def _maker(raster: Raster) -> str:
    if (bands := len(raster.colours)) < _LEAST_BANDS:
        raise InputError(
            f"{raster.file.name} has {bands} band{'s' * (bands > 1)}, and embeddings have {_LEAST_BANDS} or more. "
            "Make some with `hedgemap embed`."
        )
    if MODEL_TAG in (tags := tags_of(raster)):
        return f"hedgemap model {tags[MODEL_TAG][:12]}, embedding version {tags.get(VERSION_TAG, 1)}"
    return "AlphaEarth" if _is_alpha_earth(raster) else f"{bands} bands"


def _is_alpha_earth(raster: Raster) -> bool:
    return raster.descriptions == tuple(f"A{band:02}" for band in range(64))


def _decoded(stored: np.ndarray, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    valid = np.isfinite(stored).all(axis=0) & (stored != raster.nodata).any(axis=0) & stored.any(axis=0)
    vectors = stored[:, valid].T.astype(np.float32)
    if _is_alpha_earth(raster) and raster.dtype == "int8":
        # AlphaEarth's bytes hold signed square roots.
        vectors *= np.abs(vectors)
    else:
        vectors = vectors * np.array(raster.scales, np.float32) + np.array(raster.offsets, np.float32)
    return unit_vectors(vectors), np.argwhere(valid)[:, ::-1]
