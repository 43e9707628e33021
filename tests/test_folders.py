"""Inventories as folders of GeoParquet: written, read, cut for review, and merged into."""

import json
import shutil
from pathlib import Path

import duckdb
import geopandas
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

import hedgemap
from drawing import burn, disc, draw, fresh, layers, posed, rectangle, rows_of, sql, write, write_polygons
from hedgemap import HedgemapError, Masks, Options
from hedgemap.cli import app
from hedgemap.geopackage.reader import Inventory
from hedgemap.paths import names_within
from inventories import inventory_of, layer_of, line
from test_merge import copy_of, hedges, setting, shape

LAND, SOUTH_WEST = (-3000, -3000, 3000, 3000), shapely.box(-100, -100, 100, 100)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """One run's GeoPackage and folder, on the corner of four 10 km blocks."""
    folder = tmp_path_factory.mktemp("both")
    shapes = [rectangle(160, 3), disc(40, 50, 25), disc(-50, -40, 4), shapely.box(-60, 10, -57, 80)]
    values, transform = burn([posed(one, 20, (400_000, 200_000)) for one in shapes], 0.5)
    masks = Masks(woody=write(folder / "woody.tif", values, transform))
    return hedgemap.vectorise(masks, folder / "a.gpkg"), hedgemap.vectorise(masks, folder / "county"), masks


def as_folder(path):
    """By way of a merge with a copy of itself."""
    return hedgemap.merge([path, copy_of(path, f"{path.stem}_copy")], fresh(path.parent, "")).path


def county(folder):
    """A network that runs on for kilometres to a wood, a field in parts, and a hedge that is far from both."""
    chain = [line((x, 0), (x + 500, 0)) for x in range(-2500, 0, 500)]
    spurs = [line((0, 0), (60, 0)), line((0, 0), (0, 70)), line((-80, 50), (-20, 50)), line((2000, 2500), (2100, 2500))]
    lines = [(one, {"network_id": "N1" if number < 7 else f"N{number}"}) for number, one in enumerate(chain + spurs)]
    woody = [(one.buffer(1, cap_style="flat"), {"class": "linear_woody"}) for one in chain + spurs]
    strips = [shapely.box(x, -3000, x + 1000, 3000) for x in range(-3000, 3000, 1000)]
    ground = [(one, {"class": "farmland", "feature_id": "G1", "part": part}) for part, one in enumerate(strips, 1)]
    path = inventory_of(
        folder, LAND, hedgerows=lines, woody=[*woody, disc(-2540, 0, 40), disc(90, -60, 30)], ground=ground
    )
    sql(path, "ALTER TABLE hedgerows ADD owner TEXT", "UPDATE hedgerows SET owner = 'farm ' || fid")
    return path


def cut_from(inventory, folder, area=SOUTH_WEST):
    return hedgemap.export(inventory, fresh(folder), aoi=layer_of(folder, [area])).paths[0]


def without_ids(rows):
    """What is numbered in the order of its rows, or stamped with the time."""
    varying = {"links": ["feature_id"], "nodes": ["feature_id"], "ground": ["part"]}
    return {
        layer: [{key: row[key] for key in row if key not in [*varying.get(layer, []), "reviewed_at"]} for row in found]
        for layer, found in rows.items()
    }


def test_a_folder_has_the_rows_of_a_geopackage_and_other_programs_read_it(both):
    file, folder, _ = both
    assert rows_of(folder.path) == rows_of(file.path)
    pd.testing.assert_frame_equal(folder.by_class, file.by_class)
    assert {"woody/E390_N190.parquet", "woody/E390_N200.parquet"} < set(names_within(folder.path))
    expected = layers(file.path)
    woody = geopandas.read_parquet(folder.path / "woody")
    assert woody.crs == expected["woody"].crs and woody.area.sum() == pytest.approx(expected["woody"].area.sum())
    query = f"SELECT sum(length_m) FROM read_parquet('{folder.path}/hedgerows/*.parquet', union_by_name = true)"
    assert duckdb.sql(f"{query} WHERE counted").fetchall()[0][0] == pytest.approx(expected["hedgerows"].length_m.sum())


