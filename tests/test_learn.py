"""`learn`, and the clean-up of ground classes."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapely
from safetensors.numpy import load_file
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import hedgemap
from drawing import CORNER, areas, assert_same, fresh, layers, read, sql, write, write_polygons
from hedgemap import HedgemapError, Options, Settings, Survey
from hedgemap.adapting.classifiers import stored_trees
from hedgemap.adapting.pixels import Pixels
from hedgemap.adapting.proposals import choose_clicks
from hedgemap.adapting.teaching import teach
from hedgemap.classes import UNKNOWN, Ground
from hedgemap.grid import Grid
from hedgemap.model.card import save_with_more
from hedgemap.model.cleanup import cleaned_ground
from hedgemap.model.inputs import Observation, Prediction
from hedgemap.model.learners.features import GROUPS, columns_of, unmix
from hedgemap.model.learners.learner import Learner
from hedgemap.settings import Cleanup
from hedgemap.sources.crs import transformer

WEST, EAST = shapely.box(400_760, 200_000, 400_850, 200_240), shapely.box(400_950, 200_000, 401_040, 200_240)


def clicks(path, **areas):
    rng = np.random.default_rng(0)
    points = [shapely.points(rng.uniform(area.bounds[:2], area.bounds[2:], (20, 2))) for area in areas.values()]
    return write_polygons(path, np.concatenate(points), to_crs="EPSG:4326", **{"class": np.repeat(list(areas), 20)})


@pytest.fixture(scope="module")
def heather(survey, tmp_path_factory):
    """The west third of the survey is purple, and a model has been shown points in its north."""
    folder, (image, transform) = tmp_path_factory.mktemp("heather"), read(survey.imagery)
    image[:, :, :400] = image[:, :, :400] // 2 + np.uint8([70, 10, 90])[:, None, None]
    purple, north = Survey(imagery=write(folder / "rgb.tif", image, transform)), shapely.box(0, 200_120, 1e6, 1e6)
    labels = clicks(folder / "clicks.geojson", **{"Dry heath": WEST & north, "farmland": EAST & north})
    return purple, hedgemap.learn(purple, labels, folder / "model.safetensors", propose=folder / "next.gpkg")


def test_a_class_of_the_users_own_is_learnt_mapped_and_totalled(heather, tmp_path):
    purple, learnt = heather
    assessment = learnt.assessments["ground"]
    assert list(assessment.kappa.index) == [
        "random forest",
        "CART",
        "gradient boosting",
        "residual adapter",
        "ensemble",
        "network",
    ]
    assert assessment.kappa.ensemble > assessment.kappa.network + 0.2
    assert assessment.confusion.sum(axis=1).tolist() == [
        20,
        20,
    ]
    totals = hedgemap.map(purple, tmp_path / "out.gpkg", model=learnt.path, rasters=tmp_path / "rasters")
    ground = layers(totals.path)["ground"]
    heath, unseen = ground[ground["class"] == "dry_heath"].union_all(), shapely.box(400_750, 199_950, 400_850, 200_100)
    assert (heath & unseen).area > 0.8 * unseen.area and (heath & EAST).area < 0.03 * EAST.area
    assert hedgemap.summarise(totals.path).dry_heath_ha.item() == pytest.approx(areas(ground)["dry_heath"] / 1e4)
    assert "dry_heath" in set(totals.by_class["class"])
    odds = read(tmp_path / "rasters/ground.tif")[0]
    assert len(odds) == 6 and np.abs(odds.sum(axis=0, dtype=int) - 250).max() <= 10


def test_proposed_clicks_are_answered_in_place_and_never_overwritten(heather, tmp_path):
    purple, learnt = heather
    proposed = Path(shutil.copy(learnt.path.with_name("next.gpkg"), tmp_path))
    labels, rows = [learnt.path.with_name("clicks.geojson"), proposed], layers(proposed)["proposed_clicks"]
    assert rows["rank"].tolist() == list(range(1, 21)) and rows.geometry.is_unique
    assert rows.within(shapely.box(400_750, 199_950, 401_050, 200_250)).all()
    with pytest.raises(HedgemapError, match=r"None of the clicks in next.gpkg has a class"):
        hedgemap.learn(purple, labels, tmp_path / "model.safetensors")
    sql(proposed, "UPDATE proposed_clicks SET class = CASE rank WHEN 1 THEN 'water' ELSE 'farmland' END WHERE rank < 6")
    again = hedgemap.learn(purple, labels, tmp_path / "model.safetensors")
    assert again.assessments["ground"].confusion.sum(axis=1).to_dict() == {"dry_heath": 20, "farmland": 24}
    for given in (labels, labels[0]):
        with pytest.raises(HedgemapError, match=r"run's inputs|holds a reviewer's edits"):
            hedgemap.learn(purple, given, again.path, Options(overwrite=True), propose=proposed)


def made_up_land(count, seed, looks, said, truth=None, west_m=0):
    """Pixels in a kilometre square, whose `looks` are a number. The network `said` one class with 80% confidence."""
    rng = np.random.default_rng(seed)
    features = rng.normal(looks, 0.15, (count, sum(GROUPS.values()))).astype(np.float32)
    features[:, columns_of("network")] = np.append(0.05 + 0.75 * np.eye(5)[said], np.zeros(3))
    ground = np.broadcast_to(UNKNOWN if truth is None else truth, count).astype(np.uint8)
    xy, above = rng.uniform(0, 1000, (count, 2)) + np.array([west_m, 0]), np.full((count, 3), UNKNOWN, np.uint8)
    return Pixels(features, xy, np.ones(count, bool), above, ground, np.zeros(count, bool))


def joined(*parts):
    return Pixels(*(np.concatenate(values) for values in zip(*(vars(part).values() for part in parts), strict=True)))


def taught(*parts):
    return teach(joined(*parts), tuple(Ground.__members__), list(GROUPS), "EPSG:27700", 0)


def mapped_as(learner, land):
    change = learner.change("ground", land.features, land.xy) if learner.ensembles else 0
    return (land.features[:, columns_of("network")[:5]] + change).argmax(axis=1)


def test_a_mistake_is_mended_far_away_on_like_land_and_unlike_land_is_left():
    farmland, water, bare = Ground.farmland, Ground.water, Ground.bare
    around = made_up_land(200, 0, 0, farmland), made_up_land(200, 1, 1, water)
    learner, assessments = taught(made_up_land(30, 2, 0, farmland, bare), made_up_land(30, 3, 1, water, water), *around)
    assert (mapped_as(learner, made_up_land(200, 4, 0, farmland, west_m=50_000)) == bare).all()
    assert (mapped_as(learner, made_up_land(200, 5, -1.5, farmland)) == farmland).all()
    error = assessments["ground"].error
    assert error.network == pytest.approx(0.5, abs=0.05) and error.away < 0.05


def test_a_rare_class_does_not_spread_for_being_clicked_as_often_as_a_common_one():
    farmland, other = Ground.farmland, Ground.other_vegetation
    given = made_up_land(50, 0, 0, farmland, farmland), made_up_land(50, 1, 0, farmland, other)
    learner, _ = taught(*given, made_up_land(1000, 2, 0, farmland))
    assert (mapped_as(learner, made_up_land(1000, 3, 0, farmland)) == farmland).mean() > 0.98


def test_clicks_are_proposed_on_each_kind_of_doubtful_land_and_not_on_sure_or_hidden_land():
    given = joined(*(made_up_land(10, code, code, code, code) for code in (0, 1)))
    kinds = [made_up_land(count, 9 + n, -1.5 * n, 0) for n, count in enumerate([300, 200, 100, 300])]
    for doubtful in kinds[1:]:
        doubtful.features[:, columns_of("network")[:5]] = 0.5, 0.5, 0, 0, 0
    kinds[3].features[:, columns_of("network")[5]] = 1
    land = joined(*kinds)
    points = shapely.get_coordinates(choose_clicks(taught(given, land)[0], ["ground"], given, land, list(GROUPS), 4))
    assert [bool(np.isin(points[:, 0], kind.xy).any()) for kind in kinds] == [False, True, True, False]


def test_examples_keep_their_places_when_the_map_is_in_another_crs(monkeypatch):
    asked = []
    monkeypatch.setattr(Learner, "change", lambda *given: asked.append(given[3]) or np.zeros((len(given[3]), 5)))
    x, y = transformer("EPSG:27700", "EPSG:32630").transform(*CORNER)
    grid, flat = Grid("EPSG:32630", 0.5, int(x) // 2 * 4, -int(y) // 2 * 4, 16, 16), np.zeros((16, 16), np.float32)
    observation = Observation(np.zeros((32, 32, 3), np.uint8), flat == 0, flat, flat)
    prediction = Prediction(np.zeros((3, 16, 16), "u1"), np.full((5, 8, 8), 51, "u1"), np.ones((1, 1, 64), "f4"))
    Learner({"ground": None}, 5, False, crs="EPSG:27700").revise(observation, prediction, grid)
    assert np.abs(asked[0] - CORNER).max() < 10


def test_stored_learners_load_and_answer_without_scikit_learn(heather):
    program = f"""
