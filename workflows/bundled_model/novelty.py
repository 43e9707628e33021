"""Does the model err far from its training data?  python workflows/bundled_model/novelty.py DATA FOLDER"""

import sys
from pathlib import Path

import geopandas
import pandas as pd
import rasterio
from rasterio.features import rasterize
from sklearn.metrics import roc_auc_score

import hedgemap
from flair import ground_labels
from hedgemap.classes import UNKNOWN, ground_codes
from rasters import read

data, folder, tables = Path(sys.argv[1]), Path(sys.argv[2]), []
if __name__ == "__main__":
    folder.mkdir(exist_ok=True)
    for zone in sorted((data / "flair/test").iterdir()):
        survey = hedgemap.Survey(imagery=zone / "rgb.tif", height=zone / "height.tif")
        path = hedgemap.map(survey, folder / "map.gpkg", hedgemap.Options(overwrite=True)).path
        truth = ground_labels(read(zone / "classes.tif")[0], read(zone / "height.tif")[0])
        ground, coverage = (geopandas.read_file(path, layer=name) for name in ("ground", "coverage"))
        with rasterio.open(zone / "classes.tif") as raster:
            mapped, novelty_deg = (
                rasterize(
                    zip(rows.geometry, values.fillna(UNKNOWN), strict=True),
                    truth.shape,
                    UNKNOWN,
                    transform=raster.transform,
                )
                for rows, values in ((ground, ground["class"].map(ground_codes())), (coverage, coverage.novelty_deg))
            )
        known = (truth != UNKNOWN) & (novelty_deg != UNKNOWN)
        tables.append(pd.DataFrame({"novelty_deg": novelty_deg[known], "wrong": (mapped != truth)[known]})[::25])
    pixels = pd.concat(tables)
    print(
        pixels.groupby("novelty_deg")
        .wrong.agg(ha=lambda square_metres: len(square_metres) / 1e4, wrong="mean")
        .round(3)
    )
    print(f"AUC {roc_auc_score(pixels.wrong, pixels.novelty_deg):.2f}")
