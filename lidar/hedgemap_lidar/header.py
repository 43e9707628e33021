"""What a LAS or LAZ file says about itself, and whether that can be believed."""

import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from typing import IO
from zipfile import BadZipFile

import fsspec
import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

MOST_POINTS = 10_000_000_000
WIDEST_M = 200_000
_MOST_RECORDS = 10_000
_MOST_POINTS_PER_LAZ_BYTE = 1_000
_HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 3076, 4096, 4099
_MODEL_KEY, _PROJECTED = 1024, 1
_BROKEN = (laspy.LaspyException, RuntimeError, ValueError, EOFError, OSError, struct.error, BadZipFile, zlib.error)
_FIELDS = laspy.DecompressionSelection


class LidarError(Exception):
    """A point file cannot be used. The message gives the cause, to follow the file's name."""


@dataclass(frozen=True)
class PointFile:
    """A point file's header. Stored x and y times `xy_scale` are in `crs`; z times `z_unit_m` is in metres."""

    url: str
    crs: str | None
    xy_scale: float
    z_unit_m: float
    bounds: tuple[float, float, float, float]
    """West, south, east and north, in `crs`."""
    count: int
    flown: str | None
    """The day of the first point, if the points carry one."""


@contextmanager
def open_points(url: str, with_time: bool = False) -> Iterator[tuple[laspy.LasReader, int]]:
    """A reader that decodes only the fields needed, and the file's size. `url` is a path or an fsspec URL."""
    fields = _FIELDS.XY_RETURNS_CHANNEL | _FIELDS.Z | _FIELDS.CLASSIFICATION | _FIELDS.FLAGS
    try:
        filesystem, path = fsspec.url_to_fs(url)
        with filesystem.open(path, "rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            _check_record_counts(stream, size)
            selection = fields | _FIELDS.GPS_TIME if with_time else fields
            yield laspy.open(stream, closefd=False, decompression_selection=selection), size
    except _BROKEN as error:
        raise LidarError("is not a whole, readable LAS or LAZ file") from error


def read_header(url: str, assumed_crs: str | None = None) -> PointFile:
    """Read and check a header. `assumed_crs` serves for a file that carries none."""
    with open_points(url, with_time=True) as (reader, size):
        header = reader.header
        _check_point_count(header, size)
        flown = _flown(reader)
    crs, keys = _stated_crs(header)
    crs = crs or (CRS(assumed_crs) if assumed_crs else None)
    crs_unit_m = _horizontal_unit_m(crs)
    # Older American files name a CRS in metres, then override its unit with feet.
    xy_unit_m = _unit_m(keys.get(_HORIZONTAL_UNIT_KEY)) or crs_unit_m
    xy_scale = 1.0 if crs and crs.is_geographic else round(xy_unit_m / crs_unit_m, 12)
    west, south, east, north = (float(edge * xy_scale) for edge in (*header.mins[:2], *header.maxs[:2]))
    widest = WIDEST_M / (111_000 if crs and crs.is_geographic else crs_unit_m)
    if not (0 <= east - west <= widest and 0 <= north - south <= widest and np.all(header.scales > 0)):
        raise LidarError(f"has a header whose bounds or scales are impossible, or span over {WIDEST_M // 1000} km")
    z_unit_m = _vertical_unit_m(crs, keys) or xy_unit_m
    wkt = crs.to_2d().to_wkt() if crs else None
    return PointFile(url, wkt, xy_scale, z_unit_m, (west, south, east, north), header.point_count, flown)


def _stated_crs(header: laspy.LasHeader) -> tuple[CRS | None, dict[int, int]]:
    """The CRS, if it is one that can be placed on the Earth, and the GeoTIFF keys that go with it."""
    keys = {key.id: key.value_offset for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for key in vlr.geo_keys}
    try:
        crs = header.parse_crs()
    except CRSError:
        return None, keys
    if crs is None or not (crs.is_projected or crs.is_geographic):
        return None, keys
    if not any(isinstance(vlr, WktCoordinateSystemVlr) and vlr.string for vlr in (*header.vlrs, *(header.evlrs or ()))):
        # Of a projection that the keys spell out in full, laspy gives only the datum's longitude and latitude.
        return None if crs.is_geographic and keys.get(_MODEL_KEY) == _PROJECTED else crs, keys
    # Reprojecting can leave the old keys beside the new WKT.
    unit_m = _unit_m(keys.get(_HORIZONTAL_UNIT_KEY))
    return crs, {} if unit_m and not math.isclose(unit_m, _horizontal_unit_m(crs)) else keys


def _horizontal_unit_m(crs: CRS | None) -> float:
    return crs.axis_info[0].unit_conversion_factor if crs and crs.is_projected else 1.0


def _check_record_counts(stream: IO[bytes], size: int) -> None:
    """laspy believes these counts and offsets, and would spend minutes or gigabytes on false ones."""
    stream.seek(0)
    head = stream.read(247)
    stream.seek(0)
    points_at, records = struct.unpack_from("<II", head, 96)
    extended = struct.unpack_from("<I", head, 243)[0] if head[25] >= 4 else 0
    if head[:4] == b"LASF" and (points_at > size or max(records, extended) > _MOST_RECORDS):
        raise LidarError("has a header that lists more records than the file holds")


def _check_point_count(header: laspy.LasHeader, size: int) -> None:
    count, room = header.point_count, size - header.offset_to_point_data
    if count > MOST_POINTS:
        raise LidarError(f"claims {count:,} points, over the limit of {MOST_POINTS:,} a file")
    if header.are_points_compressed:
        fits = count <= room * _MOST_POINTS_PER_LAZ_BYTE
    else:
        held = room // header.point_format.size
        has_trailer = header.number_of_evlrs or header.start_of_waveform_data_packet_record
        fits = count == held or (count < held and bool(has_trailer))
    if not fits:
        raise LidarError(f"has a header that claims {count:,} points, which does not fit its size")


def _flown(reader: laspy.LasReader) -> str | None:
    header = reader.header
    standard_time = header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD
    if not (standard_time and header.point_count and "gps_time" in header.point_format.dimension_names):
        return None
    seconds = float(reader.read_points(1).gps_time[0])
    # A value within one week is a time of week under the wrong flag.
    if 0 <= seconds <= 604_800 or not abs(seconds) < 1e9:
        return None
    return (date(1980, 1, 6) + timedelta(seconds=seconds + 1e9)).isoformat()


def _unit_m(code: int | None) -> float | None:
    units = get_units_map(auth_name="EPSG", category="linear").values() if code else ()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _vertical_unit_m(crs: CRS | None, keys: dict[int, int]) -> float | None:
    if crs and len(crs.axis_info) == 3:
        return float(crs.axis_info[2].unit_conversion_factor)
    if _VERTICAL_UNIT_KEY in keys:
        return _unit_m(keys[_VERTICAL_UNIT_KEY])
    try:
        return float(CRS.from_epsg(keys[_VERTICAL_CRS_KEY]).axis_info[-1].unit_conversion_factor)
    except (KeyError, CRSError):
        return None
