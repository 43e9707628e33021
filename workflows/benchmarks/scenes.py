"""Large inputs, made by repeating real scenes."""

from pathlib import Path

import cv2
import laspy
import numpy as np
import pyproj
import rasterio

from hedgemap import Masks, Survey
from hedgemap.grid import Grid

CRS, WEST, NORTH = "EPSG:27700", 400_000, 300_000


def woodford_survey(data: Path, folder: Path, side_km: int) -> Survey:
    """1 km tiles of 25 cm JPEG imagery and 1 m DSM and DTM, each a mirror image of Woodford's north-east."""
    for name, pixel_m in (("rgb", 0.25), ("dsm", 1), ("dtm", 1)):
        with rasterio.open(data / f"woodford/{name}.tif") as source:
            window = source.window(
                source.bounds.right - 1005, source.bounds.top - 1005, source.bounds.right - 5, source.bounds.top - 5
            )
            side, method = round(1000 / pixel_m), rasterio.enums.Resampling.cubic
            values = source.read(window=window, out_shape=(source.count, side, side), resampling=method)
        options = {"compress": "jpeg", "photometric": "ycbcr"} if name == "rgb" else {"nodata": source.nodata}
        write_tiles(folder / name, values, pixel_m, side_km, **options)
    return Survey(imagery=folder / "rgb", dsm=folder / "dsm", dtm=folder / "dtm")


def nispen_canopy(data: Path, folder: Path) -> Masks:
    """Everything over 2 m on 9 km², at 25 cm."""
    with rasterio.open(data / "nispen/dsm.tif") as dsm, rasterio.open(data / "nispen/dtm.tif") as dtm:
        height = (dsm.read(1, masked=True) - dtm.read(1, masked=True)).filled(0)
    write_raster(folder / "woody.tif", (cv2.resize(height, None, fx=4, fy=4) > 2).view(np.uint8)[None], 0.25, 0, 0)
    write_raster(folder / "height.tif", height[None], 1, 0, 0)
    return Masks(woody=folder / "woody.tif", height=folder / "height.tif")


def hedge_lattice(folder: Path, side_km: int) -> Masks:
    """One connected network of 3 m hedges, 11 km to the km², at 25 cm."""
    rows, columns = np.indices((4000, 4000), sparse=True)
    hedges = ((rows + columns) % 1000 < 17) | ((rows - columns) % 1000 < 17)
    write_tiles(folder / "woody", hedges.view(np.uint8)[None], 0.25, side_km)
    return Masks(woody=folder / "woody")


def woodford_points(data: Path, folder: Path, side: int) -> Path:
    """`side` × `side` copies of Woodford's 4.7 million points, in metres."""
    if folder.exists():
        return folder
    folder.mkdir(parents=True)
    for path in sorted((data / "woodford/laz").iterdir()):
        cloud = laspy.read(path)
        x, y, z = (np.array(axis) * 1200 / 3937 for axis in (cloud.x, cloud.y, cloud.z))
        header = laspy.LasHeader(version="1.4", point_format=cloud.header.point_format.id)
        header.scales, header.offsets = np.full(3, 0.01), np.array([1_587_000, 1_189_000, 0])
        header.add_crs(pyproj.CRS("EPSG:3088"))
        copy = laspy.LasData(header, laspy.PackedPointRecord(cloud.points.array, header.point_format))
        for row, column in np.ndindex(side, side):
            copy.x, copy.y, copy.z = x + 1219.2 * column, y + 1219.2 * row, z
            copy.write(folder / f"{row}_{column}_{path.name}")
    return folder


def write_tiles(folder: Path, values: np.ndarray, pixel_m: float, side_km: int, **options: object) -> None:
    for row, column in np.ndindex(side_km, side_km):
        mirrored = values[:, :: (-1) ** row, :: (-1) ** column]
        write_raster(folder / f"{row}_{column}.tif", mirrored, pixel_m, row, column, **options)


def write_raster(
    path: Path, values: np.ndarray, pixel_m: float, row_km: float, column_km: float, **options: object
) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    place = Grid(CRS, pixel_m, origin=(WEST + 1000 * column_km, NORTH - 1000 * row_km)).transform
    options = {"compress": "deflate", "tiled": True, **options}
    with rasterio.open(
        path, "w", "GTiff", *values.shape[:0:-1], len(values), CRS, place, values.dtype, **options
    ) as raster:
        raster.write(values)
