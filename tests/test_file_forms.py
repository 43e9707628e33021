"""Ordinary files are read, however they were packed, and no row of a user's shapes goes missing."""

import gzip
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import rasterio.shutil
from pyproj import CRS as ProjCRS

from drawing import CRS, MIDDLE, disc, write, write_polygons
from hedgemap import HedgemapError, Options, Survey
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.delivery import open_survey
from hedgemap.sources.row_names import row_names
from hedgemap.sources.vector_file import read_shapes
from scene import COLUMNS, HEIGHT, NORTH, PLACE, ROWS, WEST, checked


def zipped(path, files, folder="a folder/"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, folder + file.name)
    return path


def nested_zip(folder):
    zipped(folder / "outer.zip", [zipped(folder.parent / "inner.zip", [write(folder.parent / "a.tif", HEIGHT, PLACE)])])


def gzipped(driver, name):
    def make(folder):
        text = write(folder.parent / name, HEIGHT, PLACE, None, driver).read_bytes()
        (folder / f"{name}.gz").write_bytes(gzip.compress(text))

    return make


def xyz_by_columns(folder):
    cells = np.column_stack([values.T.ravel() for values in (WEST + 0.5 + COLUMNS, NORTH - 0.5 - ROWS, HEIGHT)])
    np.savetxt(folder / "a.xyz", np.delete(cells, [0, 450], axis=0), "%.3f")


def converted_ecw(folder):
    (folder / "a.ecw").write_bytes(b"e\x02")
    write(folder / "a.tif", HEIGHT, PLACE)


IN_FOLDERS = {
    "bil": lambda f: write(f / "a.bil", HEIGHT, PLACE, driver="EHdr"),
    "flt": lambda f: write(f / "a.flt", HEIGHT, PLACE, driver="EHdr"),
    "netCDF": lambda f: rasterio.shutil.copy(write(f.parent / "a.tif", HEIGHT, PLACE), f / "a.nc", "netCDF"),
    "xyz.gz": gzipped("XYZ", "a.xyz"),
    "asc.gz": gzipped("AAIGrid", "a.asc"),
    "XYZ by columns, with absent cells": xyz_by_columns,
    "a zip in a zip": nested_zip,
    "an ECW beside its copy": converted_ecw,
}


@pytest.mark.parametrize("form", IN_FOLDERS)
def test_rasters_are_found_in_folders(tmp_path, form):
    (tmp_path / "in").mkdir()
    IN_FOLDERS[form](tmp_path / "in")
    height, _ = checked(tmp_path, Survey(height=tmp_path / "in"))
    np.testing.assert_allclose(height[:, 3:], HEIGHT[:, 3:], atol=0.001)


@pytest.mark.parametrize("name", ["a.ecw", "a.sid"])
def test_ecw_and_mrsid_say_how_to_convert_them(tmp_path, name):
    (tmp_path / name).write_bytes(b"e\x02")
    with pytest.raises(HedgemapError, match=rf"{name} is ECW or MrSID.*gdal_translate"):
        checked(tmp_path, Survey(imagery=tmp_path))


def test_a_crs_that_is_only_named_after_its_code_gets_it(tmp_path):
    wkt = ProjCRS(2154).to_wkt("WKT1_GDAL")
    unnamed = 'GEOGCS["unknown",DATUM["unnamed",SPHEROID["unretrievable - using WGS84",6378137,298.257223563]],'
    unnamed += 'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],'
    wkt = f'PROJCS["EPSG:2154",{unnamed}{wkt[wkt.index("PROJECTION") : wkt.rindex(",AUTHORITY")]}]'
    path = write(tmp_path / "a.tif", HEIGHT, rasterio.Affine(1, 0, 652_000, 0, -1, 6_862_000), wkt)
    assert open_survey(Survey(height=path), Options(), Catalogue(None, False)).crs == "EPSG:2154"


def test_another_programs_proj_data_is_not_used(tmp_path):
    path = write(tmp_path / "a.tif", HEIGHT, PLACE)
    (tmp_path / "proj.db").touch()
    environment = os.environ | dict.fromkeys(("PROJ_LIB", "PROJ_DATA"), str(tmp_path))
    command = [sys.executable, "-m", "hedgemap", "vectorise", "--woody", write(path, HEIGHT.clip(0, 1), PLACE)]
    subprocess.run([*command, "-o", tmp_path / "a.gpkg"], env=environment, check=True)
    assert read_shapes(f"{tmp_path}/a.gpkg|layername=coverage", "aoi", CRS, None).area.sum() == pytest.approx(40_000)


