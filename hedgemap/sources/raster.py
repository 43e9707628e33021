"""One raster file: where it lies, and its stored pixels."""

import gzip
import io
import math
import os
import re
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.env import PROJDataFinder, set_proj_data_search_path
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from hedgemap.buckets import ObjectPath, Stamp
from hedgemap.errors import InputError, parameter
from hedgemap.grid import Bounds
from hedgemap.paths import located, stamp
from hedgemap.sources.crs import centre, ground_lengths_m
from hedgemap.sources.crs_choice import horizontal
from hedgemap.sources.files import UNLICENSED_SUFFIXES, File, OpenPath

FINEST_PIXEL_M = 0.01
MOST_PIXELS_A_SIDE = 10_000_000
MOST_PIXELS = 20 * 10**12
_MOST_BLOCK_BYTES = 2**30
_MOST_COMPRESSION = 1_000_000
_SAMPLE_SIDE = 256
_LOSSY = {"JPEG", "YCbCr JPEG", "JP2OpenJPEG", "WEBP"}
_NUMBER = re.compile(rb"\s*-?\d")
_GDAL = {
    "GDAL_CACHEMAX": 128 * 2**20,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    # A grid with no decimal point in it would be read as integers, and its "nan" as 0.
    "AAIGRID_DATATYPE": "Float32",
    # For the URLs that a VRT names, which GDAL fetches itself.
    "GDAL_HTTP_MAX_RETRY": 4,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_TIMEOUT": 120,
}


def _use_own_proj_data() -> None:
    """Other programs, such as PostGIS, point these at a database that the PROJ in rasterio's wheels cannot read."""
    if own := PROJDataFinder().search_wheel():
        for name in ("PROJ_LIB", "PROJ_DATA"):
            os.environ.pop(name, None)
        set_proj_data_search_path(own)


_use_own_proj_data()


class NoPosition(InputError):
    """A picture that is not georeferenced."""


