"""`change`, against a user's own layer of lines."""

import geopandas
import numpy as np
import pytest
import shapely
from shapely import affinity, box
from typer.testing import CliRunner

import hedgemap
from drawing import fresh, layers, write_polygons
from hedgemap import HedgemapError
from hedgemap.cli import app
from inventories import inventory_of, layer_of, line


def test_confirmed_missing_and_new_with_their_ids(tmp_path):
    ours = [line((0, 0), (300, 0)), line((300, 0), (560, 0)), line((0, 0), (0, 200)), line((300, 0), (300, -80))]
    new = inventory_of(tmp_path, hedgerows=ours, woody=[box(-300, -300, -100, -100)])
    theirs = {
        "=A1": line((0, 0), (150, 3), (400, -3), (560, 0)),
        "Côte": line((0, 200), (0, 120)),
        "B": line((0, 120), (0, 0)),
        "gone": line((100, 0), (100, 150)),
        "wood": line((-280, -200), (-120, -200)),
        "unflown": line((700, 0), (900, 0)),
    }
    shifted = [affinity.translate(shape, 5, -4) for shape in theirs.values()]
    old = layer_of(tmp_path, shifted, to_crs="EPSG:4326", code=list(theirs))
    result = hedgemap.change(old, new, fresh(tmp_path), id_field="code")
    assert result.status_m == pytest.approx({"confirmed": 760, "wooded": 160, "missing": 150, "new": 80}, abs=2)
    assert (result.length_m["lost"], result.length_m["gained"]) == pytest.approx((150, 80), abs=2)
    assert result.shift_m == pytest.approx(np.hypot(5, 4), abs=2)
    written = layers(result.path)
    assert set(written["changes"].query("status == 'missing'").old_id) == {"gone"}
    assert written["matched_hedgerows"].old_ids.fillna("").tolist() == ["=A1", "=A1", "B; Côte", ""]
    assert len(geopandas.read_file(result.path, layer="id_links")) == 4


def test_one_hedgerow_confirms_one_side_of_a_lane_and_the_tolerance_is_kept(tmp_path):
    steady = [line((0, y), (200, y)) for y in (0, 100, 200, 300)]
    new = inventory_of(tmp_path, hedgerows=[*steady, (line((0, -100), (90, -100)), {"kind": "low_boundary"})])
    old = layer_of(tmp_path, [*steady[:3], line((0, 7), (200, 7)), line((0, 308), (200, 308))])
    result = hedgemap.change(old, new, fresh(tmp_path))
    assert result.status_m == pytest.approx({"confirmed": 800, "wooded": 0, "missing": 200, "new": 0})
    assert result.low_boundary_m["gained"] == pytest.approx(90)
    assert hedgemap.change(old, new, fresh(tmp_path), tolerance=5).status_m["new"] == pytest.approx(200)


def test_a_map_of_part_of_the_land(tmp_path):
    new = inventory_of(tmp_path, hedgerows=[line((0, 0), (100, 0)), line((0, 300), (100, 300))])
    arguments = ["change", str(layer_of(tmp_path, [line((0, 0), (100, 0))])), str(new), "-o"]
    whole = CliRunner().invoke(app, [*arguments, str(fresh(tmp_path))]).stdout
    assert "with --aoi" in whole and ["new", "0.10"] in map(str.split, whole.splitlines())
    aoi = str(layer_of(tmp_path, [box(-50, -50, 150, 50)]))
    part = CliRunner().invoke(app, [*arguments, str(fresh(tmp_path)), "--aoi", aoi]).stdout
    assert "--aoi" not in part and ["new", "0.00"] in map(str.split, part.splitlines())


def test_bare_land_and_refusals(tmp_path):
    new, old = inventory_of(tmp_path), layer_of(tmp_path, [line((0, 0), (100, 0))], ref=[7])
    assert hedgemap.change(old, new, fresh(tmp_path)).status_m["missing"] == pytest.approx(100)
    for given, arguments, message in (
        (layer_of(tmp_path, [box(0, 0, 9, 9)]), {}, "neither an inventory nor a layer of lines"),
        (write_polygons(fresh(tmp_path), [shapely.LineString([(0, 0), (9, 9)])]), {}, "No line"),
        (old, {"id_field": "code"}, "one of: ref"),
        (old, {"tolerance": 0}, "1 to 50 metres"),
        (new, {"tolerance": 5}, "is an inventory"),
    ):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.change(given, new, tmp_path / "out.gpkg", **arguments)
    assert not (tmp_path / "out.gpkg").exists()
