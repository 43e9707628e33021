"""The command line, as installed."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from drawing import burn, layers, posed, rectangle, write
from hedgemap.cli import app, main
from hedgemap.cli.help import JOBS

ROOT = Path(__file__).parents[1]
NO_NETWORK = """
import socket, sys
def refuse(*args, **kwargs): raise SystemExit("the demo used the network")
socket.socket.connect = socket.getaddrinfo = refuse
sys.path.insert(0, sys.argv.pop(1))
import hedgemap.cli, hedgemap_lidar
assert all(module.__file__.startswith(sys.path[0]) for module in (hedgemap, hedgemap_lidar))
hedgemap.cli.main()
"""


def hedgemap(*arguments, cwd=None):
    return subprocess.run([sys.executable, "-m", "hedgemap", *arguments], capture_output=True, text=True, cwd=cwd)


def test_a_glob_is_left_to_the_library_on_windows(tmp_path, monkeypatch):
    """Expanded there into more arguments, its second file would be refused."""
    for name in ("a.tif", "b.tif"):
        (tmp_path / name).touch()
    given = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("hedgemap.vectorise", lambda masks, *_, **__: sys.exit(given.extend(masks.woody)))
    monkeypatch.setattr(sys, "argv", ["hedgemap", "vectorise", "--woody", "*.tif", "-o", "a.gpkg"])
    monkeypatch.setattr(logging.getLogger("hedgemap"), "handlers", [])
    with pytest.raises(SystemExit):
        main()
    assert given == ["*.tif"]


def test_help_imports_nothing_heavy():
    code = "import sys, hedgemap.cli; assert not {'numpy', 'torch', 'rasterio', 'dask'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "vectorise" in hedgemap("--help").stdout


def test_help_lists_every_command_under_one_job():
    assert sorted(name for names in JOBS.values() for name in names) == sorted(get_command(app).commands)
    assert "Check it:\n  audit sample " in hedgemap("--help").stdout


def test_help_by_topic_loses_no_option():
    lines = hedgemap("map", "--help").stdout.splitlines()
    shown = [word.rstrip(",") for line in lines if line.startswith("  -") for word in line.split()[:2]]
    assert "Running:" in lines
    assert [one.opts for one in get_command(app).commands["map"].params if shown.count(one.opts[0]) != 1] == []


@pytest.mark.parametrize("with_heights", [False, True])
def test_a_sample_with_nothing_to_look_at_says_so(tmp_path, monkeypatch, with_heights):
    monkeypatch.chdir(tmp_path)
    canopy, transform = burn([posed(rectangle(40, 40))])
    write(tmp_path / "canopy.tif", canopy, transform)
    write(tmp_path / "height.tif", (canopy > 0).astype("float32") * 5, transform)
    CliRunner().invoke(
        app, ["vectorise", "--woody", "canopy.tif", "-o", "a.gpkg"] + ["--height", "height.tif"] * with_heights
    )
    said = CliRunner().invoke(app, ["audit", "sample", "a.gpkg"], catch_exceptions=False).stdout
    assert ("no imagery or heights" in said) != with_heights


@pytest.mark.parametrize(("option", "companions"), [("--dsm", {"--survey", "--lidar"}), ("--scheduler", {"--work"})])
def test_options_for_one_idea_go_together(option, companions):
    commands = get_command(app).commands
    options = {name: {flag for one in command.params for flag in one.opts} for name, command in commands.items()}
    assert option in options["map"]
    assert [name for name, flags in options.items() if option in flags and not companions <= flags] == []


def test_evaluate_leaves_its_default_tolerance_to_the_library(monkeypatch):
    """It depends on what the map was made from."""
    given = {}
    monkeypatch.setattr("hedgemap.evaluate", lambda *_, **more: sys.exit(given.update(more)))
    CliRunner().invoke(app, ["evaluate", "a.gpkg", "--reference", "b.gpkg"])
    assert given["tolerance"] is None


def test_vectorise_shows_progress_and_totals(tmp_path):
    write(tmp_path / "[red].tif", *burn([posed(rectangle(100, 100))]))
    result = hedgemap("vectorise", "--woody", "[red].tif", "-o", "[b].gpkg", "--tile-size", "97", cwd=tmp_path)
    assert "Tracing" in result.stderr
    assert ["woody", "woodland", "1", "1.00"] in [line.split() for line in result.stdout.splitlines()]
    assert "Wrote [b].gpkg" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("vectorise --woody absent.tif -o out.gpkg", "absent.tif does not exist"),
        ("vectorise --woody bare.tif -o out.gpkg", "bare.tif has no coordinate system. Give it with --input-crs"),
        ("vectorise --woody bare.tif -o out.gpkg --input-crs EPSG:0", "not a map coordinate system"),
        ("vectorise --woody bare.tif -o out.gpkg --workers 0", "--workers is 0"),
        (
            "vectorise --woody `input_crs`--x.tif -o out.gpkg",
            "`input_crs`--x.tif does not exist. Check the path given to --woody.",
        ),
        ("map -o out.gpkg", "nothing to map"),
        ("map --height bare.tif -o out.gpkg --model bare.tif", "not a hedgemap model"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, arguments, message):
    write(tmp_path / "bare.tif", *burn([posed(rectangle(9, 9))]), crs=None)
    result = hedgemap(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bare.tif"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demo_runs_with_no_network(tmp_path, source):
    if source == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)
    subprocess.run([sys.executable, "-c", NO_NETWORK, tmp_path / "site", "demo", "here"], cwd=tmp_path, check=True)
    assert {"woodland", "linear_woody", "woody_patch"} == set(
        layers(tmp_path / "here/inventory.gpkg")["woody"]["class"]
    )
    assert cv2.imread(str(tmp_path / "here/map.png")).std() > 30
