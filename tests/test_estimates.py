"""`audit sample` and `audit estimate`."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import hedgemap
from drawing import draw, layers, sql
from hedgemap import HedgemapError, Masks, Options
from hedgemap.audit.estimators import estimate_areas, estimate_length


def test_the_worked_example_of_olofsson_et_al_2014():
    counts = pd.DataFrame([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    table, overall = estimate_areas(counts, pd.Series([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09)
    assert table.area.round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert table.area_margin.round().tolist() == [6_158, 3_756, 15_510, 16_282]
    assert round(overall.value, 4) == 0.9465
    assert table.users.round(3).tolist() == [0.880, 0.733, 0.927, 0.963]
    assert table.producers.round(3).tolist() == [0.749, 0.847, 0.935, 0.962]
    assert table.users_margin.round(2).tolist() == [0.07, 0.10, 0.04, 0.02]


def test_a_sample_with_no_errors_does_not_prove_a_perfect_map():
    table, _ = estimate_areas(pd.DataFrame([[50, 0], [0, 200]]), pd.Series([1, 99]))
    rare = table.loc[0]
    assert rare.users_high == rare.producers_high == 1
    assert rare.users_low == pytest.approx(0.951, abs=0.001)
    assert rare.producers_low == pytest.approx(1 / rare.area_high, abs=0.001) and rare.area_high > 2


def test_intervals_cover_the_truth_in_500_simulated_audits():
    benchmark = runpy.run_path(Path(__file__).parents[1] / "workflows/benchmarks/interval_coverage.py")
    shares = benchmark["coverage"](*benchmark["made_up"]())
    assert 0.93 <= shares.pop("hedgerow length") <= 0.97
    assert 0.93 <= shares.mean() <= 0.97


def test_intervals_allow_for_a_rare_class_missed_where_the_sample_did_not_look():
    coverage = runpy.run_path(Path(__file__).parents[1] / "workflows/benchmarks/interval_coverage.py")["coverage"]
    mapped = np.repeat([0, 1], [200, 19_800])
    true, lengths_m = np.repeat([0, 1], [250, 19_750]), np.arange(400.0)
    assert coverage(mapped, true, lengths_m, lengths_m)[0] > 0.93


def answer_truthfully(path, land):
    points = layers(path)["sample_points"]
    answers = points.sjoin(land.truth["woody"], how="left").drop_duplicates("number")["class"].fillna("open")
    sql(
        path,
        *(
            f"UPDATE sample_points SET answer = '{a}' WHERE number = {n}"
            for n, a in zip(points.number, answers, strict=True)
        ),
    )
    sql(path, "UPDATE sample_squares SET done = 1")
    draw(path, "sample_lines", land.truth["hedgerows"].geometry)


def test_an_audit_finds_what_the_map_missed(farm, inventory):
    land = farm[0]
    sql(inventory, "DELETE FROM hedgerows WHERE fid % 3 = 0", "DELETE FROM woody WHERE class = 'woodland'")
    assert hedgemap.audit_sample(inventory, points=1500).squares == 36
    answer_truthfully(inventory, land)
    result, true_m = hedgemap.audit_estimate(inventory), land.truth["hedgerows"].length.sum()
    assert result.mapped_hedgerow_m < 0.8 * true_m
    assert (result.hedgerow_m.value, result.hedgerow_m.margin) == pytest.approx((true_m, 0))
    woods, true_ha = result.classes.loc["woodland"], land.truth["woody"].query("`class` == 'woodland'").area.sum() / 1e4
    assert woods.mapped == woods.producers == 0 < woods.area_low < true_ha < woods.area_high
    assert result.classes.area.sum() == pytest.approx(25)
    assert not any("unfinished" in caution for caution in result.cautions)


def test_the_sample_is_seeded_and_the_queue_is_worst_first(inventory, tmp_path):
    first, second, other = (
        layers(hedgemap.audit_sample(inventory, tmp_path / f"{n}.gpkg", points=30, squares=8, seed=seed).path)
        for n, seed in enumerate((1, 1, 2))
    )
    for name in ("sample_points", "sample_squares"):
        assert first[name].geometry.equals(second[name].geometry) and not first[name].geometry.equals(
            other[name].geometry
        )
    assert list(first["sample_points"].columns) == ["number", "answer", "note", "reviewer", "reviewed_at", "geometry"]
    assert len(first["queue"]) > 5 and first["queue"].sort_values("rank").doubt.is_monotonic_decreasing


def test_garden_hedges_are_in_neither_the_queue_nor_the_mapped_length(inventory):
    sql(inventory, "UPDATE hedgerows SET among_buildings = fid % 2")
    hedgemap.audit_sample(inventory, points=0)
    result = layers(inventory)
    queued = result["hedgerows"].merge(result["queue"][["feature_id"]])
    assert len(queued) and not queued.among_buildings.any()
    sql(inventory, "UPDATE sample_squares SET done = 1")
    mapped_m = hedgemap.audit_estimate(inventory).mapped_hedgerow_m
    assert mapped_m == pytest.approx(hedgemap.summarise(inventory).hedgerow_m.item())


def test_an_unfinished_small_or_tampered_sample_is_said_to_be_so(farm, inventory):
    with pytest.raises(HedgemapError, match="has no sample"):
        hedgemap.audit_estimate(inventory)
    hedgemap.audit_sample(inventory, points=40, squares=12)
    with pytest.raises(HedgemapError, match="unfinished: 0 of 40 points"):
        hedgemap.audit_estimate(inventory)
    with pytest.raises(HedgemapError, match="already has a sample"):
        hedgemap.audit_sample(inventory)
    answer_truthfully(inventory, farm[0])
    sql(
        inventory,
        "DELETE FROM sample_points WHERE number = 1",
        "UPDATE sample_points SET answer = upper(answer) || ' '",
    )
    cautions = " ".join(hedgemap.audit_estimate(inventory).cautions)
    assert "unfinished: 39 of 40 points" in cautions and "too small" in cautions
    with pytest.raises(HedgemapError, match="reviewer's answers"):
        hedgemap.audit_sample(inventory, overwrite=True)
    with pytest.raises(HedgemapError, match="audit apply"):
        hedgemap.vectorise(Masks(woody=farm[1].woody), inventory, Options(overwrite=True))
    for statement, message in (
        ("UPDATE sample_points SET answer = 'wod' WHERE number = 5", "point 5 has the answer 'wod'"),
        (
            "UPDATE sample_points SET geom = (SELECT geom FROM sample_points WHERE number = 2) WHERE number = 3",
            "3 .* was moved",
        ),
        ("ALTER TABLE sample_points RENAME answer TO reply", "no column answer"),
    ):
        sql(inventory, statement)
        with pytest.raises(HedgemapError, match=message):
            hedgemap.audit_estimate(inventory)


def test_strata_are_what_the_map_shows_from_above(mapped, tmp_path):
    path = hedgemap.audit_sample(mapped.path, tmp_path / "copy.gpkg", points=200, squares=0).path
    result = layers(path)
    points = result["sample_points"].set_index("number")
    for rows in (result["ground"], result["buildings"].assign(**{"class": "building"}), result["woody"]):
        point, row = shapely.STRtree(rows.geometry).query(points.geometry, "within")
        points.loc[points.index[point], "answer"] = rows["class"].to_numpy()[row]
    sql(path, *(f"UPDATE sample_points SET answer = '{a}' WHERE number = {n}" for n, a in points.answer.items()))
    estimates = hedgemap.audit_estimate(path)
    assert estimates.overall.value == pytest.approx(1) and estimates.hedgerow_m is None
    assert estimates.classes.area["building"] == pytest.approx(result["buildings"].area.sum() / 1e4)


def test_an_estimated_length_is_never_negative():
    estimate = estimate_length(500, pd.Series([-200.0, -150.0], ["hedged"] * 2), {"hedged": 10})
    assert estimate.value == 0 and estimate.margin > 0
