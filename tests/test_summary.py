import csv
import shutil

import geopandas
import numpy as np
import pytest
import shapely
from shapely import box
from typer.testing import CliRunner

import hedgemap
from drawing import CORNER, burn, draw, layers, posed, sql, write, write_polygons
from hedgemap import HedgemapError, Masks, summarise
from hedgemap.cli import app
from hedgemap.geopackage.writer import record
from hedgemap.totals import waiting_edits
from inventories import inventory_of, layer_of, line


def placed(*shapes):
    return [posed(shape, at=CORNER) for shape in shapes]


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    """On 200 × 100 m: a 160 m hedge, a 60 m tree line and a 40 m wood."""
    folder = tmp_path_factory.mktemp("inventory")
    shapes = placed(box(-80, -21.25, 80, -18.75), box(-80, 20, -20, 26), box(40, 0, 80, 40))
    bounds = placed(box(-70, -20, 70, 20))[0].bounds
    masks = Masks(
        woody=write(folder / "woody.tif", *burn(shapes, bounds=bounds)),
        height=write(folder / "height.tif", *burn(shapes, values=[2.5, 10, 15], bounds=bounds)),
    )
    return hedgemap.vectorise(masks, folder / "inventory.gpkg").path


def test_totals_of_the_whole(inventory):
    whole = summarise(inventory).iloc[0]
    expected = {"surveyed_ha": 2, "hedge_m": 160, "tree_line_m": 60, "hedgerow_m_per_ha": 110, "woodland_ha": 0.16}
    expected |= {"height_2_m": 160, "height_6_m": 0, "a1_pass_m": 160, "b2_fail_m": 0}
    assert whole[list(expected)].to_dict() == pytest.approx(expected, rel=0.01)
    assert not {"wall_m", "farmland_ha"} & set(whole.index)


def test_low_boundaries_and_scrub_have_their_own_totals(inventory, tmp_path):
    path = shutil.copy(inventory, tmp_path)
    sql(path, "UPDATE woody SET growth = NULL")
    assert summarise(path)[["trees_ha", "scrub_ha"]].isna().all(axis=None)
    sql(
        path,
        "UPDATE hedgerows SET verdict = 'low_boundary' WHERE kind = 'hedge'",
        "UPDATE woody SET growth = 'scrub' WHERE class = 'woodland'",
    )
    expected = {"hedgerow_m": 60, "low_boundary_m": 160, "hedge_m": 0, "a1_pass_m": 0, "scrub_ha": 0.16, "trees_ha": 0}
    assert summarise(path).iloc[0][list(expected)].to_dict() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("crs", ["EPSG:27700", "EPSG:4326"])
def test_zones_add_up_and_a_hedge_on_their_boundary_counts_once(inventory, tmp_path, crs):
    y = layers(inventory)["hedgerows"].query("kind == 'hedge'").geometry.item().coords[0][1] - CORNER[1]
    shapes = placed(box(-200, -90, 200, y), box(-200, y, 0, 90), box(500, 0, 600, 100))
    zones = write_polygons(tmp_path / "z.gpkg", shapes, to_crs=crs, name=["South", "Île", "Unflown"])
    summary = summarise(inventory, zones=zones).set_index("zone").drop(columns=["geometry", "hedgerow_m_per_ha"])
    assert list(summary.index) == ["South", "Île", "Unflown", "(outside the zones)", "(all)"]
    assert summary[:-1].sum(min_count=1).tolist() == pytest.approx(summary.iloc[-1].tolist(), abs=1e-6, nan_ok=True)
    assert summary.surveyed_ha["South"] == pytest.approx(0.6, rel=0.01)
    assert summary.tree_line_m["Île"] == pytest.approx(60, abs=1)
    assert summary.loc["Unflown"].dropna().to_dict() == {"surveyed_ha": 0}


