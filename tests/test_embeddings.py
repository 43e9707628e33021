"""`embed`, `similar` and `fingerprint`."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine

import hedgemap
from drawing import CORNER, fresh, layers, place, read, write, write_polygons
from hedgemap import HedgemapError
from hedgemap.classes import Ground
from hedgemap.embeddings import sentences
from hedgemap.embeddings.concepts import Interpreter, direction_of, knows_concepts, read_vocabulary
from hedgemap.embeddings.patch_vectors import patch_vectors
from hedgemap.mapping.segmentation import Model
from hedgemap.model.directions import angle_deg, unit_vectors
from hedgemap.model.inference import Predictor
from hedgemap.model.inputs import Prediction


@pytest.fixture(scope="module")
def embedded(survey, tmp_path_factory):
    return hedgemap.embed(survey, tmp_path_factory.mktemp("embedded") / "patches.tif")


def test_embeddings_are_unit_vectors_in_a_cog_that_do_not_depend_on_the_scene(survey, embedded, tmp_path):
    with rasterio.open(embedded[0]) as raster:
        assert (raster.count, raster.res, raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (64, (8, 8), "COG")
        whole = raster.read(masked=True) * raster.scales[0]
    lengths = np.sqrt((whole**2).sum(axis=0)).compressed()
    assert len(lengths) == pytest.approx(300**2 / 64, rel=0.05) and np.abs(lengths - 1).max() < 0.02
    assert cv2.imread(str(embedded[1])).std() > 20
    aoi = write_polygons(tmp_path / "aoi.gpkg", [shapely.box(400_800, 200_000, 400_880, 200_080)])
    part = read(hedgemap.embed(survey, tmp_path / "part.tif", hedgemap.Options(aoi=aoi))[0])[0]
    assert (part[0] != -128).sum() == 100
    assert set(map(bytes, part[:, part[0] != -128].T.copy())) <= set(
        map(bytes, read(embedded[0])[0].reshape(64, -1).T.copy())
    )


def test_a_click_on_farmland_finds_farmland(mapped, embedded, tmp_path):
    result = layers(mapped.path)
    open_land = result["ground"].query("`class` == 'farmland'").union_all() - result["woody"].union_all()
    like = write_polygons(tmp_path / "like.gpkg", [shapely.get_point(shapely.maximum_inscribed_circle(open_land), 0)])
    matches = hedgemap.similar(embedded[0], like, tmp_path / "out.gpkg", top=30)
    assert matches.centroid.within(open_land).mean() > 0.9
    assert layers(tmp_path / "out.gpkg")["matches"]["rank"].tolist() == list(range(1, 31))


def test_window_edges_do_not_show(survey, monkeypatch, tmp_path):
    def by_window(image, planes):
        """A network whose embedding says only which window it was shown."""
        direction = np.random.default_rng(int(image.sum())).normal(size=(1, 64, 1, 1)) + 1
        return np.zeros((1, 3, 256, 256)), np.full((1, 5, 128, 128), 0.2), direction * np.ones((16, 16))

    by_window.batch_size = 1
    monkeypatch.setattr(Model, "find_cover", lambda _, observation: Predictor(by_window)(observation))
    stored = read(hedgemap.embed(survey, tmp_path / "patches.tif")[0])[0]
    looks = unit_vectors(stored[:56, 2:-2, 2:-2].T.astype(float))
    steps = angle_deg((looks[1:] * looks[:-1]).sum(axis=2)).mean(axis=1)
    # Two windows are about 60° apart. Faded over their overlap alone, they give a step of over 40°.
    assert steps.max() < 15 and steps.sum() > 60


def test_a_patch_is_most_like_one_with_the_same_cover_whatever_lies_around_it():
    looks = unit_vectors(np.float32([[[1, 0.9, 0], [0, 0.9, 1], [0, 1, 1]]])) @ np.eye(3, 64, dtype=np.float32)
    ground = np.zeros((5, 8, 24), np.uint8)
    ground[Ground.water, :, :8] = ground[Ground.water, :, 16:] = ground[Ground.other_vegetation, :, 8:16] = 255
    prediction = Prediction(np.zeros((3, 16, 48), np.uint8), ground, looks)
    pond, marsh, channel = patch_vectors(prediction, np.ones((16, 48), bool))[0]
    assert looks[0, 2] @ looks[0, 1] > looks[0, 2] @ looks[0, 0] + 0.4
    assert channel @ pond > channel @ marsh + 0.2


def test_words_find_what_they_name(mapped, embedded, encoder, tmp_path):
    result = layers(mapped.path)
    for text, concept, layer, top in (
        ("some trees", "trees", "woody", 20),
        ("rooftop", "building", "buildings", 3),
    ):
        matches = hedgemap.similar(embedded[0], None, fresh(tmp_path), text=text, text_encoder=encoder, top=top)
        assert next(iter(matches.attrs["concepts"])) == concept
        # Hedges and houses are hardly wider than a patch, so few patches are wholly theirs.
        sought = result[layer].union_all()
        assert matches.intersection(sought).area.mean() > 0.5 * 8**2 and sought.area < 0.15 * 300**2


def test_near_words_are_understood_and_far_ones_are_refused_with_the_nearest(encoder):
    interpreter = Interpreter(sentences.SentenceEncoder(encoder))
    near = {
        "small lakes": "water",
        "pine plantation": "conifers",
        "parking area": "car_park",
        "overgrown hedge": "hedge",
    }
    assert not near.keys() & set(interpreter.phrases.phrase)
    assert {text: next(iter(interpreter.concepts(text))) for text in near} == near
    for text, nearest in (("the prime minister", ""), ("railway line", ".*road"), ("a solar farm", ".*farm")):
        with pytest.raises(HedgemapError, match=f"far from anything.*The nearest that it knows are {nearest}"):
            interpreter.concepts(text)
    assert all(len(direction_of({name: 1})) == 64 for name in read_vocabulary()["concepts"])


def test_a_search_in_words_says_what_it_lacks(embedded, tmp_path):
    values, transform = read(embedded[0])
    for raster, words, message in (
        (embedded[0], {}, "nothing to look for"),
        (write(tmp_path / "foreign.tif", values, transform), {"text": "pond"}, "cannot be searched in words"),
        (embedded[0], {"text": "pond", "text_encoder": tmp_path}, "does not hold a sentence encoder"),
    ):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.similar(raster, None, tmp_path / "out.gpkg", **words)
    assert not (tmp_path / "out.gpkg").exists()
    assert not knows_concepts(Path(__file__).with_name("formats") / "0.1.0/model.safetensors")


def test_embeddings_of_the_first_release_are_searched_but_not_mixed_with_todays(embedded, tmp_path):
    old = write(tmp_path / "old.tif", *read(embedded[0]), nodata=-128)
    with rasterio.open(old, "r+") as raster, rasterio.open(embedded[0]) as new:
        raster.update_tags(HEDGEMAP_MODEL_SHA256=new.tags()["HEDGEMAP_MODEL_SHA256"])
    like = write_polygons(tmp_path / "like.gpkg", [shapely.Point(400_900, 200_100)])
    assert len(hedgemap.similar(old, like, fresh(tmp_path), top=5)) == 5
    with pytest.raises(HedgemapError, match="embedding version 1"):
        hedgemap.similar([old, embedded[0]], like, fresh(tmp_path))


def turned(degrees, bands=8):
    """Vectors at these angles in one plane."""
    return np.pad([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], [(0, bands - 2), (0, 0), (0, 0)]).astype(
        np.float32
    )


def patch(column, row):
    return shapely.Point(CORNER + np.array([column + 0.5, -row - 0.5]) * 10)


def test_foreign_embeddings_are_ranked_by_angle_across_files_and_blocks(tmp_path):
    degrees = np.full((300, 300), 90.0)
    degrees[[5, 290, 7, 200, 100], [5, 280, 270, 3, 100]] = 0, 4, -9, 20, 30
    stored = np.round(np.sign(vectors := turned(degrees, 64)) * np.sqrt(np.abs(vectors)) * 127).astype(np.int8)
    stored[:, 0] = -128
    names = {"descriptions": [f"A{band:02}" for band in range(64)]}
    write(tmp_path / "in/west.tif", stored[..., :20], place(*CORNER, 10), edit=names, nodata=-128)
    # AlphaEarth's own files run from south to north.
    write(
        tmp_path / "in/east.tif",
        stored[:, ::-1, 20:],
        Affine(10, 0, CORNER[0] + 200, 0, 10, CORNER[1] - 3000),
        edit=names,
        nodata=-128,
    )
    like, unlike = (
        write_polygons(fresh(tmp_path), [point], to_crs="EPSG:4326") for point in (patch(5, 5), patch(100, 100))
    )
    matches = hedgemap.similar(tmp_path / "in", like, fresh(tmp_path), top=3)
    assert matches.like_deg.tolist() == pytest.approx([4, 9, 20], abs=0.4)
    assert all(
        matches.geometry[rank].contains(patch(*spot)) for rank, spot in enumerate([(280, 290), (270, 7), (3, 200)])
    )
    assert hedgemap.similar(
        tmp_path / "in", like, fresh(tmp_path), unlike=unlike, top=1
    ).like_deg.item() == pytest.approx(9, abs=0.4)
    assert hedgemap.similar(
        tmp_path / "in", like, fresh(tmp_path), top=1, beyond=3000
    ).like_deg.item() == pytest.approx(4, abs=0.4)
    with pytest.raises(HedgemapError, match="1 of the 2 examples lie outside the data"):
        hedgemap.similar(tmp_path / "in", write_polygons(fresh(tmp_path), [patch(5, 5), patch(5, 0)]), fresh(tmp_path))


def test_the_plot_never_replaces_the_imagery(tmp_path):
    patches = write(tmp_path / "patches.tif", turned(np.zeros((8, 8))), place(*CORNER, 10))
    photo = write(tmp_path / "photo.tif", np.full((3, 80, 80), 90, np.uint8), place(*CORNER, 1))
    rasterio.shutil.copy(photo, imagery := tmp_path / "photo.png")
    with pytest.raises(HedgemapError, match="one of this run's inputs"):
        hedgemap.fingerprint(patches, grid=40, plot=imagery, imagery=imagery, overwrite=True)


@pytest.mark.parametrize("layout", ["pca", "tsne"])
def test_fingerprints_of_zones_with_known_directions(tmp_path, layout):
    degrees = np.repeat([0.0, 10, 50, 80], 8) + np.array([-3, 3] * 4)[:, None]
    degrees[:, 24:] += np.kron([[2, -2], [-2, 2]], np.ones((4, 4)))
    years = [
        write(tmp_path / f"{year}.tif", 7 * turned(degrees + turn * (np.arange(32) < 8)), place(*CORNER, 10))
        for year, turn in ((2020, 0), (2023, 12), (2026, 7))
    ]
    boxes = [shapely.box(CORNER[0] + 80 * n, CORNER[1] - 80, CORNER[0] + 80 * n + 80, CORNER[1]) for n in range(4)]
    zones = write_polygons(tmp_path / "zones.gpkg", boxes, name=["=a", "$b^$", "c", "d"])
    table = hedgemap.fingerprint(years, tmp_path / "out.csv", zones=zones, plot=tmp_path / "plot.png", layout=layout)
    first = table[table.survey == "2020"]
    assert first.nearest_1.tolist() == ["$b^$", "=a", "d", "c"]
    assert first.dispersion_deg2.tolist() == pytest.approx([9, 9, 9, 13], abs=0.05)
    assert first.noise_deg.tolist() == pytest.approx([0, 0, 0, 4], abs=0.05)
    assert np.degrees(np.arctan2(first.e1, first.e0)).tolist() == pytest.approx([0, 10, 50, 80], abs=0.01)
    assert table[table.zone == "=a"].path_deg.tolist() == pytest.approx([0, 12, 17], abs=0.01)
    assert "=a" not in set(pd.read_csv(tmp_path / "out.csv").iloc[:, :8].astype(str).to_numpy().ravel())
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10


def test_embeddings_from_different_models_and_plain_images_are_refused(survey, embedded, tmp_path):
    values, transform = read(embedded[0])
    foreign = write(tmp_path / "foreign.tif", values, transform)
    like = write_polygons(tmp_path / "like.gpkg", [shapely.Point(400_900, 200_100)])
    with pytest.raises(HedgemapError, match="from different models"):
        hedgemap.similar([embedded[0], foreign], like, tmp_path / "out.gpkg")
    with pytest.raises(HedgemapError, match="from different models"):
        hedgemap.fingerprint([embedded[0], foreign], grid=100)
    with pytest.raises(HedgemapError, match="has 3 bands"):
        hedgemap.similar(survey.imagery, like, tmp_path / "out.gpkg")
