"""Streams a file's usable points, in metres and in the CRS asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from pyproj import Transformer

from hedgemap_lidar.header import CHUNK_POINTS, PointFile, holds
from hedgemap_lidar.marks import mark_points
from hedgemap_lidar.reading import LidarError, open_points

_GROUND = (2, 8, 9, 26)  # ground, model key point, water, North Rhine-Westphalia's made-up ground
_NOISE = (7, 18, 65, 66)  # low and high noise, IGN's artefacts and virtual points
_ROAD, _WIRES = (11,), (13, 14, 16)
_FIRST_FORMAT_WITH_WIRES = 6
"""Earlier point formats leave the codes of roads and wires free, and a survey may use them for anything."""
_HIGHEST_M = 9_000

Projection = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class StaleBounds(LidarError):
    """The header is to be read again, with `measure`."""


@dataclass(frozen=True)
class Points:
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    is_ground: np.ndarray
    marks: np.ndarray | None
    """Their `Mark` flags, if those were asked for."""


def stream_points(file: PointFile, crs: str, with_marks: bool = False) -> Iterator[Points]:
    """Every point but noise, wires and withheld ones. Overlap points stay: a thin hedge needs every return."""
    project = _projection(file, crs)
    read = 0
    with open_points(file.source) as reader:
        scales, offsets = reader.header.scales, reader.header.offsets
        is_ground, is_usable = _class_tables(reader.header.point_format.id)
        for chunk in reader.chunk_iterator(CHUNK_POINTS):
            read += len(chunk)
            classes = np.ascontiguousarray(chunk.classification)
            z = chunk.Z * (scales[2] * file.z_unit_m) + offsets[2] * file.z_unit_m
            usable = _looked_up(is_usable, classes) & (np.asarray(chunk.withheld) == 0) & (np.abs(z) < _HIGHEST_M)
            if not usable.any():
                continue
            keep = slice(None) if usable.all() else usable
            x, y = (
                stored[keep] * (scales[n] * file.xy_scale) + offsets[n] * file.xy_scale
                for n, stored in enumerate((chunk.X, chunk.Y))
            )
            if not holds(np.reshape(file.bounds, (2, 2)), x, y):
                raise StaleBounds("has points outside the bounds in its header")
            marks = mark_points(chunk, classes)[keep] if with_marks else None
            yield Points(*project(x, y), z[keep], _looked_up(is_ground, classes)[keep], marks)
    if read != file.count:
        raise LidarError(f"ends after {read:,} of its {file.count:,} points")


def _class_tables(point_format: int) -> tuple[np.ndarray, np.ndarray]:
    """By class: whether it is ground, and whether it is kept."""
    road, wires = (_ROAD, _WIRES) if point_format >= _FIRST_FORMAT_WITH_WIRES else ((), ())
    return np.isin(np.arange(256), _GROUND + road), ~np.isin(np.arange(256), _NOISE + wires)


def _looked_up(table: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """NumPy would first widen every class to 64 bits."""
    return cv2.LUT(classes, table.view(np.uint8)).ravel().view(bool)


def _projection(file: PointFile, crs: str) -> Projection:
    """PROJ takes longer than decoding, so a mere change of unit or origin is done by arithmetic."""
    transformer = Transformer.from_crs(file.crs, crs, always_xy=True)
    west, south, east, north = file.bounds
    x, y = (axis.ravel() for axis in np.meshgrid(np.linspace(west, east, 3), np.linspace(south, north, 3)))
    to_x, to_y = transformer.transform(x, y)
    if np.array_equal([x, y], [to_x, to_y]):
        return lambda x, y: (x, y)
    scale = (to_x[-1] - to_x[0]) / ((east - west) or 1)

    def rescale(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (x - west) * scale + to_x[0], (y - south) * scale + to_y[0]

    return rescale if np.allclose(rescale(x, y), (to_x, to_y), rtol=0, atol=1e-4) else transformer.transform
