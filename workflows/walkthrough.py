"""Runs docs/walkthrough.md, and renews its output and pictures:  python workflows/walkthrough.py DATA FOLDER

FOLDER must be new. The script plays the two reviewers, from the model-labelled lines, and makes up the fields and the
later survey. It also draws the README's picture. It needs Chromium and QGIS's Python.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from matplotlib.colors import LightSource
from rasterio.features import geometry_mask

import hedgemap
from hedgemap.geopackage import picture
from hedgemap.geopackage.backdrop import open_relief
from hedgemap.geopackage.database import spatial_database
from hedgemap.geopackage.reader import Inventory

ROOT = Path(__file__).resolve().parents[1]
DOCS, CRS, TILE = ROOT / "docs", "EPSG:27700", "nt1668.laz"
WEST, SOUTH, EAST, NORTH, DIVIDE = 316_000, 668_000, 317_000, 669_000, 316_750
SHOWN = (316_000, 668_330, 316_800, 668_930)
CREDIT = "LiDAR: Crown copyright Scottish Government, SEPA and Scottish Water (2012), Open Government Licence v3"
NEAR_M, CLEARED_HALF_WIDTH_M, LEAST_FIELD_M2 = 4, 6, 10_000


def write(path: str, shapes: list[shapely.Geometry], **columns: object) -> None:
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=CRS).to_file(path)


def prepare(data: Path, labels: geopandas.GeoDataFrame) -> None:
    """The fields are OpenStreetMap's farmland, divided along its roads and the labelled boundaries."""
    Path("laz").mkdir()
    shutil.copyfile(data / "lothian/dev/laz" / TILE, Path("laz", TILE))
    west, east = shapely.box(WEST, SOUTH, DIVIDE, NORTH), shapely.box(DIVIDE, SOUTH, EAST, NORTH)
    write("west.gpkg", [west])
    write("east.gpkg", [east])
    cover, roads = (geopandas.read_file(data / "osm/lothian.gpkg", layer=one).to_crs(CRS) for one in ("cover", "roads"))
    roads = roads[roads.kind != "path"].clip(west | east)
    write("roads.gpkg", roads.geometry)
    dividers = labels[labels.role.isin(["hedge", "tree_line", "low"])].clip(west | east).union_all() | roads.union_all()
    farmland = cover[cover.kind == "farmland"].clip(west | east).buffer(3).union_all() & west
    cores = shapely.get_parts((farmland - dividers.buffer(1)).buffer(-15))
    fields = sorted(shapely.buffer(cores, 15, join_style="mitre"), key=lambda field: -field.centroid.y)
    fields = [field for field in fields if field.area > LEAST_FIELD_M2]
    holdings = ["North" if field.centroid.y > (SOUTH + NORTH) / 2 else "South" for field in fields]
    write("fields.gpkg", fields, name=[f"Field {number + 1}" for number in range(len(fields))], holding=holdings)


def review(reference: shapely.Geometry) -> None:
    """The two share the squares and the queue. Both judge the first hedgerow in the queue, and disagree."""
    hedgerows = geopandas.read_file("inventory.gpkg", layer="hedgerows").set_index("feature_id")
    is_real = hedgerows.intersection(reference.buffer(NEAR_M)).length > hedgerows.length / 2
    for turn, path in enumerate(("first.gpkg", "second.gpkg")):
        squares = geopandas.read_file(path, layer="sample_squares").query(f"number % 2 == {turn}")
        lines = geopandas.GeoSeries([reference], crs=CRS).clip(squares).explode()
        geopandas.GeoDataFrame(geometry=lines[lines.length > 0]).to_file(path, layer="sample_lines", mode="a")
        queue = geopandas.read_file(path, layer="queue").query("layer == 'hedgerows' and `class` != 'low_boundary'")
        verdicts = is_real[queue.feature_id[turn::2]].to_dict()
        if turn:
            verdicts[queue.feature_id.iloc[0]] = not is_real[queue.feature_id.iloc[0]]
        with spatial_database(path) as tables:
            tables.execute("UPDATE sample_squares SET done = 1 WHERE number % 2 = ?", [turn])
            for feature_id, accepted in verdicts.items():
                verdict = "accepted" if accepted else "rejected"
                tables.execute("UPDATE queue SET verdict = ? WHERE feature_id = ?", [verdict, feature_id])


def settle() -> None:
    """As the first reviewer had it."""
    opinion = geopandas.read_file("reviewed.gpkg", layer="conflicts").iloc[0]
    with spatial_database("reviewed.gpkg") as tables:
        tables.execute("UPDATE hedgerows SET verdict = ? WHERE feature_id = ?", [opinion.value, opinion.feature_id])


