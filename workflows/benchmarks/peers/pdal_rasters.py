"""Terrain, surface and height by PDAL's binning and IDW, a file at a time on every core."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import laspy
import rasterio

pdal, points, folder = map(Path, sys.argv[1:])
folder.mkdir(exist_ok=True)


def rasterise(path: Path) -> None:
    with laspy.open(path) as reader:
        (west, south), (east, north) = reader.header.mins[:2] // 1, reader.header.maxs[:2] // 1
    grid = {
        "type": "writers.gdal",
        "resolution": 1,
        "data_type": "float32",
        "bounds": f"([{west},{east}],[{south},{north}])",
    }
    dsm, dtm, height = (str(folder / f"{path.stem}_{name}.tif") for name in ("dsm", "dtm", "height"))
    stages = [
        str(path),
        {**grid, "filename": dsm, "output_type": "max", "binmode": True},
        {"type": "filters.expression", "expression": "Classification == 2"},
        {**grid, "filename": dtm, "output_type": "idw", "window_size": 6},
    ]
    subprocess.run(
        [pdal, "pipeline", "--stdin"],
        input=json.dumps(stages),
        text=True,
        check=True,
    )
    with rasterio.open(dsm) as top, rasterio.open(dtm) as ground, rasterio.open(height, "w", **top.profile) as out:
        out.write((top.read(masked=True) - ground.read(masked=True)).filled(top.nodata))


with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(rasterise, sorted(points.iterdir())))
