"""Tries learn, similar and clean-up:  python workflows/bundled_model/few_clicks.py ZONES FOLDER [TRIAL ...]

ZONES is flair/train while choosing anything, and flair/test to report. The trial models are thrown away.
"""

import argparse
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from geopandas import GeoDataFrame, GeoSeries
from rasterio.transform import rowcol, xy

import hedgemap
from flair import BUILDING, WOODY, ground_labels
from hedgemap import Options, Settings, Survey
from hedgemap.adapting.learning import Learnt
from hedgemap.classes import UNKNOWN, Ground
from hedgemap.embeddings.embedding_file import Embeddings
from hedgemap.geopackage.result_schema import PROPOSED_CLICKS
from hedgemap.model.directions import angle_deg, unit_vectors
from hedgemap.model.inputs import PATCH_M, PATCH_PIXELS, STRIDE_PIXELS
from hedgemap.model.learners.features import GROUPS
from hedgemap.settings import Cleanup
from rasters import read
from references import flair_labels

POINTS_PER_CLASS, LEAST_CLASS_M2 = 50, 500
FIRST_POINTS, ROUNDS = 5, 3
SOUGHT = {"water": [5], "woodland": WOODY, "buildings": BUILDING, "vineyard": [9], "roads": [3]}
"""FLAIR has one code for roads and all other paving, and does not tell a wood from other trees."""
SEARCHES, APART_M, TOP = 5, 100, 100
OVERWRITE = Options(overwrite=True)


def survey_of(zone: Path) -> Survey:
    return Survey(imagery=zone / "rgb.tif", height=zone / "height.tif")


def clicks(zone: Path, mask: np.ndarray, count: int, rng: np.random.Generator) -> GeoDataFrame:
    rows, columns = np.unravel_index(rng.choice(np.flatnonzero(mask), count, replace=False), mask.shape)
    with rasterio.open(zone / "classes.tif") as raster:
        return GeoDataFrame(geometry=shapely.points(*xy(raster.transform, rows, columns)), crs=raster.crs)


def ground_error(zone: Path, model: Path | None, options: Options) -> tuple[float, float]:
    """The hectares of labelled ground that are classed wrongly, and that are labelled."""
    path = hedgemap.map(survey_of(zone), folder / "trial.gpkg", options, model=model).path
    ground = hedgemap.evaluate(path, flair_labels(zone, folder)).classes.filter(list(Ground.__members__), axis=0)
    return ground.reference_ha.sum() - ground.agreed_ha.sum(), ground.reference_ha.sum()


def true_ground(zone: Path) -> np.ndarray:
    return ground_labels(read(zone / "classes.tif")[0], read(zone / "height.tif")[0])


def random_points(zone: Path, ground: np.ndarray, count: int = POINTS_PER_CLASS) -> Path:
    """So many of each class that is common."""
    pixel_m, rng = read(zone / "classes.tif")[1], np.random.default_rng(0)
    common = [one for one in Ground if (ground == one).sum() * pixel_m**2 > LEAST_CLASS_M2]
    points = [clicks(zone, ground == one, count, rng).assign(**{"class": one.name}) for one in common]
    pd.concat(points).to_file(folder / "points.geojson")
    return folder / "points.geojson"


