"""Examples for the line network from labelled real land, from FLAIR and from simulated landscapes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from flair import BRUSHWOOD, WOODY
from hedgemap.adapting.labels.line_shapes import LineShapes
from hedgemap.classes import CERTAIN, UNKNOWN, LineClass
from hedgemap.grid import Grid
from hedgemap.model.examples import Example
from hedgemap.model.inference import LinePredictor
from hedgemap.model.line_chips import LineExample, Shown
from hedgemap.model.line_inputs import COARSEST_STEP_PIXELS, LineObservation, halved
from hedgemap.simulate.layout import Layout
from places import Place
from rasters import IMAGE_PIXEL_M, read, resample
from teacher import Teacher

_BELT_PIXELS = 11
_TREE_M, _SCRUB_M = 6, 4
"""Canopy whose tops are between these is left unlabelled."""


def place_example(place: Place, teachers: Sequence[Teacher]) -> LineExample:
    def shapes(*roles: str) -> np.ndarray:
        return place.labels.geometry[place.labels.role.isin(roles)].to_numpy()

    grid = Grid(place.grid.crs, 1.0, 0, 0, place.grid.width // 2, place.grid.height // 2, place.grid.origin)
    labels = LineShapes(
        hedgerows=shapes("hedge", "tree_line"),
        hedges=shapes("hedge"),
        tree_lines=shapes("tree_line"),
        low=shapes("low"),
        no_hedgerows=shapes("area"),
        no_walls=shapes("area"),
        gardens=shapes("built"),
        no_gardens=shapes("area"),
        ignored=shapes("ignore"),
    ).labels(grid)
    example = _example(place.name, labels, place, teachers)
    _widen_in_belts(labels[..., LineClass.hedgerow], next(iter(example.covers.values()))[-1][..., 0] > 127)
    if place.height is None:
        # In a picture, a low line may be no more than rough grass.
        labels[labels[..., LineClass.low] == CERTAIN, LineClass.hedgerow] = UNKNOWN
        labels[place.labelled("wood", "tree_line", grown_m=2)[::2, ::2], LineClass.trees] = CERTAIN
    return example


def _widen_in_belts(band: np.ndarray, canopy: np.ndarray) -> None:
    """A belt's middle was drawn only to a few metres. Taught a narrow band, the network would be sure of none."""

    def disc(side: int) -> np.ndarray:
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

    lines, solid = band * (band != UNKNOWN), cv2.morphologyEx(canopy.view(np.uint8), cv2.MORPH_CLOSE, disc(3))
    between_two = cv2.morphologyEx(lines, cv2.MORPH_BLACKHAT, disc(9)) > CERTAIN / 2
    in_belt = (cv2.morphologyEx(solid, cv2.MORPH_OPEN, disc(_BELT_PIXELS)) > 0) & ~between_two & (band != UNKNOWN)
    band[in_belt] = cv2.dilate(lines, disc(5))[in_belt]


def simulated_line_example(name: str, scene: Example, layout: Layout, teachers: Sequence[Teacher]) -> LineExample:
    def flipped(shapes: list[shapely.Geometry]) -> np.ndarray:
        return shapely.transform(np.array(shapes, object), lambda xy: xy * (1, -1))

    def lines(*kinds: str) -> np.ndarray:
        return flipped([boundary.line for boundary in layout.boundaries if boundary.kind in kinds])

    def parcels(*uses: str) -> np.ndarray:
        return flipped([parcel.outline for parcel in layout.parcels if parcel.use in uses])

    grid = Grid("EPSG:27700", 1.0, 0, 0, int(layout.side_m), int(layout.side_m))
    everywhere, woods = np.array([grid.box]), shapely.union_all(parcels("wood")).buffer(3)
    hedges = shapely.difference(lines("hedge", "hedge_with_trees", "hedge_on_bank"), woods)
    tree_lines = shapely.difference(lines("tree_line"), woods)
    labels = LineShapes(
        hedgerows=np.append(hedges, tree_lines),
        hedges=hedges,
        tree_lines=tree_lines,
        walls=lines("wall", "bank", "hedge_on_bank"),
        no_hedgerows=everywhere,
        no_walls=everywhere,
        gardens=parcels("houses", "yard"),
        no_gardens=everywhere,
    ).labels(grid)
    # Unlike real hedges, these are known to have nothing beneath them; and some are as low as a wall.
    labels[(labels[..., LineClass.wall] == UNKNOWN) & (labels[..., LineClass.low] == 0), LineClass.wall] = 0
    labels[..., LineClass.low] = UNKNOWN
    bare = LineShapes(hedgerows=lines("wall", "bank")).labels(grid)[..., LineClass.hedgerow] != UNKNOWN
    labels[bare & (labels[..., LineClass.hedgerow] == 0), LineClass.hedgerow] = UNKNOWN
    return _example(name, labels, scene, teachers)