def test_commands_read_a_folder_as_they_do_a_geopackage(both, tmp_path):
    parcels = write_polygons(fresh(tmp_path), [shapely.box(399_900, 199_950, 400_030, 200_100)])
    for run in (
        lambda path: hedgemap.summarise(path, grid=100),
        lambda path: hedgemap.schedule(path, parcels).parcels,
        lambda path: pd.Series(hedgemap.change(both[0].path, path, fresh(tmp_path)).length_m).to_frame(),
        lambda path: pd.Series(hedgemap.change(path, both[0].path, fresh(tmp_path)).length_m).to_frame(),
    ):
        expected = run(both[0].path)
        assert expected.select_dtypes("number").sum().sum() > 100
        pd.testing.assert_frame_equal(run(both[1].path), expected)
    assert "Hedgerow" in hedgemap.report(both[1].path, tmp_path / "a.html").read_text(encoding="utf-8")
    assert rows_of(hedgemap.export(both[1].path, fresh(tmp_path), format="geopackage").paths[0]) == rows_of(
        both[0].path
    )
    with pytest.raises(HedgemapError, match="hedgemap export"):
        hedgemap.audit_sample(both[1].path)


def test_a_folder_keeps_a_users_column_called_counted_outside_hedgerows(tmp_path):
    path = hedges(tmp_path, line((-50, 0), (50, 0)))
    sql(path, "ALTER TABLE woody ADD counted TEXT", "UPDATE woody SET counted = 'in May'")
    exported = hedgemap.export(as_folder(path), fresh(tmp_path), format="geopackage").paths[0]
    assert layers(exported)["woody"]["counted"].tolist() == ["in May"]


@pytest.mark.parametrize(("layer", "name"), [("hedgerows", "counted"), ("woody", "bbox")])
def test_a_users_column_is_never_replaced_by_one_that_an_export_adds(tmp_path, layer, name):
    path = hedges(tmp_path, line((-50, 0), (50, 0)))
    sql(path, f"ALTER TABLE {layer} ADD {name} TEXT")
    for attempt in (lambda: as_folder(path), lambda: hedgemap.export(path, tmp_path / "out.xlsx")):
        with pytest.raises(HedgemapError, match=f"{name} in {layer} .* Rename it"):
            attempt()


def test_a_folder_serves_as_a_reference(tmp_path):
    path = hedges(tmp_path, line((-50, 0), (50, 0)))
    assert hedgemap.evaluate(path, as_folder(path)).lines.f1.tolist() == [1]


def test_a_folder_is_replaced_only_if_it_holds_just_an_inventory_without_edits(both, tmp_path):
    folder, masks = Path(shutil.copytree(both[1].path, tmp_path / "county")), both[2]
    for options, message in ((Options(), "already exists"), (Options(overwrite=True, work=folder), "lies within")):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.vectorise(masks, folder, options)
    (folder / "woody/mine.txt").touch()
    with pytest.raises(HedgemapError, match=r"other files, such as woody/mine\.txt"):
        hedgemap.vectorise(masks, folder, Options(overwrite=True))
    (folder / "woody/mine.txt").rename(folder / "woody/E0_N0.parquet")
    result = CliRunner().invoke(app, ["vectorise", "--woody", str(masks.woody), "-o", str(folder), "--overwrite"])
    assert result.exit_code == 0 and names_within(folder) == names_within(both[1].path)
    assert [path.name for path in tmp_path.iterdir()] == ["county"]
    with pytest.raises(HedgemapError, match="edits"):
        hedgemap.vectorise(masks, as_folder(county(tmp_path)), Options(overwrite=True))


