"""The packed copy of each feature, by which a reviewer's edits are found."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely

import hedgemap
from drawing import disc, fresh, layers, posed, provenance, reshape, sql
from hedgemap.geopackage.originals import changed_rows
from hedgemap.geopackage.packing import pack, unpack
from hedgemap.geopackage.schema import LAYERS, REVIEWED
from hedgemap.geopackage.seal import edited_tables
from inventories import inventory_of

FIRST_RELEASE = Path(__file__).with_name("formats") / "0.1.0/inventory.gpkg"


def total(path, query):
    with closing(sqlite3.connect(path)) as tables:
        return tables.execute(query).fetchone()[0]


def test_shapes_unpack_to_the_bit():
    anywhere = np.random.default_rng(0).normal(0, 1e6, (50, 2))
    shapes = [shapely.LineString(anywhere), disc(0, 0, 9) - disc(0, 0, 3), shapely.Point(-0.1, 0), shapely.Polygon()]
    wkb = shapely.to_wkb([*shapes, shapely.MultiPoint(anywhere)]).tolist()
    assert unpack(*pack(wkb)) == wkb


def test_the_copy_is_a_small_share_of_the_shapes(tmp_path):
    path = hedgemap.audit_apply(shutil.copy(FIRST_RELEASE, tmp_path), fresh(tmp_path)).path
    shapes = sum(total(path, f"SELECT total(length(geom)) FROM {name}") for name in REVIEWED)
    packed = total(path, "SELECT total(length(fields) + length(make_up) + length(coordinates)) FROM hedgemap_originals")
    assert 0 < packed < shapes / 4
    assert not edited_tables(path)


@pytest.mark.parametrize("rewritten", [False, True])
def test_deletions_and_reshapings_are_found_among_thousands_and_carry_over(tmp_path, rewritten):
    """A script that writes a layer anew drops its triggers, and gives its rows other numbers."""
    bushes = [(disc(x * 20 - 500, y * 20 - 500, 3), {"class": "woody_patch"}) for y, x in np.ndindex(50, 50)]
    later = inventory_of(tmp_path, woody=bushes)
    path, grown = Path(shutil.copy(later, fresh(tmp_path))), posed(bushes[2300][0].buffer(2))
    sql(path, "DELETE FROM woody WHERE feature_id = 'woody5'")
    if rewritten:
        reshape(path, "woody", "woody2300", grown)
    else:
        sql(path, f"UPDATE woody SET geom = x'47500001346c0000{grown.wkb_hex}' WHERE feature_id = 'woody2300'")
    changes = {was.feature_id: was.shape for was in changed_rows(path, LAYERS["woody"])}
    assert changes == {f"woody{number}": posed(bushes[number][0]) for number in (5, 2300)}
    assert edited_tables(path) == {"woody"}

    for onto in (None, later):
        corrected = hedgemap.audit_apply(path, fresh(tmp_path), onto=onto).path
        woody = layers(corrected)["woody"]
        assert len(woody) == 2499 and woody.area.max() == pytest.approx(grown.area)
        assert changed_rows(corrected, LAYERS["woody"]) == []
        sql(corrected, "DELETE FROM woody WHERE feature_id = 'woody1500'")
        assert [was.shape for was in changed_rows(corrected, LAYERS["woody"])] == [posed(bushes[1500][0])]


def test_packed_originals_always_come_with_a_version_that_the_first_release_refuses(tmp_path):
    old = Path(shutil.copy(FIRST_RELEASE, tmp_path))
    sampled, corrected = hedgemap.audit_sample(old, fresh(tmp_path)), hedgemap.audit_apply(old, fresh(tmp_path))
    for path, version in ((sampled.path, 1), (corrected.path, 2), (inventory_of(tmp_path), 2)):
        is_packed = total(path, "SELECT count(*) FROM pragma_table_info('hedgemap_originals') WHERE name = 'page'")
        assert int(provenance(path)["schema_version"]) == 1 + is_packed == version


def test_an_inventory_of_the_first_release_still_shows_what_was_deleted(tmp_path):
    path = Path(shutil.copy(FIRST_RELEASE, tmp_path))
    doomed = layers(path)["woody"].query("verdict.isna()").iloc[0]
    before = changed_rows(path, LAYERS["woody"])
    sql(path, f"DELETE FROM woody WHERE feature_id = '{doomed.feature_id}'")
    assert [was.shape for was in changed_rows(path, LAYERS["woody"]) if was not in before] == [doomed.geometry]
