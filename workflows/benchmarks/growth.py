"""Awkward jobs, each at two sizes:  python workflows/benchmarks/growth.py FOLDER

FOLDER must be new. The land is simulated. Each job should cost no more than ten times as much at ten times the size.
"""

import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import geopandas
import numpy as np
import shapely

import hedgemap
import national
import scenes
from hedgemap.geopackage.database import spatial_database
from measure import measure

TILE_M, BROKEN_EVERY, SMALL_KM2 = 25, 10, 2


def broken_tiles(times: int) -> str:
    """400 small tiles of a mask, of which one in ten is cut short after its header."""
    rng, across = np.random.default_rng(0), round(20 * times**0.5)
    for number in range(400 * times):
        mask, path = np.zeros((1, TILE_M, TILE_M), np.uint8), Path(f"tiles{times}/{number}.tif")
        mask[0, 10:13] = rng.random(TILE_M) < 0.95
        scenes.write_raster(path, mask, 1, *np.multiply(divmod(number, across), TILE_M / 1000))
        if number % BROKEN_EVERY == 1:
            os.truncate(path, path.stat().st_size - 20)
    return f"vectorise --woody tiles{times} --skip-unreadable -o tiles{times}.gpkg"


def inventory(times: int) -> Path:
    if not (path := Path(f"land{times}.gpkg")).exists():
        national.write_land(land := Path(f"land{times}"), SMALL_KM2 * times)
        hedgemap.vectorise(hedgemap.Masks(woody=land / "woody", height=land / "height"), path)
    return path


def many_zones(times: int) -> str:
    """10,000 irregular zones over the larger inventory."""
    land = geopandas.read_file(inventory(10), layer="coverage").union_all()
    seeds = np.random.default_rng(0).uniform(land.bounds[:2], land.bounds[2:], (10_000 * times, 2))
    zones = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds))) & land.envelope
    geopandas.GeoSeries(zones, crs=scenes.CRS).to_file(f"zones{times}.gpkg")
    return f"summarise {inventory(10)} --zones zones{times}.gpkg -o zones{times}.csv"


def no_edit(times: int) -> str:
    return f"summarise {inventory(times)}"


def waiting_edit(times: int) -> str:
    with spatial_database(inventory(times)) as tables:
        tables.execute("UPDATE hedgerows SET verdict = 'rejected' WHERE fid = 1")
    return no_edit(times)


def cost(job: Callable[[int], str], times: int) -> str:
    command = [sys.executable, "-m", "hedgemap", *job(times).split()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage, after = measure(command), resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{sum(after[:2]) - sum(before[:2]):.1f} core-s, {usage.peak_mb:.0f} MB"


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    for job in (broken_tiles, many_zones, no_edit, waiting_edit):
        print(f"| {job.__name__} | {cost(job, 1)} | {cost(job, 10)} |", flush=True)