def west_to_east(zone: Path) -> tuple[Path, Options]:
    """Points from the west half of a zone, and options that map only the east."""
    ground = true_ground(zone)
    ground[:, ground.shape[1] // 2 :] = UNKNOWN
    with rasterio.open(zone / "classes.tif") as raster:
        west, south, east, north = raster.bounds
        GeoDataFrame(geometry=[shapely.box((west + east) / 2, south, east, north)], crs=raster.crs).to_file(
            folder / "east.geojson"
        )
    return random_points(zone, ground), Options(aoi=folder / "east.geojson", overwrite=True)


def learnt_from(zone: Path, labels: Path | list[Path], **more: object) -> Learnt:
    return hedgemap.learn(survey_of(zone), labels, folder / "trial.safetensors", OVERWRITE, model=base, **more)


def as_errors(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    """From each zone's hectares that are labelled, and wrong `before` and in other columns."""
    table = pd.DataFrame(rows).T
    table.loc["all"] = table.sum()
    wrong = table.drop(columns="ha")
    cuts = 1 - wrong.drop(columns="before").div(wrong.before, axis=0)
    return pd.concat([table.ha, wrong.div(table.ha, axis=0), cuts.add_prefix("cut by ")], axis=1)


def elsewhere() -> Iterator[pd.DataFrame]:
    """Clicks in the west half of each zone, scored on the east half."""
    rows, facts = {}, {}
    for zone in zones:
        (points, east), started = west_to_east(zone), time.monotonic()
        learnt = learnt_from(zone, points)
        facts[zone.name] = {"seconds": time.monotonic() - started, **learnt.assessments["ground"].kappa}
        (before, whole), (after, _) = (ground_error(zone, model, east) for model in (base, learnt.path))
        rows[zone.name] = {"ha": whole, "before": before, "random": after}
    yield as_errors(rows)
    yield pd.DataFrame(facts).T.agg(["mean", "min", "max"])


def all_over() -> Iterator[pd.DataFrame]:
    """Clicks all over each zone: random ones, or half as many, of which most were proposed."""
    rows = {}
    for zone in zones:
        ground, (before, whole) = true_ground(zone), ground_error(zone, base, OVERWRITE)
        random = ground_error(zone, learnt_from(zone, random_points(zone, ground)).path, OVERWRITE)[0]
        labels = [random_points(zone, ground, FIRST_POINTS)]
        count = len(geopandas.read_file(labels[0])) * (POINTS_PER_CLASS // 2 - FIRST_POINTS) // FIRST_POINTS // ROUNDS
        for number in range(ROUNDS):
            learnt_from(zone, labels, propose=folder / "proposed.gpkg", proposals=count, seed=number)
            labels.append(answered(zone, ground, folder / "proposed.gpkg", folder / f"answered_{number}.gpkg"))
        proposed = ground_error(zone, learnt_from(zone, labels).path, OVERWRITE)[0]
        rows[zone.name] = {"ha": whole, "before": before, "random": random, "proposed": proposed}
    yield as_errors(rows)


def answered(zone: Path, ground: np.ndarray, proposed: Path, path: Path) -> Path:
    """A click on ground whose class is not known is spent, and left blank."""
    points = geopandas.read_file(proposed, layer=PROPOSED_CLICKS.name)
    with rasterio.open(zone / "classes.tif") as raster:
        codes = ground[rowcol(raster.transform, points.geometry.x, points.geometry.y)]
    points["class"] = pd.Series(codes).map({one.value: one.name for one in Ground})
    points.to_file(path, layer=PROPOSED_CLICKS.name)
    return path


def feature_groups() -> Iterator[pd.DataFrame]:
    """The error in the east halves as each group is added to those before."""
    errors = np.zeros((len(GROUPS), 2))
    for zone in zones:
        points, east = west_to_east(zone)
        for count in range(len(GROUPS)):
            learnt = learnt_from(zone, points, feature_groups=list(GROUPS)[: count + 1])
            errors[count] += ground_error(zone, learnt.path, east)
    yield pd.DataFrame({"error": errors[:, 0] / errors[:, 1]}, list(GROUPS))


def cleanup() -> Iterator[pd.DataFrame]:
    rows = {}
    for rule in (
        Cleanup("none"),
        *(Cleanup(m, r) for m in ("majority", "weighted_majority", "superpixels") for r in (2, 4)),
    ):
        options, started = Options(settings=Settings(cleanup=rule), overwrite=True), time.monotonic()
        wrong, whole = np.sum([ground_error(zone, base, options) for zone in zones], axis=0)
        rows[rule.method, rule.radius_m] = {"error %": 100 * wrong / whole, "seconds": time.monotonic() - started}
    yield pd.DataFrame(rows).T


@cache
def embedded(zone: Path) -> Path:
    return hedgemap.embed(survey_of(zone), folder / f"{zone.name}.tif", OVERWRITE, model=base)[0]


def searching() -> Iterator[pd.DataFrame]:
    """All the zones are searched as one. Examples are random spots 3 m or more inside their class."""
    files = [embedded(zone) for zone in zones]
    centres = GeoSeries(np.concatenate([patches.centres() for patches in Embeddings(files, None).blocks()]))
    classes, rng, rows = {zone: read(zone / "classes.tif")[0] for zone in zones}, np.random.default_rng(0), []
    for name, codes in SOUGHT.items():
        such, spots = centres[is_sought(centres, codes, classes)], {}
        for role, wanted in (("like", True), ("unlike", False)):
            masks = {zone: _well_inside(np.isin(classes[zone], codes) == wanted) for zone in zones}
            spots[role] = pd.concat(
                clicks(zone, mask, mask.sum() // 2000, rng) for zone, mask in masks.items() if mask.sum() >= 2000
            )
        searches = [("text", min(len(such), TOP), {"like": None, "text": name})]
        for number in range(SEARCHES):
            drawn = {role: candidates.sample(3, random_state=rng) for role, candidates in spots.items()}
            paths = {role: folder / f"{role}_{number}.geojson" for role in drawn}
            for role, points in drawn.items():
                points.to_file(paths[role])
            near = such.buffer(PATCH_M / 2, cap_style="square").dwithin(pd.concat(drawn.values()).union_all(), APART_M)
            searches.append(("example", min((~near).sum(), TOP), paths | {"beyond": APART_M}))
        for method, top, query in searches:
            matches = hedgemap.similar(files, output=folder / "matches.gpkg", top=max(top, 1), overwrite=True, **query)
            right = is_sought(matches.centroid, codes, classes).mean() if top else np.nan
            rows.append({"sought": name, "by": method, "right": right, "of": top})
    yield pd.DataFrame(rows).groupby(["sought", "by"], sort=False).agg(["median", "min", "max"])


def _well_inside(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((31, 31), np.uint8)).view(bool)


def window_edges() -> Iterator[pd.DataFrame]:
    """The mean angle between neighbouring patches, by where they lie against the windows: 0 is across an edge."""
    steps = []
    for zone in zones:
        with rasterio.open(embedded(zone)) as raster:
            vectors = unit_vectors(raster.read(masked=True).astype(float).filled(np.nan).T)
            column, row = (np.array([raster.bounds.left, -raster.bounds.top]) / PATCH_M).round().astype(int)
        for along, first in ((vectors, column), (vectors.swapaxes(0, 1), row)):
            angles = pd.DataFrame(angle_deg((along[1:] * along[:-1]).sum(axis=2)))
            steps.append(angles.set_axis((first + 1 + angles.index) % (STRIDE_PIXELS // PATCH_PIXELS)).stack())
    yield pd.concat(steps).groupby(level=0).mean().to_frame("step_deg").T


def is_sought(centres: GeoSeries, codes: list[int], classes: dict[Path, np.ndarray]) -> np.ndarray:
    found = np.zeros(len(centres), bool)
    for zone, truth in classes.items():
        with rasterio.open(zone / "classes.tif") as raster:
            rows, columns = np.array(rowcol(raster.transform, centres.x, centres.y))
        here = (rows >= 0) & (columns >= 0) & (rows < truth.shape[0]) & (columns < truth.shape[1])
        found[here] |= np.isin(truth[rows[here], columns[here]], codes)
    return found


TRIALS = {one.__name__: one for one in (all_over, elsewhere, feature_groups, searching, window_edges, cleanup)}
if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zones", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join(TRIALS)}; all by default")
    parser.add_argument("--only", default="*", help="a glob of the zones to use")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    zones, folder, base = sorted(arguments.zones.glob(arguments.only)), arguments.folder, arguments.model
    folder.mkdir(exist_ok=True)
    for name in arguments.trials or TRIALS:
        for table in TRIALS[name]():
            print(name, table.round(3).to_string(), sep="\n", flush=True)
    (folder / "trial.safetensors").unlink(missing_ok=True)
