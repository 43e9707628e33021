"""Builds a whole scene from a layout."""

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from hedgemap.classes import Ground
from hedgemap.simulate.boundaries import draw_boundary
from hedgemap.simulate.layout import Layout
from hedgemap.simulate.parcels import draw_parcel, park_vehicle
from hedgemap.simulate.scene import PIXEL_M, Scene, noise

_CRAGS = ((30, 3), (9, 0.7), (3, 0.15))


def build_scene(layout: Layout, rng: Generator) -> Scene:
    side = round(layout.side_m / PIXEL_M)
    scene = Scene.blank((side, side))
    for grain_m, most_m in ((150, 5), (25, 0.35), (3, 0.05), *(_CRAGS if rng.random() < 0.15 else ())):
        scene.terrain += cv2.blur(noise((side, side), grain_m, rng), (9, 9)) * rng.uniform(0, most_m)
    scene.cover(shapely.box(-1, -1, layout.side_m + 1, layout.side_m + 1), "grass", Ground.other_vegetation)
    for parcel in layout.parcels:
        draw_parcel(scene, parcel, rng)
        if rng.random() < 0.12:
            _cut_scarp(scene, parcel.outline, rng)
    for boundary in layout.boundaries:
        draw_boundary(scene, boundary, rng)
    for lane in layout.lanes:
        surface = ("paving", Ground.sealed) if rng.random() < 0.7 else ("soil", Ground.bare)
        scene.cover(lane.buffer(rng.uniform(1.6, 3)), *surface)
        for distance in rng.uniform(0, lane.length - 1, 12):
            (x, y), (next_x, next_y) = (lane.interpolate(distance + step).coords[0] for step in (0, 1))
            park_vehicle(scene, x, y, np.degrees(np.arctan2(next_y - y, next_x - x)), rng)
    if rng.random() < 0.45:
        string_power_line(scene, layout.side_m, rng)
    scene.canopy *= 1 + noise((side, side), 1, rng) * rng.uniform(0.02, 0.08)
    scene.canopy *= scene.woody
    scene.wall &= ~scene.building
    return scene


def _cut_scarp(scene: Scene, outline: shapely.Polygon, rng: Generator) -> None:
    """A terrace, cutting or cliff: a step in the terrain, whose lip looks like a bank but is none."""
    window, mask = scene.patch(outline.buffer(-rng.choice([0, 3, 9])))
    step = np.zeros_like(scene.terrain)
    step[window] = mask * rng.choice([1, -1]) * np.exp(rng.uniform(-0.7, 2.5))
    step = cv2.GaussianBlur(step, (0, 0), rng.uniform(0.2, 1.8) / PIXEL_M)
    scene.terrain += step * (1 + rng.uniform(0, 0.12) * noise(step.shape, 6, rng))


def string_power_line(scene: Scene, side_m: float, rng: Generator) -> None:
    route = shapely.LineString([(0, rng.uniform(0, side_m)), (side_m, rng.uniform(0, side_m))])
    height_m = rng.uniform(7, 40)
    thickness_m = rng.uniform(0.13, 0.35)
    for offset in np.linspace(-1, 1, rng.integers(2, 8)) * height_m * rng.uniform(0.15, 0.45):
        window, mask = scene.patch(route.offset_curve(offset).buffer(thickness_m))
        sag = 1 - 0.25 * np.abs(np.sin(np.nonzero(mask)[1] * PIXEL_M / height_m / 3))
        scene.thin[window][mask] = height_m * sag * rng.uniform(0.85, 1.15)
