"""`map`, with the bundled model."""

from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

import hedgemap
from drawing import MIDDLE, areas, assert_same, fresh, layers, place, provenance, read, vectorise, write
from hedgemap import Options, Survey
from hedgemap.geopackage.schema import LAYERS
from hedgemap.model.card import BUNDLED_MODEL
from hedgemap.model.inputs import OVERLAP_PIXELS, STRIDE_PIXELS, Observation
from hedgemap.settings import Outlines, Settings


def run(folder, survey, rasters=None, **options):
    return layers(hedgemap.map(survey, fresh(folder), Options(**options), rasters=rasters).path)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_the_half_precision_of_newer_processors_gives_the_same_probabilities(survey, precision, monkeypatch):
    import torch

    from hedgemap.model import torch_runner
    from hedgemap.model.checkpoint import load_checkpoint
    from hedgemap.model.inference import Predictor

    image, height = read(survey.imagery)[0][:, 600:1112, :512], read(survey.dsm)[0] - read(survey.dtm)[0]
    height = height[150:278, :128].repeat(2, 0).repeat(2, 1)
    window, results = Observation(np.dstack(image), height > -1, height, 0 * height), []
    for dtype in (torch.float32, getattr(torch, precision)):
        monkeypatch.setattr(torch_runner, "fastest_dtype", lambda device, dtype=dtype: dtype)
        results.append(
            Predictor(torch_runner.TorchRunner(load_checkpoint(BUNDLED_MODEL), "cpu"))(window).above.astype(int)
        )
    assert (results[0] > 127).any() and 0 < np.abs(results[0] - results[1]).max() < 12


def test_layers_are_complete_and_valid(mapped):
    result = layers(mapped.path)
    assert result.keys() == LAYERS.keys()
    for name, layer in result.items():
        assert list(layer.columns[:-1]) == [field.name for field in LAYERS[name].fields]
        assert layer.is_valid.all()
        assert name == "findings" or layer.feature_id.is_unique
    assert {"linear_woody", "woody_patch"} <= set(result["woody"]["class"])
    assert result["woody"].confidence.dropna().between(0.3, 1).all()


def test_ground_has_no_gaps_or_overlaps(mapped):
    ground = layers(mapped.path)["ground"]
    assert shapely.coverage_is_valid(ground.geometry.values)
    assert ground.area.sum() == pytest.approx(300**2) == ground.union_all().area


def test_totals_and_provenance_describe_the_file(mapped):
    woody = mapped.by_class.query("layer == 'woody'").set_index("class")
    assert woody.area_m2.to_dict() == pytest.approx(areas(layers(mapped.path)["woody"]))
    facts = provenance(mapped.path)
    assert len(facts["model_sha256"]) == 64
    assert "simulated_rgb.tif" in facts["inputs"]
    assert "/" not in facts["inputs"]
    assert sorted(path.name for path in mapped.path.parent.iterdir()) == ["out.gpkg", "rasters"]


def test_canopy_and_roofs_do_not_overlap_under_a_low_threshold(survey, tmp_path):
    result = run(tmp_path, survey, settings=Settings(outlines=Outlines(threshold=0.1)))
    woody, roofs = (result[name].union_all() for name in ("woody", "buildings"))
    assert (woody & roofs).area < 0.01 * roofs.area


def test_tile_size_changes_nothing(survey, mapped, tmp_path):
    assert_same(layers(mapped.path), run(tmp_path, survey, tile_size=97))


def test_kept_rasters_are_cogs_that_give_the_same_canopy(mapped, tmp_path):
    woody = mapped.path.parent / "rasters/woody.tif"
    with rasterio.open(woody) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    assert vectorise(tmp_path, woody)["woody"].area.sum() == pytest.approx(
        layers(mapped.path)["woody"].area.sum(), rel=0.01
    )


def test_ground_probabilities_sum_to_one_across_windows_and_blocks(mapped):
    total = read(mapped.path.parent / "rasters/ground.tif")[0].sum(axis=0)
    assert np.abs(total.astype(int) - 250).max() <= 8


@pytest.mark.parametrize("source", ["imagery", "heights"])
def test_either_source_alone_finds_much_the_same_canopy(survey, mapped, tmp_path, source):
    alone = Survey(imagery=survey.imagery) if source == "imagery" else Survey(dsm=survey.dsm, dtm=survey.dtm)
    result = run(tmp_path, alone)
    mine, both = result["woody"].union_all(), layers(mapped.path)["woody"].union_all()
    assert (mine & both).area / (mine | both).area > 0.6
    assert set(result["coverage"].sources) == {source}
    assert result["woody"].height_m.isna().all() == (source == "imagery")
    assert (set(result["ground"]["class"]) == {"unknown"}) == (source == "heights")


def test_coverage_shows_where_each_source_reached(survey, tmp_path):
    image, transform = read(survey.imagery)
    half = write(tmp_path / "half.tif", image[:, :, :600], transform)
    result = run(tmp_path, Survey(imagery=half, dsm=survey.dsm, dtm=survey.dtm, imagery_date="2021-06"))
    coverage = result["coverage"].groupby("sources").agg({"area_m2": "sum", "imagery_date": "first"})
    assert coverage.area_m2.to_dict() == {"imagery + heights": 45_000, "heights": 45_000}
    assert coverage.imagery_date.fillna("").to_dict() == {"imagery + heights": "2021-06", "heights": ""}
    assert areas(result["ground"])["unknown"] == pytest.approx(45_000, rel=0.002)


