"""`evaluate`, and the forms that labels come in."""

import cv2
import numpy as np
import pytest
import rasterio.shutil
import shapely
from shapely import LineString, box

import hedgemap
import scene
from drawing import CRS, MIDDLE, burn, fresh, place, posed, sql, write, write_polygons
from hedgemap import HedgemapError, Labels, Masks
from hedgemap.adapting.labels.files import open_labels
from hedgemap.classes import CERTAIN, UNKNOWN, Ground
from hedgemap.engine.cluster import Cluster
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.grid import Grid
from hedgemap.sources.catalogue import Catalogue


def inventory_of(folder, shapes, values=None):
    path = write(fresh(folder, ".tif"), *burn([posed(shape) for shape in shapes], 0.5, margin=60, values=values))
    return hedgemap.vectorise(Masks(woody=path), fresh(folder)).path


def hedge(*points):
    return LineString(points).buffer(1.5, cap_style="flat")


@pytest.mark.parametrize(("output", "home"), [("results/errors.png", "results"), (None, ".")])
def test_with_a_scheduler_a_survey_is_mapped_where_workers_can_see(tmp_path, monkeypatch, output, home):
    """This machine's temporary folder is no such place."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    survey, folders = scene.rasters(tmp_path, height=scene.HEIGHT), []
    hedgerow = LineString([(scene.WEST + 5, scene.NORTH - 41), (scene.WEST + 165, scene.NORTH - 41)])
    reference = write_polygons("r.geojson", [hedgerow, scene.GRID.box], role=["line", "area"])

    def run(_, work, on_gpu):
        for one in work:
            folders.append(one.result.local_folder())
            yield one()

    monkeypatch.setattr(Cluster, "__init__", lambda *_: None)
    monkeypatch.setattr(Cluster, "run", run)
    scores = hedgemap.evaluate(survey, reference, output, hedgemap.Options(scheduler="tcp://127.0.0.1:1"))
    assert scores.lines.recall["hedgerow"] > 0.9
    assert {folder.parents[2] for folder in folders} == {tmp_path / home}
    assert not list(tmp_path.rglob(".*"))


def test_lines_are_judged_only_inside_the_area(tmp_path):
    path = inventory_of(tmp_path, [hedge((0, 0), (200, 0)), hedge((0, 50), (100, 50))])
    shapes = [
        LineString([(0, 3), (100, 3)]),
        LineString([(0, 25), (100, 25)]),
        box(-9, -9, 150, 60),
        box(-9, 45, 150, 55),
    ]
    roles = ["line", "line", "area", "ignore"]
    reference = write_polygons(tmp_path / "r.geojson", map(posed, shapes), to_crs="EPSG:4326", role=roles)
    lines = hedgemap.evaluate(path, reference, tmp_path / "errors.png").lines.loc["hedgerow"]
    expected = {"recall": 0.5, "precision": 102.6 / 150, "length_error": -0.25, "fragmentation": 1}
    assert lines[list(expected)].to_dict() == pytest.approx(expected, abs=0.01)
    picture = cv2.imread(str(tmp_path / "errors.png"))[:-80, :, ::-1].astype(int)
    assert all(
        (np.abs(picture - colour).max(axis=2) < 20).sum() > 200
        for colour in ((26, 152, 80), (227, 23, 13), (21, 101, 255))
    )


def test_the_whole_scene_score_excuses_low_lines_and_the_edges_of_gardens(tmp_path):
    path = inventory_of(tmp_path, [hedge((0, y), (100, y)) for y in range(0, 241, 40)])
    sql(path, "UPDATE hedgerows SET among_buildings = 1 WHERE fid = (SELECT min(fid) FROM hedgerows)")
    labels = [
        ("hedge", LineString([(0, 1), (100, 1)])),
        ("low", LineString([(0, 43), (100, 43)])),
        ("built", box(-20, 75, 120, 150)),
        ("tree_line", LineString([(0, 200), (100, 200)])),
        ("hedge", LineString([(0, 240), (100, 240)])),
        ("area", box(-30, -30, 130, 180)),
        ("area", box(-30, 180, 130, 270)),
    ]
    reference = write_polygons(
        fresh(tmp_path), (posed(shape) for _, shape in labels), role=[role for role, _ in labels]
    )
    lines = hedgemap.evaluate(path, reference).lines.loc["hedgerow"]
    # At 40 and 80 m the lines are excused, at 120 and 160 m they are false, and at 240 m it is a garden hedge.
    expected = {"precision": 2 / 4, "recall": 2 / 3, "length_error": 1 / 3, "length_error_by_area": 1}
    assert lines[list(expected)].to_dict() == pytest.approx(expected, abs=0.01)


def test_samples_of_cover_do_not_say_that_the_rest_of_the_area_is_bare(tmp_path):
    shapes = [box(-50, -50, 50, 50), box(0, 0, 10, 10), box(20, 0, 30, 10), box(-20, 0, -10, 10), box(0, 20, 10, 30)]
    spots = [(5, 5), (25, 5), (-15, 5), (5, 25), (-30, -30)]
    assert labels_at(tmp_path, shapes, spots, role=["area", "wood", "field", "shadow", "roof"]) == [
        [CERTAIN, UNKNOWN, 0, UNKNOWN],
        [0, UNKNOWN, 0, Ground.farmland],
        [0, UNKNOWN, 0, UNKNOWN],
        [0, UNKNOWN, CERTAIN, UNKNOWN],
        [UNKNOWN] * 4,
    ]


def test_a_break_fragments_a_line_and_a_junction_does_not(tmp_path):
    path = inventory_of(tmp_path, [hedge((0, 0), (100, 0)), hedge((50, 0), (50, 50)), hedge((130, 0), (200, 0))])
    reference = write_polygons(tmp_path / "survey 2021.shp", [posed(LineString([(0, 0), (200, 0)]))])
    assert hedgemap.evaluate(path, reference).lines.fragmentation.item() == 2


def test_areas_and_confidence_against_a_class_raster(tmp_path):
    path = inventory_of(tmp_path, [box(0, 0, 60, 40), box(0, 60, 20, 80)], [0.99, 0.65])
    codes = np.full((100, 100), 3, np.int16)
    codes[60:, 20:] = 7
    codes[:10] = -1
    reference = write(tmp_path / "classes.tif", codes, place(MIDDLE[0], MIDDLE[1] + 100, 1), nodata=-1)
    (tmp_path / "classes.toml").write_text("\ufeffWoodland = 7\r\nfarmland = [3]\r\n", encoding="utf-8")
    result = hedgemap.evaluate(path, Labels(files=reference, classes=tmp_path / "classes.toml"))
    expected = {"precision": 1600 / 2800, "recall": 0.5, "f1": 3200 / 6000, "iou": 1600 / 4400}
    assert result.classes.loc["woody", list(expected)].to_dict() == pytest.approx(expected, abs=0.01)
    assert result.confidence.right["woody"].to_dict() == pytest.approx({"0.6–0.7": 0, "0.95–1": 2 / 3}, abs=0.01)


def test_the_picture_of_errors_never_replaces_the_reference(tmp_path):
    path = inventory_of(tmp_path, [box(0, 0, 60, 40)])
    classes = write(tmp_path / "classes.tif", np.full((100, 100), 7, np.uint8), place(MIDDLE[0], MIDDLE[1] + 100, 1))
    rasterio.shutil.copy(classes, reference := tmp_path / "classes.png")
    with pytest.raises(HedgemapError, match="one of this run's inputs"):
        hedgemap.evaluate(
            path, Labels(files=reference, classes={"woody": 7}), reference, hedgemap.Options(overwrite=True)
        )
    assert (cv2.imread(str(reference)) == 7).all()


def test_an_inventory_against_exact_truth_and_a_model_against_its_own_map(farm, survey, mapped):
    result = hedgemap.evaluate(farm[2], farm[1].woody.with_name("truth.gpkg"))
    assert (result.lines.f1[["hedgerow", "wall"]] > 0.99).all()
    own = hedgemap.evaluate(survey, mapped.path)
    assert (own.classes.f1[list(set(own.classes.index) - {"woody"})] == 1).all() and own.lines.f1["hedgerow"] == 1


def labels_at(folder, shapes, spots, line_width=None, **columns):
    path = write_polygons(fresh(folder), map(posed, shapes), **columns)
    grid = Grid(CRS, 0.5).covering(posed(box(-50, -50, 50, 50)).bounds)
    above, ground = open_labels(
        Labels(files=path, line_width=line_width), "--labels", CRS, Catalogue(None, False)
    ).read(grid)
    columns, rows = (axis.astype(int) for axis in grid.to_pixels(*(MIDDLE + np.array(spots)).T))
    return np.column_stack([above[rows, columns], ground[rows, columns]]).tolist()


def test_labels_overlap_and_say_nothing_of_what_they_do_not_name(tmp_path):
    shapes = [box(0, 0, 40, 40), box(20, 20, 48, 48), LineString([(0, 10), (40, 10)])]
    assert labels_at(
        tmp_path,
        shapes,
        [(5, 30), (30, 30), (45, 45), (5, 11.7), (-9, -9)],
        CLASS=["Farmland ", "woodland", "hedge"],
        width_m=[None, None, 4],
    ) == [
        [0, UNKNOWN, UNKNOWN, Ground.farmland],
        [CERTAIN, UNKNOWN, UNKNOWN, Ground.farmland],
        [CERTAIN, UNKNOWN, UNKNOWN, UNKNOWN],
        [CERTAIN, UNKNOWN, UNKNOWN, Ground.farmland],
        [UNKNOWN] * 4,
    ]
    # Centre lines do not say that there are no woods.
    assert labels_at(tmp_path, shapes[::2], [(5, 30), (5, 12.7)], 6, kind=["farmland", "hedge"]) == [
        [UNKNOWN, UNKNOWN, UNKNOWN, Ground.farmland],
        [CERTAIN, UNKNOWN, UNKNOWN, Ground.farmland],
    ]


def test_a_reference_with_an_unknown_class_is_refused(farm, tmp_path):
    reference = write_polygons(tmp_path / "r.gpkg", farm[0].truth["woody"].geometry[:1], type=["heather"])
    with pytest.raises(HedgemapError, match="unknown class 'heather'"):
        hedgemap.evaluate(farm[2], reference)


@pytest.mark.parametrize("seed", range(5))
def test_dots_cut_lines_into_stretches_that_add_up(seed):
    rng = np.random.default_rng(seed)
    lines = shapely.linestrings(MIDDLE + rng.normal(0, 9, (7, 6, 2)).cumsum(axis=1))
    samples = LineSamples(lines, rng.uniform(0.3, 4))
    values = rng.integers(2, size=len(samples))
    stretches, first = samples.stretches(values, np.ones(len(samples), bool))
    assert np.bincount(samples.owner[first], shapely.length(stretches)) == pytest.approx(shapely.length(lines))
    assert shapely.length(stretches) == pytest.approx(samples.run_length_m(values)[first])
    assert shapely.covers(shapely.buffer(lines[samples.owner[first]], 1e-4), stretches).all()
