"""A landscape as rasters, and the strokes that draw on it. Rows run south from the top edge, in metres."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely
from numpy.random import Generator

PIXEL_M = 0.25
_SUBPIXEL_BITS = 4

Patch = tuple[tuple[slice, slice], np.ndarray]
"""A window on the scene, and a mask within it."""


def noise(shape: tuple[int, ...], grain_m: float, rng: Generator) -> np.ndarray:
    """Smooth noise of about unit deviation."""
    step = max(grain_m / PIXEL_M, 1)
    coarse = rng.standard_normal((int(shape[0] / step) + 2, int(shape[1] / step) + 2), dtype=np.float32)
    return cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)[: shape[0], : shape[1]]


@dataclass
class Scene:
    """The truth that a camera and a laser then survey. Heights are above the terrain."""

    terrain: np.ndarray
    canopy: np.ndarray
    solid: np.ndarray
    """Whatever stops a laser outright: roofs, walls, vehicles, dense crops."""
    thin: np.ndarray
    """Whatever a laser only sometimes meets: fences, wires."""
    ground: np.ndarray
    wall: np.ndarray
    building: np.ndarray
    surfaces: list[tuple[Patch, str]] = field(default_factory=list)
    """What is to be painted beneath the canopy, in order, and with which material."""

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> Scene:
        terrain, canopy, solid, thin = np.zeros((4, *shape), np.float32)
        wall, building = np.zeros((2, *shape), bool)
        return cls(terrain, canopy, solid, thin, np.zeros(shape, np.uint8), wall, building)

    @property
    def woody(self) -> np.ndarray:
        return self.canopy > np.maximum(self.solid * self.building, 0.4)

    def window(self, bounds: tuple[float, ...]) -> tuple[slice, slice]:
        low = (np.array(bounds[1::-1]) / PIXEL_M).astype(int).clip(0, self.ground.shape)
        high = (np.array(bounds[:1:-1]) / PIXEL_M + 2).astype(int).clip(0, self.ground.shape)
        return slice(low[0], high[0]), slice(low[1], high[1])

    def patch(self, area: shapely.Geometry) -> Patch:
        """The pixels of a polygon."""
        # OpenCV fills every pixel that the outline passes through.
        area = area.buffer(-PIXEL_M * 0.45, join_style="mitre")
        rows, columns = self.window((0, 0, -1, -1) if area.is_empty else area.bounds)
        mask = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
        if mask.size:
            corner = np.array([columns.start, rows.start]) + 0.5
            rings = [np.array(ring.coords) / PIXEL_M - corner for ring in shapely.get_rings(shapely.get_parts(area))]
            cv2.fillPoly(mask, [(ring * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in rings], 1, shift=_SUBPIXEL_BITS)
        return (rows, columns), mask.view(bool)

    def cover(self, area: shapely.Geometry, material: str, ground: int | None = None) -> Patch:
        """Paint a polygon with a material and, if it is one, a ground class."""
        window, mask = patch = self.patch(area)
        if mask.any():
            self.surfaces.append((patch, material))
            if ground is not None:
                self.ground[window][mask] = ground
        return patch

    def plant(self, x: float, y: float, radius_m: float, height_m: float, roundness: float = 0.5) -> None:
        """Add one crown: a flat top at a roundness of 0, and a dome down to the ground at 1."""
        window = self.window((x - radius_m, y - radius_m, x + radius_m, y + radius_m))
        xs, ys = centres(window)
        reach = ((xs - x) ** 2 + (ys - y) ** 2) / radius_m**2
        np.maximum(self.canopy[window], height_m * (1 - roundness * reach) * (reach < 1), out=self.canopy[window])


def centres(window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of a window's pixels, ready to broadcast."""
    ys, xs = np.ogrid[window]
    return ((xs + 0.5) * PIXEL_M).astype(np.float32), ((ys + 0.5) * PIXEL_M).astype(np.float32)
