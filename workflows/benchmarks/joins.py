"""What a join costs:  python workflows/benchmarks/joins.py DATA FOLDER

A square kilometre of real canopy is mapped whole, and as two blocks that are cut through its middle and then merged.
"""

import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely

import hedgemap
import scenes
from hedgemap import Masks, Options

data, folder = Path(sys.argv[1]), Path(sys.argv[2])
SIDE_M = 1000


def masks_of(name: str, height: np.ndarray, west_m: int = 0) -> Masks:
    """Everything over 2 m, at 1 m."""
    for role, values in (("woody", (height > 2).view(np.uint8)), ("height", height)):
        scenes.write_raster(folder / f"{name}_{role}.tif", values[None], 1, 0, west_m / 1000)
    return Masks(woody=folder / f"{name}_woody.tif", height=folder / f"{name}_height.tif")


def vectorised(name: str, masks: Masks, aoi: Path | None = None) -> Path:
    return hedgemap.vectorise(masks, folder / f"{name}.gpkg", Options(aoi=aoi, overwrite=True)).path


def show(name: str, path: Path) -> None:
    lines, woody = (geopandas.read_file(path, layer=layer) for layer in ("hedgerows", "woody"))
    woods = (woody["class"] == "woodland").sum()
    figures = len(lines), f"{lines.length.sum():,.0f} m", lines.network_id.nunique(), woods, len(woody) - woods
    print("|", " | ".join(map(str, (name, *figures))), "|", flush=True)


for place in ("woodford", "woensdrecht"):
    with rasterio.open(data / place / "dsm.tif") as dsm, rasterio.open(data / place / "dtm.tif") as dtm:
        height = (dsm.read(1, masked=True) - dtm.read(1, masked=True)).filled(0)[:SIDE_M, :SIDE_M]
    whole, sides = masks_of(place, height), (0, SIDE_M // 2)
    show(f"{place}, one run", vectorised(place, whole))
    areas, halves = [], []
    for west_m in sides:
        west, area = scenes.WEST + west_m, folder / f"area{west_m}.gpkg"
        box = shapely.box(west, scenes.NORTH - SIDE_M, west + SIDE_M // 2, scenes.NORTH)
        geopandas.GeoSeries([box], crs=scenes.CRS).to_file(area)
        areas.append(vectorised(f"{place}_area{west_m}", whole, area))
        half = masks_of(f"{place}{west_m}", height[:, west_m : west_m + SIDE_M // 2], west_m)
        halves.append(vectorised(f"{place}_half{west_m}", half))
    for name, blocks in (("areas", areas), ("halves", halves)):
        show(f"two {name}", hedgemap.merge(blocks, folder / f"{place}_{name}.gpkg", overwrite=True).path)
