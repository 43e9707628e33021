import json
from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from typer.testing import CliRunner

import hedgemap
from drawing import read, write
from hedgemap import Options, Survey
from hedgemap.cli import app
from points import farm, write_points


@pytest.mark.parametrize("offset", [(0, 0), (-3, 2)])
def test_the_image_offset_is_measured(survey, tmp_path, offset):
    image, transform = read(survey.imagery)
    moved = write(tmp_path / "moved.tif", image, Affine.translation(*offset) @ transform)
    found = hedgemap.inspect(replace(survey, imagery=moved))
    assert found.image_offset_m == pytest.approx(offset, abs=0.5)
    assert len(found.warnings) == any(offset)


def test_a_surface_of_last_returns_is_recognised(survey, tmp_path):
    (dsm, transform), (dtm, _) = read(survey.dsm), read(survey.dtm)
    last = np.where(np.random.default_rng(0).random(dsm.shape) < 0.4, dtm, dsm)
    assert not hedgemap.inspect(Survey(dsm=survey.dsm, dtm=survey.dtm)).last_return_surface
    assert hedgemap.inspect(
        Survey(dsm=write(tmp_path / "last.tif", last, transform), dtm=survey.dtm)
    ).last_return_surface


def test_json_lists_the_sources_and_every_broken_file(tmp_path):
    write_points(tmp_path / "good.laz", *farm())
    for name in ("empty.laz", "void.las"):
        (tmp_path / name).touch()
    result = CliRunner().invoke(app, ["inspect", "--lidar", str(tmp_path), "--json"])
    found = json.loads(result.stdout)
    assert result.exit_code == 1
    assert list(found["unreadable"]) == ["empty.laz", "void.las"]
    assert found["sources"][0]["points_per_m2"] == pytest.approx(5.7, abs=0.1)
    assert found["area_km2"] == pytest.approx(0.0144, rel=0.01)


def test_a_crs_from_the_wrong_country_is_pointed_out(survey, tmp_path):
    german = write(tmp_path / "a.tif", read(survey.imagery)[0], Affine(0.25, 0, 400_000, 0, -0.25, 5_700_000), None)
    assert not hedgemap.inspect(Survey(imagery=german), Options(input_crs="EPSG:25832")).warnings
    (warning,) = hedgemap.inspect(Survey(imagery=german), Options(input_crs="EPSG:27700")).warnings
    assert "a.tif lies where OSGB36" in warning


def test_text_report(survey):
    result = CliRunner().invoke(app, ["inspect", "--imagery", str(survey.imagery)])
    assert "0.25 m" in result.stdout
    assert "British National Grid" in result.stdout
    assert result.stdout.endswith("Nothing looks wrong.\n")


def test_real_surfaces(data):
    assert hedgemap.inspect(Survey(dsm=data / "cambridgeshire"), Options(input_crs="EPSG:27700")).last_return_surface
    for name in ("woodford", "woensdrecht"):
        assert (
            hedgemap.inspect(Survey(dsm=data / name / "dsm.tif", dtm=data / name / "dtm.tif")).last_return_surface
            is False
        )


def test_woodford(data):
    found = hedgemap.inspect(Survey(imagery=data / "woodford/rgb.tif", lidar=data / "woodford/laz"))
    assert found.sources[0].height_units == ["us-ft"]
    # Roofs lie about a metre off. The long shadows to the west of the trees must not add to that.
    assert found.image_offset_m == pytest.approx((-0.3, -1), abs=0.7)
