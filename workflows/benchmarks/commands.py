"""Times every command on 1 km² and on 10 km²:  python workflows/benchmarks/commands.py FOLDER [COMMAND ...]

The land is a simulated landscape that nothing was tuned to, mirrored in 500 m tiles. Each command is timed as a whole
new process. The Python time is of the function alone, called by that command.
"""

import os
import shutil
import sys
import time
from pathlib import Path

from measure import measure

SURVEY = "--imagery rgb --dsm dsm --dtm dtm"
COMMANDS = {
    "inspect": f"inspect {SURVEY}",
    "lidar": "lidar laz -o heights",
    "map": f"map {SURVEY} -o map.gpkg --rasters odds",
    "vectorise": "vectorise --woody odds/woody.tif --height heights/height.tif -o again.gpkg",
    "summarise": "summarise map.gpkg --grid 250 -o totals.csv",
    "audit_sample": "audit sample map.gpkg -o audit.gpkg",
    "audit_estimate": "audit estimate audit.gpkg",
    "audit_apply": "audit apply audit.gpkg -o corrected.gpkg",
    "change": "change corrected.gpkg again.gpkg -o change.gpkg",
    "report": "report corrected.gpkg -o report.html --grid 500",
    "schedule": "schedule map.gpkg --parcels parcels.gpkg -o schedule.gpkg",
    "plan": "plan map.gpkg -o plan.gpkg",
    "export": "export map.gpkg -o tables.xlsx",
    "merge": "merge map.gpkg audit.gpkg -o merged.gpkg",
    "evaluate": "evaluate again.gpkg --reference map.gpkg -o errors.png",
    "embed": f"embed {SURVEY} -o cells.tif",
    "similar": "similar cells.tif --like clicks.gpkg -o matches.gpkg",
    "fingerprint": "fingerprint cells.tif --grid 250 -o zones.csv --plot zones.png",
    "learn": f"learn {SURVEY} --labels clicks.gpkg -o learnt.safetensors",
    "train": f"train {SURVEY} --labels corrected.gpkg --steps 10 -o tuned.safetensors",
}
TILES = {"1 km²": (2, 2), "10 km²": (5, 8)}
TILE_M, FIELD_M, SEED = 500, 250, 77


def make_inputs(folder: Path, tiles: tuple[int, int]) -> None:
    import geopandas
    import laspy
    import numpy as np
    import pyproj
    import rasterio

    from hedgemap.grid import Grid
    from hedgemap.simulate.survey import CRS, NORTH_WEST, write_survey

    survey, rng = write_survey(folder, TILE_M, SEED), np.random.default_rng(SEED)
    for row, column in np.ndindex(*tiles):
        west, north, values = NORTH_WEST[0] + column * TILE_M, NORTH_WEST[1] - row * TILE_M, {}
        for name, path in (("rgb", survey.imagery), ("dsm", survey.dsm), ("dtm", survey.dtm)):
            (folder / name).mkdir(exist_ok=True)
            with rasterio.open(path) as source:
                values[name] = source.read()[:, :: (-1) ** row, :: (-1) ** column]
                place = {"transform": Grid(CRS, source.res[0], origin=(west, north)).transform}
                packing = {"compress": "jpeg", "photometric": "ycbcr"} if name == "rgb" else {}
                with rasterio.open(
                    folder / name / f"{row}_{column}.tif", "w", **source.profile | place | packing
                ) as tile:
                    tile.write(values[name])
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.offsets = [west, north, 0]
        header.add_crs(pyproj.CRS(CRS))
        cloud, (south, east) = laspy.LasData(header), np.tile(np.indices((TILE_M, TILE_M)).reshape(2, -1), 2) + 0.5
        cloud.x, cloud.y, cloud.z = west + east, north - south, np.append(values["dtm"], values["dsm"])
        cloud.classification = np.repeat([2, 1], TILE_M**2)
        (folder / "laz").mkdir(exist_ok=True)
        cloud.write(folder / f"laz/{row}_{column}.laz")
    x, y = rng.uniform(0, np.array(tiles[::-1]) * TILE_M, (150, 2)).T
    points = geopandas.points_from_xy(NORTH_WEST[0] + x, NORTH_WEST[1] - y, crs=CRS)
    geopandas.GeoDataFrame({"class": rng.choice(["farmland", "orchard", "bare"], 150)}, geometry=points).to_file(
        folder / "clicks.gpkg"
    )
    land = Grid(CRS, FIELD_M, 0, 0, *(side * TILE_M // FIELD_M for side in tiles[::-1]), tuple(NORTH_WEST))
    geopandas.GeoSeries([field.box for field in land.blocks(1)], crs=CRS).to_file(folder / "parcels.gpkg")


def review(path: Path) -> None:
    """Answer the sample, and give a verdict on one hedgerow in five and one crown in fifty."""
    from hedgemap.geopackage.database import spatial_database

    with spatial_database(path) as tables:
        tables.execute("UPDATE sample_points SET answer = 'farmland'")
        tables.execute("UPDATE sample_squares SET done = 1")
        for layer, every in (("hedgerows", 5), ("woody", 50)):
            tables.execute(f"UPDATE {layer} SET verdict = iif(fid % 3, 'accepted', 'rejected') WHERE fid % {every} = 0")


def run_timed(name: str) -> None:
    """In the timed process: run the command, and print last how long its function took."""
    import hedgemap
    from hedgemap.cli import app

    function = getattr(hedgemap, name)

    def timed(*arguments: object, **options: object) -> object:
        started = time.monotonic()
        result = function(*arguments, **options)
        seconds.append(time.monotonic() - started)
        return result

    seconds: list[float] = []
    setattr(hedgemap, name, timed)
    app(COMMANDS[name].split(), standalone_mode=False)
    print(seconds[0])


def main(folder: Path, names: list[str]) -> None:
    print("| command | " + " | ".join(f"{size}: command | function | memory" for size in TILES) + " |")
    for size, tiles in TILES.items():
        if not (folder / size).exists():
            (folder / size).mkdir(parents=True)
            make_inputs(folder / size, tiles)
    for name in names or COMMANDS:
        cells, words = [], COMMANDS[name].split()
        for size in TILES:
            os.chdir(folder / size)
            for output in (
                Path(words[place + 1]) for place, word in enumerate(words) if word in ("-o", "--plot", "--rasters")
            ):
                shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            Path("cells_preview.png").unlink(missing_ok=True)
            usage = measure([sys.executable, __file__, "--timed", name])
            cells += [f"{usage.seconds:.1f} s", f"{float(usage.output.split()[-1]):.1f} s", f"{usage.peak_mb:,.0f} MB"]
            if name == "audit_sample":
                review(Path("audit.gpkg"))
        print(f"| `{name.replace('_', ' ')}` | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--timed":
        run_timed(sys.argv[2])
    else:
        main(Path(sys.argv[1]).absolute(), sys.argv[2:])
