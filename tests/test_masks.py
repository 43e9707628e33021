"""Masks and probabilities in every form give the same features."""

import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Transformer
from rasterio import features
from rasterio.transform import from_bounds

from drawing import MIDDLE, burn, disc, place, posed, rectangle, vectorise, write, write_polygons
from hedgemap import HedgemapError, Masks

HEDGE = posed(rectangle(100, 3), 30)
MASK, TRANSFORM = burn([HEDGE])
SOFT = np.where(MASK, 1 - np.indices(MASK.shape).sum(axis=0) % 2 * 0.04, 0.02)

FORMS = {
    "mask of 1": (MASK, {}, None),
    "mask of 255": (MASK * 255, {}, None),
    "mask with 0 as no data": (MASK, {"nodata": 0}, None),
    "float mask": (MASK.astype("f8"), {}, None),
    "floats": (SOFT.astype("f4"), {}, 0.98),
    "bytes": ((SOFT * 255).astype("u1"), {}, 0.98),
    "scaled bytes": ((SOFT * 250).astype("u1"), {"edit": {"scales": [0.004]}, "nodata": 255}, 0.98),
    "per cent": ((SOFT * 100).astype("i2"), {}, 0.98),
}


@pytest.mark.parametrize("form", FORMS)
def test_value_scales(tmp_path, form):
    values, options, confidence = FORMS[form]
    woody = vectorise(tmp_path, write(tmp_path / "in.tif", values, TRANSFORM, **options))["woody"]
    assert woody.area_m2.item() == pytest.approx(300, rel=0.01)
    assert not woody.truncated.item()
    assert woody.height_m.isna().all()
    assert (
        woody.confidence.isna().all()
        if confidence is None
        else woody.confidence.item() == pytest.approx(confidence, abs=0.08)
    )


def test_unclear_scale_names_the_option_that_settles_it(tmp_path):
    path = write(tmp_path / "in.tif", (SOFT * 10_000).astype("u2"), TRANSFORM)
    with pytest.raises(HedgemapError, match=r"in\.tif.*`full_scale`"):
        vectorise(tmp_path, path)
    assert vectorise(tmp_path, Masks(woody=path, full_scale=10_000))["woody"].area.item() == pytest.approx(
        300, rel=0.01
    )


def test_an_undeclared_code_for_missing_data_is_not_read_as_canopy(tmp_path):
    values = MASK.copy()
    values[:40] = 255
    with pytest.raises(HedgemapError, match="no-data value"):
        vectorise(tmp_path, write(tmp_path / "in.tif", values, TRANSFORM))


def test_a_raster_of_classes_asks_which_are_woody(tmp_path):
    values = MASK * 2
    values[:20], values[-20:] = 1, 255
    path = write(tmp_path / "in.tif", values, TRANSFORM)
    with pytest.raises(HedgemapError, match=r"in\.tif holds only 1, 2, 255.*woody_value=1"):
        vectorise(tmp_path, path)
    woody = vectorise(tmp_path, Masks(woody=path, woody_value=[2]))["woody"]
    assert woody.area.item() == pytest.approx(300, rel=0.01)


def two_tiles(folder, first, second):
    write(folder / "in/a.tif", first.astype("u1"), TRANSFORM)
    write(folder / "in/b.tif", second.astype("u1"), TRANSFORM @ Affine.translation(MASK.shape[1], 0))
    return folder / "in"


def test_each_mask_is_read_on_its_own_scale(tmp_path):
    woody = vectorise(tmp_path, two_tiles(tmp_path, MASK * 255, MASK))["woody"]
    assert woody.area.tolist() == pytest.approx([300, 300], rel=0.01)
    with pytest.raises(HedgemapError, match=r"b\.tif runs from 0 to 1"):
        vectorise(tmp_path, two_tiles(tmp_path, SOFT * 255, MASK))


