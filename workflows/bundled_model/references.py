"""The references that models are scored against, in forms that `hedgemap.evaluate` reads."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from geopandas import GeoDataFrame
from rasterio import features

from flair import BRUSHWOOD, BUILDING, GROUND, UNCLEAR, WOODY
from hedgemap import Labels
from hedgemap.grid import Grid
from hedgemap.simulate.landscape import build_scene
from hedgemap.simulate.layout import lay_out
from hedgemap.simulate.scene import PIXEL_M
from hedgemap.simulate.survey import CRS, NORTH_WEST
from rasters import read

_LOW_BRUSHWOOD = 80
FLAIR_CLASSES = {name.name: codes for name, codes in GROUND.items()} | {
    "other_vegetation": [10, _LOW_BRUSHWOOD],
    "woody": WOODY,
    "building": BUILDING,
    "unsure_woody": [BRUSHWOOD, _LOW_BRUSHWOOD],
    "ignore": UNCLEAR,
}


def write_like(model: Path, values: np.ndarray, path: Path) -> Path:
    with rasterio.open(model) as raster:
        place = {"crs": raster.crs, "transform": raster.transform, "width": raster.width, "height": raster.height}
    with rasterio.open(path, "w", "GTiff", count=1, dtype="uint8", compress="lzw", **place) as raster:
        raster.write(values.astype(np.uint8), 1)
    return path


def flair_labels(zone: Path, folder: Path) -> Labels:
    (classes, _), (height, _) = read(zone / "classes.tif"), read(zone / "height.tif")
    codes = np.where((classes == BRUSHWOOD) & (height < 1), _LOW_BRUSHWOOD, np.nan_to_num(classes, nan=UNCLEAR[0]))
    return Labels(
        files=write_like(zone / "classes.tif", codes, folder / f"{zone.name}_classes.tif"), classes=FLAIR_CLASSES
    )


def simulated_walls(side_m: int, seed: int, folder: Path) -> dict[str, Path]:
    """For the survey of the same seed: its walls and banks in the open, and those under canopy."""
    rng = np.random.default_rng(seed)
    layout = lay_out(side_m, rng)
    woody = build_scene(layout, rng).woody
    outlines = features.shapes(woody.view(np.uint8), woody, transform=Grid(CRS, PIXEL_M, origin=NORTH_WEST).transform)
    canopy = [shapely.geometry.shape(outline).buffer(1, quad_segs=2) for outline, _ in outlines]
    walls = [one.line for one in layout.boundaries if one.kind in ("wall", "bank", "hedge_on_bank")]
    walls = list(shapely.transform(walls, lambda xy: xy * (1, -1) + NORTH_WEST))
    paths = {}
    for name, role in (("in the open", "ignore"), ("under canopy", "area")):
        paths[name] = folder / f"walls_{seed}_{role}.gpkg"
        GeoDataFrame({"role": ["wall"] * len(walls) + [role] * len(canopy)}, geometry=walls + canopy, crs=CRS).to_file(
            paths[name]
        )
    return paths