def test_grid_and_geopackage_output(inventory, tmp_path):
    summary = summarise(inventory, tmp_path / "out.gpkg", grid=100)
    assert summary.zone[0] == "E399900 N200000"
    assert summary.hedge_m.tolist() == pytest.approx([0, 0, 80, 80, 160], abs=1)
    assert summary.hedgerow_m_per_ha[2] == pytest.approx(160, abs=2)
    assert geopandas.read_file(tmp_path / "out.gpkg", layer="summary").area.tolist() == [10_000] * 4


def test_invalid_and_repeated_zones_and_slivers(inventory, tmp_path):
    bow_tie = shapely.Polygon([(-100, -50), (0, 50), (0, -50), (-100, 50)])
    shapes = placed(bow_tie, box(0, -50, 100, 0), box(0, 0, 50, 50), box(49.9, 0, 100, 50))
    summary = summarise(
        inventory, zones=write_polygons(tmp_path / "z.shp", shapes, farm=[7, 8, 8, 9]), zone_field="farm"
    )
    assert dict(zip(summary.zone, summary.surveyed_ha, strict=True)) == pytest.approx(
        {"7": 0.5, "8": 0.75, "9": 0.25, "(outside the zones)": 0.5, "(all)": 2}
    )


def test_names_stay_text(inventory, tmp_path):
    names = ["=A1", "Côte, d'Or", "[red]x"]
    zones = write_polygons(tmp_path / "z.gpkg", placed(*(box(x, -50, x + 50, 50) for x in (-100, -50, 0))), name=names)
    result = CliRunner().invoke(
        app, ["summarise", str(inventory), "--zones", str(zones), "-o", str(tmp_path / "out.csv")]
    )
    assert all(name in result.stdout for name in names)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["zone"] for row in csv.DictReader(file)][:3] == ["'=A1", *names[1:]]


def test_zones_that_have_lost_their_crs(inventory, tmp_path):
    zones = write_polygons(tmp_path / "z.shp", placed(box(0, 0, 50, 50)))
    zones.with_suffix(".prj").unlink()
    with pytest.raises(HedgemapError, match="`input_crs`"):
        summarise(inventory, zones=zones)
    assert summarise(inventory, zones=zones, input_crs="EPSG:27700").surveyed_ha[0] == pytest.approx(0.25)


def test_refusals(inventory, tmp_path):
    overlapping = write_polygons(tmp_path / "z.gpkg", placed(box(0, 0, 50, 50), box(40, 0, 90, 50)), name=["A", "B"])
    for arguments, message in (
        ({"zones": overlapping}, "A and B overlap by 500 m²"),
        ({"zones": overlapping, "zone_field": "nom"}, "one of: name"),
        ({"zones": write_polygons(tmp_path / "far.gpkg", [box(0, 0, 9, 9)])}, "No zone"),
        ({"grid": 0}, "`grid` 0"),
        ({"grid": 0.001}, "larger size"),
        ({"output": inventory, "overwrite": True}, "one of this run's inputs"),
        ({"output": tmp_path / "absent/out.csv"}, "Cannot write"),
    ):
        with pytest.raises(HedgemapError, match=message):
            summarise(inventory, **arguments)
    with pytest.raises(HedgemapError, match="not a hedgemap inventory"):
        summarise(overlapping)


def test_a_mapped_inventory_has_a_woody_share_of_farmland(survey, tmp_path):
    path = hedgemap.map(survey, tmp_path / "out.gpkg").path
    mapped, summary = layers(path), summarise(path, grid=100)
    whole, hedgerows = summary.iloc[-1], mapped["hedgerows"]
    assert whole.hedgerow_m + whole.among_buildings_m + whole.low_boundary_m == pytest.approx(hedgerows.length.sum())
    farmland = mapped["ground"][mapped["ground"]["class"] == "farmland"].union_all()
    canopy = mapped["woody"][mapped["woody"]["class"] != "woodland"]
    bordering = canopy[canopy.dwithin(farmland, 3)].union_all() & farmland.buffer(30)
    assert whole.woody_share_of_farmland == pytest.approx(bordering.area / farmland.area, rel=0.01)
    assert np.nansum(summary.farmland_ha[:-1]) == pytest.approx(whole.farmland_ha)


