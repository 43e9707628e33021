"""Examples of cover from green land: model-labelled areas and lines, OpenStreetMap's outlines, and real LiDAR."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from hedgemap.classes import CERTAIN, UNKNOWN, Ground
from hedgemap.model.examples import Example
from places import Place
from rasters import REGIONS, box_window
from teacher import Teacher

_BOXED = {"crop": "field", "grass": "field", "water": "water", "foliage": "wood"}
_SURE_GROUND = {
    "field": Ground.farmland,
    "wood": Ground.other_vegetation,
    "water": Ground.water,
    "paved": Ground.sealed,
    "roof": Ground.sealed,
    "lawn": Ground.other_vegetation,
    "bare": Ground.bare,
}
_SPREAD_INSETS_M = {"field": 1, "lawn": 1, "paved": 2, "roof": 2, "wood": 4}
"""How far inside its spread answer each role is sure. Water is left out, since a smooth field can be taken for it."""
_STREETS = ("primary", "secondary", "tertiary", "residential", "unclassified", "primary_link", "taxiway")


def sure_samples(place: Place, teacher: Teacher) -> dict[str, np.ndarray]:
    """By role, the pixels that are labelled, or that OpenStreetMap and the earlier network agree on."""
    sure = {role: place.labelled(role) for role in (*_SURE_GROUND, "shadow")}
    for material, boxes in REGIONS["imagery"].get(place.name, {}).items():
        for box in boxes:
            sure[_BOXED[material]][box_window(box, place.grid.pixel_m)] = True
    seems_woody = teacher(place.name, place.image).above[0] / np.float32(255)
    footprints, mapped = place.on_open_street_map("buildings"), partial(place.on_open_street_map, "cover")
    streets = place.on_open_street_map("roads", *_STREETS, grown_m=1.5) & ~footprints
    sure["roof"] |= _shrunk(footprints, 1) & (seems_woody < 0.7)
    sure["paved"] |= (streets | _shrunk(mapped("parking"), 3)) & (seems_woody < 0.3)
    sure["water"] |= _shrunk(mapped("water"), 4) & (seems_woody < 0.5)
    sure["wood"] |= _shrunk(mapped("wood", "forest"), 10) & (seems_woody > 0.3)
    sure["lawn"] |= _shrunk(mapped("pitch", "park", "village_green"), 3) & _is_green(place.image) & (seems_woody < 0.2)
    return sure


def picture_example(place: Place, teacher: Teacher, spread: dict[str, np.ndarray], embedding: np.ndarray) -> Example:
    """The samples were drawn inside the true edges, and `spread` runs over them: edges are the earlier network's."""
    sure, earlier = sure_samples(place, teacher), teacher(place.name, place.image)
    seems_woody, seems_roof = earlier.above[0] / np.float32(255), earlier.above[2] / np.float32(255)
    footprints, anything = place.on_open_street_map("buildings"), np.any(list(sure.values()), axis=0)
    countryside = _countryside(place) & ~_grown(footprints, 5)
    by_line = place.labelled("hedge", "tree_line", "low", grown_m=2.5)
    in_shade = _is_as_dark_as(sure["shadow"], place.image)
    for role, inset_m in _SPREAD_INSETS_M.items():
        sure[role] |= (
            _shrunk(spread[role] > 0.85, inset_m) & ~anything & ~by_line & (role == "wood" or seems_woody < 0.6)
        )
    sure["shadow"] |= (spread["shadow"] > 0.6) & in_shade & ~anything & ~place.labelled("hedge", "tree_line", grown_m=1)
    anything = np.any(list(sure.values()), axis=0)

    labels = np.full((3, *place.grid.shape), UNKNOWN, np.uint8)
    woody, wall, building = labels
    # The earlier network places sunlit edges well, though it takes shadows for canopy and misses thin hedges.
    sunlit = (seems_woody > 0.6) & ~in_shade
    cast_shadow = in_shade & ~_shrunk(_grown(sunlit, 4), 3) & _grown(seems_woody < 0.3, 8)
    is_open = (seems_woody < 0.5) | cast_shadow | ((spread["wood"] < 0.3) & countryside)
    woody[(is_open & ~by_line) | anything] = 0
    woody[(sunlit & _shrunk(seems_woody > 0.6, 1) & ~anything & ~is_open) | sure["wood"]] = CERTAIN
    woody[place.labelled("hedge", "tree_line", grown_m=1) & (seems_woody > 0.2) & ~anything] = CERTAIN
    woody[(spread["wood"] > 0.85) & ~anything & ~in_shade & ~_grown(seems_woody > 0.5, 3)] = UNKNOWN
    building[anything | countryside | (_grown(footprints, 6) & ~_grown(footprints, 2))] = 0
    building[(_shrunk(seems_roof < 0.03, 4) | (spread["roof"] < 0.3)) & ~_grown(footprints, 2)] = 0
    building[sure["roof"]] = CERTAIN
    wall[~place.labelled("low", grown_m=4) & (anything | countryside)] = 0

    ground = _garden_ground(place, earlier.ground, seems_woody, seems_roof)
    for role, code in _SURE_GROUND.items():
        ground[sure[role]] = code
    # A shadow hides the ground, which is taken to be the nearest dry ground that is known.
    dry = (ground != UNKNOWN) & (ground != Ground.water) & ~(sure["wood"] | sure["roof"] | sure["shadow"])
    ground[sure["shadow"]] = ground[
        tuple(ndimage.distance_transform_edt(~dry, return_indices=True)[1][:, sure["shadow"]])
    ]
    return Example(np.dstack(labels), ground, place.image, seen=place.seen, embedding=embedding)