@dataclass(frozen=True)
class Raster:
    """A raster's header."""

    file: File
    crs: str
    full_crs: str
    """With its vertical part, if it has one."""
    transform: Affine
    width: int
    height: int
    pixel_m: float
    """The ground length of a pixel's shorter side."""
    dtype: str
    nodata: float | None
    has_mask: bool
    is_lossy: bool
    colours: tuple[str, ...]
    descriptions: tuple[str | None, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    unit: str
    date: str | None
    members_stamp: int | None
    """For a VRT, a number that changes when any of its files does."""

    @property
    def has_alpha(self) -> bool:
        """Whether it is one band with transparency, as clipping in QGIS leaves."""
        return self.colours[1:] == ("alpha",)

    @property
    def has_palette(self) -> bool:
        return self.colours[0] == "palette"

    @property
    def bounds(self) -> Bounds:
        return _bounds(self.transform, self.width, self.height)


@contextmanager
def opened(file: File) -> Iterator[DatasetReader]:
    """The open dataset. A failure to open or read it names the file."""
    if file.suffix in UNLICENSED_SUFFIXES:
        raise file.unreadable(
            "is ECW or MrSID, which need their makers' own decoders. Convert it to GeoTIFF in QGIS for Windows, or "
            "with its `gdal_translate -co COMPRESS=DEFLATE -co TILED=YES IN OUT.tif`"
        )
    try:
        with (
            rasterio.Env(**_GDAL, GDAL_DISABLE_READDIR_ON_OPEN=file.is_url),
            file.opener() as opener,
            _dataset(file, opener) as dataset,
        ):
            yield dataset
    except RasterioError:
        # GDAL's own message could repeat a URL, secrets and all.
        raise file.unreadable("is not a whole, readable raster") from None


def _dataset(file: File, opener: OpenPath) -> DatasetReader:
    try:
        return rasterio.open(file.inner_path, opener=opener) if file.is_url else rasterio.open(file.for_gdal)
    except RasterioError:
        if ".xyz" not in PurePosixPath(file.name.lower()).suffixes or file.alias:
            raise
        return rasterio.open(io.BytesIO(_sorted_by_rows(file)))


def _sorted_by_rows(file: File) -> bytes:
    """GDAL reads an XYZ grid in another order only if no cell is absent."""
    try:
        with file.open() as stream:
            text = gzip.decompress(stream.read()) if file.suffix == ".gz" else stream.read()
        lines = [line for line in text.replace(b",", b" ").replace(b";", b" ").splitlines() if _NUMBER.match(line)]
        x, y = np.array([line.split()[:2] for line in lines], float).T
    except OSError, EOFError, ValueError, zlib.error, BadZipFile:
        raise RasterioError from None
    return b"\n".join([b"X Y Z", *(lines[number] for number in np.lexsort((x, -y))), b""])


def read_raster_header(file: File, assumed_crs: str | None, coarsest_m: float) -> Raster:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), opened(file) as dataset:
        _check_size(file, dataset)
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise NoPosition(f"{file.name} has no position. Put its world file (.jgw, .pgw or .tfw) beside it.")
        located = dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic)
        full_crs = sys.intern(dataset.crs.to_wkt(version="WKT2_2019")) if located else assumed_crs
        if full_crs is None:
            raise InputError(no_crs_message(file))
        step, bounds = dataset.transform, _bounds(dataset.transform, dataset.width, dataset.height)
        crs = horizontal(full_crs, bounds)
        pixel_m = float(ground_lengths_m(crs, *centre(bounds), [(step.a, step.d), (step.b, step.e)]).min())
        if not math.isfinite(pixel_m):
            raise InputError(off_earth_message(file))
        if not FINEST_PIXEL_M * 0.99 <= pixel_m <= coarsest_m * 1.01:
            raise InputError(
                f"{file.name} has pixels of {pixel_m:.3g} m, outside the limits of {FINEST_PIXEL_M:g} to "
                f"{coarsest_m:g} m. Check its coordinate system, or use other data."
            )
        return Raster(
            file=file,
            crs=crs,
            full_crs=full_crs,
            transform=step,
            width=dataset.width,
            height=dataset.height,
            pixel_m=pixel_m,
            dtype=dataset.dtypes[0],
            nodata=dataset.nodata,
            has_mask=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
            is_lossy=bool({dataset.driver, dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION")} & _LOSSY),
            colours=tuple(colour.name for colour in dataset.colorinterp),
            descriptions=dataset.descriptions,
            scales=dataset.scales,
            offsets=dataset.offsets,
            unit=dataset.units[0] or "",
            date=dataset.tags(ns="IMAGERY").get("ACQUISITIONDATETIME", "")[:10] or None,
            members_stamp=hash(_stamps(file, dataset.files)) if dataset.driver == "VRT" else None,
        )


def _stamps(vrt: File, members: list[str]) -> tuple[Stamp, ...]:
    """A store is asked about all that lies beside and beneath a VRT in one listing, and not about each tile."""
    if isinstance(stored := located(vrt.location), ObjectPath):
        names = {PurePosixPath(member).name for member in members}
        return tuple(stamp for one, stamp in sorted(stored.parent.files().items()) if one.name in names)
    return tuple(stamp(Path(member)) for member in members)


def no_crs_message(file: File) -> str:
    example = parameter("input_crs", "EPSG:27700")
    return f"{file.name} has no coordinate system. Give it with {parameter('input_crs')}, e.g. {example}."


def off_earth_message(file: File) -> str:
    return f"{file.name} lies off the Earth in its coordinate system. Check its CRS or {parameter('input_crs')}."


def sample_windows(raster: Raster, most: int = 16) -> list[Window]:
    """Small windows spread over a raster, in an order whose every beginning is spread too."""
    across, down = -(-raster.width // _SAMPLE_SIDE), -(-raster.height // _SAMPLE_SIDE)
    picks = np.random.default_rng(0).choice(across * down, min(most, across * down), replace=False).tolist()
    whole = Window(0, 0, raster.width, raster.height)
    corners = ((pick % across * _SAMPLE_SIDE, pick // across * _SAMPLE_SIDE) for pick in picks)
    return [Window(*corner, _SAMPLE_SIDE, _SAMPLE_SIDE).intersection(whole) for corner in corners]


def _bounds(transform: Affine, width: int, height: int) -> Bounds:
    xs, ys = zip(*(transform @ corner for corner in product((0, width), (0, height))), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _check_size(file: File, dataset: DatasetReader) -> None:
    width, height = dataset.width, dataset.height
    if not dataset.count:
        raise file.unreadable("has no bands")
    if max(width, height) > MOST_PIXELS_A_SIDE or width * height > MOST_PIXELS:
        raise file.unreadable(f"claims {width:,} × {height:,} pixels, which is over the limit")
    if math.prod(dataset.block_shapes[0]) * np.dtype(dataset.dtypes[0]).itemsize > _MOST_BLOCK_BYTES:
        raise file.unreadable("is stored in blocks of over 1 GB, which is over the limit")
    usual = _MOST_COMPRESSION if dataset.compression else 1e4
    most_per_byte = {"AAIGrid": 1, "VRT": math.inf}.get(dataset.driver, usual)
    if (
        file.stamp
        and not (file.member or file.is_url or file.suffix == ".gz")
        and width * height > file.stamp[0] * most_per_byte
    ):
        raise file.unreadable(f"claims {width:,} × {height:,} pixels, far more than it holds")
