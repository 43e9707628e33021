"""Inventories open styled in real QGIS."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import pytest

import hedgemap
from drawing import burn, posed, rectangle, write
from hedgemap.geopackage.schema import LAYERS

QGIS_PYTHON = "/usr/bin/python3"


def render(inventory, picture, names):
    if (
        not Path(QGIS_PYTHON).exists()
        or subprocess.run([QGIS_PYTHON, "-c", "import qgis"], capture_output=True).returncode
    ):
        pytest.skip("QGIS is not installed; on Debian, install python3-qgis")
    environment = {
        "QT_QPA_PLATFORM": "offscreen",
        "PROJ_NETWORK": "OFF",
        "HOME": str(picture.parent),
        "PATH": os.defpath,
    }
    command = [QGIS_PYTHON, Path(__file__).with_name("qgis_render.py"), inventory, picture, *names]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout)


def test_every_layer_loads_with_its_colours_and_aliases(survey, tmp_path):
    report = render(hedgemap.map(survey, tmp_path / "out.gpkg").path, tmp_path / "map.png", LAYERS)
    for name, layer in LAYERS.items():
        assert report[name]["colours"] == list(layer.colours.values())
        assert report[name]["aliases"].items() >= {field.name: field.label for field in layer.fields}.items()


def test_a_single_feature_is_drawn_in_its_colour(tmp_path):
    masks = hedgemap.Masks(woody=write(tmp_path / "in.tif", *burn([posed(rectangle(80, 80))])))
    render(hedgemap.vectorise(masks, tmp_path / "out.gpkg").path, tmp_path / "map.png", ["woody", "coverage"])
    blue, green, red = cv2.imread(str(tmp_path / "map.png"))[450, 450].astype(int)
    assert (red, green, blue) == pytest.approx((76, 139, 100), abs=3)