def around(example: Example, near: np.ndarray) -> Example:
    """Labelled only within 10 m of some pixels, so that those are drawn often."""
    far = ~_grown(near, 10)
    above_ground = np.where(far[..., None], np.uint8(UNKNOWN), example.above_ground)
    return replace(example, above_ground=above_ground, ground=np.where(far, np.uint8(UNKNOWN), example.ground))


def lidar_example(place: Place, teacher: Teacher, embedding: np.ndarray | None = None) -> Example:
    """In open country whatever stands is canopy. Among houses, roofs are where the outlines and the heights agree."""
    height = place.height.astype(np.float32)
    seems_woody, _, seems_roof = teacher(place.name, None, place.height, place.relief).above / np.float32(255)
    footprints = place.on_open_street_map("buildings")
    countryside = _countryside(place) & ~_grown(footprints, 5) & (np.abs(place.relief) < 1)
    roofs = (footprints & (seems_roof > 0.05) if place.osm else (seems_roof > 0.7) & ~countryside) & (height > 2)
    by_hedgerow, by_low = place.labelled("hedge", "tree_line", grown_m=4), place.labelled("low", grown_m=3)
    standing = _closed(height > np.where(by_hedgerow, 0.6, 1))
    objects, _ = ndimage.label(standing)
    sizeable = (np.bincount(objects.ravel()) > 80)[objects]
    canopy = standing & (by_hedgerow | (countryside & sizeable & ~by_low) | (seems_woody > 0.8) & ~by_low) & ~roofs
    wires = (height > 5) & (seems_woody + seems_roof < 0.2)
    canopy &= (countryside | (seems_roof < 0.3)) & ~(_grown(wires, 2) & (seems_woody < 0.5))
    wires = _grown(wires, 1) & (seems_woody < 0.2)
    flat = ~_closed(height > 0.5) & np.isfinite(height)

    labels = np.full((3, *place.grid.shape), UNKNOWN, np.uint8)
    woody, wall, building = labels
    woody[(flat & ~by_low & (seems_woody < 0.6)) | roofs | wires], woody[canopy] = 0, CERTAIN
    building[flat | canopy | countryside], building[roofs] = 0, CERTAIN
    wall[(((flat | countryside) & (np.abs(place.relief) < 0.1)) | _shrunk(canopy, 3) | roofs) & ~by_low] = 0
    ground = np.full(place.grid.shape, UNKNOWN, np.uint8)
    if place.image is None:
        return Example(np.dstack(labels), ground, height=place.height, relief=place.relief)
    ground = _garden_ground(place, teacher(place.name, place.image, place.height, place.relief).ground, canopy, roofs)
    ground[_shrunk(canopy, 5)], ground[roofs] = Ground.other_vegetation, Ground.sealed
    sources = place.image, place.height, place.relief, place.seen
    return Example(np.dstack(labels), ground, *sources, embedding, input_shares=(0.3, 0.55, 0.15))


def _countryside(place: Place) -> np.ndarray:
    """Labelled land that is well away from any house."""
    return place.labelled("area") & ~place.labelled("built", "ignore", "roof", grown_m=8)


def _garden_ground(place: Place, ground: np.ndarray, woody: np.ndarray, roofs: np.ndarray) -> np.ndarray:
    """Among houses, what seems to be farmland or other green is lawn, and what is surely sealed is so."""
    odds = ground.repeat(2, 1).repeat(2, 2) / np.float32(255)
    open_garden = _shrunk(place.labelled("built"), 5) & (woody < 0.5) & (roofs < 0.5)
    labels = np.full(place.grid.shape, UNKNOWN, np.uint8)
    labels[open_garden & (odds[: Ground.water].sum(axis=0) > 0.8) & _is_green(place.image)] = Ground.other_vegetation
    labels[open_garden & (odds[Ground.sealed] > 0.8)] = Ground.sealed
    return labels


def _is_green(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.blur(image[::2, ::2], (3, 3)))
    return (green >= red) & (green > blue)


def _is_as_dark_as(shadows: np.ndarray, image: np.ndarray) -> np.ndarray:
    grey = cv2.blur(cv2.cvtColor(image[::2, ::2], cv2.COLOR_RGB2GRAY), (3, 3))
    return grey <= (np.percentile(grey[shadows], 75) if shadows.any() else np.percentile(grey[::8, ::8], 2))


def _disc(metres: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (4 * round(metres) + 1,) * 2)


def _grown(mask: np.ndarray, metres: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(metres)).view(bool)


def _shrunk(mask: np.ndarray, metres: float) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _disc(metres)).view(bool)


def _closed(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, _disc(1)).view(bool)
