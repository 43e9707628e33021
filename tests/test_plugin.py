"""The plug-in, in the real QGIS application. Set HEDGEMAP_QGIS to try another than the one on the path."""

import json
import os
import shutil
import subprocess
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pyogrio
import pytest
from typer.testing import CliRunner

import hedgemap
from drawing import layers, read, write_polygons
from hedgemap.cli import app
from services import IMAGERY, WORCESTER, own_provider

SETTINGS = """
[PythonPlugins]
processing=true
hedgemap_qgis=true
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[plugins]
automatically-check-for-updates=false
[proxy]
proxyEnabled=true
proxyType=HttpProxy
proxyHost=127.0.0.1
proxyPort={port}
"""
"""QGIS is told not to call home, and can reach only the stand-in services if it tries."""


def install(*arguments):
    return CliRunner().invoke(app, ["qgis", *map(str, arguments)], catch_exceptions=False).stdout


def test_it_is_installed_in_each_qgis_or_written_as_a_zip(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with pytest.raises(hedgemap.HedgemapError, match="no profile default"):
        install()
    profiles = [tmp_path / f"QGIS/QGIS{major}/profiles/default" for major in (3, 4)]
    for profile in profiles:
        profile.mkdir(parents=True)
    install()
    install("-o", tmp_path / "plugin.zip")
    with zipfile.ZipFile(tmp_path / "plugin.zip") as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    for plugins in (profile / "python/plugins" for profile in profiles):
        assert {path.relative_to(plugins).as_posix(): path.read_bytes() for path in plugins.glob("*/*")} == zipped
    about = ConfigParser()
    about.read_string(zipped["hedgemap_qgis/metadata.txt"].decode())
    assert about["general"]["version"] == hedgemap.__version__
    with pytest.raises(hedgemap.HedgemapError, match="already exists"):
        install("-o", tmp_path / "plugin.zip")


def test_from_a_polygon_to_a_reviewed_estimated_inventory(services, survey, tmp_path):
    qgis, xvfb = shutil.which(os.environ.get("HEDGEMAP_QGIS", "qgis")), shutil.which("xvfb-run")
    if not (qgis and xvfb):
        pytest.skip("the QGIS application or Xvfb is not installed; on Debian, install qgis, xvfb and xauth")
    scene = {role: read(getattr(survey, role))[0] for role in ("dsm", "dtm", "imagery")}
    scene["imagery"] = scene["imagery"][:, ::2, ::2]
    services.mend(own_provider("EPSG:27700", WORCESTER) + IMAGERY)
    for provider in ("own", "england"):
        services.publish(provider, scene)
    write_polygons(tmp_path / "land.gpkg", [land := services.boxes["england"].buffer(-30)], name=["Home Farm"])
    profile = tmp_path / "profiles/default"
    (profile / "QGIS").mkdir(parents=True)
    for major in (3, 4):
        (profile / f"QGIS/QGIS{major}.ini").write_text(SETTINGS.format(port=services.server_port))
    install("--profile", profile)
    passed = ("HEDGEMAP_PROVIDERS", "no_proxy", "OMP_NUM_THREADS")
    environment = {name: os.environ[name] for name in passed} | {"PROJ_NETWORK": "OFF"}
    # QGIS would warn of losing any layer in the system's temporary folder.
    environment |= {"HOME": str(tmp_path), "TMPDIR": str(profile), "PATH": os.defpath, "LANG": "C.UTF-8"}
    script = Path(__file__).with_name("qgis_user.py")
    command = [qgis, "--nologo", "--noversioncheck", "--profiles-path", tmp_path, "--code", script]
    screen = [xvfb, "--auto-servernum", "--server-args=-screen 0 1400x900x24"]
    subprocess.run(screen + command, cwd=tmp_path, env=environment, check=True, timeout=900)

    seen = json.loads((tmp_path / "seen.json").read_text())
    assert not seen["faults"], "\n".join(seen["faults"])
    assert "Open Government Licence" in (tmp_path / "log.txt").read_text(encoding="utf-8")
    assert seen["mapped"]["Hedgerows"] == "categorizedSymbol" and "multibandcolor" in seen["mapped"].values()
    assert "Ground" not in seen["mapped"]
    assert layers(tmp_path / "renamed.gpkg")["coverage"].area.sum() == pytest.approx(land.area, rel=0.01)
    assert "km², over the limit" in seen["refused"]
    assert "Cancelled" in seen["cancelled"][0] and not (tmp_path / "cancelled.gpkg").exists()
    assert seen["summarise"] == {"Hedgerow (m/ha)": "graduatedSymbol"}
    assert seen["schedule"]["Schedule"] == seen["plan"]["Opportunities"] == "categorizedSymbol"

    assert seen["first"] == [["woodland", "Siân O'Neill"]] and seen["undone"] == [[None, None]]
    assert {name for name in seen["blind"] if not name.endswith(".tif")} == {
        f"Sample {name}" for name in ("points", "lines", "squares")
    }
    assert len(seen["off_centre_m"]) == 80 and max(seen["off_centre_m"]) < 0.01
    estimate = hedgemap.audit_estimate(tmp_path / "review.gpkg")
    assert (estimate.points, estimate.squares) == (80, 6)
    assert seen["intervals"]["80"] == [estimate.overall.low, estimate.overall.value, estimate.overall.high]
    assert "70" in seen["intervals"] and f"{estimate.overall.value:.0%}" in seen["accuracy"]
    assert f"{estimate.hedgerow_m.value / 1000:.2f} ±" in seen["length"]
    assert len(pyogrio.read_dataframe(tmp_path / "review.gpkg", layer="sample_lines")) == 6
    assert seen["queue"] == [[1, "rejected", "Cut in 2021", "Siân O'Neill"], [3, "accepted", None, "Siân O'Neill"]]
    assert sorted(layers(tmp_path / "corrected.gpkg")["reviews"].review) == ["accepted", "rejected"]
    for name in ("merged", "carried"):
        assert sorted(layers(tmp_path / f"{name}.gpkg")["reviews"].review) == ["accepted", "rejected"]
    assert seen["change"] and zipfile.is_zipfile(tmp_path / "shapefiles.zip")
    assert "hedgerows" not in layers(tmp_path / "baseline.gpkg"), "it is in the metric's own layers"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("-Checked", "Cut in 2021", "Environment Agency", "Olofsson"))
    assert seen["copy.gpkg"] == ["copy.gpkg"] and seen["renamed.gpkg"] == ["renamed.gpkg"] and seen["unloaded"]