def test_a_shapefile_in_a_folder_of_a_zip(tmp_path):
    write_polygons(tmp_path / "farm.shp", [disc(*MIDDLE, 9)], name=["Home"])
    path = zipped(tmp_path / "a.zip", list(tmp_path.glob("farm.*")))
    assert read_shapes(path, "aoi", CRS, None).name.tolist() == ["Home"]


@pytest.mark.parametrize("choice", ["|subset=\"name\" = 'b'", "|layername=farms|subset=name || 'x' = 'bx'"])
def test_a_subset_as_qgis_writes_it(tmp_path, choice):
    path = write_polygons(tmp_path / "a.gpkg", [disc(*MIDDLE, 9)] * 2, layer="farms", name=["a", "b"])
    assert read_shapes(f"{path}{choice}", "aoi", CRS, None).name.tolist() == ["b"]


@pytest.mark.parametrize(
    "text", ["class,x,y\nwoody,400500,200500.5\n,,\n", "Easting;Northing;class\n400500;200500,5;woody\n"]
)
def test_points_as_csv(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    points = read_shapes(tmp_path / "a.csv", "labels", CRS, CRS)
    assert (points["class"].item(), points.geometry.item().coords[0]) == ("woody", (400_500, 200_500.5))


SQUARE = [[-2, 51], [-2, 52], [-1, 52], [-2, 51]]


def geojson(second):
    shapes = [{"type": "Polygon", "coordinates": [SQUARE]}, second]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    return json.dumps({"type": "FeatureCollection", "features": features})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'WKT,name\n"POLYGON((0 0,1 1,1 0,0 0))",a\n"POLYGON((0 0,1 1,1 0",b\n'),
        ("a.csv", "x,y,name\n1,2,a\n1,north,b\n"),
        ("a.geojson", geojson({"type": "Polygn", "coordinates": [SQUARE]})),
        ("a.geojson", geojson({"type": "Polygon", "coordinates": SQUARE})),
        ("a.geojson", geojson({"type": "Polygon", "coordinates": [[["a", "b"], *SQUARE]]})),
        ("a.geojson", geojson({"type": "Polygon", "coordinates": [SQUARE[:2]]})),
        ("a.geojson", geojson(None)),
    ],
    ids=range(7),
)
def test_a_row_whose_shape_does_not_parse_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(HedgemapError, match="row 2"):
        read_shapes(tmp_path / name, "aoi", CRS, CRS)


def test_a_typed_table_of_zones(tmp_path):
    square = '"POLYGON ((0 0, 1 0, 1 1, 0 0))"'
    names = ["Pr\u00e9s Farm", " Pr\u00e9s Farm ", "Pre\u0301s Farm", "Pr\u00e9s\u00a0Farm"]
    (path := tmp_path / "a.csv").write_text("name,WKT\n  \n" + "".join(f"{name},{square}\n" for name in names), "utf-8")
    rows = read_shapes(path, "zones", CRS, CRS)
    assert row_names(rows, None, "zone_field", "a.csv", "zone").tolist() == [names[0]] * 4
    assert row_names(rows.drop(columns="name")[:1], None, "zone_field", "a.csv", "zone").tolist() == ["zone 2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("Survey of 2024\nx,y\n1,2\n", "first line .* headings"), ('x,y\n"400,512.5","200,510.2"\n', "thousands")],
)
def test_a_typed_table_that_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(HedgemapError, match=message):
        read_shapes(tmp_path / "a.csv", "labels", CRS, CRS)


@pytest.mark.parametrize(("name", "driver", "fill"), [("b.asc", "AAIGrid", np.nan), ("b.tif", "GTiff", -32768)])
def test_fill_in_a_tile_with_little_else_in_it(tmp_path, name, driver, fill):
    """In millimetres, which are whole numbers, and in which -32768 is a depth that land could have."""
    millimetres = np.where(COLUMNS >= 170, np.float32(fill), np.rint(HEIGHT * 1000))
    west = 170 if np.isnan(fill) else 140
    write(tmp_path / "in/a.tif", millimetres[:, :west], PLACE)
    write(tmp_path / "in" / name, millimetres[:, west:], PLACE @ PLACE.translation(west, 0), driver=driver)
    heights, _ = checked(tmp_path, Survey(height=tmp_path / "in", height_unit="mm"))
    assert np.isnan(heights[:, 172:]).all() and np.isfinite(heights[:, :168]).all()
