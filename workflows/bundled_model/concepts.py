"""Fits the concepts that `similar --text` knows:  python workflows/bundled_model/concepts.py DATA FOLDER

Run it whenever the bundled model changes. Only data marked for training is read. Each concept is first
fitted on every other place, and scored on the rest.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from flair import flair_example
from hedgemap.embeddings.concepts import DIRECTIONS, read_vocabulary
from hedgemap.embeddings.patch_vectors import patch_means, patch_vectors
from hedgemap.land import PIXEL_M
from hedgemap.model.card import BUNDLED_MODEL
from hedgemap.model.directions import unit_vectors
from hedgemap.model.inputs import PATCH_M, PATCH_PIXELS, Prediction
from places import Place, training_places
from rasters import box_window, nearest, read
from teacher import Teacher

CONCEPTS = read_vocabulary()["concepts"]
NAMES = list(CONCEPTS)
FLAIR = {
    "trees": [6, 7, 16, 17],
    "building": [1],
    "bare": [2, 4],
    "road": [3],
    "water": [5],
    "scrub": [8],
    "grass": [10],
    "farmland": [11, 12],
    "vineyard": [9],
}
ROLES = {"wood": "woodland", "field": "farmland", "water": "water", "roof": "building", "paved": "paved"}
ROLES |= {"lawn": "grass", "bare": "bare"}
OSM = {
    "water": ("cover", "water"),
    "pitch": ("cover", "pitch"),
    "cemetery": ("cover", "cemetery"),
    "car_park": ("cover", "parking"),
    "building": ("buildings",),
    "house": ("buildings", "house", "detached", "semidetached_house", "residential"),
    "shed": ("buildings", "industrial", "warehouse", "retail", "barn", "sports_centre"),
}
BOXES = {
    "airfield_a": {
        "car_park": [[130, 355, 315, 382], [335, 360, 405, 398], [308, 248, 350, 290], [345, 140, 385, 190]]
    },
    "ch_birgisch": {"conifers": [[100, 20, 500, 330]]},
    "ch_ftan": {"conifers": [[480, 930, 720, 1040], [340, 800, 460, 900]]},
    "ch_landquart": {
        "conifers": [[780, 1680, 880, 1800], [600, 20, 850, 140]],
        "broadleaves": [[390, 200, 520, 300], [580, 380, 700, 450]],
    },
    "cz_elbe": {"broadleaves": [[1080, 950, 1190, 1030]]},
    "cz_southeast": {"broadleaves": [[1020, 330, 1180, 520]]},
}
"""Model-labelled, for concepts of which the maps have little: left, top, right, bottom in metres from the top left."""
STREETS = ("primary", "secondary", "tertiary", "residential", "unclassified")
WIDE_M, MOST_PER_PLACE = 20, 300

Masks = dict[str, np.ndarray]
"""By concept. A later one overrules an earlier."""
Labelled = tuple[np.ndarray, np.ndarray]
"""The vectors of some patches, and the number of each one's concept."""


def flair_masks(zone: Path) -> Masks:
    """Narrow canopy may be a hedgerow and wide paving a car park, which FLAIR does not say."""
    classes = nearest(*read(zone / "classes.tif"))
    masks = {name: np.isin(classes, codes) for name, codes in FLAIR.items()}
    square = np.ones((round(WIDE_M / PIXEL_M),) * 2, np.uint8)
    wood, yard = (cv2.morphologyEx(masks[one].view(np.uint8), cv2.MORPH_OPEN, square) > 0 for one in ("trees", "road"))
    return masks | {"paved": yard, "conifers": wood & (classes == 6), "broadleaves": wood & (classes == 7)}


def picture_masks(place: Place, prediction: Prediction) -> Masks:
    """OpenStreetMap's outlines count only where no tree hides them."""
    in_view = prediction.above[0] < 128
    masks = {name: place.labelled(role) for role, name in ROLES.items()}
    masks |= {role: place.labelled(role, grown_m=4) for role in ("hedge", "tree_line")}
    masks["road"] = place.on_open_street_map("roads", *STREETS, grown_m=3.5) & in_view
    for name, tags in OSM.items():
        masks[name] = masks.get(name, False) | (place.on_open_street_map(*tags) & in_view)
    return masks


def labelled_patches(place: str, prediction: Prediction, masks: Masks, rng: np.random.Generator) -> Labelled:
    """Some of those that are mostly one concept."""
    rows, columns = np.array(prediction.embedding.shape[:2]) * PATCH_PIXELS
    whole = Prediction(
        prediction.above[:, :rows, :columns], prediction.ground[:, : rows // 2, : columns // 2], prediction.embedding
    )
    vectors = patch_vectors(whole, np.ones((rows, columns), bool))
    codes = np.full(vectors.shape[:2], -1)
    for name, mask in masks.items():
        codes[patch_means(mask[:rows, :columns]) > 0.5] = NAMES.index(name)
    for name, boxes in BOXES.get(place, {}).items():
        for box in boxes:
            codes[box_window(box, PATCH_M)] = NAMES.index(name)
    drawn = [rng.permutation(np.flatnonzero(codes == code))[:MOST_PER_PLACE] for code in range(len(NAMES))]
    return vectors.reshape(codes.size, -1)[np.concatenate(drawn)], codes.ravel()[np.concatenate(drawn)]


def examples(data: Path, folder: Path, teacher: Teacher) -> Iterator[Labelled]:
    rng = np.random.default_rng(0)
    for zone in sorted(data.glob("flair/train/*")):
        example, masks = flair_example(zone), flair_masks(zone)
        # Half the zones are shown without their heights, since a search must work either way.
        height = example.height if zone.name.endswith("_b") else None
        yield labelled_patches(zone.name, teacher(zone.name, example.image, height), masks, rng)
    for place in training_places(data, folder):
        if place.image is not None:
            prediction = teacher(place.name, place.image, place.height, place.relief)
            yield labelled_patches(place.name, prediction, picture_masks(place, prediction), rng)


def lineage(name: str | None) -> list[str]:
    """A concept, and each that it lies within."""
    return [name, *lineage(CONCEPTS[name].get("within"))] if name else []


def for_and_against(name: str, places: list[Labelled]) -> tuple[np.ndarray, np.ndarray]:
    """Vectors, and whether each is of a concept. What is labelled only as woodland says nothing of conifers."""
    vectors, codes = map(np.concatenate, zip(*places, strict=True))
    known = ~np.isin(NAMES, lineage(name)[1:])[codes]
    return vectors[known], np.array([name in lineage(other) for other in NAMES])[codes[known]]


def direction(name: str, places: list[Labelled]) -> np.ndarray:
    fitted = LogisticRegression(C=0.3, class_weight="balanced").fit(*for_and_against(name, places))
    return unit_vectors(fitted.coef_[0].astype(float))


def held_out_share_right(name: str, places: list[Labelled]) -> float:
    """Of the best 100 matches, or as many as there are such patches."""
    vectors, is_it = for_and_against(name, places[::2])
    best = np.argsort(-vectors @ direction(name, places[1::2]))[: min(is_it.sum(), 100)]
    return is_it[best].mean()


def main(data: Path, folder: Path, model: Path) -> None:
    folder.mkdir(exist_ok=True)
    places = list(examples(data, folder, Teacher(model, folder)))
    print({name: f"{held_out_share_right(name, places):.2f}" for name in NAMES})
    lines = [f'"{name}": {json.dumps(direction(name, places).round(3).tolist())}' for name in NAMES]
    DIRECTIONS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path, default=BUNDLED_MODEL, help="one that is about to be bundled")
    main(**vars(parser.parse_args()))
