"""Inventories open ready for work in real QGIS, and what is done there comes back."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine

import hedgemap
from drawing import burn, layers, posed, read, rectangle, sql, write
from hedgemap import HedgemapError, Options, Survey
from hedgemap.geopackage.backdrop import describe_backdrop
from hedgemap.geopackage.schema import LAYERS, REVIEWED
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.delivery import open_survey
from inventories import inventory_of, line

QGIS_PYTHON = "/usr/bin/python3"


def need(module, package):
    if not Path(QGIS_PYTHON).exists() or subprocess.run([QGIS_PYTHON, "-c", f"import {module}"]).returncode:
        pytest.skip(f"{module} is not installed; on Debian, install {package}")


@contextmanager
def in_qgis(path, project="inventory", edits=()):
    """What QGIS saw, and its picture. It has the file open until the block ends."""
    need("qgis", "python3-qgis")
    environment = {"QT_QPA_PLATFORM": "offscreen", "PROJ_NETWORK": "OFF", "HOME": str(path.parent), "PATH": os.defpath}
    picture = path.with_name(f"{project}.png")
    command = [QGIS_PYTHON, Path(__file__).with_name("qgis_session.py"), path, picture, project, json.dumps(edits)]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qgis:
        yield json.loads(qgis.stdout.readline()), cv2.imread(str(picture))[..., ::-1]


@pytest.fixture
def moved(mapped, tmp_path):
    """The inventory and its survey, somewhere other than where they were made."""
    shutil.copytree(mapped.path.parents[1], tmp_path / "else where", ignore=shutil.ignore_patterns("rasters"))
    return tmp_path / "else where/maps/out.gpkg"


def test_the_project_opens_styled_over_the_imagery_and_locks_the_file(survey, moved):
    with in_qgis(moved) as (seen, picture), pytest.raises(HedgemapError, match="open in another program"):
        hedgemap.map(survey, moved, Options(overwrite=True))
    assert seen["crs"] == "EPSG:27700"
    assert all(seen["valid"].values()) and "simulated_rgb.tif" in seen["valid"]
    assert seen["alone"] == seen["in_project"]
    for name, layer in LAYERS.items():
        shown = seen["in_project"][name]
        assert shown["colours"][: len(layer.colours)] == list(layer.colours.values())
        assert shown["aliases"].items() >= {field.name: field.label for field in layer.fields}.items()
        garden = ["among_buildings"] * (name == "hedgerows")
        surveyed = ["survey_type", "survey_condition"] * (name == "hedgerows")
        assert shown["editable"] == garden + ["verdict", "note"] * (name in REVIEWED) + surveyed
        assert shown["read_only"] == (name not in REVIEWED)
    assert seen["in_project"]["hedgerows"]["form"][:2] == ["verdict", "note"]
    assert {"accepted", "rejected", "tree_line", "wall"} < set(seen["in_project"]["hedgerows"]["choices"]["verdict"])
    image = cv2.resize(np.dstack(read(survey.imagery)[0]), (1000, 1000), interpolation=cv2.INTER_AREA)
    assert 0.4 < np.mean(np.abs(picture.astype(int) - image).max(axis=2) < 12) < 0.97
    # Looking is not editing.
    hedgemap.map(Survey(dsm=survey.dsm, dtm=survey.dtm), moved, Options(overwrite=True))


def test_palette_deep_and_linear_imagery_look_as_the_model_sees_them(survey, tmp_path):
    """Four tiles of one picture, each stored in its own way."""
    colours, transform = read(survey.imagery)
    colours, half = colours[:, :400, :400] // 51 * 51, 200
    tiles = {
        (0, 0): np.tensordot([36, 6, 1], colours // 51, 1).astype("u1"),
        (0, half): (colours / 255 * 4095).astype("u2"),
        (half, 0): (colours / 255 * 65535).astype("u2"),
        (half, half): ((colours / 255) ** 2.2).astype("f4"),
    }
    for (top, left), values in tiles.items():
        part, place = values[..., top : top + half, left : left + half], transform @ Affine.translation(left, top)
        write(tmp_path / f"in/{top}_{left}.tif", part, place)
    with rasterio.open(tmp_path / "in/0_0.tif", "r+") as paletted:
        paletted.write_colormap(1, dict(enumerate(product(range(0, 256, 51), repeat=3))))
    delivery = open_survey(Survey(imagery=tmp_path / "in"), Options(), Catalogue(None, False))
    path, backdrop = tmp_path / "a.gpkg", describe_backdrop(delivery, tmp_path / "a.gpkg")
    land = pd.DataFrame({"geometry": [shapely.union_all(delivery.extent).envelope]})
    facts, coverage = signature("map") | {"backdrop": backdrop}, LAYERS["coverage"]
    write_geopackage(path, delivery.crs, [coverage], lambda layer: [to_arrow(land, layer)], facts)
    with in_qgis(path) as (_, picture):
        quarters = cv2.resize(picture, (2, 2), interpolation=cv2.INTER_AREA)
    expected = cv2.resize(np.dstack(colours), (2, 2), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(quarters, expected, atol=6)


def test_gaps_differ_from_every_hedgerow_without_colour(tmp_path):
    kinds = list(LAYERS["hedgerows"].colours)
    hedgerows = [(line((-550, 100 * row), (550, 100 * row)), {"kind": kind}) for row, kind in enumerate(kinds)]
    path = inventory_of(tmp_path, hedgerows=hedgerows, gaps=[line((-100, 100), (100, 100))])
    with in_qgis(path) as (seen, picture):
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    middles = [round(500 - 100 * row / 1.2) for row in range(len(kinds))]
    assert max(grey[middle - 1 : middle + 1, 250].min() for middle in middles) < 150
    across = grey[middles[1] - 5 : middles[1] + 5, 500]
    assert across[4:6].min() > 200 and max(across[:4].min(), across[6:].min()) < 60
    assert seen["labels"] == []


def test_hedgerows_are_labelled_when_zoomed_in(tmp_path):
    hedgerows = [line((-80, 0), (80, 0)), (line((-80, 50), (70, 50)), {"kind": "tree_line", "height_m": None})]
    with in_qgis(inventory_of(tmp_path, (-100, -100, 100, 100), hedgerows=hedgerows)) as (seen, _):
        assert sorted(seen["labels"]) == ["Hedge, 160 m, 2.5 m tall", "Tree line, 150 m"]


def test_a_sampled_and_corrected_inventory_meets_the_standard(inventory, tmp_path):
    need("osgeo_utils", "python3-gdal")
    hedgemap.audit_sample(inventory, points=20)
    sql(inventory, "UPDATE hedgerows SET verdict = 'wall' WHERE fid = 1", "DELETE FROM woody WHERE fid = 1")
    corrected = hedgemap.audit_apply(inventory, tmp_path / "corrected.gpkg").path
    subprocess.run([QGIS_PYTHON, "-m", "osgeo_utils.samples.validate_gpkg", "--extra", corrected], check=True)


def test_edits_made_in_qgis_are_protected_and_applied(survey, moved):
    before = geopandas.read_file(moved, layer="hedgerows", fid_as_index=True).nlargest(4, "length_m")
    accepted, rejected, deleted, reshaped = before.index.tolist()
    half = shapely.ops.substring(before.geometry[reshaped], 0, 0.5, normalized=True)
    edits = [
        ("hedgerows", "verdict", accepted, "accepted"),
        ("hedgerows", "note", accepted, "Laid in 2024; <b>très</b> 'good'"),
        ("hedgerows", "verdict", rejected, "rejected"),
        ("hedgerows", "delete", deleted, None),
        ("hedgerows", "reshape", reshaped, half.wkt),
        ("hedgerows", "draw", None, "LINESTRING (400800 200000, 400830 200040)"),
    ]
    with in_qgis(moved, edits=edits):
        pass
    with pytest.raises(HedgemapError, match="audit apply"):
        hedgemap.map(survey, moved, Options(overwrite=True))
    applied = hedgemap.audit_apply(moved, moved.with_name("corrected.gpkg"))
    assert applied.reviews == {"accepted": 1, "rejected": 2, "reshaped": 1, "drawn": 1}
    after = layers(applied.path)["hedgerows"].dropna(subset="review").set_index("review")
    assert after.length_m.to_dict() == pytest.approx(
        {"accepted": before.length_m[accepted], "reshaped": half.length, "drawn": 50}
    )
    assert after.note["accepted"] == edits[1][3]
    assert after.reviewed_at.str.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}", na=False).all()
    with in_qgis(applied.path) as (seen, _):
        assert all(seen["valid"].values())


def test_the_sample_is_answered_without_sight_of_the_map(moved):
    hedgemap.audit_sample(moved, points=40, squares=6)
    edits = [("sample_points", "answer", 1, "water"), ("sample_squares", "done", 1, True)]
    with in_qgis(moved, "sample", edits) as (seen, _):
        assert list(seen["in_project"]) == ["sample_points", "sample_lines", "sample_squares"]
        assert seen["in_project"]["sample_points"]["form"] == ["answer", "note", "number", "reviewer", "reviewed_at"]
    with pytest.raises(HedgemapError, match=r"1 of 40 points.*1 of 6 squares"):
        hedgemap.audit_estimate(moved)
    with in_qgis(moved, "queue") as (seen, _):
        assert {"queue", "hedgerows"} < set(seen["in_project"])


def test_a_single_feature_is_drawn_in_its_colour(tmp_path):
    masks = hedgemap.Masks(woody=write(tmp_path / "in.tif", *burn([posed(rectangle(80, 80))])))
    with in_qgis(hedgemap.vectorise(masks, tmp_path / "out.gpkg").path) as (_, picture):
        assert picture[500, 500].tolist() == pytest.approx((139, 180, 155), abs=3)


def test_scrub_has_its_own_colour_and_an_older_inventory_still_shows(tmp_path):
    masks = hedgemap.Masks(woody=write(tmp_path / "in.tif", *burn([posed(rectangle(80, 80))])))
    path = hedgemap.vectorise(masks, tmp_path / "out.gpkg").path
    for edit, colour in (
        ("UPDATE woody SET growth = 'scrub'", (205, 204, 148)),
        ("ALTER TABLE woody DROP COLUMN growth", (139, 180, 155)),
    ):
        sql(path, edit)
        with in_qgis(path) as (_, picture):
            assert picture[500, 500].tolist() == pytest.approx(colour, abs=3)
