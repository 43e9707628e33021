"""`merge`: neighbouring blocks, later surveys, and reviewers' copies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

import hedgemap
from drawing import MIDDLE, disc, draw, fresh, layers, place, posed, provenance, read, sql, write, write_polygons
from hedgemap import HedgemapError, Masks, Options
from hedgemap.cli import app
from hedgemap.geopackage.database import to_blob
from inventories import inventory_of, line

WEST, EAST = (-200, -200, 0, 200), (0, -200, 200, 200)


def merged(folder, *inventories):
    result = hedgemap.merge(inventories, fresh(folder))
    return result, layers(result.path)


def at(rows, x, y):
    return rows[rows.dwithin(posed(shapely.Point(x, y)), 2)]


def hedges(folder, *lines, land=(-200, -200, 200, 200), woody=(), **more):
    """An inventory of hedgerows with their canopy."""
    strips = [(one.buffer(1, cap_style="flat"), {"class": "linear_woody"}) for one in lines]
    return inventory_of(folder, land, hedgerows=list(lines), woody=[*strips, *woody], **more)


def copy_of(path, name, *edits):
    copy = Path(shutil.copy(path, path.with_name(f"{name}.gpkg")))
    sql(copy, *edits)
    return copy


def setting(layer, number, values):
    return f"UPDATE {layer} SET {values} WHERE feature_id = '{layer}{number}'"


def shape(geometry):
    return f"geom = x'{to_blob(posed(geometry).wkb, 27700).hex()}'"


def assert_ids_are_sound(result):
    for name in ("hedgerows", "walls", "woody", "trees", "gaps", "nodes", "links", "coverage"):
        assert result[name].feature_id.is_unique, name
    owners = {*result["gaps"].hedgerow_id, *result["trees"].hedgerow_id.dropna()}
    assert owners | set(" ".join(result["nodes"].hedgerow_ids).split()) <= set(result["hedgerows"].feature_id)
    assert set(result["links"].woody_id) <= set(result["woody"].feature_id)


def halves(masks, cut_x, folder):
    """The same rasters, cut in two, so that neither run sees beyond the cut."""
    parts = {}, {}
    for name in ("woody", "wall", "height"):
        values, transform = read(getattr(masks, name))
        column = round((cut_x - transform.c) / transform.a)
        parts[0][name] = write(fresh(folder, ".tif"), values[:, :column], transform)
        parts[1][name] = write(fresh(folder, ".tif"), values[:, column:], place(cut_x, transform.f, transform.a))
    return [Masks(**part) for part in parts]


@pytest.mark.parametrize("cut", ["areas of interest", "rasters"])
def test_two_blocks_merge_to_the_whole(farm, tmp_path, cut):
    land, masks, path = farm
    whole, (west, south, east, north) = layers(path), land.grid.bounds
    cut_x = round(whole["woody"].query("`class` == 'woodland'").centroid.x.iloc[0])
    if cut == "rasters":
        blocks = [hedgemap.vectorise(half, fresh(tmp_path)).path for half in halves(masks, cut_x, tmp_path)]
    else:
        sides = shapely.box(west, south, cut_x, north), shapely.box(cut_x, south, east, north)
        areas = [write_polygons(fresh(tmp_path), [side]) for side in sides]
        blocks = [hedgemap.vectorise(masks, fresh(tmp_path), Options(aoi=area)).path for area in areas]
    sql(blocks[1], "UPDATE hedgerows SET note = 'laid in 2019' WHERE truncated")
    before = [block.read_bytes() for block in blocks]
    outcome, result = merged(tmp_path, *blocks)

    hedgerows, woody = result["hedgerows"], result["woody"]
    assert len(hedgerows) == len(whole["hedgerows"])
    assert hedgerows.network_id.nunique() == whole["hedgerows"].network_id.nunique()
    assert hedgerows.length_m.sum() == pytest.approx(whole["hedgerows"].length_m.sum(), rel=0.005)
    assert hedgerows.volume_m3.sum() == pytest.approx(whole["hedgerows"].volume_m3.sum(), rel=0.03)
    assert woody["class"].value_counts().to_dict() == whole["woody"]["class"].value_counts().to_dict()
    assert woody.area_m2.sum() == pytest.approx(whole["woody"].area_m2.sum(), rel=0.005)
    assert not (hedgerows.truncated.any() or woody.truncated.any() or (result["nodes"].kind == "data_edge").any())
    assert set(hedgerows.note.dropna()) == {"laid in 2019"}
    assert_ids_are_sound(result)
    assert set(result["coverage"].run) == set(json.loads(provenance(outcome.path)["runs"]))
    assert set(result["coverage"].run) == {provenance(block)["id"] for block in blocks}
    assert [block.read_bytes() for block in blocks] == before


@pytest.mark.parametrize("degrees", [0, 30])
def test_what_meets_at_the_join_is_classed_again(tmp_path, degrees):
    """Two belts make a wood, two fields one field, and a hedge that both blocks mapped is there once."""
    blocks = []
    for land, side in ((WEST, -1), (EAST, 1)):
        belt = shapely.box(0, 50, side * 20, 150), {"class": "linear_woody", "height_m": 10 + side}
        lines = [line((side * 10, 55), (side * 10, 145)), line((0, -150), (0, -50))]
        ground = [(shapely.box(*land), {"class": "farmland"})]
        blocks.append(inventory_of(tmp_path, land, degrees, hedgerows=lines, woody=[belt], ground=ground))
    sql(blocks[1], setting("hedgerows", 1, "note = 'the boundary'"))
    _, result = merged(tmp_path, *blocks)
    wood = result["woody"][["feature_id", "class", "area_m2", "perimeter_m", "height_m"]].values.tolist()
    assert wood == [["woody0", "woodland", pytest.approx(4000), pytest.approx(280, abs=0.1), 10]]
    assert result["hedgerows"][["length_m", "note"]].values.tolist() == [[pytest.approx(100), "the boundary"]]
    assert result["ground"].area_m2.tolist() == pytest.approx([400**2])


def test_four_blocks_close_a_ring_of_wall_and_make_a_wood_at_their_corner(tmp_path):
    ring, wood, blocks = disc(0, 0, 120).exterior, disc(0, 0, 20), []
    for x, y in ((-200, -200), (0, 0), (-200, 0), (0, -200)):
        land = shapely.box(x, y, x + 200, y + 200)
        wall = shapely.line_merge(ring & land), {"truncated": True}
        blocks.append(
            inventory_of(tmp_path, land.bounds, walls=[wall], woody=[(wood & land, {"class": "woody_patch"})])
        )
    _, result = merged(tmp_path, *blocks)
    assert result["walls"][["length_m", "truncated"]].values.tolist() == [[pytest.approx(ring.length), False]]
    assert result["woody"][["class", "area_m2"]].values.tolist() == [["woodland", pytest.approx(wood.area, abs=1)]]
    assert_ids_are_sound(result)


def test_a_wood_too_wide_to_hold_whole_keeps_its_parts(tmp_path):
    sides = (-1500, -100, 0, 100), (0, -100, 1500, 100)
    woods = [shapely.box(west, -40, east, 40) for west, _, east, _ in sides]
    blocks = [inventory_of(tmp_path, land, woody=[wood]) for land, wood in zip(sides, woods, strict=True)]
    rows = merged(tmp_path, *blocks)[1]["woody"]
    assert rows[["feature_id", "part", "class"]].values.tolist() == [["woody0", part, "woodland"] for part in (1, 2)]
    assert rows.perimeter_m.sum() == pytest.approx(6160, abs=0.1)
    assert rows.compactness.tolist() == pytest.approx([4 * np.pi * 240_000 / 6160**2] * 2, rel=1e-3)


def test_halves_share_what_was_said_of_them_and_differences_are_listed(tmp_path):
    west = hedges(tmp_path, line((-50, 0), (0, 0)), line((-100, 80), (-4, 80)), land=WEST)
    east = hedges(tmp_path, line((0, 0), (100, 0)), line((6, 80), (100, 80)), land=EAST)
    sql(west, "ALTER TABLE hedgerows ADD owner TEXT", setting("hedgerows", 0, "owner = 'O''Neill', note = 'west'"))
    sql(east, "ALTER TABLE hedgerows ADD Owner TEXT", 'ALTER TABLE hedgerows ADD "year laid" INTEGER')
    sql(east, setting("hedgerows", 0, "owner = 'Patel', \"year laid\" = 2019, note = 'east', verdict = 'accepted'"))
    draw(east, "stiles", [posed(shapely.Point(50, 0))], name=["old"])
    outcome, result = merged(tmp_path, west, east)
    joined, gappy = at(result["hedgerows"], 0, 0).iloc[0], at(result["hedgerows"], 0, 80).iloc[0]
    assert (joined.feature_id, joined.length_m, joined["year laid"]) == ("hedgerows0", 150, 2019)
    assert (joined.verdict, set(joined.note.split())) == ("accepted", {"west", "east"})
    assert (gappy.length_m, gappy.longest_gap_m) == pytest.approx((200, 10), abs=1)
    assert outcome.conflicts == 1 and set(result["conflicts"].value) == {"O'Neill", "Patel"}
    assert result["stiles"].name.tolist() == ["old"]
    assert_ids_are_sound(result)


def test_a_stub_beyond_the_join_is_followed_unless_a_reviewer_rejected_it(tmp_path):
    west = hedges(tmp_path, line((-100, 0), (0, 0)), line((-100, 80), (0, 80)), land=WEST)
    stub = shapely.box(0, -1, 12, 1), {"class": "linear_woody"}
    east = hedges(tmp_path, line((0, 80), (30, 80)), land=EAST, woody=[stub])
    sql(east, setting("hedgerows", 0, "verdict = 'rejected'"))
    rows = merged(tmp_path, west, east)[1]["hedgerows"].set_index("feature_id")
    assert rows.length_m.to_dict() == pytest.approx({"hedgerows0": 112, "hedgerows1": 100}, abs=0.5)


def test_a_line_along_the_join_is_not_run_on_into_the_other_blocks_canopy(tmp_path):
    west = hedges(tmp_path, line((-3, -30), (-1, 0)), land=WEST)
    east = hedges(tmp_path, land=EAST, woody=[(shapely.box(0, 12, 3, 30), {"class": "woody_patch"})])
    assert merged(tmp_path, west, east)[1]["hedgerows"].length_m.tolist() == pytest.approx([30], abs=0.1)


def test_a_later_survey_replaces_its_land_and_what_is_still_there_keeps_all_that_was_said(tmp_path):
    across, stays, felled, fence = (line((x, y), (150, y)) for x, y in ((-150, 0), (30, 50), (30, 100), (30, -50)))
    old = hedges(tmp_path, across, stays, felled, fence, woody=[disc(100, -130, 30)])
    sql(old, "ALTER TABLE hedgerows ADD owner TEXT", "UPDATE hedgerows SET owner = 'farm ' || fid")
    sql(old, setting("hedgerows", 1, "verdict = 'tree_line', note = 'ash', survey_condition = 'Good'"))
    sql(old, setting("hedgerows", 3, "verdict = 'rejected'"), setting("woody", 4, "verdict = 'accepted'"))
    planted = line((30, 150), (150, 150))
    shifted = [line((x, y + 1), (150, y + 1)) for x, y in ((30, -50), (30, 50), (0, 0))]
    later = hedges(tmp_path, planted, *shifted, land=EAST, woody=[disc(101, -130, 25)])
    outcome, result = merged(tmp_path, old, later)

    rows = result["hedgerows"].set_index("feature_id")
    assert outcome.replaced_m2 == pytest.approx(200 * 400) and len(rows) == 3
    assert (rows.length_m["hedgerows0"], rows.owner["hedgerows0"]) == (pytest.approx(300, abs=1), "farm 1")
    said = rows.loc["hedgerows1", ["kind", "note", "owner", "survey_condition"]].tolist()
    assert said == ["tree_line", "ash", "farm 2", "Good"] and rows.geometry["hedgerows1"].equals(posed(shifted[1]))
    assert at(result["hedgerows"], 90, 150).feature_id.item() not in {"hedgerows2", "hedgerows3"}
    wood = at(result["woody"], 100, -130).iloc[0]
    assert (wood.feature_id, wood.verdict, wood.area_m2) == ("woody4", "accepted", pytest.approx(disc(0, 0, 25).area))
    assert result["coverage"].groupby("run").area_m2.sum().tolist() == pytest.approx([200 * 400] * 2)
    assert_ids_are_sound(result)


def test_reviewers_edits_are_combined_and_signed_and_their_disputes_left_open(tmp_path):
    first = hedges(tmp_path, *(line((-100, y), (100, y)) for y in range(0, 200, 30)))
    drawn = posed(line((-100, -90), (100, -90)))
    ann = copy_of(
        first,
        "ann",
        "DELETE FROM hedgerows WHERE feature_id IN ('hedgerows0', 'hedgerows5')",
        setting("hedgerows", 1, "verdict = 'accepted', note = 'seen', reviewer = 'Ann Lee'"),
        setting("hedgerows", 2, "kind = 'belt'"),
    )
    bob = copy_of(
        first,
        "bob",
        "ALTER TABLE hedgerows ADD owner TEXT",
        setting("hedgerows", 0, "verdict = 'accepted'"),
        setting("hedgerows", 1, "verdict = 'accepted', note = 'hazel'"),
        setting("hedgerows", 2, shape(line((-100, 60), (0, 60)))),
        setting("hedgerows", 3, shape(line((-100, 90), (0, 90)))),
        setting("hedgerows", 4, "owner = 'Patel', survey_type = 'Native hedgerow'"),
        setting("hedgerows", 6, "verdict = 'rejected'"),
    )
    draw(bob, "hedgerows", [drawn], owner=["Jones"])
    outcome, result = merged(tmp_path, ann, bob)

    rows = result["hedgerows"].set_index("feature_id")
    assert outcome.conflicts == 2 and not {"hedgerows5", "hedgerows6"} & set(rows.index)
    opinions = result["conflicts"].set_index(["feature_id", "reviewer"]).value
    assert opinions["hedgerows0"].to_dict() == {"ann": "rejected", "bob": "accepted"}
    assert opinions["hedgerows2"].to_dict() == {"ann": "reclassified, belt", "bob": "reshaped"}
    open_rows = rows.loc[["hedgerows0", "hedgerows2"]]
    assert open_rows.verdict.isna().all() and set(open_rows.kind) == {"hedge"} and set(open_rows.length) == {200}
    assert rows.loc["hedgerows1", ["note", "reviewer"]].tolist() == ["seen\nhazel", "Ann Lee, bob"]
    assert rows.loc["hedgerows3", ["length_m", "reviewer"]].tolist() == [100, "bob"]
    assert rows.loc["hedgerows4", ["owner", "survey_type"]].tolist() == ["Patel", "Native hedgerow"]
    assert rows[rows.review == "drawn"].owner.tolist() == ["Jones"]
    assert result["reviews"].reviewed_at.notna().all()

    sql(outcome.path, setting("hedgerows", 0, "verdict = 'rejected'"))
    assert hedgemap.audit_apply(outcome.path, fresh(tmp_path)).conflicts == 1


def test_marking_a_garden_hedge_is_a_waiting_edit_like_any_other(tmp_path):
    path = hedges(tmp_path, line((-50, 0), (50, 0)))
    marked = copy_of(path, "marked", setting("hedgerows", 0, "among_buildings = 1"))
    assert hedgemap.merge([path, marked], fresh(tmp_path)).reviews == {"reclassified": 1}
    exported = hedgemap.export(marked, fresh(tmp_path), format="geopackage").paths[0]
    later = hedges(tmp_path, line((-50, 1), (50, 1)))
    carried = hedgemap.audit_apply(exported, fresh(tmp_path), onto=later).path
    assert layers(carried)["hedgerows"].among_buildings.tolist() == [True]


def test_copies_that_were_corrected_apart_are_combined_too(tmp_path):
    first = hedges(tmp_path, *(line((-100, y), (100, y)) for y in (0, 50, 100)))
    ann = copy_of(first, "ann", "UPDATE hedgerows SET verdict = 'rejected' WHERE fid < 3")
    bob = copy_of(first, "bob", "UPDATE hedgerows SET verdict = 'accepted' WHERE fid > 1")
    outcome, result = merged(tmp_path, *(hedgemap.audit_apply(one, fresh(tmp_path)).path for one in (ann, bob)))
    assert sorted(result["hedgerows"].feature_id) == ["hedgerows1", "hedgerows2"] and outcome.runs == 1
    assert result["conflicts"][["feature_id", "value"]].values.tolist() == [
        ["hedgerows1", "accepted"],
        ["hedgerows1", "rejected"],
    ]


def test_sample_answers_are_combined_and_an_estimate_says_what_it_is_of(tmp_path):
    first = hedges(tmp_path, line((-150, 10), (-50, 10)), land=WEST, woody=[disc(-100, 100, 60)])
    hedgemap.audit_sample(first, points=30, squares=8, queue=0)
    answers = "UPDATE sample_points SET answer = 'open' WHERE number"
    ann = copy_of(first, "ann", f"{answers} <= 16", "UPDATE sample_squares SET done = 1 WHERE number <= 5")
    bob = copy_of(first, "bob", f"{answers} > 14", "UPDATE sample_squares SET done = 1 WHERE number >= 4")
    sql(bob, "UPDATE sample_points SET answer = 'woodland' WHERE number = 16")
    middles = layers(first)["sample_squares"].set_index("number").centroid
    short = {n: shapely.LineString([middles[n], (middles[n].x + 10, middles[n].y)]) for n in (4, 5, 6)}
    draw(ann, "sample_lines", [short[4]])
    draw(bob, "sample_lines", short.values())
    outcome, result = merged(tmp_path, ann, bob)

    points = result["sample_points"].set_index("number")
    assert points.reviewer[[1, 15, 30]].tolist() == ["ann", "ann, bob", "bob"]
    assert set(result["conflicts"].layer + result["conflicts"].feature_id) == {"sample_points16", "sample_squares5"}
    assert result["sample_lines"].length.sum() == pytest.approx(20)
    estimates = hedgemap.audit_estimate(outcome.path)
    assert (estimates.points, estimates.squares) == (29, 7) and "merged" not in " ".join(estimates.cautions)

    grown = hedgemap.merge([hedges(tmp_path, land=EAST), outcome.path], fresh(tmp_path))
    again = hedgemap.audit_estimate(grown.path)
    assert again.overall == estimates.overall and "8 ha that were sampled" in again.cautions[0]


def test_an_inventory_of_the_first_release_merges_with_its_edits(tmp_path):
    old = shutil.copy(Path(__file__).with_name("formats") / "0.1.0/inventory.gpkg", tmp_path)
    west, south, east, north = layers(old)["coverage"].total_bounds - np.tile(MIDDLE, 2)
    beside = hedges(tmp_path, land=(east, south, 2 * east - west, north))
    outcome, result = merged(tmp_path, beside, old)
    assert set(result["reviews"].note.dropna()) == {"Une clôture", "Seen"}
    assert hedgemap.audit_estimate(outcome.path).overall == hedgemap.audit_estimate(old).overall
    assert any("least_elongation" in caution for caution in outcome.cautions)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("crs", "'EPSG:2154'", "Lambert-93.*`crs`"),
        ("settings", "json_set(value, '$.shape.woodland_diameter_m', 20)", "woodland_diameter_m is 30 .* 20"),
    ],
)
def test_unlike_inventories_are_refused(tmp_path, key, change, message):
    west, east = hedges(tmp_path, land=WEST), hedges(tmp_path, land=EAST)
    sql(east, f"UPDATE hedgemap_provenance SET value = {change} WHERE key = '{key}'")
    with pytest.raises(HedgemapError, match=message):
        hedgemap.merge([west, east], tmp_path / "out.gpkg")
    assert not (tmp_path / "out.gpkg").exists()


def test_the_command_never_replaces_an_input_or_an_edit(tmp_path):
    west, east, output = (
        hedges(tmp_path, land=WEST),
        hedges(tmp_path, line((9, 0), (99, 0)), land=EAST),
        fresh(tmp_path),
    )
    for more in ([], ["--overwrite"]):
        assert CliRunner().invoke(app, ["merge", str(west), str(east), "-o", str(output), *more]).exit_code == 0
    sql(output, "UPDATE hedgerows SET note = 'mine'")
    for inputs, path, message in (
        ([west, east], output, "reviewer's edits"),
        ([west, east], west, "one of this run's inputs"),
        ([west], fresh(tmp_path), "two inventories or more"),
    ):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.merge(inputs, path, overwrite=True)
