"""Scores a model through `hedgemap map`:  python workflows/bundled_model/score.py DATA FOLDER [MODEL]"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
from rasterio import features

import hedgemap
from flair import BRUSHWOOD, BUILDING, UNCLEAR, WOODY, ground_labels
from hedgemap import Survey
from hedgemap.classes import UNKNOWN, Ground
from hedgemap.inventory.scoring import score_lines
from hedgemap.inventory.totals import Totals
from rasters import read

data, folder = Path(sys.argv[1]), Path(sys.argv[2])
model = sys.argv[3] if len(sys.argv) > 3 else None


def mapped(name: str, survey: Survey) -> Totals:
    return hedgemap.map(survey, folder / f"{name}.gpkg", hedgemap.Options(overwrite=True), model=model)


def by_input(both: Survey) -> dict[str, Survey]:
    return {"both": both, "imagery": Survey(imagery=both.imagery), "heights": replace(both, imagery=None)}


def flair_f1() -> pd.DataFrame:
    """Pixel F1 of the written polygons, on FLAIR's own 20 cm pixels."""
    agreed, total = Counter(), Counter()
    for zone in sorted((data / "flair/test").iterdir()):
        (classes, _), (height, _) = read(zone / "classes.tif"), read(zone / "height.tif")
        with rasterio.open(zone / "classes.tif") as raster:
            transform = raster.transform
        ground, clear = ground_labels(classes, height), ~np.isin(classes, UNCLEAR)
        truths = {
            "woody": (np.isin(classes, WOODY), clear & (classes != BRUSHWOOD)),
            "buildings": (np.isin(classes, BUILDING), clear),
            **{name.name: (ground == name, ground != UNKNOWN) for name in Ground},
        }
        guesses = {("height > 2 m", "woody"): height > 2}
        for inputs, survey in by_input(Survey(imagery=zone / "rgb.tif", height=zone / "height.tif")).items():
            path = mapped(f"{zone.name}_{inputs}", survey).path
            for name in list(truths)[: 2 if inputs == "heights" else None]:
                layer, where = ("ground", f"class = '{name}'") if name in Ground.__members__ else (name, None)
                shapes = list(geopandas.read_file(path, layer=layer, where=where).geometry)
                guesses[inputs, name] = features.geometry_mask(shapes, classes.shape, transform, invert=True)
        for key, guess in guesses.items():
            truth, known = truths[key[1]]
            agreed[key] += 2 * np.sum(guess & truth & known)
            total[key] += np.sum(guess & known) + np.sum(truth & known)
    return pd.Series({key: agreed[key] / total[key] for key in total}).unstack(sort=False)


def line_f1() -> pd.DataFrame:
    woodford = Survey(imagery=data / "woodford/rgb.tif", lidar=data / "woodford/laz")
    surveys = {("woodford", inputs): survey for inputs, survey in by_input(woodford).items()}
    surveys |= {
        (name, "heights"): Survey(height=data / name / "height.tif", dtm=data / name / "dtm.tif")
        for name in ("limburg", "lizard")
    }
    rows = {}
    for (name, inputs), survey in surveys.items():
        totals = mapped(f"{name}_{inputs}", survey)
        layers = ("hedgerows", "walls") if name == "lizard" else ("hedgerows",)
        score = score_lines(totals.path, data / name / "reference.geojson", layers)
        walls_m = totals.by_class.query("layer == 'walls'").length_m.sum()
        rows[name, inputs] = {
            "precision": score.precision,
            "recall": score.recall,
            "f1": score.f1,
            "wall m/km²": walls_m / totals.surveyed_m2 * 1e6,
        }
    return pd.DataFrame(rows).T


folder.mkdir(exist_ok=True)
print(line_f1().round(3).to_string(), flush=True)
print(flair_f1().round(3).to_string())