def flair_growth_example(zone: Path, teachers: Sequence[Teacher]) -> LineExample:
    """FLAIR has no lines, but tells trees from brushwood; and no hedgerow runs deep inside that, or through vines."""
    image, (classes, pixel_m) = resample(*read(zone / "rgb.tif"), IMAGE_PIXEL_M), read(zone / "classes.tif")
    trees, brushwood, vines = (
        resample(np.isin(classes, codes).astype(np.float32), pixel_m, 1) > 0.5 for codes in (WOODY, [BRUSHWOOD], [9])
    )
    labels = np.full((*trees.shape, len(LineClass)), UNKNOWN, np.uint8)
    labels[trees, LineClass.trees], labels[brushwood, LineClass.trees] = CERTAIN, 0
    for cover, side in ((trees | brushwood, 31), (vines, 7)):
        labels[cv2.erode(cover.view(np.uint8), np.ones((side, side), np.uint8)) > 0, : LineClass.low] = 0
    return _example(zone.parent.name + zone.name, labels, Example(labels, labels, image), teachers)


def with_errors(example: LineExample, predictor: LinePredictor) -> LineExample:
    """Marks where a network draws or misses a hedgerow wrongly. Slivers beside a right line are no error."""
    shown, covers = next(iter(example.covers.items()))
    rows, columns = example.surveyed.shape
    padding = [(0, -side % COARSEST_STEP_PIXELS) for side in (rows, columns)]
    image = np.pad(example.image if shown.image else np.zeros((rows, columns, 3), np.uint8), [*padding, (0, 0)])
    height, relief = (
        np.pad(values if shown.heights else np.full((rows, columns), np.nan), padding).astype("f4")
        for values in (example.height, example.relief)
    )
    cover, surveyed = np.pad(covers[-1], [*padding, (0, 0)]), np.pad(example.surveyed, padding)
    said = predictor(LineObservation(cover, surveyed, image, image.any(axis=2), height, relief, example.from_masks))
    labels = example.labels[..., LineClass.hedgerow]
    wrong = ((said[LineClass.hedgerow, :rows, :columns] > 127) != (labels > CERTAIN / 2)) & (labels != UNKNOWN)
    return replace(
        example, errors=cv2.morphologyEx(wrong.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
    )


def _example(name: str, labels: np.ndarray, sources: Place | Example, teachers: Sequence[Teacher]) -> LineExample:
    image, heights = sources.image, (sources.height, sources.relief)
    choices = [Shown(True, True), Shown(False, True), Shown(True, False)]
    choices = [
        shown
        for shown in choices[: 2 if getattr(sources, "outdated_image", False) else 3]
        if not (shown.image and image is None) and not (shown.heights and sources.height is None)
    ]
    covers = {
        shown: [
            halved(np.dstack(teacher(name, image if shown.image else None, *heights[: 2 * shown.heights]).above))
            for teacher in teachers
        ]
        for shown in choices
    }
    example = LineExample(labels, covers, np.ones(labels.shape[:2], bool))
    woody = covers[choices[0]][-1][..., 0]
    # Garden hedges are not drawn, but where a garden has no canopy it has none.
    open_garden = (labels[..., LineClass.garden] == CERTAIN) & (cv2.dilate(woody, np.ones((5, 5), np.uint8)) < 80)
    labels[open_garden & (labels[..., LineClass.hedgerow] == UNKNOWN), LineClass.hedgerow] = 0
    if image is not None:
        example = replace(example, image=halved(halved(image)))
        example = replace(example, surveyed=example.image.any(axis=2))
    if sources.height is not None:
        height, relief = (halved(values.astype(np.float32)) for values in heights)
        tops = cv2.dilate(np.nan_to_num(height), np.ones((7, 7), np.uint8))
        labels[(woody > 127) & (tops > _TREE_M), LineClass.trees] = CERTAIN
        labels[(woody > 127) & (tops < _SCRUB_M), LineClass.trees] = 0
        surveyed = np.isfinite(height)
        example = replace(example, height=height.astype("f2"), relief=relief.astype("f2"), surveyed=surveyed)
    return example