def test_bytes_that_stop_at_250_are_certain_there(tmp_path):
    found = [
        vectorise(tmp_path, write(tmp_path / "in.tif", (SOFT * top).astype("u1"), TRANSFORM))["woody"].confidence.item()
        for top in (250, 255)
    ]
    assert found[0] == pytest.approx(found[1], abs=0.003)


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 255), ("f4", np.nan)])
def test_a_background_of_no_data_is_open_land(tmp_path, dtype, nodata):
    path = write(tmp_path / "in.tif", np.where(MASK, 1, nodata).astype(dtype), TRANSFORM, nodata=nodata)
    result = vectorise(tmp_path, path)
    assert result["coverage"].area.sum() == pytest.approx(MASK.size / 16, rel=0.01)
    assert result["findings"].kind.tolist() == ["background"]


@pytest.mark.parametrize("zones_apart", [2, 4, 8])
def test_lengths_are_true_at_every_tile(tmp_path, zones_apart):
    for zone in (30, 30 + zones_apart):
        write(tmp_path / f"in/{zone}.tif", MASK, place(500_000, 5_600_000, 0.25), f"EPSG:326{zone}")
    if zones_apart == 8:
        with pytest.raises(HedgemapError, match="too far apart"):
            vectorise(tmp_path, tmp_path / "in")
    else:
        diameters = 2 * vectorise(tmp_path, tmp_path / "in")["woody"].minimum_bounding_radius()
        assert diameters.tolist() == pytest.approx([100, 100], abs=0.7)


@pytest.mark.parametrize(
    ("crs", "corner"), [("EPSG:32760", (819_380, 8_118_000)), ("EPSG:3460", (2_133_000, 3_999_000))]
)
def test_a_tile_across_180_degrees(tmp_path, crs, corner):
    mask = write(tmp_path / "in.tif", MASK, place(*corner, 0.25), crs)
    west, north = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*corner)
    degrees = write(tmp_path / "h.tif", np.zeros((200, 300), "f4"), place(west - 0.001, north + 0.0005, 1e-5), 4326)
    assert west < 180 < west + 0.001
    result = vectorise(tmp_path, Masks(woody=mask, height=degrees))
    assert result["woody"].area.item() == pytest.approx(300, rel=0.01)
    assert result["coverage"].sources.tolist() == ["mask + heights"]


def test_an_input_replaced_during_the_run_stops_it(tmp_path):
    path = write(tmp_path / "in.tif", MASK, TRANSFORM)

    def replace_it(stage, done, total):
        if (stage, done) == ("Tracing", 0):
            write(path, MASK[:50], TRANSFORM)

    with pytest.raises(HedgemapError, match=r"in\.tif changed during the run"):
        vectorise(tmp_path, path, progress=replace_it, skip_unreadable=True)


def test_many_broken_tiles_start_the_run_again_only_once(tmp_path):
    noise = np.random.default_rng(0).random((20, 20)).astype("f4") / 10
    for number in range(12):
        path = write(tmp_path / f"in/{number}.tif", noise, place(MIDDLE[0] + 20 * number, MIDDLE[1], 1))
        path.write_bytes(path.read_bytes()[: -500 if number % 2 else None])
    starts = []
    result = vectorise(tmp_path, tmp_path / "in", skip_unreadable=True, progress=lambda *now: starts.append(now[:2]))
    assert starts.count(("Checking woody", 0)) == 2
    assert result["coverage"].area.sum() == pytest.approx(6 * 400, rel=0.01)
    assert result["findings"].kind.tolist() == ["skipped"] * 6


def test_several_bands_must_be_chosen_from(tmp_path):
    tree, _ = burn([disc(*(MIDDLE + np.array([-30, 20])), 5)], bounds=HEDGE.bounds)
    path = write(tmp_path / "in.tif", np.stack([MASK, 0 * MASK, tree]), TRANSFORM)
    with pytest.raises(HedgemapError, match="woody_band=1"):
        vectorise(tmp_path, path)
    with pytest.raises(HedgemapError, match="wall_band=1"):
        vectorise(tmp_path, Masks(woody=path, woody_band=[1], wall=path))
    assert sorted(vectorise(tmp_path, Masks(woody=path, woody_band=[1, 3]))["woody"]["class"]) == [
        "linear_woody",
        "woody_patch",
    ]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3089"])
