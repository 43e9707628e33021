"""Heights that cannot be true are mended or refused, and never mapped."""

import cv2
import laspy
import numpy as np
import pytest
import shapely
from affine import Affine

import hedgemap
from drawing import layers, read, write, write_polygons
from hedgemap import HedgemapError, Masks, Survey
from points import write_points
from scene import COLUMNS, GRID, HEIGHT, MASK, NORTH, PLACE, ROWS, SURFACE, TERRAIN, WEST, checked, rasters, totals

EAST = COLUMNS >= 170
NOISE = np.random.default_rng(1).normal(0, 1, HEIGHT.shape).astype("f4")


def filled(values, where, fill):
    return np.where(where, np.float32(fill), values)


POLDER = filled(TERRAIN / 10 - 7, EAST, -2.85)


def coarse(folder, values, pixel, transform=PLACE):
    shrunk = cv2.resize(values, None, fx=1 / pixel, fy=1 / pixel, interpolation=cv2.INTER_AREA)
    return write(folder / "coarse.tif", shrunk, transform @ Affine.scale(pixel))


def folder_of(folder, **files):
    for name, values in files.items():
        write(folder / f"in/{name}.tif", values, PLACE)
    return folder / "in"


def strips(folder, role, values, odd):
    """Seven tiles, of which one is changed."""
    for number in range(7):
        strip = values[number * 29 : (number + 1) * 29]
        write(
            folder / f"{role}/{number}.tif",
            odd(strip) if number == 1 else strip,
            PLACE @ Affine.translation(0, number * 29),
        )
    return folder / role


def in_units(values, per_metre):
    return np.rint(values * per_metre).astype("i4")


# The inputs, and the findings that go with the clean heights.
MENDED = {
    "nothing wrong": (lambda f: {"dsm": SURFACE, "dtm": TERRAIN}, set()),
    "no terrain": (lambda f: {"dsm": SURFACE}, set()),
    "level land at 0": (lambda f: {"dsm": HEIGHT}, set()),
    "level land at 20 m": (lambda f: {"dsm": HEIGHT + 20, "dtm": 0 * HEIGHT + 20}, set()),
    "a lake": (lambda f: {"dsm": np.maximum(TERRAIN, 51) + HEIGHT, "dtm": np.maximum(TERRAIN, 51)}, set()),
    **{
        f"surface {offset} m off": (
            lambda f, offset=offset: {"dsm": SURFACE + offset, "dtm": TERRAIN},
            {"height_offset", "terrain_found"},
        )
        for offset in (2.3, 1, 0.5, -1)
    },
    "tilted surface": (lambda f: {"dsm": SURFACE + (COLUMNS - 100) / 80, "dtm": TERRAIN}, {"terrain_found"}),
    "small tiles 1 m off": (
        lambda f: {"dsm": strips(f, "dsm", SURFACE + 1, lambda strip: strip), "dtm": TERRAIN},
        {"height_offset", "terrain_found"},
    ),
    "a canal in a polder": (lambda f: {"dsm": POLDER + HEIGHT, "dtm": POLDER}, set()),
    "heights 1 m off": (lambda f: {"height": HEIGHT + 1}, {"height_offset"}),
    "half the terrain": (lambda f: {"dsm": SURFACE, "dtm": TERRAIN[:, :100]}, {"terrain_found"}),
    "half no data": (lambda f: {"dsm": SURFACE, "dtm": filled(TERRAIN, COLUMNS > 100, np.nan)}, {"terrain_found"}),
    "zeros in the terrain": (
        lambda f: {"dsm": SURFACE, "dtm": filled(TERRAIN, EAST, 0)},
        {"undeclared_fill", "terrain_found"},
    ),
    "coarse terrain": (lambda f: {"dsm": SURFACE, "dtm": coarse(f, TERRAIN, 10)}, {"terrain_found"}),
    "background of no data": (lambda f: {"height": filled(HEIGHT, HEIGHT == 0, -9999)}, {"background"}),
    "stated centimetres": (lambda f: {"dsm": in_units(SURFACE, 100), "height_unit": "cm"}, set()),
}


@pytest.mark.parametrize("case", MENDED)
def test_heights_come_out_clean(tmp_path, case):
    inputs, findings = MENDED[case]
    height, found = checked(tmp_path, rasters(tmp_path, **inputs(tmp_path)))
    np.testing.assert_allclose(height, HEIGHT, atol=0.11)
    assert found == findings


def test_a_noisy_drone_surface_is_brought_to_the_ground(tmp_path):
    height, _ = checked(tmp_path, rasters(tmp_path, dsm=SURFACE + 0.5 + NOISE / 10, dtm=TERRAIN))
    assert np.mean(height - HEIGHT) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(("fill", "land_m"), [(0, 0), (0, -48), (-99, 0), (255, 0), (-1, -45)])
