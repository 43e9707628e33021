"""Draws what fills a parcel: crops, woods, houses, yards, ponds, orchards, vines and solar panels."""

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon, affinity

from hedgemap.classes import Ground
from hedgemap.simulate.boundaries import plant_hedge, plant_tree
from hedgemap.simulate.layout import Parcel
from hedgemap.simulate.scene import Scene, centres, noise


def draw_parcel(scene: Scene, parcel: Parcel, rng: Generator) -> None:
    draw = {
        "arable": _arable,
        "pasture": _pasture,
        "wood": _wood,
        "houses": _houses,
        "yard": _yard,
        "rough": _rough,
        "pond": _pond,
        "orchard": _orchard,
        "vineyard": _vineyard,
        "solar_farm": _solar_farm,
    }
    draw[parcel.use](scene, parcel.outline, rng)


def park_vehicle(scene: Scene, x: float, y: float, degrees: float, rng: Generator) -> None:
    length_m, width_m, height_m = (12, 2.5, 3.6) if rng.random() < 0.12 else (4.4, 1.8, rng.uniform(1.3, 2))
    window, mask = scene.cover(_rectangle(x, y, length_m, width_m, degrees), "paint")
    scene.solid[window][mask] = height_m


def _arable(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "crop", Ground.farmland)
    window, mask = scene.patch(outline.buffer(-rng.uniform(2.5, 5)))
    if mask.any() and rng.random() < 0.3:
        height_m = rng.uniform(1.5, 2.6) if rng.random() < 0.3 else rng.uniform(0.2, 1)
        crop = height_m * (1 + 0.05 * noise(mask.shape, 0.7, rng) + 0.06 * noise(mask.shape, 15, rng))
        scene.solid[window][mask] = crop[mask]


def _pasture(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "grass", Ground.farmland)
    for x, y in _scatter(outline.buffer(-10), rng.choice([0, 1, 4]), rng):
        plant_tree(scene, x, y, rng.uniform(2, 9), rng)


def _wood(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "rough", Ground.other_vegetation)
    radius_m, stature, roundness = rng.uniform(2.2, 6), rng.uniform(1.6, 4.5), rng.uniform(0.25, 0.6)
    places = _lattice(outline, radius_m * rng.uniform(0.95, 1.3), 0)
    for x, y in places + rng.normal(0, radius_m * 0.3, places.shape):
        size = radius_m * rng.uniform(0.7, 1.25)
        scene.plant(x, y, size, size * stature * rng.uniform(0.85, 1.15), roundness)


def _houses(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "grass", Ground.other_vegetation)
    degrees, spacing_m = _bearing(outline), rng.uniform(13, 30)
    for x, y in _scatter(outline.buffer(-8), int(outline.area / 120), rng):
        plot = _rectangle(x, y, rng.uniform(2, 16), rng.uniform(2, 16), degrees)
        scene.cover(plot, *(("paving", Ground.sealed) if rng.random() < 0.25 else ("grass", Ground.other_vegetation)))
    for x, y in _lattice(outline.buffer(-10), spacing_m, degrees):
        length_m, width_m = rng.uniform(7, spacing_m * 0.85), rng.uniform(5.5, 12)
        drive_x, drive_y = np.array([x, y]) + rng.uniform(-8, 8, 2)
        scene.cover(_rectangle(drive_x, drive_y, 14, rng.uniform(3, 7), degrees + 90), "paving", Ground.sealed)
        park_vehicle(scene, drive_x, drive_y, degrees + 90, rng)
        eaves_m, pitch = rng.uniform(2.4, 6), float(rng.choice([0, 0.35, 0.5, 0.7, 0.85, 1.1]))
        material = f"roof {rng.integers(1 << 30)}"
        _build(scene, x, y, (length_m, width_m, eaves_m), degrees, pitch, material, hipped=rng.random() < 0.4)
        for dx, dy in rng.uniform(-5, 5, (rng.integers(3), 2)):
            wing = (rng.uniform(6, 10), rng.uniform(4, 7), eaves_m * rng.uniform(0.75, 1))
            _build(scene, x + dx, y + dy, wing, degrees + 90, pitch, material, hipped=rng.random() < 0.4)
        for dx, dy in rng.uniform(-3, 3, (rng.integers(3), 2)):
            dormer = (rng.uniform(0.8, 4), rng.uniform(0.8, 3), eaves_m + pitch * width_m * rng.uniform(0.3, 0.6))
            _build(scene, x + dx, y + dy, dormer, degrees, pitch, material)
        plot = shapely.LineString(_rectangle(x, y, spacing_m, spacing_m, degrees).exterior.coords[: rng.integers(2, 4)])
        if rng.random() < 0.2:
            plant_hedge(scene, plot, rng)
        elif rng.random() < 0.7:
            window, mask = scene.cover(plot.buffer(0.14), "stone")
            scene.solid[window][mask] = scene.solid[window][mask].clip(rng.uniform(1.2, 2))
        for angle in rng.uniform(0, 2 * np.pi, rng.integers(3)):
            plant_tree(scene, x + 12 * np.cos(angle), y + 12 * np.sin(angle), rng.uniform(1, 5), rng)