def test_canopy_that_borders_farmland_counts_and_unclassed_ground_has_no_totals(tmp_path):
    ground = {
        "farmland": box(0, 0, 100, 100),
        "other_vegetation": box(100, 0, 300, 100),
        "unknown": box(0, 100, 300, 200),
    }
    beside, over, leading_away, garden = (
        box(101, 0, 105, 50),
        box(10, 10, 20, 20),
        box(100, 80, 200, 82),
        box(115, 0, 125, 9),
    )
    woody = [(shape, {"class": "linear_woody"}) for shape in (beside, over, leading_away, garden)] + [
        box(40, 40, 80, 80)
    ]
    ground = [(shape, {"class": name}) for name, shape in ground.items()]
    path = inventory_of(tmp_path, (0, 0, 300, 200), ground=ground, woody=woody)
    summary = summarise(path, zones=layer_of(tmp_path, [box(0, 0, 300, 100), box(0, 100, 300, 200)], name=["", " "]))
    assert summary.zone.tolist() == ["zone 1", "zone 2", "(all)"]
    assert summary.woody_share_of_farmland[0] == pytest.approx((200 + 100 + 60) / 10_000)
    assert summary.loc[1, ["farmland_ha", "water_ha", "woody_on_farmland_ha"]].isna().all()
    assert (summary.water_ha[0], summary.unknown_ground_ha[1]) == (0, 3)


def test_a_taught_ground_class_called_scrub_is_not_added_to_scrub_canopy(tmp_path):
    woody, ground = [(box(0, 0, 50, 40), {"growth": "scrub"})], [(box(0, 0, 100, 100), {"class": "scrub"})]
    path = inventory_of(tmp_path, (0, 0, 100, 100), woody=woody, ground=ground)
    record(path, {"own_classes": ["scrub"]})
    whole = summarise(path).iloc[0]
    assert whole.scrub_ha == pytest.approx(0.2)
    assert whole.scrub_ground_ha == pytest.approx(1)
    page = hedgemap.report(path, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>Scrub ground</td><td>1.00</td>" in page and "0.20 ha is scrub" in page


def test_waiting_edits_give_the_corrected_totals_from_only_the_rows_around_them(farm, tmp_path, monkeypatch):
    path, copied = shutil.copy(farm[2], tmp_path), {}
    copy_rows = waiting_edits._copy_rows

    def spy(source, layer, numbers, target):
        copied[layer] = len(numbers)
        copy_rows(source, layer, numbers, target)

    monkeypatch.setattr(waiting_edits, "_copy_rows", spy)
    before, untouched = layers(path), summarise(path).iloc[0]
    sql(path, "DELETE FROM woody WHERE fid = (SELECT min(fid) FROM woody WHERE class = 'woody_patch')")
    assert summarise(path).woody_patch_ha[0] < untouched.woody_patch_ha
    assert 0 < copied["hedgerows"] + copied["woody"] < (len(before["hedgerows"]) + len(before["woody"])) / 2

    x, y = before["hedgerows"].geometry[before["hedgerows"].length.idxmax()].interpolate(0.3, normalized=True).coords[0]
    draw(path, "hedgerows", [line((x - 30, y - 20), (x + 30, y + 20))])
    draw(path, "woody", [box(x, y, x + 50, y + 50)])
    sql(path, "DELETE FROM hedgerows WHERE fid = 2", "UPDATE hedgerows SET verdict = 'belt' WHERE fid = 5")
    corrected = hedgemap.audit_apply(path, tmp_path / "corrected.gpkg").path
    waiting, applied = (summarise(one, grid=250).drop(columns=["zone", "geometry"]) for one in (path, corrected))
    assert waiting.to_numpy() == pytest.approx(applied.to_numpy(), nan_ok=True)