def resurvey() -> None:
    """The same surface, with the middle 60 m cleared from each of the three longest hedges."""
    hedges = geopandas.read_file("whole.gpkg", layer="hedgerows").query("kind == 'hedge'").nlargest(3, "length_m")
    stretches = hedges.intersection(hedges.interpolate(0.5, normalized=True).buffer(30))
    cleared = stretches.buffer(CLEARED_HALF_WIDTH_M, cap_style="flat")
    Path("later").mkdir()
    shutil.copyfile("rasters/dtm.tif", "later/dtm.tif")
    with rasterio.open("rasters/dsm.tif") as dsm, rasterio.open("rasters/dtm.tif") as dtm:
        kept = geometry_mask(cleared, dsm.shape, dsm.transform)
        with rasterio.open("later/dsm.tif", "w", **dsm.profile) as later:
            later.write(np.where(kept, dsm.read(), dtm.read()))


def run_page(before: dict[str, Callable[[], None]]) -> None:
    """`before` says what people do ahead of the command that starts with each key."""

    def rerun(block: re.Match[str]) -> str:
        printed = []
        for line in re.findall(r"^\$ hedgemap (.*)", block[0], re.M):
            for start, step in before.items():
                if line.startswith(start):
                    step()
            command = [sys.executable, "-m", "hedgemap", *shlex.split(line)]
            output = subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "100"})
            printed += [f"$ hedgemap {line}", *(one.rstrip() for one in output.splitlines() if one.strip())]
        return "```console\n" + "\n".join(printed) + "\n```"

    page = DOCS / "walkthrough.md"
    page.write_text(
        re.sub(r"```console\n.*?```", rerun, page.read_text(encoding="utf-8"), flags=re.S), encoding="utf-8"
    )


def draw_readme() -> None:
    """The whole tile as `map` made it, with no corrections."""
    source = Inventory(hedgemap.map(hedgemap.Survey(dsm="rasters/dsm.tif", dtm="rasters/dtm.tif"), "tile.gpkg").path)
    grid = picture.frame(shapely.box(*SHOWN), CRS, 800)
    surface = open_relief(source.fact("backdrop"), source.path, CRS).read_metres(grid)
    lit = LightSource(315, 45).hillshade(np.nan_to_num(surface, nan=np.nanmean(surface)), 2, grid.pixel_m, grid.pixel_m)
    shaded = np.dstack([(70 + 185 * lit).astype(np.uint8)] * 3)
    painted, legend = picture.paint(source, grid, ["buildings", "woody", "hedgerows", "gaps"], shaded)
    picture.save_panels({"LiDAR, shaded": shaded, "The inventory": painted}, legend, Path("readme.png"))
    drawn = np.pad(cv2.imread("readme.png"), ((0, 24), (0, 0), (0, 0)), constant_values=255)
    cv2.putText(drawn, CREDIT, (10, len(drawn) - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (90, 90, 90), 1, cv2.LINE_AA)
    save(drawn, "lothian.jpg")


def save(image: np.ndarray, name: str) -> None:
    cv2.imwrite(str(DOCS / name), image, [cv2.IMWRITE_JPEG_QUALITY, 75])


def draw_queue() -> None:
    environment = {"QT_QPA_PLATFORM": "offscreen", "PROJ_NETWORK": "OFF", "HOME": str(Path.cwd()), "PATH": os.defpath}
    command = [
        "/usr/bin/python3",
        ROOT / "tests/qgis_session.py",
        Path("first.gpkg").resolve(),
        "qgis.png",
        "queue",
        "[]",
    ]
    subprocess.run(command, env=environment, input=b"", stdout=subprocess.DEVNULL, check=True)
    drawn = cv2.imread("qgis.png")
    save(drawn[:, drawn.min(axis=(0, 2)) < 255], "audit.jpg")


def draw_report() -> None:
    """The top of the page, in two columns."""
    options = ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=chromium"]
    options += ["--hide-scrollbars", "--window-size=1000,4500", "--screenshot=report.png"]
    subprocess.run(["chromium", *options, Path("report.html").resolve()], capture_output=True, check=True)
    columns = np.hstack(np.array_split(cv2.imread("report.png"), 2))
    save(cv2.resize(columns, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), "report.jpg")


def main(data: Path, folder: Path) -> None:
    labels = geopandas.read_file(data / "lothian/dev/labels.geojson").to_crs(CRS)
    reference = labels[labels.role.isin(["hedge", "tree_line"])].union_all()
    folder.mkdir()
    with chdir(folder):
        prepare(data, labels)
        run_page(
            {"merge first.gpkg": lambda: review(reference), "audit apply reviewed": settle, "map --dsm later": resurvey}
        )
        draw_readme()
        draw_queue()
        draw_report()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
