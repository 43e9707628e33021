"""`audit apply`, and the safety of a reviewer's edits."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import LineString, affinity

import hedgemap
from drawing import MIDDLE, burn, disc, draw, fresh, layers, posed, rectangle, reshape, sql, write
from hedgemap import HedgemapError, Masks, Options, Survey
from hedgemap.audit.reviews import read_edits
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import LAYERS, REVIEWED

ARMS = [((0, 0), (100, 0)), ((0, 0), (-100, 0)), ((0, 0), (0, 100)), ((-100, -60), (100, -60))]
MISSED = posed(LineString([(-80, 60), (-20, 60)]))
BOUNDS = (*(MIDDLE - 130), *(MIDDLE + 130))


def scene(folder, arms=ARMS, shift=0):
    """A T of hedges, a hedge apart, a wood and a tree; and in the heights alone, a hedge with a gap."""
    canopy = [posed(LineString(arm).buffer(1.5, cap_style="flat")) for arm in arms] + [
        posed(disc(60, 70, 25)),
        posed(disc(-60, -100, 6)),
    ]
    canopy = [affinity.translate(shape, shift, shift) for shape in canopy]
    unmapped = MISSED.buffer(1, cap_style="flat") - posed(disc(-50, 60, 4))
    woody = write(fresh(folder, ".tif"), *burn(canopy, 0.5, bounds=BOUNDS))
    height = write(
        fresh(folder, ".tif"), *burn([*canopy, unmapped], 0.5, values=[2] * len(arms) + [15, 9, 3], bounds=BOUNDS)
    )
    return hedgemap.vectorise(
        Masks(
            woody=woody,
            wall=write(fresh(folder, ".tif"), *burn([posed(disc(0, -120, 0.6))], 0.5, bounds=BOUNDS)),
            height=height,
        ),
        fresh(folder),
    ).path, height


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original[0], tmp_path / "edited.gpkg")


def at(rows, x, y):
    return rows[rows.dwithin(shapely.Point(MIDDLE + np.array([x, y])), 3)]


def judge(path, layer, x, y, verdict, note=""):
    name = at(layers(path)[layer], x, y).feature_id.item()
    sql(
        path,
        f"UPDATE {layer} SET verdict = '{verdict}', note = nullif('{note}', '') WHERE feature_id = '{name}'",
    )


def keep_originals_as_first_release(path):
    """A plain row for each feature, without `among_buildings`."""
    columns = "layer TEXT, feature_id TEXT, part INTEGER, class TEXT, verdict TEXT, note TEXT, geom BLOB"
    sql(path, "DROP TABLE hedgemap_originals", f"CREATE TABLE hedgemap_originals ({columns})")
    for name in set(REVIEWED) & set(layers(path)):
        kept = (
            f"{'part' if 'part' in LAYERS[name].names else 1}, {LAYERS[name].styled_by or 'NULL'}, verdict, note, geom"
        )
        sql(path, f"INSERT INTO hedgemap_originals SELECT '{name}', feature_id, {kept} FROM {name}")


def apply(path, **more):
    return layers(hedgemap.audit_apply(path, fresh(path.parent), **more).path)


def test_a_rejection_mends_the_network_around_it(path, original):
    judge(path, "hedgerows", 0, 50, " Rejected", "a fence")
    judge(path, "hedgerows", 0, -60, "tree line")
    result, totals = apply(path), hedgemap.summarise(path).iloc[0]
    assert (totals.hedge_m, totals.tree_line_m) == pytest.approx((200, 200), abs=2)
    assert hedgemap.change(original[0], path, fresh(path.parent)).length_m["unchanged"] == pytest.approx(500, abs=3)
    hedgerows, nodes = result["hedgerows"], result["nodes"]
    assert len(hedgerows) == 2 and at(hedgerows, 0, 50).empty
    joined = at(hedgerows, 0, 0).iloc[0]
    assert (joined.length_m, joined.height_m, joined.width_m) == pytest.approx((200, 2, 3), abs=0.3)
    assert joined.connections == 0 and pd.isna(joined.verdict)
    assert at(nodes, 0, 0).empty and at(nodes, 0, 100).empty
    assert set(" ".join(nodes.hedgerow_ids).split()) == set(hedgerows.feature_id)
    assert at(hedgerows, 0, -60)[["kind", "review"]].values.tolist() == [["tree_line", "reclassified"]]
    assert at(hedgerows, 0, -60).carbon_low_t.isna().all()
    assert result["reviews"].set_index("review").note["rejected"] == "a fence"


def test_what_is_drawn_or_reshaped_is_measured(path, original):
    draw(path, "hedgerows", [MISSED, posed(LineString([(50, 0), (50, -60)]))])
    reshape(
        path, "hedgerows", at(layers(path)["hedgerows"], 0, 50).feature_id.item(), posed(LineString([(0, 0), (0, 40)]))
    )
    sql(path, "ALTER TABLE hedgerows ADD owner TEXT", "UPDATE hedgerows SET owner = 'Home Farm'")
    plain, measured = apply(path), apply(path, heights=Survey(height=original[1]))
    short = at(plain["hedgerows"], 0, 20).iloc[0]
    assert (short.length_m, short.height_m, short.width_m) == pytest.approx((40, 2, 3), abs=0.2)
    assert at(plain["hedgerows"], -30, 60)[["height_m", "width_m", "gap_fraction"]].isna().all(axis=None)
    drawn = at(measured["hedgerows"], -30, 60).iloc[0]
    assert (drawn.length_m, drawn.height_m, drawn.width_m, drawn.longest_gap_m) == pytest.approx((60, 3, 2, 8), abs=0.6)
    assert measured["gaps"].hedgerow_id.tolist() == [drawn.feature_id]
    hedgerows = plain["hedgerows"]
    assert hedgerows.feature_id.is_unique and (hedgerows.owner == "Home Farm").all()
    assert hedgerows.network_id.nunique() == 2
    assert at(hedgerows, 50, -30).connections.item() == 4


def test_drawn_canopy_is_classed_and_never_counted_twice(path):
    draw(path, "woody", [posed(rectangle(60, 40), at=MIDDLE + np.array([-50, -60]))])
    judge(path, "hedgerows", 0, 50, "wall")
    result = apply(path)
    woody = result["woody"]
    assert at(woody, -50, -60)[["class", "area_m2", "review"]].values.tolist() == [["woodland", 2400, "drawn"]]
    assert woody.area_m2.sum() == pytest.approx(woody.union_all().area)
    assert woody.compactness.tolist() == pytest.approx((4 * np.pi * woody.area / woody.length**2).tolist())
    assert at(result["walls"], 0, 50).under_canopy_fraction.item() == pytest.approx(1, abs=0.02)
    assert at(woody, -50, -60).feature_id.item() in set(result["links"].woody_id)


def test_corrected_ground_has_no_gaps_or_overlaps(mapped, tmp_path):
    path = shutil.copy(mapped.path, tmp_path / "edited.gpkg")
    largest = layers(path)["ground"].nlargest(3, "area_m2").feature_id.tolist()
    pond = shapely.Point(400_900, 200_240).buffer(30)
    sql(
        path,
        f"DELETE FROM ground WHERE feature_id = '{largest[0]}'",
        f"UPDATE ground SET verdict = 'bare' WHERE feature_id = '{largest[1]}'",
    )
    draw(path, "ground", [pond], verdict=["water"])
    for ground in (apply(path)["ground"], apply(path, onto=mapped.path)["ground"]):
        assert ground.area_m2.sum() == pytest.approx(300**2) == ground.union_all().area
        assert ground[ground.contains(pond.centroid)]["class"].tolist() == ["water"]
        assert ground.set_index("feature_id")["class"][largest[1]] == "bare"
        assert "unknown" in set(ground["class"])


def test_edits_carry_over_to_a_shifted_run_that_is_noded_otherwise(path, tmp_path):
    judge(path, "hedgerows", 50, 0, "rejected")
    judge(path, "hedgerows", 0, 50, "accepted")
    judge(path, "woody", 60, 70, "accepted", "ancient")
    first = hedgemap.audit_apply(path, tmp_path / "first.gpkg").path
    sql(first, "DELETE FROM woody WHERE class = 'woody_patch'")
    judge(first, "hedgerows", 0, -60, "belt")
    draw(first, "hedgerows", [MISSED])
    later, _ = scene(tmp_path, [*ARMS[:2], ARMS[3]], shift=1)
    applied = hedgemap.audit_apply(first, tmp_path / "second.gpkg", onto=later)
    assert applied.unmatched == 1
    hedgerows, woody = (layers(applied.path)[name] for name in ("hedgerows", "woody"))
    assert sorted(hedgerows.length_m) == pytest.approx([60, 100, 200], abs=3)
    assert at(hedgerows, 50, 0).empty and at(hedgerows, -50, 0).verdict.isna().all()
    assert at(hedgerows, 0, -60).kind.item() == "belt"
    assert at(woody, 60, 70).note.item() == "ancient" and at(woody, -60, -100).empty


def test_a_retyped_class_counts_and_trees_go_with_their_canopy(inventory):
    before = layers(inventory)
    lone, owned = (before["trees"].query(f"kind == '{kind}'").iloc[0] for kind in ("lone_tree", "hedgerow_tree"))
    crown = before["woody"][before["woody"].contains(lone.geometry)].feature_id.item()
    sql(
        inventory,
        f"UPDATE woody SET verdict = 'rejected' WHERE feature_id = '{crown}'",
        f"DELETE FROM trees WHERE feature_id = '{owned.feature_id}'",
        "UPDATE woody SET class = 'Woody patch' WHERE class = 'woodland'",
    )
    after = apply(inventory)
    assert set(before["trees"].feature_id) - set(after["trees"].feature_id) == {lone.feature_id, owned.feature_id}
    assert after["hedgerows"].tree_count.sum() == before["hedgerows"].tree_count.sum() - 1
    assert after["woody"].query("review == 'reclassified'")["class"].tolist() == ["woody_patch"]


def test_totals_follow_edits_that_have_no_verdict(path):
    draw(path, "woody", [posed(disc(-60, -30, 20))])
    sql(path, "UPDATE hedgerows SET kind = 'tree_line' WHERE fid = 1")
    totals = hedgemap.summarise(path).drop(columns="geometry")
    assert totals.woodland_ha.item() == pytest.approx(np.pi * (25**2 + 20**2) / 1e4, rel=0.02)
    assert totals.tree_line_m.item() > 0
    assert totals.equals(
        hedgemap.summarise(hedgemap.audit_apply(path, fresh(path.parent)).path).drop(columns="geometry")
    )


def test_edits_that_are_still_in_the_journal_are_applied(path):
    with closing(sqlite3.connect(path)) as still_open:
        still_open.execute("PRAGMA journal_mode = WAL")
        still_open.execute("SELECT * FROM woody").fetchall()
        sql(path, "ALTER TABLE woody ADD owner TEXT", "UPDATE woody SET owner = 'us', verdict = 'accepted'")
        assert path.with_suffix(".gpkg-wal").stat().st_size
        assert set(apply(path)["woody"].owner) == {"us"}


def test_a_verdict_in_the_queue_counts_for_its_feature(inventory):
    hedgemap.audit_sample(inventory, points=0, squares=0)
    worst = layers(inventory)["queue"].query("layer == 'hedgerows'").feature_id.iloc[0]
    sql(inventory, f"UPDATE queue SET verdict = 'rejected' WHERE feature_id = '{worst}'")
    result = apply(inventory)
    assert not any(
        worst in set(result[layer][field])
        for layer, field in (
            ("hedgerows", "feature_id"),
            ("queue", "feature_id"),
            ("gaps", "hedgerow_id"),
            ("trees", "hedgerow_id"),
        )
    )
    sql(inventory, f"UPDATE hedgerows SET verdict = 'accepted' WHERE feature_id = '{worst}'")
    with pytest.raises(HedgemapError, match="queue differs"):
        apply(inventory)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE woody SET note = 'x' WHERE fid = 1",
        "DELETE FROM nodes WHERE fid = 1",
        "ALTER TABLE trees ADD species TEXT",
        "CREATE TABLE my_notes (text)",
    ],
)
def test_no_command_overwrites_an_edited_file(path, original, edit):
    sql(path, edit)
    kept, overwriting = path.read_bytes(), Options(overwrite=True)
    for command in (
        lambda: hedgemap.vectorise(Masks(woody=original[1]), path, overwriting),
        lambda: hedgemap.summarise(original[0], path, overwrite=True),
        lambda: hedgemap.change(original[0], original[0], path, overwriting),
        lambda: hedgemap.audit_sample(original[0], path, overwrite=True),
        lambda: hedgemap.audit_apply(original[0], path, overwriting),
    ):
        with pytest.raises(HedgemapError, match="audit apply"):
            command()
    assert path.read_bytes() == kept


def test_a_corrected_file_is_replaced_only_by_applying_its_source_again(path, original, tmp_path):
    judge(path, "hedgerows", 0, 50, "rejected")
    for _ in range(2):
        corrected = hedgemap.audit_apply(path, tmp_path / "corrected.gpkg", Options(overwrite=True)).path
    with pytest.raises(HedgemapError, match="audit apply"):
        hedgemap.vectorise(Masks(woody=original[1]), corrected, Options(overwrite=True))
    with pytest.raises(HedgemapError, match="no edits to apply"):
        apply(corrected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("UPDATE hedgerows SET verdict = 'okay' WHERE fid = 1", "has the verdict 'okay'"),
        ("UPDATE woody SET verdict = 'building' WHERE fid = 1", "no buildings layer"),
        ("ALTER TABLE hedgerows RENAME verdict TO decision", "hedgerows has no column verdict"),
        ("ALTER TABLE woody DROP area_m2", "woody has no column area_m2"),
        ("UPDATE hedgemap_provenance SET value = value + 1 WHERE key = 'schema_version'", "later hedgemap"),
        ("DROP TABLE hedgemap_originals", "exporting a GeoPackage"),
        ("DELETE FROM hedgemap_provenance", "not a hedgemap inventory"),
    ],
)
def test_a_changed_file_gets_a_message_that_names_the_cause(path, edit, message):
    sql(path, edit)
    with pytest.raises(HedgemapError, match=message):
        apply(path)


@pytest.mark.parametrize("from_first_release", [False, True])
def test_a_garden_hedge_that_a_reviewer_marks_stays_marked(path, tmp_path, from_first_release):
    if from_first_release:
        keep_originals_as_first_release(path)
    east = at(layers(path)["hedgerows"], 50, 0).feature_id.item()
    sql(path, f"UPDATE hedgerows SET among_buildings = 1 WHERE feature_id = '{east}'")
    first = hedgemap.audit_apply(path, tmp_path / "first.gpkg")
    assert first.reviews == {"reclassified": 1}
    reshape(first.path, "hedgerows", east, posed(LineString([(0, 0), (80, 0)])))
    second = hedgemap.audit_apply(first.path, tmp_path / "second.gpkg").path
    later, _ = scene(tmp_path, [*ARMS[:2], ARMS[3]], shift=1)
    carried = [hedgemap.audit_apply(one, fresh(tmp_path), onto=later).path for one in (path, second)]
    in_gardens_m = [hedgemap.summarise(one).among_buildings_m.item() for one in (path, second, *carried)]
    assert in_gardens_m == pytest.approx([100, 80, 100, 80], abs=3)


def test_a_garden_hedge_that_a_reviewer_clears_in_an_old_inventory_is_found(mapped, tmp_path):
    """Release 0.1.0 kept no copy of the field, and marked what lay beside roofs."""
    path = shutil.copy(mapped.path, tmp_path / "old.gpkg")
    yard = shapely.Point(400_900, 200_240)
    lines = [affinity.translate(LineString([(-15, y), (15, y)]), yard.x, yard.y) for y in (14, -14)]
    sql(path, "DELETE FROM hedgerows", "DELETE FROM buildings")
    draw(path, "buildings", [yard.buffer(10)], feature_id=["B"], part=[1])
    draw(path, "hedgerows", lines, feature_id=["kept", "cleared"], kind=["hedge"] * 2, among_buildings=[True, False])
    keep_originals_as_first_release(path)
    assert [(edit.feature_id, edit.among_buildings) for edit in read_edits(Inventory(path))] == [("cleared", False)]


def test_a_field_survey_carries_over_to_a_later_run(path, tmp_path):
    name = at(layers(path)["hedgerows"], 0, -60).feature_id.item()
    surveyed = "survey_type = 'Native hedgerow', survey_condition = 'Poor'"
    sql(path, f"UPDATE hedgerows SET {surveyed} WHERE feature_id = '{name}'")
    judge(path, "hedgerows", 0, -60, "accepted", "walked")
    later, _ = scene(tmp_path, shift=1)
    for source in (path, hedgemap.audit_apply(path, tmp_path / "first.gpkg").path):
        rows = apply(source, onto=later)["hedgerows"].dropna(subset="survey_type")
        said = at(rows, 0, -60)[["survey_type", "survey_condition", "verdict", "note"]]
        assert len(rows) == 1 and said.values.tolist() == [["Native hedgerow", "Poor", "accepted", "walked"]]


def test_a_rejection_carried_onto_an_acceptance_is_a_conflict_until_it_is_settled(path, original, tmp_path):
    other = shutil.copy(original[0], tmp_path / "other.gpkg")
    judge(path, "hedgerows", 0, -60, "rejected")
    judge(path, "woody", -60, -100, "rejected")
    judge(other, "hedgerows", 0, -60, "accepted")
    both = hedgemap.audit_apply(path, fresh(tmp_path), onto=hedgemap.audit_apply(other, fresh(tmp_path)).path)
    result = layers(both.path)
    assert both.conflicts == 1 and sorted(result["conflicts"].value) == ["accepted", "rejected"]
    assert len(at(result["hedgerows"], 0, -60)) == 1 and at(result["woody"], -60, -100).empty
    judge(both.path, "hedgerows", 0, -60, "belt")
    assert hedgemap.audit_apply(both.path, fresh(tmp_path)).conflicts == 0