@pytest.mark.parametrize("shape", [(257, 1001), (30, 41)])
def test_every_pixel_of_an_awkward_image_is_mapped(survey, tmp_path, shape):
    image = read(survey.imagery)[0][:, : shape[0], : shape[1]]
    result = run(tmp_path, Survey(imagery=write(tmp_path / "in.tif", image, place(*MIDDLE, 0.5))))
    assert result["ground"].area.sum() == pytest.approx(shape[0] * shape[1] / 4) == result["coverage"].area.sum()


def test_window_edges_do_not_show_in_a_half_dark_scene(survey, tmp_path):
    """Moved half a window, the windows' edges fall elsewhere, and the map must not follow them."""
    image = read(survey.imagery)[0]
    image[:, :, :600] //= 3
    maps = []
    for shift in (0, 56):
        path = write(tmp_path / f"{shift}.tif", image, place(*(MIDDLE + shift), 0.25))
        run(tmp_path, Survey(imagery=path), rasters=tmp_path / str(shift))
        maps.append(read(tmp_path / f"{shift}/woody.tif")[0].astype(float))
    assert np.mean((maps[0] > 125) != (maps[1] > 125)) < 0.01
    steps = np.abs(np.diff(maps[0] - maps[1], axis=1)).mean(axis=0)
    seams = np.flatnonzero((2 * MIDDLE[0] + 1 + np.arange(len(steps))) % STRIDE_PIXELS == 0)
    # Where windows meet, or begin to overlap, the two maps part no more sharply than elsewhere.
    for offset in (-OVERLAP_PIXELS // 2, 0, OVERLAP_PIXELS // 2):
        assert steps[seams + offset].mean() < 2 * steps.mean()


def test_strange_land_is_marked_in_the_coverage_and_queued(survey, tmp_path):
    image, transform = read(survey.imagery)
    image[:, :, 1000:] = np.random.default_rng(0).integers(1, 255, (3, 150, 25), np.uint8).repeat(8, 1).repeat(8, 2)
    path = hedgemap.map(
        replace(survey, imagery=write(tmp_path / "in.tif", image, transform)), tmp_path / "out.gpkg"
    ).path
    hedgemap.audit_sample(path, points=0, squares=0)
    coverage, queue = (layers(path)[name] for name in ("coverage", "queue"))
    west, east = (coverage[coverage.contains(shapely.Point(x, 200_100))].novelty_deg.item() for x in (400_900, 401_025))
    assert east > west > 0
    assert "unfamiliar land" in set(queue.reason)


def test_an_unknown_device_is_refused(survey, tmp_path):
    with pytest.raises(hedgemap.HedgemapError, match='device="abacus"'):
        hedgemap.map(survey, tmp_path / "out.gpkg", device="abacus")


def test_woodford(data, tmp_path):
    survey = Survey(imagery=data / "woodford/rgb.tif", lidar=data / "woodford/laz")
    path = hedgemap.map(survey, tmp_path / "woodford.gpkg").path
    assert hedgemap.evaluate(path, data / "woodford/reference.geojson").lines.f1["hedgerow"] > 0.9
    result = layers(path)
    woody, (west, _, _, north) = result["woody"], result["coverage"].total_bounds
    assert woody.crs.to_epsg() == 3088
    assert all(layer.is_valid.all() for layer in result.values())

    def classes_at(east_m, south_m):
        return woody[woody.intersects(shapely.Point(west + east_m, north - south_m))]["class"].tolist()

    assert classes_at(1085, 208) == classes_at(1060, 72) == ["linear_woody"]
    assert classes_at(680, 685) == ["woody_patch"]
    hedgerows = result["hedgerows"]
    built = geopandas.read_file(data / "woodford/labels.geojson").query("role == 'built'").union_all()
    in_fields = hedgerows[~hedgerows.dwithin(built, 50)]
    assert np.average(in_fields.among_buildings, weights=in_fields.length) < 0.03
    suburb = hedgerows.cx[west + 1100 :, : north - 900]
    assert suburb.length[~suburb.among_buildings].sum() <= 0.3 * suburb.length.sum()
    assert hedgerows.length[hedgerows.among_buildings].sum() > 300
    factory = shapely.box(west + 200, north - 240, west + 380, north - 180)
    assert woody.intersection(factory).area.sum() == 0
    assert result["buildings"].intersection(factory).area.sum() > 0.95 * factory.area


def test_lothian_as_a_whole_scene(data, tmp_path):
    """One tile of hedged farmland, with a village, scrub, walls and power lines."""
    path = hedgemap.map(Survey(lidar=data / "lothian/dev/laz/nt1668.laz"), tmp_path / "out.gpkg").path
    lines = hedgemap.evaluate(path, data / "lothian/dev/labels.geojson").lines.loc["hedgerow"]
    assert lines.f1 > 0.9 and abs(lines.length_error) < 0.1
    hedgerows = layers(path)["hedgerows"]
    low, hedges = (hedgerows[hedgerows.kind == kind].height_m.median() for kind in ("low_boundary", "hedge"))
    assert low < 1.2 < hedges


def test_a_picture_alone_tells_tree_lines_from_hedges(data, tmp_path):
    result = run(tmp_path, Survey(imagery=data / "imagery/us_4075.tif"), input_crs="EPSG:32616")
    labels = geopandas.read_file(data / "imagery/labels/us_4075.geojson")
    for kind, other in (("hedge", "tree_line"), ("tree_line", "hedge")):
        mapped = result["hedgerows"].query("kind == @kind").union_all().buffer(5)
        right_m, wrong_m = (shapely.length(labels[labels.role == role].union_all() & mapped) for role in (kind, other))
        assert right_m > 100 and right_m > 2 * wrong_m
    assert set(result["woody"].query("`class` == 'woodland'").growth) == {"trees"}
