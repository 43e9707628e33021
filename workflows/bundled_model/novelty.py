"""Does the model err far from its training data?  python workflows/bundled_model/novelty.py DATA FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import rowcol
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import hedgemap
from flair import ground_labels
from hedgemap.classes import UNKNOWN
from hedgemap.learning.embedding_file import Embeddings, angle_deg
from rasters import read

AREA_M = 64
data, folder, overwrite = Path(sys.argv[1]), Path(sys.argv[2]), hedgemap.Options(overwrite=True)
folder.mkdir(exist_ok=True)


def embedded(zone: Path) -> tuple[np.ndarray, np.ndarray]:
    survey = hedgemap.Survey(imagery=zone / "rgb.tif", height=zone / "height.tif")
    blocks = list(Embeddings(hedgemap.embed(survey, folder / "cells.tif", overwrite)[0], None).blocks())
    return np.vstack([cells.vectors for cells in blocks]), np.vstack([cells.places(cells.pixels) for cells in blocks])


def at(path: Path, values: np.ndarray, places: np.ndarray) -> np.ndarray:
    with rasterio.open(path) as raster:
        rows, columns = np.array(rowcol(raster.transform, *places.T))
    return values[rows.clip(0, values.shape[0] - 1), columns.clip(0, values.shape[1] - 1)]


familiar = NearestNeighbors(n_neighbors=5).fit(
    np.vstack([embedded(zone)[0] for zone in sorted((data / "flair/train").iterdir())])
)
tables = []
for zone in sorted((data / "flair/test").iterdir()):
    vectors, places = embedded(zone)
    hedgemap.map(
        hedgemap.Survey(imagery=zone / "rgb.tif", height=zone / "height.tif"),
        folder / "map.gpkg",
        overwrite,
        rasters=folder / "odds",
    )
    with rasterio.open(folder / "odds/ground.tif") as raster:
        odds = at(folder / "odds/ground.tif", np.dstack(raster.read()), places)
    truth = at(zone / "classes.tif", ground_labels(read(zone / "classes.tif")[0], read(zone / "height.tif")[0]), places)
    columns = {
        "distance": angle_deg(1 - familiar.kneighbors(vectors)[0].mean(axis=1) ** 2 / 2),
        "wrong": odds.argmax(axis=1) != truth,
        "area": (places // AREA_M) @ [1, 1e6],
    }
    tables.append(pd.DataFrame(columns)[truth != UNKNOWN].assign(zone=zone.name))
cells = pd.concat(tables)
cells["area distance"] = cells.groupby("area").distance.transform("mean")
for measure in ("distance", "area distance"):
    print(measure, "AUC", round(roc_auc_score(cells.wrong, cells[measure]), 3))
    print(cells.groupby(pd.qcut(cells[measure], 4)).wrong.mean().round(3).to_string())
    print(
        cells.groupby("zone")
        .apply(lambda rows, measure=measure: roc_auc_score(rows.wrong, rows[measure]))
        .round(2)
        .to_string()
    )
