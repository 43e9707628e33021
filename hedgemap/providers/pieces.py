"""Cuts the wanted land into the pieces that a source is asked for, and keeps each as a GeoTIFF."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio import features
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from shapely.geometry import shape

from hedgemap.engine.tiling import covering_blocks
from hedgemap.grid import Grid
from hedgemap.providers.indexes import Tile, find_tiles
from hedgemap.providers.pixels import NO_HEIGHT, Pixels, file_footprint
from hedgemap.providers.service import Service, ServiceError
from hedgemap.sources.areas import Region, polygonal
from hedgemap.sources.files import File

log = logging.getLogger(__name__)
STEP_M = 4
"""The precision to which the edge of a survey is followed."""


@dataclass(frozen=True)
class Piece:
    """What is asked for at once."""

    service: Service
    window: Grid
    land: shapely.Geometry
    """The wanted land that it is expected to cover, in the source's CRS."""
    tile: Tile

    @property
    def path(self) -> str:
        """Within the survey's folder. The same piece always has the same name, which is how a run resumes."""
        source = self.service.source
        key = hashlib.sha256(ascii((source.name, self.window, File(self.tile.link).name)).encode()).hexdigest()[:8]
        west, south, _, _ = self.window.bounds
        return f"{source.role}/{source.provider}_{source.role}_{west:.0f}_{south:.0f}_{key}.tif"

    @property
    def credit(self) -> str:
        source = self.service.source
        return f"{source.credit}. {self.tile.terms or source.licence}"


def plan_pieces(service: Service, land: shapely.Geometry, needs_index: bool = False) -> list[Piece]:
    """The pieces of a source that meet some land, in its CRS. Where they overlap, the newer comes first."""
    source = service.source
    land = polygonal(land & shapely.box(*source.bounds))
    if land.is_empty:
        return []
    tiles = _tiles(service, land, needs_index)
    lattice, pieces = Grid(source.crs, source.pixel_m, origin=source.origin), []
    for block in covering_blocks(lattice, source.most_pixels, shapely.get_parts(land), Region(land)):
        wanted = land & block.box
        parts = [(part, tile) for tile in tiles if (part := polygonal(wanted & tile.footprint)).area]
        if source.protocol != "cog" and parts:
            # One request serves all the tiles, and takes the date of the one that covers most.
            parts = [(shapely.union_all([part for part, _ in parts]), max(parts, key=lambda pair: pair[0].area)[1])]
        pieces += [Piece(service, block & lattice.covering(wanted.bounds), part, tile) for part, tile in parts]
    return pieces


def _tiles(service: Service, land: shapely.Geometry, needs_index: bool) -> list[Tile]:
    source = service.source
    if source.index:
        try:
            return find_tiles(service, source.index, land.bounds)
        except ServiceError as error:
            if needs_index or not source.url:
                raise
            log.warning("%s That was its index, so it is fetched without dates.", error)
    if source.protocol == "cog":
        return [Tile(file_footprint(service, str(source.url)), link=str(source.url))]
    return [Tile(land)]


def save(piece: Piece, pixels: Pixels, path: Path) -> None:
    """Write a piece's GeoTIFF whole or not at all, with its date, and with unsurveyed pixels marked as missing."""
    source = piece.service.source
    count, height, width = pixels.values.shape
    profile = {"driver": "GTiff", "count": count, "height": height, "width": width, "dtype": pixels.values.dtype}
    profile |= {"crs": source.crs, "transform": pixels.transform, "nodata": None if source.is_imagery else NO_HEIGHT}
    packing = {"tiled": True, "compress": "deflate", "zlevel": 1, "predictor": 2 if source.is_imagery else 3}
    # Python writes it, since GDAL only logs a full disk.
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), MemoryFile() as memory:
        with memory.open(**profile, **packing) as raster:
            raster.write(np.where(pixels.valid, pixels.values, 255 if source.is_imagery else NO_HEIGHT))
            if source.is_imagery and not pixels.valid.all():
                raster.write_mask(pixels.valid)
            if date := piece.tile.date or source.date:
                raster.update_tags(ns="IMAGERY", ACQUISITIONDATETIME=date)
            raster.update_tags(TIFFTAG_COPYRIGHT=piece.credit)
            raster.build_overviews([4, 16], Resampling.average)
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".partial").write_bytes(memory.read())
    path.with_suffix(".partial").replace(path)


def surveyed_in(path: Path) -> shapely.Geometry:
    """Where a saved piece has data."""
    with rasterio.open(path) as raster:
        rows, columns = (max(round(pixels * raster.res[0] / STEP_M), 1) for pixels in raster.shape)
        valid = raster.read_masks(1, out_shape=(rows, columns))
        transform = raster.transform @ Affine.scale(raster.width / columns, raster.height / rows)
    return shapely.union_all([shape(outline) for outline, _ in features.shapes(valid, valid > 0, transform=transform)])
