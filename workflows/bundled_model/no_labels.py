"""Tries each part of `train` with no labels:  python workflows/bundled_model/no_labels.py DATA FOLDER [IMAGE ...]

Woodford's west half is trained on. Its east half is mapped and scored against the labelled lines, which no training
sees. The trial models are thrown away.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from safetensors.numpy import load_file

import hedgemap
from hedgemap import Options, Survey, Training
from hedgemap.model.card import BUNDLED_MODEL, Network, save_with_more
from rasters import read

SUN_ELEVATION_DEG, LONGEST_SHADOW_M = 25, 60
SHADE, CAST = (0.38, 0.42, 0.55), (1.2, 0.9, 0.7)


def in_evening_light(scene: Path, path: Path) -> Path:
    """The real picture, with an orange cast and with shadows thrown from the south-west by the real surface."""
    (image, _), (surface, pixel_m) = read(scene / "rgb.tif"), read(scene / "dsm.tif")
    shaded, drop_m = np.zeros(surface.shape, bool), 2**0.5 * pixel_m * np.tan(np.radians(SUN_ELEVATION_DEG))
    for step in range(1, round(LONGEST_SHADOW_M / pixel_m / 2**0.5)):
        shaded[:-step, step:] |= surface[step:, :-step] - step * drop_m > surface[:-step, step:]
    shade = cv2.resize(cv2.GaussianBlur(shaded.astype(np.float32), (0, 0), 0.7), image.shape[1::-1])[..., None]
    lit = (image * (1 + shade * (np.float32(SHADE) - 1)) * np.float32(CAST)).clip(0, 254).astype(np.uint8)
    with rasterio.open(scene / "rgb.tif") as source:
        place = {"crs": source.crs, "transform": source.transform, "nodata": source.nodata}
    with rasterio.open(path, "w", "GTiff", *lit.shape[1::-1], 3, dtype="uint8", **place) as raster:
        raster.write(lit.transpose(2, 0, 1))
    return path


def halves(scene: Path, folder: Path) -> tuple[Options, Options, Path]:
    """Options for the west and for the east, and the labels of the east."""
    with rasterio.open(scene / "rgb.tif") as raster:
        (west, south, east, north), crs = raster.bounds, raster.crs
    options, middle = [], (west + east) / 2
    for name, left, right in (("west", west, middle), ("east", middle, east)):
        half = geopandas.GeoSeries([shapely.box(left, south, right, north)], crs=crs)
        half.to_file(aoi := folder / f"{name}.geojson")
        options.append(Options(aoi=aoi, overwrite=True))
    labels = geopandas.read_file(scene / "labels.geojson").to_crs(crs).clip(half)
    labels.to_file(folder / "east_labels.geojson")
    return options[0], options[1], folder / "east_labels.geojson"


def models(both: Survey, west: Options, folder: Path, base: Path, steps: int) -> Iterator[tuple[str, Path]]:
    yield "as it was", base
    trained = hedgemap.train(both, None, folder / "tuned.safetensors", west, Training(steps=steps), model=base)
    print(trained.changed, trained.scores.round(3), sep="\n")
    old_lines = {name: values for name, values in load_file(base).items() if name.startswith(Network.lines)}
    save_with_more(trained.path, folder / "cover.safetensors", {}, old_lines)
    yield "the LiDAR's cover", folder / "cover.safetensors"
    yield "and its lines", trained.path
    training = Training(steps=steps, pretrain_steps=steps)
    trained = hedgemap.train(both, None, folder / "masked.safetensors", west, training, model=base)
    print(trained.changed, trained.scores.round(3), sep="\n")
    yield "and masked pre-training", trained.path


def main(data: Path, folder: Path, images: list[str], model: Path, steps: int) -> None:
    scene = data / "woodford"
    for name in images or ("evening", "real"):
        (here := folder / name).mkdir(parents=True, exist_ok=True)
        image = scene / "rgb.tif" if name == "real" else in_evening_light(scene, here / "rgb.tif")
        both = Survey(imagery=image, dsm=scene / "dsm.tif", dtm=scene / "dtm.tif")
        west, east, labels = halves(scene, here)
        for part, path in models(both, west, here, model, steps):
            for inputs, survey in (("imagery", Survey(imagery=image)), ("both", both)):
                inventory = hedgemap.map(survey, here / f"{path.stem}_{inputs}.gpkg", east, model=path).path
                lines = hedgemap.evaluate(inventory, labels).lines.iloc[0]
                print(
                    name,
                    part,
                    inputs,
                    lines[["reference_m", "precision", "recall", "f1"]].round(3).to_dict(),
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("images", nargs="*", help="evening or real; both by default")
    parser.add_argument("--model", type=Path, default=BUNDLED_MODEL)
    parser.add_argument("--steps", type=int, default=500)
    main(**vars(parser.parse_args()))