@pytest.mark.parametrize("roles", [("dsm",), ("dsm", "dtm")])
def test_undeclared_fill_is_not_surveyed(tmp_path, fill, land_m, roles):
    values = {role: filled((SURFACE if role == "dsm" else TERRAIN) + land_m, EAST, fill) for role in roles}
    height, found = checked(tmp_path, rasters(tmp_path, **values))
    np.testing.assert_allclose(height, filled(HEIGHT, EAST, np.nan), atol=0.11)
    assert found == {"undeclared_fill"}


def test_level_crowns_on_a_background_of_no_data_are_not_elevations(tmp_path):
    height = np.minimum(HEIGHT, 10)
    found, _ = checked(tmp_path, rasters(tmp_path, height=filled(height, height == 0, np.nan)))
    assert np.array_equal(found, height)


def test_a_tile_of_nothing_but_zeros_is_not_surveyed(tmp_path):
    height, _ = checked(tmp_path, Survey(dsm=strips(tmp_path, "dsm", SURFACE, lambda strip: 0 * strip)))
    assert np.array_equal(np.isnan(height), (ROWS >= 29) & (ROWS < 58))


def in_cm(strip):
    return in_units(strip, 100)


REFUSED = {
    "terrain among surfaces": (
        lambda f: {"dsm": folder_of(f, a=TERRAIN, b=SURFACE)},
        r"a\.tif lies beneath b\.tif",
    ),
    "surfaces among terrain": (
        lambda f: {"dsm": SURFACE, "dtm": folder_of(f, a=SURFACE, b=TERRAIN)},
        r"b\.tif lies beneath a\.tif",
    ),
    "terrain as surface": (lambda f: {"dsm": folder_of(f, SP00_DTM_1m=TERRAIN)}, r"SP00_DTM_1m\.tif is terrain"),
    "centimetres": (lambda f: {"dsm": in_cm(SURFACE), "dtm": in_cm(TERRAIN)}, r"dsm\.tif.*height_unit"),
    "noisy centimetres": (lambda f: {"dsm": in_cm(SURFACE + NOISE / 20), "dtm": in_cm(TERRAIN)}, "height_unit"),
    "a surface alone in centimetres": (lambda f: {"dsm": in_cm(SURFACE)}, "height_unit"),
    "one tile in centimetres": (
        lambda f: {"dsm": strips(f, "dsm", SURFACE, in_cm), "dtm": strips(f, "dtm", TERRAIN, in_cm)},
        r"1\.tif.*height_unit",
    ),
    "one tile of heights in centimetres": (lambda f: {"height": strips(f, "h", HEIGHT, in_cm)}, r"1\.tif.*height_unit"),
    "millimetres": (lambda f: {"dsm": in_units(SURFACE, 1000), "dtm": in_units(TERRAIN, 1000)}, "height_unit"),
    "low land as heights": (lambda f: {"height": SURFACE - 49}, "holds elevations"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_impossible_heights_are_refused_by_name(tmp_path, case):
    inputs, message = REFUSED[case]
    with pytest.raises(HedgemapError, match=message):
        checked(tmp_path, rasters(tmp_path, **inputs(tmp_path)))


@pytest.mark.parametrize("slope", [(0.45, 0), (0.3, -0.35), (0, 0.8)])
def test_nothing_stands_on_a_steep_bare_slope(tmp_path, slope):
    height, found = checked(tmp_path, rasters(tmp_path, dsm=300 + slope[0] * COLUMNS + slope[1] * ROWS + NOISE / 50))
    assert height.max() < 0.3
    assert found == {"nothing_stands"}


@pytest.mark.parametrize("roof", [np.s_[50:150, 140:], np.s_[120:, 130:]], ids=["edge", "corner"])
def test_a_large_roof_cut_by_the_survey_is_a_roof(tmp_path, roof):
    surface = TERRAIN.copy()
    surface[roof] += 7
    assert checked(tmp_path, rasters(tmp_path, dsm=surface))[0][roof].min() > 5


@pytest.mark.parametrize("forest", [18 + 2 * NOISE, 0 * NOISE + 18], ids=["rough", "even"])
def test_closed_forest_is_woodland(tmp_path, forest):
    masks = Masks(woody=write(tmp_path / "m.tif", 0 * MASK + 1, PLACE), height=write(tmp_path / "h.tif", forest, PLACE))
    (wood,) = layers(hedgemap.vectorise(masks, tmp_path / "a.gpkg").path)["woody"].itertuples()
    assert wood.height_m == pytest.approx(18, abs=0.2)


def test_a_coarse_terrain_model_tells_a_forest_from_a_plateau(tmp_path):
    height = filled(0 * HEIGHT, COLUMNS > 40, 15) + (COLUMNS > 40) * NOISE / 10
    found, _ = checked(tmp_path, rasters(tmp_path, dsm=TERRAIN + height, dtm=coarse(tmp_path, TERRAIN, 20)))
    np.testing.assert_allclose(found[:190], height[:190], atol=0.3)


def test_an_area_of_interest_does_not_change_the_verdict_on_a_file(tmp_path):
    height = np.zeros((200, 900), "f4")
    height[:, :260] = 4 + np.linspace(0, 3, 260)
    aoi = write_polygons(tmp_path / "aoi.gpkg", [shapely.box(WEST, NORTH - 20, WEST + 20, NORTH)])
    found, _ = checked(tmp_path, Survey(height=write(tmp_path / "height.tif", height, PLACE)), aoi=aoi)
    np.testing.assert_allclose(found, height[:, :200], atol=0.01)


def test_capped_heights_are_a_finding(tmp_path):
    rounded = np.maximum(cv2.GaussianBlur(HEIGHT, (0, 0), 2) + MASK * NOISE, 0)
    assert checked(tmp_path, rasters(tmp_path, height=np.minimum(rounded, 2)))[1] == {"capped_heights"}
    assert checked(tmp_path, rasters(tmp_path, height=rounded))[1] == set()


def cloud_of(path, height, seconds=None, cloud_m=None):
    """A return from the ground and one from the top in every pixel."""
    tops = [TERRAIN, TERRAIN + height] + ([] if cloud_m is None else [filled(TERRAIN, COLUMNS < 40, cloud_m)])
    x, y = (np.tile(axis.ravel().astype(float), len(tops)) for axis in (COLUMNS + 0.5, ROWS + 0.5))

    def edit(header):
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD

    classes = np.where(np.arange(len(x)) < height.size, 2, 1)
    return write_points(path, WEST + x, NORTH - y, np.ravel(tops), classes, edit=edit, gps_time=0 * x + (seconds or 0))


def test_only_the_returns_from_a_cloud_are_dropped(tmp_path):
    height, _ = checked(tmp_path, Survey(lidar=cloud_of(tmp_path / "a.laz", HEIGHT, cloud_m=600)))
    np.testing.assert_allclose(height[:, :60], HEIGHT[:, :60], atol=0.01)


def test_the_later_survey_wins_and_every_result_says_so(tmp_path):
    cloud_of(tmp_path / "in/a.laz", HEIGHT, 1.8e8)
    cloud_of(tmp_path / "in/b.laz", filled(HEIGHT, ROWS < 50, 0), 3.7e8)
    result = hedgemap.map(Survey(lidar=tmp_path / "in"), tmp_path / "a.gpkg")
    assert totals(result)[0] == pytest.approx(100, abs=5)
    (finding,) = layers(result.path)["findings"].itertuples()
    assert (finding.kind, [finding.message]) == ("resurveyed", result.findings)
    assert "2017-05-28 and of 2023-06-05" in finding.message
    assert finding.geometry.area == pytest.approx(GRID.box.area, rel=0.02)
    assert hedgemap.inspect(Survey(lidar=tmp_path / "in")).warnings == result.findings
    summary = hedgemap.summarise(result.path, tmp_path / "totals.gpkg", grid=100)
    assert (set(summary.findings), summary.attrs["findings"]) == ({"resurveyed"}, result.findings)
    assert finding.message in hedgemap.report(result.path, tmp_path / "a.html").read_text(encoding="utf-8")


def test_points_use_their_own_ground_where_the_terrain_model_will_not_do(tmp_path):
    height, found = checked(tmp_path, rasters(tmp_path, lidar=cloud_of(tmp_path / "a.laz", HEIGHT), dtm=TERRAIN[:90]))
    np.testing.assert_allclose(height[:, :60], HEIGHT[:, :60], atol=0.01)
    assert found == {"terrain_found"}


@pytest.mark.parametrize("pixel", [10, 30])
def test_a_coarse_terrain_model_hardly_changes_what_stands_in_woodford(data, tmp_path, pixel):
    surface, terrain = (read(data / f"woodford/{name}.tif")[0][300:900, 300:900] for name in ("dsm", "dtm"))
    at = PLACE @ Affine.translation(-200, -200)
    survey = Survey(dsm=write(tmp_path / "dsm.tif", surface, at), dtm=coarse(tmp_path, terrain, pixel, at))
    found, true = checked(tmp_path, survey)[0] > 0.5, (surface - terrain)[200:400, 200:400] > 0.5
    assert np.sum(found != true) < 0.05 * true.sum()
