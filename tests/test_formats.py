"""What users stored with each release still opens whole. The samples in `formats` are never remade."""

import json
import shutil
from pathlib import Path

import pytest

import hedgemap
from drawing import layers
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import LAYERS


@pytest.fixture(params=sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "release")
    return folder, json.loads((folder / "expected.json").read_text())


def test_an_inventory_keeps_its_rows_its_sample_and_its_edits(release, tmp_path):
    folder, expected = release
    inventory = folder / "inventory.gpkg"
    assert {name: len(rows) for name, rows in layers(inventory).items()} == expected["rows"]
    assert hedgemap.summarise(inventory).iloc[0][list(expected["totals"])].to_dict() == pytest.approx(
        expected["totals"]
    )
    assert hedgemap.audit_estimate(inventory).overall.value == pytest.approx(expected["overall_accuracy"])
    applied = hedgemap.audit_apply(inventory, tmp_path / "corrected.gpkg")
    assert applied.reviews == {"accepted": 1, "rejected": 1}
    assert set(layers(applied.path)["reviews"].note.dropna()) == {"Une clôture", "Seen"}


def test_columns_added_since_are_read_as_null_and_gained_by_a_corrected_copy(release, tmp_path):
    inventory, expected = release[0] / "inventory.gpkg", release[1]
    before, source = layers(inventory), Inventory(inventory)
    after = layers(hedgemap.audit_apply(inventory, tmp_path / "corrected.gpkg").path)
    for name in LAYERS.keys() & before.keys():
        rows = source.read(name, LAYERS[name].names)
        added = [column for column in LAYERS[name].names if column not in before[name]]
        assert len(rows) == expected["rows"][name]
        assert rows[added].isna().all(axis=None)
        assert set(added) <= set(after[name])


def test_a_model_gives_the_same_map(release, tmp_path):
    folder, expected = release
    survey = hedgemap.Survey(imagery=folder / "image.tif")
    totals = hedgemap.summarise(
        hedgemap.map(survey, tmp_path / "out.gpkg", model=folder / "model.safetensors").path
    ).iloc[0]
    totals["canopy_ha"] = totals.woodland_ha + totals.linear_woody_ha + totals.woody_patch_ha
    assert totals[list(expected["mapped"])].to_dict() == pytest.approx(expected["mapped"], rel=0.05)


def test_embeddings_and_a_folder_still_open():
    folder = Path(__file__).with_name("formats") / "0.2.0"
    expected = json.loads((folder / "expected.json").read_text())["partitioned_hedgerow_m"]
    assert expected > 0 and hedgemap.summarise(folder / "partitioned").hedgerow_m.iloc[0] == pytest.approx(expected)
    assert len(hedgemap.fingerprint(folder / "embeddings.tif", grid=80)) >= 4
