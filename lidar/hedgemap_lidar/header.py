"""What a LAS or LAZ file says about itself, and whether that can be believed."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from hedgemap_lidar.reading import LidarError, Source, open_points

WIDEST_M = 200_000
CHUNK_POINTS = 200_000
_HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 3076, 4096, 4099
_MODEL_KEY, _PROJECTED = 1024, 1


@dataclass(frozen=True)
class PointFile:
    """A point file's header. Stored x and y times `xy_scale` are in `crs`; z times `z_unit_m` is in metres."""

    source: Source | str
    crs: str | None
    xy_scale: float
    z_unit_m: float
    bounds: tuple[float, float, float, float]
    """West, south, east and north, in `crs`."""
    count: int
    flown: str | None
    """The day of the first point, if the points carry one."""
    written: str | None
    """The day on which the file says it was made."""


def read_header(source: Source | str, assumed_crs: str | None = None, measure: bool = False) -> PointFile:
    """Read and check a header. `assumed_crs` serves for a file that carries none.

    The bounds are measured from the points if `measure` is set, or if those in the header are plainly wrong.
    """
    with open_points(source, glance=True) as reader:
        header = reader.header
        if not (np.all(header.scales > 0) and np.all(header.scales < 1e3) and np.isfinite(header.offsets).all()):
            raise LidarError("has a header whose scales are impossible")
        crs, keys = _stated_crs(header)
        first = reader.read_points(1)
    crs = crs or (CRS(assumed_crs) if assumed_crs else None)
    crs_unit_m = _horizontal_unit_m(crs)
    # Older American files name a CRS in metres, then override its unit with feet.
    xy_unit_m = _unit_m(keys.get(_HORIZONTAL_UNIT_KEY)) or crs_unit_m
    xy_scale = 1.0 if crs and crs.is_geographic else round(xy_unit_m / crs_unit_m, 12)
    widest = WIDEST_M / (111_000 if crs and crs.is_geographic else xy_unit_m)
    corners = np.array([header.mins[:2], header.maxs[:2]])
    if len(first) and (measure or not (holds(corners, first.x, first.y) and np.ptp(corners, axis=0).max() <= widest)):
        corners = _measured_corners(source)
        if np.ptp(corners, axis=0).max() > widest:
            raise LidarError(f"has points that span over {WIDEST_M // 1000} km")
    west, south, east, north = (corners.ravel() * xy_scale).tolist()
    z_unit_m = _vertical_unit_m(crs, keys) or xy_unit_m
    wkt = crs.to_2d().to_wkt() if crs else None
    days = _flown(header, first), header.creation_date and header.creation_date.isoformat()
    return PointFile(source, wkt, xy_scale, z_unit_m, (west, south, east, north), header.point_count, *days)


def holds(corners: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether points lie between a south-west and a north-east corner, allowing for rounding."""
    slack = 0.002 * np.ptp(corners, axis=0).max() + 1e-6
    low, high = np.array([[np.min(x), np.min(y)], [np.max(x), np.max(y)]])
    return bool(np.all((corners[0] - slack <= low) & (high <= corners[1] + slack)))


def _measured_corners(source: Source | str) -> np.ndarray:
    with open_points(source) as reader:
        extremes = [(end(one.x), end(one.y)) for one in reader.chunk_iterator(CHUNK_POINTS) for end in (np.min, np.max)]
    return np.array([np.min(extremes, axis=0), np.max(extremes, axis=0)])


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


def _flown(header: laspy.LasHeader, first: laspy.ScaleAwarePointRecord) -> str | None:
    standard_time = header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD
    if not (standard_time and len(first) and "gps_time" in header.point_format.dimension_names):
        return None
    seconds = float(first.gps_time[0])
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
    except KeyError, CRSError:
        return None
