"""Mapping and auditing measure alike, and node hedgerows alike."""

import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import LineString

import hedgemap
from drawing import CORNER, MIDDLE, burn, disc, draw, fresh, layers, posed, reshape, sql, vectorise_shapes, write
from hedgemap import Masks, Survey
from hedgemap.audit import drafts
from hedgemap.classes import LineClass
from hedgemap.geometry.lines.cutting import cut_into_units
from hedgemap.geometry.lines.graph import Graph, straight
from hedgemap.geopackage.originals import keep_originals
from hedgemap.geopackage.schema import LAYERS
from hedgemap.grid import Grid
from hedgemap.land import Land, Source
from hedgemap.mapping.faint_hedges import with_faint_hedges
from hedgemap.measure.topology import abutments, crossings, cut_at, degrees, network_joins

TEE = [[(-100, 0), (100, 0)], [(0, 0), (0, 100)]]
APART = [(-100, -60), (100, -60)]


def hedge(points, at=MIDDLE):
    return posed(LineString(points).buffer(1.5, cap_style="flat"), at=at)


def at(rows, x, y):
    return rows[rows.dwithin(shapely.Point(MIDDLE + np.array([x, y])), 3)]


def apply(path, **more):
    return layers(hedgemap.audit_apply(path, fresh(path.parent), **more).path)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A T of hedges, a hedge with a tree and a gap, a ring and a wood. Heights are coarser than the canopy."""
    folder = tmp_path_factory.mktemp("scene")
    hedges = [*map(hedge, TEE), hedge(APART) - posed(disc(60, -60, 3)), posed(disc(-60, 70, 30) - disc(-60, 70, 27))]
    canopy = [*hedges, posed(disc(70, 70, 25)), posed(disc(-70, -60, 4))]
    woody = write(folder / "woody.tif", *burn(canopy, 0.25))
    height = write(folder / "height.tif", *burn(canopy, 0.5, values=[2, 2, 2, 2, 15, 9]))
    return hedgemap.vectorise(Masks(woody=woody, height=height), folder / "map.gpkg").path, Survey(height=height)


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original[0], tmp_path / "edited.gpkg")


def move_everything(path, metres):
    for layer in ("hedgerows", "woody"):
        rows = geopandas.read_file(path, layer=layer)
        rows.set_geometry(rows.translate(0.6 * metres, 0.8 * metres)).to_file(path, layer=layer)


def assert_measured_alike(before, after, gap_share=0.0):
    """Lengths agree to 5 cm, areas and volumes to 2%, and all else exactly."""
    for layer in ("hedgerows", "woody", "trees"):
        old, new = (
            pd.DataFrame(result[layer]).set_index("feature_id").drop(columns=["geometry", "verdict", "review"])
            for result in (before, after)
        )
        lengths = [name for name in old if name.endswith("_m")]
        # A gap's ends are found between stations, which fall elsewhere on a line that is measured again.
        gaps = [name for name in ("longest_gap_m", "gap_fraction") if name in old]
        pd.testing.assert_frame_equal(old[gaps], new[gaps], rtol=gap_share, atol=0.001)
        old, new, lengths = old.drop(columns=gaps), new.drop(columns=gaps), sorted(set(lengths) - set(gaps))
        pd.testing.assert_frame_equal(old[lengths], new[lengths], rtol=0, atol=0.05)
        pd.testing.assert_frame_equal(old.drop(columns=lengths), new.drop(columns=lengths), rtol=0.02, atol=0.001)
    for layer, fields in (("nodes", ["kind", "degree", "hedgerow_ids"]), ("links", ["network_id", "woody_id"])):
        assert sorted(before[layer][fields].values.tolist()) == sorted(after[layer][fields].values.tolist())
    assert sorted(after["gaps"].length_m) == pytest.approx(sorted(before["gaps"].length_m), gap_share, 0.05)


def test_a_corrected_map_is_measured_as_the_map_was(path, original, monkeypatch):
    monkeypatch.setattr(drafts, "NUDGE_M", 0)
    before = layers(path)
    move_everything(path, 0.01)
    after = apply(path, heights=original[1])
    assert after["nodes"].feature_id.str.startswith("JR").all()
    assert at(after["hedgerows"], -60, 98.5).connections.item() == 0
    assert_measured_alike(before, after, gap_share=0.08)


def test_a_nudge_changes_no_measure_of_a_models_map(mapped, survey, tmp_path):
    path = shutil.copy(mapped.path, tmp_path / "edited.gpkg")
    move_everything(path, 0.01)
    after = apply(path, heights=Survey(dsm=survey.dsm, dtm=survey.dtm))
    assert set(after["hedgerows"].review) == set(after["woody"].review) == {"reshaped"}
    assert_measured_alike(layers(mapped.path), after)


@pytest.mark.parametrize("short_m", [0, 1.5, -1.5])
def test_a_hedgerow_is_split_where_a_drawn_one_ends_on_it(path, short_m):
    sql(path, "ALTER TABLE hedgerows ADD owner TEXT", "UPDATE hedgerows SET owner = 'Home Farm'")
    whole = at(layers(path)["hedgerows"], 0, -60).iloc[0]
    drawn = posed(LineString([(-30, -120), (-30, -60 - short_m)]))
    draw(path, "hedgerows", [drawn])
    result = apply(path)
    west, east, new = (at(result["hedgerows"], *place).iloc[0] for place in ((-50, -60), (0, -60), (-30, -90)))
    assert new.geometry.equals(drawn)
    assert (west.length_m, west.length_m + east.length_m) == pytest.approx((70, whole.length_m), abs=0.3)
    assert east.feature_id == whole.feature_id != west.feature_id
    assert (west.kind, west.tree_count, east.kind, east.tree_count) == ("hedge_with_trees", 1, "hedge", 0)
    assert west.owner == east.owner == "Home Farm" and pd.isna([west.verdict, east.verdict]).all()
    assert result["gaps"].hedgerow_id.tolist() == [east.feature_id]
    assert west.connections == east.connections == new.connections == 2
    assert west.network_id == east.network_id == new.network_id
    assert at(result["nodes"], -30, -60)[["kind", "degree"]].values.tolist() == [["junction", 3]]


def test_a_drawn_hedgerow_shares_a_node_with_each_that_it_crosses(path):
    draw(path, "hedgerows", [posed(LineString([(30, -90), (30, 30)]))])
    result = apply(path)
    drawn = result["hedgerows"].query("review == 'drawn'")
    assert sorted(drawn.length_m) == pytest.approx([30, 30, 60], abs=0.5)
    assert sorted(drawn.connections) == [3, 3, 6]
    assert [at(result["nodes"], 30, y).degree.item() for y in (0, -60)] == [4, 4]


@pytest.mark.parametrize(
    ("rejected", "said"),
    [
        ((50, 0), None),
        ((0, 50), "verdict = 'tree_line'"),
        ((0, 50), "note = 'laid'"),
        ((0, 50), "owner = 'us'"),
    ],
)
def test_arms_that_turn_or_differ_are_not_joined(path, rejected, said):
    gone, west = (at(layers(path)["hedgerows"], *place).feature_id.item() for place in (rejected, (-50, 0)))
    sql(path, "ALTER TABLE hedgerows ADD owner TEXT", f"DELETE FROM hedgerows WHERE feature_id = '{gone}'")
    sql(path, *[f"UPDATE hedgerows SET {said} WHERE feature_id = '{west}'"] * bool(said))
    result = apply(path)
    assert at(result["nodes"], 0, 0)[["kind", "degree"]].values.tolist() == [["junction", 2]]
    assert at(result["hedgerows"], 0, 0).connections.tolist() == [1, 1]


def test_a_hedgerow_that_runs_on_through_a_junction_is_left_whole(path):
    arms = [at(layers(path)["hedgerows"], x, 0).feature_id.item() for x in (-50, 50)]
    sql(path, f"DELETE FROM hedgerows WHERE feature_id = '{arms[1]}'")
    reshape(path, "hedgerows", arms[0], posed(LineString(TEE[0])))
    reshape(path, "hedgerows", at(layers(path)["hedgerows"], 0, 50).feature_id.item(), posed(LineString(TEE[1])))
    keep_originals(path, [LAYERS[name] for name in ("hedgerows", "woody", "trees")])
    nudged = shutil.copy(path, fresh(path.parent))
    move_everything(nudged, 0.01)
    assert len(apply(nudged)["hedgerows"]) == len(layers(path)["hedgerows"])
    stem = at(layers(path)["hedgerows"], 0, 50).feature_id.item()
    reshape(path, "hedgerows", stem, posed(LineString([(0, 0.3), (0, 80)])))
    result = apply(path)
    assert at(result["hedgerows"], 50, 0).length.item() == pytest.approx(200)
    assert at(result["nodes"], 0, 0)[["kind", "degree"]].values.tolist() == [["junction", 3]]


def test_a_cut_in_a_straight_hedgerow_stays(path):
    whole = at(layers(path)["hedgerows"], 0, -60).feature_id.item()
    reshape(path, "hedgerows", whole, posed(LineString([(-100, -60), (0, -60)])))
    draw(path, "hedgerows", [posed(LineString([(0, -60), (100, -60)]))])
    first = hedgemap.audit_apply(path, fresh(path.parent)).path
    reshape(first, "hedgerows", whole, posed(LineString([(-90, -60), (0, -60)])))
    result = apply(first)
    assert at(result["hedgerows"], 0, -60).connections.tolist() == [1, 1]
    assert at(result["nodes"], 0, -60)[["kind", "degree"]].values.tolist() == [["junction", 2]]


@pytest.mark.parametrize(("opening_m", "networks"), [(19, 1), (21, 2)])
def test_a_drawn_hedgerow_connects_across_an_opening(path, opening_m, networks):
    draw(path, "hedgerows", [posed(LineString([(0, -60 - opening_m), (0, -120)]))])
    hedgerows = apply(path)["hedgerows"]
    pair = pd.concat([at(hedgerows, 0, -60), at(hedgerows, 0, -100)])
    assert pair.network_id.nunique() == networks and pair.connections.tolist() == [0, 0]


@pytest.mark.parametrize("at_place", [MIDDLE, CORNER + np.array([100, -8]), CORNER + np.array([0, -8])], ids=str)
def test_mapped_hedgerows_connect_across_an_opening_without_gaining_length(tmp_path, at_place):
    lines = [[(-60, 0), (60, 0)], [(-3, 16), (5, 80)], [(0, -26), (0, -90)]]
    hedgerows = vectorise_shapes(tmp_path, [hedge(line, at_place) for line in lines], 0.5)["hedgerows"]
    south, middle, north = hedgerows.network_id.iloc[np.argsort(hedgerows.centroid.y.to_numpy())]
    assert south != middle == north
    assert sorted(hedgerows.length_m) == pytest.approx([64, 64.5, 120], abs=2)


def test_paths_that_cross_or_touch_are_cut_to_share_a_node():
    paths = [straight(-20 + 0.2j, 20 + 0.2j), straight(0.1 - 20j, 0.1 + 20j), straight(10 + 0.2j, 10 + 15j)]
    lines = [path.places for path in paths]
    assert [len(own) for own in cut_at(paths, crossings(lines))] == [2, 2, 1]
    pieces = cut_at(paths, crossings(lines) + abutments(lines))
    assert [len(own) for own in pieces] == [3, 2, 1]
    assert [sum(piece.length_m for piece in own) for own in pieces] == pytest.approx([40, 40, 14.8])
    degree, is_junction = degrees([piece.places for own in pieces for piece in own])
    assert sorted(degree[is_junction]) == [3, 3, 3, 4, 4, 4, 4]


def test_two_hedgerows_make_a_junction_but_a_ring_does_not():
    lines = [np.array([0, 30 + 0j]), np.array([0, 30j]), np.array([100, 130, 130j, 100])]
    degree, is_junction = degrees(lines)
    assert degree.tolist() == [2, 1, 2, 1, 2, 2]
    assert is_junction.tolist() == [True, False, True, False, False, False]


def test_only_a_free_end_connects_across_an_opening():
    corner = [np.array([0, -50 + 50j]), np.array([0, 50 + 50j])]
    passing = np.array([-80 - 10j, 80 - 10j])
    assert 2 not in network_joins([*corner, passing], 20).second
    assert network_joins([corner[0], passing], 20).second.tolist() == [1]


def test_a_hedge_too_thin_for_an_outline_gains_no_gaps_by_being_split(path):
    whole = at(layers(path)["hedgerows"], 0, -60).iloc[0]
    sql(path, f"DELETE FROM woody WHERE feature_id = '{at(layers(path)['woody'], 0, -60).feature_id.item()}'")
    keep_originals(path, [LAYERS[name] for name in ("hedgerows", "woody", "trees")])
    draw(path, "hedgerows", [posed(LineString([(-30, -120), (-30, -60)]))])
    result = apply(path)
    assert at(result["hedgerows"], -50, -60).gap_fraction.item() == 0
    assert result["gaps"].length_m.tolist() == pytest.approx([whole.longest_gap_m], abs=1)


def test_a_sure_line_brings_out_faint_canopy_only_in_a_picture_and_leaves_a_gateway_open():
    woody = np.zeros((40, 120), np.uint8)
    woody[[*range(18, 22), 30, 31]] = 40
    woody[:, 30:40] = 1
    woody[19:21, :10] = 250
    sources = np.full(woody.shape, Source.imagery, np.uint8)
    sources[:, 80:] |= Source.heights.value
    lines = np.zeros((len(LineClass), 20, 60), np.uint8)
    lines[LineClass.hedgerow, 8:12] = 250
    land = with_faint_hedges(Land(Grid("EPSG:27700", 0.5, 0, 0, 120, 40), sources, woody, lines=lines))
    expected = np.zeros(woody.shape, bool)
    expected[18:22, :30] = expected[18:22, 40:80] = True
    # Beside a plain hedge, what is faint is only its blurred edge.
    expected[18:22, :14] = woody[18:22, :14] > 127
    assert np.array_equal(land.woody > 127, expected)


def test_a_line_that_ends_on_the_corner_of_another_is_cut_with_it():
    graph = Graph()
    graph.add(straight(-60, 0) + straight(0, 60j))
    graph.add(straight(0, 40 - 40j))
    cut_into_units(graph, Graph(), [], 20)
    assert [graph.degree(node) for node in graph.nodes(2)] == [3]
    assert sorted(path.length_m for path in graph.paths) == pytest.approx([56.6, 60, 60], abs=0.1)
