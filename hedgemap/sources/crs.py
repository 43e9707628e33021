"""Coordinate systems: reading them, moving between them, and choosing the run's."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Protocol

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError, ProjError

from hedgemap.errors import InputError
from hedgemap.grid import Bounds

_MOST_SCALE_ERROR = 0.005
_LONGITUDE_LATITUDE = "EPSG:4326"


class Placed(Protocol):
    @property
    def crs(self) -> str: ...

    @property
    def bounds(self) -> Bounds: ...


def parse_crs(text: str, option: str) -> str:
    """WKT for a CRS as a user gave it."""
    try:
        crs = CRS.from_user_input(text)
    except CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{option} {text} is not a map coordinate system. Give a code such as EPSG:27700.")
    return crs.to_wkt()


def horizontal(wkt: str, bounds: Bounds | None = None) -> str:
    """A CRS without its vertical part, by its EPSG code if it has one, so that equal CRSs compare equal.

    One that names no datum can fit several codes. The data's bounds then settle which is meant.
    """
    own, codes = _identified(wkt)
    if len(codes) > 1 and bounds:
        (x, y), place = centre(bounds), _on_globe(own, bounds)
        local = [code for code in codes if _area_of_use(code).intersects(place)]
        return min(
            local, key=lambda code: round(math.dist((x, y), transformer(own, code).transform(x, y))), default=own
        )
    return codes[0] if codes else own


@cache
def _identified(wkt: str) -> tuple[str, list[str]]:
    """The horizontal part, and the codes that fit it best."""
    crs = CRS(wkt).to_2d()
    plain = crs.source_crs or crs if crs.is_bound else crs
    matches = plain.list_authority("EPSG")
    if not matches:
        # ESRI's form has no axis order, and so finds a code that puts northing first.
        with suppress(CRSError):
            matches = CRS(plain.to_wkt("WKT1_ESRI")).list_authority("EPSG")
    return crs.to_wkt(), [f"EPSG:{match.code}" for match in matches if match.confidence == matches[0].confidence]


@cache
def _area_of_use(code: str) -> shapely.Geometry:
    """With a degree to spare, since surveys run on past borders."""
    west, south, east, north = area.bounds if (area := CRS(code).area_of_use) else (-180, -90, 180, 90)
    spans = [(west, east)] if west < east else [(west, 180), (-180, east)]
    return shapely.union_all([shapely.box(start, south, stop, north) for start, stop in spans]).buffer(1)


@cache
def vertical_unit_m(wkt: str) -> float | None:
    axes = CRS(wkt).axis_info
    return float(axes[2].unit_conversion_factor) if len(axes) == 3 else None


@cache
def horizontal_unit_m(wkt: str) -> float:
    """The metres in a projected CRS's unit; 1 for degrees, whose heights are in metres."""
    crs = CRS(wkt)
    return float(crs.axis_info[0].unit_conversion_factor) if crs.is_projected else 1.0


@cache
def crs_name(crs: str) -> str:
    return f"{CRS(crs).name} ({crs})" if crs.startswith("EPSG:") else str(CRS(crs).name)


@cache
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    return bounds if source == target else transformer(source, target).transform_bounds(*bounds)


def footprints(files: Iterable[Placed], crs: str) -> np.ndarray:
    """The bounding box of each in another CRS."""
    return shapely.box(*np.reshape([transform_bounds(one.bounds, one.crs, crs) for one in files], (-1, 4)).T)


def centre(bounds: Bounds) -> tuple[float, float]:
    return (bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2


def ground_lengths_m(crs: str, x: float, y: float, steps: Sequence[tuple[float, float]]) -> np.ndarray:
    """The true length of small steps from a point; NaN if the point is not on the Earth."""
    xs, ys = np.array([(0, 0), *steps]).T + np.array([[x], [y]])
    longitudes, latitudes = transformer(crs, _LONGITUDE_LATITUDE).transform(xs, ys)
    start = np.full(len(steps), longitudes[0]), np.full(len(steps), latitudes[0])
    return np.asarray(Geod(ellps="WGS84").inv(*start, longitudes[1:], latitudes[1:])[2])


def is_true_scale_metres(crs: str, place: str, bounds: Bounds) -> bool:
    """Whether a unit of `crs` is a metre on the ground, at bounds given in the CRS `place`."""
    if not CRS(crs).is_projected:
        return False
    x, y = transformer(place, crs).transform(*centre(bounds))
    return bool(np.all(np.abs(ground_lengths_m(crs, x, y, [(1, 0), (0, 1)]) - 1) < _MOST_SCALE_ERROR))


def choose_crs(asked: str | None, candidates: Sequence[tuple[str, Bounds]]) -> str:
    """The CRS asked for, or else the first candidate in true-scale metres, or else the local UTM zone."""
    place, bounds = candidates[0]
    if asked:
        crs = horizontal(parse_crs(asked, "--crs"))
        if not is_true_scale_metres(crs, place, bounds):
            raise InputError(
                f"--crs {asked} is not in true-scale metres where the data lie, so lengths and areas would be "
                "wrong. Give a national grid or UTM zone, or leave --crs out."
            )
        return crs
    for crs, _ in candidates:
        if is_true_scale_metres(crs, place, bounds):
            return crs
    longitude, latitude = transformer(place, _LONGITUDE_LATITUDE).transform(*centre(bounds))
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + math.floor((longitude + 180) / 6) % 60}"


def describe_transformation(source: str, target: str, bounds: Bounds) -> str:
    """The operation that PROJ uses at these bounds, and how accurate it is."""
    moving = transformer(source, target)
    moving.transform(*centre(bounds))
    with suppress(ProjError):  # Raised when there was only one to choose from.
        moving = moving.get_last_used_operation()
    accuracy = f"accurate to {moving.accuracy:g} m" if moving.accuracy >= 0 else "of unknown accuracy"
    return f"{crs_name(source)} to {crs_name(target)}: {moving.description}, {accuracy}"


def is_out_of_area(file: Placed) -> bool:
    """Whether it lies where its CRS is never used, which is the usual sign of a wrong one."""
    return file.crs.startswith("EPSG:") and not _area_of_use(file.crs).intersects(_on_globe(file.crs, file.bounds))


def _on_globe(crs: str, bounds: Bounds) -> shapely.Point:
    return shapely.Point(transformer(crs, _LONGITUDE_LATITUDE).transform(*centre(bounds)))


def is_on_earth(crs: str, bounds: Bounds) -> bool:
    return bool(np.isfinite(ground_lengths_m(crs, *centre(bounds), [(0, 0)])).all())