def test_metres_are_metres_in_any_crs(tmp_path, crs):
    to_file = Transformer.from_crs("EPSG:32616", crs, always_xy=True).transform
    hedge = shapely.transform(posed(rectangle(100, 3), 30, (690_000, 4_210_000)), to_file, interleaved=False)
    transform = from_bounds(*hedge.buffer(hedge.length / 20).bounds, 500, 400)
    mask = features.rasterize([hedge], (400, 500), transform=transform, dtype="uint8")
    woody = vectorise(tmp_path, write(tmp_path / "in.tif", mask, transform, crs))["woody"]
    assert woody.crs.to_epsg() == 32616
    assert woody.area_m2.item() == pytest.approx(300, rel=0.01)
    assert 2 * woody.minimum_bounding_radius().item() == pytest.approx(100, abs=0.5)


def test_output_crs_must_be_true_scale(tmp_path):
    path = write(tmp_path / "in.tif", MASK, TRANSFORM)
    assert vectorise(tmp_path, path, crs="EPSG:32630")["woody"].crs.to_epsg() == 32630
    with pytest.raises(HedgemapError, match="true-scale"):
        vectorise(tmp_path, path, crs="EPSG:3857")


def test_missing_data_is_not_surveyed_and_truncates(tmp_path):
    values = MASK.astype("f4")
    values[:, : MASK.shape[1] // 2] = np.nan
    result = vectorise(tmp_path, write(tmp_path / "in.tif", values, TRANSFORM))
    assert result["coverage"].area.sum() == pytest.approx(MASK.size / 32, rel=0.01)
    assert result["woody"].truncated.tolist() == [True]


def test_an_empty_mask_gives_empty_layers(tmp_path):
    result = vectorise(tmp_path, write(tmp_path / "in.tif", 0 * MASK, TRANSFORM))
    assert result["woody"].empty
    assert len(result["coverage"]) == 1


@pytest.mark.parametrize(("suffix", "crs"), [("gpkg", "EPSG:3857"), ("shp", "EPSG:32630"), ("geojson", "EPSG:4326")])
def test_area_of_interest_and_exclusion(tmp_path, suffix, crs):
    path = write(tmp_path / "in.tif", *burn([posed(rectangle(100, 60))]))
    aoi, hole = posed(rectangle(20, 100), 10), posed(rectangle(6, 6))
    files = {
        name: write_polygons(tmp_path / f"{name}.{suffix}", [shape], to_crs=crs)
        for name, shape in (("aoi", aoi), ("exclude", hole))
    }
    result = vectorise(tmp_path, path, **files)
    assert result["coverage"].area.sum() == pytest.approx(2000 - 36, rel=0.001)
    # Too narrow for a disc, but part of a wood.
    assert result["woody"][["class", "truncated"]].values.tolist() == [["woodland", True]]
    assert result["woody"].area.item() == pytest.approx((aoi & posed(rectangle(100, 60))).area - 36, rel=0.005)


def test_bad_areas_of_interest(tmp_path):
    path = write(tmp_path / "in.tif", MASK, TRANSFORM)
    two = write_polygons(tmp_path / "two.gpkg", [HEDGE.buffer(9)], layer="farm")
    write_polygons(two, [HEDGE], layer="other")
    (tmp_path / "text.gpkg").write_text("not a map")
    cases = {
        write_polygons(tmp_path / "far.gpkg", [disc(0, 0, 9)]): "leaves none",
        write_polygons(tmp_path / "line.gpkg", [HEDGE.boundary]): "points or lines",
        write_polygons(tmp_path / "metres.geojson", [HEDGE], crs="EPSG:4326"): "do not fit its CRS",
        tmp_path / "text.gpkg": "cannot be read",
        tmp_path / "absent.gpkg": "does not exist",
        two: "layername=farm",
    }
    for aoi, message in cases.items():
        with pytest.raises(HedgemapError, match=message):
            vectorise(tmp_path, path, aoi=aoi)
    assert len(vectorise(tmp_path, path, aoi=f"{two}|layername=farm")["woody"]) == 1
