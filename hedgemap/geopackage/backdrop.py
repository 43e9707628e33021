"""Where the rasters beneath a map are, relative to its GeoPackage, so that the two can be moved together."""

import logging
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import urlsplit

import numpy as np

from hedgemap.errors import InputError
from hedgemap.grid import Grid
from hedgemap.paths import Location
from hedgemap.sources import imagery
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.elevation import ElevationDecoder
from hedgemap.sources.files import File
from hedgemap.sources.imagery import ImageDecoder
from hedgemap.sources.mosaic import Mosaic, Sheet
from hedgemap.sources.raster import Raster, read_raster_header

log = logging.getLogger(__name__)
MOST_FILES = 500


class Backdrop(TypedDict):
    location: str
    member: str
    crs: str
    bands: list[int]
    """Red, green and blue; one band three times, if it has a palette; or one band of heights, to be shown as relief."""
    white: float
    is_linear: NotRequired[bool]


def describe_backdrop(delivery: Delivery, geopackage: Location) -> list[Backdrop]:
    """The imagery, or else the heights. A URL with a query or a password may be secret, and is left out."""
    sheets = (delivery.imagery or delivery.heights.above).sheets
    if len(sheets) > MOST_FILES:
        log.warning("QGIS will show no backdrop of over %d files. Add your own, or give them as a VRT.", MOST_FILES)
        return []
    described = []
    for sheet in sheets:
        file, decoder = sheet.raster.file, sheet.decoder
        if not (file.is_on_web and (urlsplit(file.location).query or "@" in urlsplit(file.location).netloc)):
            location = file.location if file.is_url else _relative(Path(file.location), geopackage)
            one = Backdrop(location=location, member=file.member, crs=sheet.raster.crs, bands=[1], white=0.0)
            if isinstance(decoder, ImageDecoder):
                white, is_linear = decoder.tone_of(sheet.raster)
                one |= {"bands": list(decoder.bands), "white": float(white), "is_linear": is_linear}
            described.append(one)
    return [one for one in described if one["location"]]


def moved(backdrop: list[Backdrop], source: Location, target: Location) -> list[Backdrop]:
    """The backdrop of one GeoPackage, for another."""
    placed = [
        one if File(one["location"]).is_url else one | {"location": _relative(source.parent / one["location"], target)}
        for one in backdrop
    ]
    return [one for one in placed if one["location"]]


def open_imagery(backdrop: list[Backdrop], geopackage: Location, crs: str) -> Mosaic:
    sheets = []
    for raster, one in _at_hand(backdrop, 3, geopackage):
        red, green, blue = one["bands"]
        sheets.append(Sheet(raster, ImageDecoder((red, green, blue), None, one["white"], one.get("is_linear", False))))
    return Mosaic(sheets, crs)


def open_relief(backdrop: list[Backdrop], geopackage: Location, crs: str) -> Mosaic:
    return Mosaic([Sheet(raster, ElevationDecoder()) for raster, _ in _at_hand(backdrop, 1, geopackage)], crs)


def _at_hand(backdrop: list[Backdrop], bands: int, geopackage: Location) -> Iterator[tuple[Raster, Backdrop]]:
    """Whichever of the files are still on this machine. Nothing is fetched on a passed-on file's word."""
    for one in backdrop:
        path = geopackage.absolute().parent / one["location"]
        if len(one["bands"]) == bands and isinstance(path, Path) and path.is_file():
            with suppress(InputError):
                yield read_raster_header(File(str(path), one["member"]), one["crs"], imagery.COARSEST_PIXEL_M), one


def read_image(images: Mosaic, grid: Grid) -> np.ndarray:
    """RGB bytes, white where there is no imagery."""
    image, seen = images.read(grid, imagery.BLANK)
    image[~seen] = 255
    return image


def _relative(path: Location, geopackage: Location) -> str:
    """Empty if there is no way to say it: a store cannot lead to a disk, whose paths may be private."""
    if not isinstance(path, Path):
        return f"{path.scheme}://{posixpath.normpath(path.key)}"
    if not isinstance(geopackage, Path):
        return ""
    folder = geopackage.absolute().parent.resolve()
    path = path.parent.resolve() / path.name
    return "./" + Path(os.path.relpath(path, folder)).as_posix() if path.drive == folder.drive else path.as_posix()