def _yard(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, *(("paving", Ground.sealed) if rng.random() < 0.6 else ("soil", Ground.bare)))
    degrees = _bearing(outline)
    for x, y in _lattice(outline.buffer(-5), 2.8, degrees)[:: rng.integers(3, 40)][:150]:
        park_vehicle(scene, x, y, degrees, rng)
    for x, y in _scatter(outline.buffer(-22), rng.integers(1, 4), rng):
        length_m, width_m = rng.uniform((25, 12), (100, 70))
        pitch, eaves_m = float(rng.choice([0, 0.02, 0.2])), rng.uniform(3.5, 14)
        _build(scene, x, y, (length_m, width_m, eaves_m), degrees, pitch, "roof")
        for dx, dy in rng.uniform(-0.3, 0.3, (rng.integers(14), 2)) * min(length_m, width_m):
            plant = (rng.uniform(1, 9), rng.uniform(1, 4), eaves_m + rng.uniform(0.5, 3))
            _build(scene, x + dx, y + dy, plant, degrees, 0, "roof")


def _rough(scene: Scene, outline: Polygon, rng: Generator) -> None:
    window, mask = scene.cover(outline, "rough", Ground.other_vegetation)
    if mask.any():
        tussocks = (noise(mask.shape, 1, rng) + noise(mask.shape, 8, rng) + 1).clip(0) * rng.uniform(0.02, 0.16)
        scene.solid[window][mask] = tussocks[mask]
    for x, y in _scatter(outline, rng.integers(50), rng):
        plant_tree(scene, x, y, rng.uniform(0.8, 3), rng)


def _pond(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "grass", Ground.other_vegetation)
    pools = shapely.buffer(shapely.points(_scatter(outline.buffer(-22), 4, rng)), rng.uniform(9, 20))
    scene.cover(shapely.union_all(pools).buffer(15).buffer(-15), "water", Ground.water)


def _orchard(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "grass", Ground.farmland)
    spacing_m = rng.uniform(7, 12)
    for x, y in _lattice(outline.buffer(-8), spacing_m, _bearing(outline)):
        scene.plant(x, y, spacing_m * rng.uniform(0.2, 0.33), spacing_m * rng.uniform(0.35, 0.5))


def _vineyard(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, str(rng.choice(["grass", "crop"])), Ground.farmland)
    _rows(scene, outline, rng.uniform(1.8, 3.2), rng.uniform(0.5, 0.9), "foliage", rng.uniform(1, 2))


def _solar_farm(scene: Scene, outline: Polygon, rng: Generator) -> None:
    scene.cover(outline, "grass", Ground.other_vegetation)
    spacing_m = rng.uniform(6, 11)
    _rows(scene, outline, spacing_m, spacing_m * rng.uniform(0.35, 0.6), "panel", rng.uniform(1.5, 3), tilt=0.6)


def _rows(
    scene: Scene, outline: Polygon, spacing_m: float, width_m: float, material: str, height_m: float, tilt: float = 0
) -> None:
    window, inside = scene.patch(outline.buffer(-6))
    xs, ys = centres(window)
    bearing = np.radians(_bearing(outline))
    across = (ys * np.cos(bearing) - xs * np.sin(bearing)) % spacing_m / width_m
    mask = inside & (across < 1)
    if mask.any():
        scene.surfaces.append(((window, mask), material))
        scene.solid[window][mask] = height_m * (1 - tilt * across[mask])


def _build(
    scene: Scene,
    x: float,
    y: float,
    size_m: tuple[float, float, float],
    degrees: float,
    pitch: float,
    material: str,
    hipped: bool = False,
) -> None:
    length_m, width_m, eaves_m = size_m
    window, mask = scene.cover(_rectangle(x, y, length_m, width_m, degrees), material, Ground.sealed)
    xs, ys = centres(window)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    from_eaves = width_m / 2 - np.abs((ys - y) * cos - (xs - x) * sin)
    if hipped:
        from_eaves = np.minimum(from_eaves, length_m / 2 - np.abs((xs - x) * cos + (ys - y) * sin))
    np.maximum(scene.solid[window], (eaves_m + pitch * from_eaves) * mask, out=scene.solid[window])
    scene.building[window] |= mask


def _rectangle(x: float, y: float, length_m: float, width_m: float, degrees: float) -> Polygon:
    return affinity.rotate(shapely.box(x - length_m / 2, y - width_m / 2, x + length_m / 2, y + width_m / 2), degrees)


def _bearing(outline: Polygon) -> float:
    dx, dy = np.diff(outline.oriented_envelope.exterior.coords[:2], axis=0)[0]
    return float(np.degrees(np.arctan2(dy, dx)))


def _inside(area: Polygon, places: np.ndarray) -> np.ndarray:
    return places[shapely.contains_xy(area, *places.T)]


def _scatter(area: Polygon, count: int | np.integer, rng: Generator) -> np.ndarray:
    if area.is_empty:
        return np.empty((0, 2))
    return _inside(area, rng.uniform(area.bounds[:2], area.bounds[2:], (4 * count, 2)))[:count]


def _lattice(area: Polygon, spacing_m: float, degrees: float) -> np.ndarray:
    if area.is_empty:
        return np.empty((0, 2))
    steps = np.arange(-area.length / 4, area.length / 4, spacing_m)
    turned = (steps[:, None] + 1j * steps).ravel() * np.exp(1j * np.radians(degrees))
    return _inside(area, np.column_stack([turned.real, turned.imag]) + area.centroid.coords[0])
