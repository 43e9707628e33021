"""Makes small inputs from shapes, and reads inventories back."""

from itertools import count

import geopandas
import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from geopandas.testing import assert_geodataframe_equal
from rasterio import features
from shapely import affinity

import hedgemap
from hedgemap.geopackage.database import spatial_database
from hedgemap.geopackage.reader import Inventory

CRS = "EPSG:27700"
CORNER = np.array([400_000.0, 200_000.0])
"""Where four squares meet."""
MIDDLE = CORNER + 500
_numbers = count()


def place(west, north, pixel):
    return Affine(pixel, 0, west, 0, -pixel, north)


def write(path, values, transform, crs=CRS, driver="GTiff", edit=None, **options):
    bands = values.reshape(-1, *values.shape[-2:])
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", driver, *bands.shape[:0:-1], len(bands), crs, transform, bands.dtype, **options
    ) as out:
        for name, value in (edit or {}).items():
            setattr(out, name, value)
        out.write(bands)
    return path


def read(path):
    with rasterio.open(path) as raster:
        return raster.read().squeeze(), raster.transform


def posed(shape, degrees=0, at=MIDDLE):
    return affinity.translate(affinity.rotate(shape, degrees, origin=(0, 0)), *at)


def rectangle(length, width):
    return shapely.box(-length / 2, -width / 2, length / 2, width / 2)


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def burn(shapes, pixel=0.25, margin=30, values=None, bounds=None):
    """A raster that holds the shapes, and its transform."""
    west, south, east, north = np.round(shapely.total_bounds(shapes) if bounds is None else bounds)
    transform = place(west - margin, north + margin, pixel)
    size = round((north - south + 2 * margin) / pixel), round((east - west + 2 * margin) / pixel)
    dtype = "uint8" if values is None else "float32"
    burnt = zip(shapes, values or [1] * len(shapes), strict=True)
    return features.rasterize(burnt, size, transform=transform, dtype=dtype), transform


def layers(path):
    return {name: geopandas.read_file(path, layer=name) for name, kind in pyogrio.list_layers(path) if kind}


def provenance(path):
    return dict(pyogrio.read_dataframe(path, layer="hedgemap_provenance").values)


def fresh(folder, suffix=".gpkg"):
    return folder / f"{next(_numbers)}{suffix}"


def vectorise(folder, masks, **options):
    masks = masks if isinstance(masks, hedgemap.Masks) else hedgemap.Masks(woody=masks)
    return layers(hedgemap.vectorise(masks, fresh(folder), hedgemap.Options(**options)).path)


def vectorise_shapes(folder, shapes, pixel=0.25, **options):
    return vectorise(folder, write(fresh(folder, ".tif"), *burn(shapes, pixel)), **options)


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert_geodataframe_equal(first[name], second[name])
        assert first[name].geometry.to_wkb().tolist() == second[name].geometry.to_wkb().tolist()


def rows_of(inventory):
    """Each layer of a GeoPackage or a folder, in an order that does not depend on how it is stored."""
    source, found = Inventory(inventory), {}
    for layer in source.known_layers():
        names = [*layer.names, *(column.name for column in source.own_columns(layer.name))]
        rows = source.read(layer.name, names)
        rows = rows.assign(geometry=shapely.to_wkb(rows.geometry.to_numpy(), hex=True)).astype(object)
        found[layer.name] = sorted(rows.where(rows.notna(), None).to_dict("records"), key=lambda row: row["geometry"])
    return found


def areas(layer):
    return layer.groupby("class").area_m2.sum().to_dict()


def write_polygons(path, shapes, crs=CRS, to_crs=None, layer=None, **columns):
    frame = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)
    (frame.to_crs(to_crs) if to_crs else frame).to_file(path, layer=layer)
    return path


def sql(path, *statements):
    with spatial_database(path) as tables:
        for statement in statements:
            tables.execute(statement)


def draw(path, layer, shapes, **columns):
    """Add features, as a reviewer would."""
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=CRS).to_file(path, layer=layer, mode="a")


def reshape(path, layer, feature_id, shape):
    """By writing the whole layer anew, as a script would."""
    rows = geopandas.read_file(path, layer=layer)
    rows.loc[rows.feature_id == feature_id, "geometry"] = shape
    rows.to_file(path, layer=layer)