import sys
import numpy as np
sys.modules["sklearn"] = None
from hedgemap.model.learners.learner_file import load_learner
for path in sys.argv[1:]:
    rows = np.random.default_rng(0).random((50, {sum(GROUPS.values())}), np.float32)
    assert np.isfinite(load_learner(path, "").change("ground", rows, np.zeros((50, 2)))).all()
"""
    models = heather[1].path, Path(__file__).with_name("formats") / "0.1.0/model.safetensors"
    subprocess.run([sys.executable, "-c", program, *models], check=True)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, RandomForestClassifier, partial(GradientBoostingClassifier, init="zero")]
)
def test_stored_trees_answer_as_they_did_when_fitted(kind, classes):
    rows, others = np.random.default_rng(0).random((2, 200, 5), np.float32)
    fitted = kind(max_depth=4, random_state=0).fit(rows, (rows[:, 0] * rows[:, 3] * 9).astype(int) % classes)
    assert stored_trees(fitted).predict_proba(others) == pytest.approx(fitted.predict_proba(others), abs=1e-5)


def test_a_damaged_learner_is_refused(heather, tmp_path):
    purple, learnt = heather
    looping = {
        name: np.zeros_like(array) for name, array in load_file(learnt.path).items() if name.startswith("learner")
    }
    for facts, tensors in (({}, looping), ({"learner": {"kind": "print", "fields": {}}}, {})):
        save_with_more(learnt.path, damaged := fresh(tmp_path, ".safetensors"), facts, tensors)
        with pytest.raises(HedgemapError, match="are damaged"):
            hedgemap.map(purple, tmp_path / "out.gpkg", model=damaged)


def test_canopy_that_was_missed_is_learnt_and_hedges_stay(survey, mapped, tmp_path):
    before = layers(mapped.path)
    canopy, ground = before["woody"].union_all(), before["ground"]
    field = ground[ground["class"] == "farmland"].difference(canopy.buffer(4)).explode().geometry
    field = field.iloc[field.area.argmax()]
    rest = shapely.box(400_750, 199_950, 401_050, 200_250) - field.buffer(4) - canopy.buffer(4)
    labels = write_polygons(
        tmp_path / "labels.gpkg", [field, canopy.buffer(-1), rest], type=["woody", "woody", "no_woody"]
    )
    learnt = hedgemap.learn(survey, labels, tmp_path / "model.safetensors")
    after = layers(hedgemap.map(survey, tmp_path / "out.gpkg", model=learnt.path).path)["woody"].union_all()
    assert list(learnt.assessments) == ["woody"]
    assert (after & field).area > 0.7 * field.area and (after & canopy).area > 0.95 * canopy.area
    with pytest.raises(HedgemapError, match="was learnt with heights"):
        hedgemap.map(Survey(imagery=survey.imagery), tmp_path / "bare.gpkg", model=learnt.path)


def test_useless_examples_are_refused(survey, tmp_path):
    for places, message in (
        ({"orchard": WEST}, "only one class, orchard"),
        ({"orchard": shapely.box(0, 0, 99, 99), "water": shapely.box(0, 0, 99, 99)}, "lies outside the imagery"),
        ({"orchard": WEST, "woody": EAST}, "orchard cannot be learnt"),
        ({"farmlnd": WEST, "water": EAST}, "Did you mean farmland"),
    ):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.learn(survey, clicks(fresh(tmp_path), **places), tmp_path / "model.safetensors")


def test_unmixing_recovers_a_mixture():
    assert unmix(np.array([0.5, 0.2, 0.3]) @ [(70, 125, 55), (205, 200, 195), (18, 24, 34)]) == pytest.approx(
        [0.5, 0.2, 0.3], abs=1e-4
    )


@pytest.mark.parametrize("method", ["majority", "weighted_majority", "superpixels"])
def test_clean_up_removes_speckle_and_keeps_an_edge(method):
    true = np.broadcast_to(np.arange(60) >= 30, (60, 60))
    noisy = true ^ (np.random.default_rng(0).random(true.shape) < 0.1)
    prediction = Prediction(None, np.array([~noisy, noisy], np.uint8) * 205 + 25, None)
    image = np.dstack([true.repeat(4, 0).repeat(4, 1) * np.uint8(90)] * 3)
    cleaned = cleaned_ground(prediction, image, Cleanup(method))
    assert np.mean(cleaned.argmax(axis=0) != true) < 0.015
    assert np.abs(cleaned.sum(axis=0, dtype=int) - 255).max() <= 1


def test_clean_up_touches_no_hedge_or_wall_and_shows_no_tile(survey, mapped, tmp_path):
    settings = Settings(cleanup=Cleanup("superpixels", 4))
    first = hedgemap.map(survey, tmp_path / "a.gpkg", Options(settings=settings), rasters=tmp_path / "rasters")
    for name, same in (("woody", True), ("wall", True), ("ground", False)):
        assert (
            np.array_equal(*(read(folder / f"rasters/{name}.tif")[0] for folder in (tmp_path, mapped.path.parent)))
            == same
        )
    assert np.abs(read(tmp_path / "rasters/ground.tif")[0].sum(axis=0, dtype=int) - 250).max() <= 8
    assert_same(
        layers(first.path),
        layers(hedgemap.map(survey, tmp_path / "b.gpkg", Options(settings=settings, tile_size=97)).path),
    )