@pytest.mark.parametrize("name", ["inventory.json", "coverage/E390_N200.parquet", "woody/_common_metadata"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-99])])
def test_a_missing_or_damaged_file_is_named(both, tmp_path, name, damage):
    damage(Path(shutil.copytree(both[1].path, tmp_path / "county"), name))
    with pytest.raises(HedgemapError, match=name):
        hedgemap.summarise(tmp_path / "county")


def test_a_cut_has_whole_features_and_the_totals_of_its_area(tmp_path):
    cut = cut_from(as_folder(county(tmp_path)), tmp_path)
    found = layers(cut)
    assert sorted(found["hedgerows"].length) == [60, 60, 70, 500] and found["hedgerows"].owner.notna().all()
    assert set(geopandas.read_file(cut, layer="layer_styles").f_table_name) >= {"hedgerows", "woody"}
    totals = hedgemap.summarise(cut).iloc[0]
    assert totals[["surveyed_ha", "farmland_ha", "hedgerow_m"]].tolist() == pytest.approx([4, 4, 294])
    assert totals.woodland_ha == pytest.approx((disc(90, -60, 30) & SOUTH_WEST).area / 10_000)
    hedgemap.audit_sample(cut, points=10, squares=2)
    assert Inventory(cut).fact("sample")["mapped_m"] == pytest.approx(294)
    corner = layer_of(tmp_path, [shapely.box(30, -9, 40, 9)])
    (lines,) = hedgemap.export(cut, tmp_path / "a.parquet", layer="hedgerows", aoi=corner).paths
    assert geopandas.read_parquet(lines).feature_id.tolist() == ["hedgerows5"]
    with pytest.raises(HedgemapError, match="meets none of the land"):
        cut_from(cut, tmp_path, shapely.box(500, 500, 600, 600))


@pytest.mark.parametrize("applied", [False, True])
def test_a_review_that_is_taken_back_does_what_it_would_have_done_in_the_whole(tmp_path, applied):
    whole = hedgemap.export(folder := as_folder(county(tmp_path)), fresh(tmp_path), format="geopackage").paths[0]
    cut, before = cut_from(folder, tmp_path), rows_of(folder)
    for path in (whole, cut):
        sql(
            path,
            "DELETE FROM hedgerows WHERE feature_id = 'hedgerows6'",
            setting("hedgerows", 4, shape(line((-500, 0), (-50, 0)))),
            setting("hedgerows", 5, "verdict = 'tree_line', note = 'ash', owner = 'Patel', survey_condition = 'Good'"),
            setting("woody", 10, shape(disc(90, -60, 10))),
            "ALTER TABLE woody ADD planted INTEGER",
            setting("woody", 7, "planted = 1990"),
        )
        draw(path, "hedgerows", [posed(line((-90, -80), (-10, -80)))], owner=["Jones"])
    expected = rows_of(hedgemap.audit_apply(whole, fresh(tmp_path)).path)
    cut = hedgemap.audit_apply(cut, fresh(tmp_path)).path if applied else cut
    outcome = hedgemap.merge([folder, cut], tmp_path / "reviewed")

    found = rows_of(outcome.path)
    for rows in (found, expected):
        for row in (row for layer in rows.values() for row in layer):
            row.pop("reviewer", None)
    assert without_ids(found) == without_ids(expected) and found["hedgerows"] != before["hedgerows"]
    assert (outcome.conflicts, outcome.replaced_m2, rows_of(folder)) == (0, 0, before)
    again = hedgemap.merge([outcome.path, cut], fresh(tmp_path))
    assert again.conflicts == 0 and len(layers(again.path)["hedgerows"]) == len(found["hedgerows"])


