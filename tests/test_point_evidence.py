"""What `map` takes from the points' returns and classes, and what it refuses to believe."""

import json
from dataclasses import replace

import laspy
import numpy as np
import pytest
import shapely

import hedgemap
from drawing import CORNER, CRS, assert_same, disc, fresh, layers, posed, provenance, rectangle
from hedgemap import Options, Survey
from hedgemap.classes import UNKNOWN, Ground, LineClass
from hedgemap.engine.tasks import Engine
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import Land, Source
from hedgemap.mapping.gridding import rasterise_points
from hedgemap.mapping.trusted_maps import LocalMaps
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.delivery import open_survey
from points import write_points

LAND = posed(rectangle(120, 120), at=CORNER)
GRID = Grid(CRS, 0.5).covering(LAND.bounds)
BARN = posed(rectangle(24, 14), 20, CORNER)
SILO, CROWN, POND = (disc(*CORNER + at, radius) for at, radius in (((-20, 35), 5), ((0, 35), 6), ((35, -35), 15)))
GLASSHOUSE = posed(rectangle(20, 10), 30, CORNER + 36)
HEDGE = posed(rectangle(50, 3), at=CORNER - 30)
WHOLE, SPLIT, SECOND = (1, 1), (1, 2), (2, 2)


def cloud(classes=None, splits=True):
    """Columns of x, y, z, class, return and number of returns. Water gives returns from its middle alone."""
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(-59.9, 59.9, (60_000, 2)).round(2) + CORNER).T
    keep = ~shapely.contains_xy(POND - POND.buffer(-10), x, y)
    x, y = x[keep], y[keep]
    ground = np.where(shapely.contains_xy(POND, x, y), 50, 50 + 0.06 * (x - POND.centroid.x))
    first = np.column_stack([x, y, ground, np.full((len(x), 3), (2, *WHOLE))])
    first[shapely.contains_xy(POND, x, y), 3] = (classes or {}).get(POND, 2)
    for shape, height_m, share in ((BARN, 6, 0), (SILO, 6, 0), (CROWN, 6, 0.6), (GLASSHOUSE, 4, 0.6), (HEDGE, 3, 0.4)):
        on = shapely.contains_xy(shape, x, y)
        first[on, 2:4] += height_m, (classes or {}).get(shape, 1) - 2
        eaves = on & ~shapely.contains_xy(shape.buffer(-0.3), x, y)
        first[(eaves | (on & (rng.random(len(x)) < share))) & splits, 4:] = SPLIT
    second = np.column_stack([x, y, ground, np.full((len(x), 3), (2, *SECOND))])
    return np.concatenate([first, second[first[:, 5] > 1]])


def written(folder, **clouds):
    def edit(header):
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD

    folder = fresh(folder, "")
    for name, points in clouds.items():
        classes, number, of = points[:, 3:].astype(np.uint8).T
        time = np.full(len(points), 3e8 if name == "later" else 2e8)
        fields = {"return_number": number, "number_of_returns": of, "gps_time": time}
        write_points(folder / f"{name}.las", *points[:, :3].T, classes, edit=edit, **fields)
    return folder


def evidence(folder, reclassify=False, pixel_m=1.0, **clouds):
    survey, work = Survey(lidar=written(folder, **clouds), reclassify=reclassify), fresh(folder, "")
    work.mkdir()
    with Engine(work, Options()) as engine:
        delivery = open_survey(survey, Options(), Catalogue(None, False))
        return rasterise_points(delivery, engine, pixel_m, (), with_evidence=True).evidence()


def settled(found, roofs=(), canopy=(), hedgerows=()):
    """What becomes of a network's answer."""

    def certain(shapes, grid=GRID):
        return inside(np.array(shapes, object), grid) * np.uint8(255)

    lines = np.zeros((len(LineClass), *GRID.at(1).shape), np.uint8)
    lines[LineClass.hedgerow] = certain(hedgerows, GRID.at(1))
    land = Land(GRID, np.full(GRID.shape, Source.heights, np.uint8), certain(canopy), building=certain(roofs))
    land = replace(land, ground=np.full(GRID.at(1).shape, UNKNOWN, np.uint8), lines=lines)
    return LocalMaps({}, found.rasters).settle(land, 127.5)


def share(values, shape):
    return (values[inside(shape, GRID)] > 127).mean()


@pytest.mark.parametrize("pixel_m", [0.5, 1.0])
def test_a_crown_that_was_taken_for_a_roof_is_canopy_and_real_roofs_stay(tmp_path, pixel_m):
    real = [BARN, SILO, GLASSHOUSE]
    land = settled(evidence(tmp_path, pixel_m=pixel_m, a=cloud()), roofs=[CROWN, *real])
    assert np.array_equal(land.woody > 127, inside(CROWN, GRID))
    assert np.array_equal(land.building > 127, inside(np.array(real), GRID))


