"""Time and the client's memory as the land grows:  python workflows/benchmarks/national.py FOLDER 20 2000

Each size, in km², goes through `vectorise` to a folder of GeoParquet, and then `summarise`, in a process of its own.
The land is one simulated square kilometre, mirrored so that its hedges, fields and woods run on from file to file.
"""

import math
import resource
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import rasterio

import hedgemap
import scenes
from hedgemap.engine.tasks import default_workers
from hedgemap.grid import Grid
from hedgemap.simulate import farmland

ROLES = ("woody", "height")


def write_land(folder: Path, area_km2: int) -> None:
    """Rows of squares, as near to a square as their number allows."""
    masks, across = farmland(seed=1, side_m=1100).write(folder / "square"), math.ceil(math.sqrt(area_km2))
    for role in ROLES:
        with rasterio.open(getattr(masks, role)) as source:
            pixel_m, margin = source.res[0], round(50 / source.res[0])
            scenes.write_tiles(folder / "square" / role, source.read()[:, margin:-margin, margin:-margin], pixel_m, 2)
        (folder / role).mkdir(exist_ok=True)
        for row, column in zip(*np.divmod(np.arange(area_km2), across), strict=True):
            tile = folder / "square" / role / f"{row % 2}_{column % 2}.tif"
            with rasterio.open(shutil.copy(tile, folder / role / f"{row}_{column}.tif"), "r+") as copy:
                corner = scenes.WEST + 1000 * column, scenes.NORTH - 1000 * row
                copy.transform = Grid(scenes.CRS, pixel_m, origin=corner).transform


def run(folder: Path) -> tuple[float, ...]:
    """Seconds, core-seconds, the client's peak in MB, and kilometres of hedgerow."""
    started, masks = time.monotonic(), hedgemap.Masks(**{role: folder / role for role in ROLES})
    options = hedgemap.Options(workers=default_workers(), overwrite=True)
    length_m = hedgemap.summarise(hedgemap.vectorise(masks, folder / "inventory", options).path).hedgerow_m.item()
    client, workers = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu_s = sum(usage.ru_utime + usage.ru_stime for usage in (client, workers))
    return time.monotonic() - started, cpu_s, client.ru_maxrss / 1024, length_m / 1000


if __name__ == "__main__":
    for size in map(int, sys.argv[2:]):
        land = Path(sys.argv[1], f"{size}km2")
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            pool.submit(write_land, land, size).result()
            seconds, cpu_s, peak_mb, length_km = pool.submit(run, land).result()
        stored_mb = sum(path.stat().st_size for path in (land / "inventory").rglob("*")) / 1e6
        print(
            f"{size:,} km²: {seconds / size:.2f} s, {cpu_s / size:.2f} core-s, {length_km / size:.2f} km of hedgerow "
            f"and {stored_mb / size:.2f} MB a km²; the client took {peak_mb:.0f} MB",
            flush=True,
        )