def test_cuts_that_disagree_are_listed_and_a_later_cut_settles_them(tmp_path):
    first = county(tmp_path)
    ann, bob = cut_from(first, tmp_path), cut_from(first, tmp_path, shapely.box(-50, -50, 300, 60))
    sql(ann, setting("hedgerows", 5, "verdict = 'accepted', owner = 'Lee'"))
    sql(bob, setting("hedgerows", 5, "verdict = 'rejected'"), setting("hedgerows", 6, "owner = NULL"))
    sql(cat := cut_from(first, tmp_path), setting("hedgerows", 5, "owner = 'Shah'"))
    draw(bob, "stiles", [posed(shapely.Point(0, 0))])
    outcome = hedgemap.merge([first, ann, bob, cat], tmp_path / "county")
    rows = Inventory(outcome.path).read("hedgerows", ["feature_id", "owner"]).set_index("feature_id").owner
    assert outcome.conflicts == 2 and rows["hedgerows5"] == "Lee" and pd.isna(rows["hedgerows6"])
    assert outcome.cautions == [f"The layer stiles of {bob.name} stays in that file."]

    last = cut_from(outcome.path, tmp_path)
    assert set(layers(last)["conflicts"].value) == {"accepted", "rejected", "Lee", "Shah"}
    sql(
        last, setting("hedgerows", 5, "verdict = 'belt', owner = 'Shah'"), "DELETE FROM conflicts WHERE field = 'owner'"
    )
    settled = hedgemap.merge([outcome.path, last], tmp_path / "settled")
    row = Inventory(settled.path).read("hedgerows", ["kind", "owner"], where="feature_id = 'hedgerows5'")
    assert settled.conflicts == 0 and row[["kind", "owner"]].values.tolist() == [["belt", "Shah"]]
    with pytest.raises(HedgemapError, match="Give that one first"):
        hedgemap.merge([last, outcome.path], fresh(tmp_path))


def test_a_review_follows_its_features_into_a_later_survey(tmp_path):
    cut = cut_from(first := county(tmp_path), tmp_path)
    sql(cut, setting("hedgerows", 7, "verdict = 'rejected'"), setting("hedgerows", 6, "verdict = 'rejected'"))
    later = hedges(tmp_path, line((-80, 51), (-20, 51)), line((-80, 90), (-20, 90)), land=(-99, 9, 99, 99))
    outcome = hedgemap.merge([first, later, cut], fresh(tmp_path))
    rows = layers(outcome.path)["hedgerows"]
    assert rows[rows.intersects(posed(shapely.box(-99, 20, 99, 99)))].centroid.tolist() == [
        posed(shapely.Point(-50, 90))
    ]


def test_a_block_merges_into_a_folder_as_into_a_geopackage_and_far_files_are_only_copied(tmp_path):
    whole = hedgemap.export(folder := as_folder(county(tmp_path)), fresh(tmp_path), format="geopackage").paths[0]
    land = (3000, 2400, 3400, 2600)
    ground = [(shapely.box(*land), {"class": "farmland"})]
    beside = hedges(tmp_path, line((3050, 2500), (3300, 2500)), land=land, ground=ground)
    expected, found = (
        hedgemap.merge([first, beside], tmp_path / name) for first, name in ((whole, "grown.gpkg"), (folder, "grown"))
    )
    assert without_ids(rows_of(found.path)) == without_ids(rows_of(expected.path)) and found.runs == 2
    assert {row["feature_id"] for row in rows_of(found.path)["ground"]} == {"G1"}
    extents = json.loads((found.path / "inventory.json").read_text(encoding="utf-8"))["extents"]
    far = "hedgerows/E390_N200.parquet"
    assert len(extents["hedgerows"]) == 2 and (found.path / far).read_bytes() == (folder / far).read_bytes()


def test_a_folders_first_merge_names_the_run_of_land_that_is_far_from_it(both, tmp_path):
    far = hedges(tmp_path, line((8950, 0), (9050, 0)), land=(8900, -100, 9100, 100))
    found, before = rows_of(hedgemap.merge([both[1].path, far], tmp_path / "grown").path), rows_of(both[1].path)
    assert [row["run"] for row in found["coverage"]].count(Inventory(both[1].path).provenance["id"]) == 1
    assert {row["run"] for row in found["coverage"]} == set(Inventory(tmp_path / "grown").runs)
    assert len(found["hedgerows"]) == len(before["hedgerows"]) + 1
    assert all(row in found["woody"] for row in before["woody"])