def test_a_roof_stays_though_a_tree_is_joined_to_it(tmp_path):
    joined = CROWN | SILO | shapely.LineString([CROWN.centroid, SILO.centroid]).buffer(1)
    assert share(settled(evidence(tmp_path, a=cloud()), roofs=[joined]).building, joined) == 1


def test_single_returns_say_nothing(tmp_path):
    found = evidence(tmp_path, a=cloud(splits=False))
    assert found.files["foliage"] == {"used": [], "doubted": []}
    assert share(settled(found, roofs=[CROWN]).building, CROWN) == 1


@pytest.mark.parametrize("repeated", [False, True], ids=["never held", "given to every pulse"])
def test_second_returns_that_mean_nothing_are_doubted(tmp_path, repeated):
    first, second = cloud(splits=False), cloud(splits=False)
    first[:, 4:], second[:, 4:] = SPLIT, SECOND
    first[: 0 if repeated else 20_000, 4:] = WHOLE
    found = evidence(tmp_path, a=np.concatenate([first, second]) if repeated else first)
    assert found.files["foliage"] == {"used": [], "doubted": ["a.las"]}
    assert share(settled(found, roofs=[SILO]).building, SILO) == 1


def test_classes_give_roofs_and_water_and_leave_a_hedgerow_whole(tmp_path):
    joined = SILO.centroid.buffer(8)
    found = evidence(tmp_path, a=cloud({BARN: 6, SILO: 6, POND: 9}))
    through_barn = posed(rectangle(60, 4), at=CORNER)
    land = settled(found, canopy=[joined, through_barn], hedgerows=[through_barn])
    assert share(land.building, SILO) > 0.9
    assert share(land.woody, SILO) < 0.05
    assert share(land.building, BARN - through_barn) > 0.95
    assert share(land.woody, through_barn) == 1
    water, pond = land.ground == Ground.water, inside(POND, GRID.at(1))
    assert (water & pond).sum() / (water | pond).sum() > 0.85


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("buildings", lambda points: shapely.contains_xy(CROWN, *points[:, :2].T) & (points[:, 3] == 1)),
        ("buildings", lambda points: points[:, 1] < CORNER[1] - 52),
        ("water", lambda points: points[:, 1] < CORNER[1] - 52),
    ],
    ids=["roofs in trees", "roofs on the ground", "water on a slope"],
)
def test_a_class_that_means_something_else_is_doubted_in_that_file_alone(tmp_path, name, wrong):
    honest, points = cloud({BARN: 6, POND: 9}), cloud()
    honest[:, 0] += 120
    points[wrong(points), 3] = {"buildings": 6, "water": 9}[name]
    found = evidence(tmp_path, honest=honest, wrong=points)
    assert found.files[name] == {"used": ["honest.las"], "doubted": ["wrong.las"]}
    land = settled(found, canopy=[CROWN])
    assert not land.building.any()
    assert (land.ground == UNKNOWN).all()


def test_reclassifying_sets_the_classes_aside(tmp_path):
    assert list(evidence(tmp_path, reclassify=True, a=cloud({BARN: 6, POND: 9})).rasters) == ["foliage"]


def test_a_later_survey_replaces_the_classes_of_an_earlier(tmp_path):
    land = settled(evidence(tmp_path, earlier=cloud({BARN: 6}), later=cloud({SILO: 6})))
    assert share(land.building, BARN) == 0
    assert share(land.building, SILO) > 0.9


def test_classified_points_alone_give_buildings_and_water_however_they_are_cut(tmp_path):
    points = cloud({BARN: 6, SILO: 6, POND: 9})
    path = hedgemap.map(Survey(lidar=written(tmp_path, a=points)), fresh(tmp_path)).path
    whole = layers(path)
    roofs, water = whole["buildings"].union_all(), whole["ground"].query("`class` == 'water'").union_all()
    assert (roofs & (BARN | SILO)).area > 0.95 * (BARN | SILO).area
    assert (water & POND).area > 0.85 * (water | POND).area
    used = {"used": ["a.las"], "doubted": []}
    assert json.loads(provenance(path)["point_evidence"]) == {"foliage": used, "buildings": used, "water": used}

    # One piece holds only the tip of the barn, where every pulse splits.
    piece = np.digitize(points[:, 0], [BARN.bounds[0] + 0.6, POND.centroid.x])
    pieces = written(tmp_path, **{f"part{number}": points[piece == number] for number in range(3)})
    assert_same(layers(hedgemap.map(Survey(lidar=pieces), fresh(tmp_path), Options(tile_size=37)).path), whole)
