"""The quick ways between shapes and pixels, against plain ones."""

import io

import cv2
import numpy as np
import pytest
import shapely
from scipy import ndimage

from hedgemap.engine.planes import read_planes, write_planes
from hedgemap.geometry.partition import burn, partition
from hedgemap.geometry.woodland import fill_glades
from hedgemap.grid import Grid

GRID = Grid("EPSG:27700", 0.5, 800_011, -600_013, 61, 47)


@pytest.mark.parametrize("seed", range(20))
def test_a_shape_holds_just_the_pixels_whose_centres_are_in_it(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-8, 38, (4, 9, 2)) + GRID.bounds[:2]
    shapes = np.append(shapely.make_valid(shapely.polygons(corners)), shapely.Polygon())
    shapes[0] = shapely.GeometryCollection([shapes[0] - shapes[0].centroid.buffer(2), shapely.Point(corners[0, 0])])
    expected, (x, y) = np.zeros(GRID.shape, int), GRID.centres()
    for number, shape in enumerate(shapes, start=1):
        expected[shapely.contains_xy(shape, x, y[:, None])] = number
    assert expected.any()
    assert np.array_equal(burn(shapes, np.arange(5) + 1, GRID, np.zeros(GRID.shape, int)), expected)


@pytest.mark.parametrize("seed", range(10))
def test_a_partition_burns_back_to_its_raster(seed):
    rng = np.random.default_rng(seed)
    rows, columns = (np.sort(rng.integers(12, size=side)) for side in GRID.shape)
    classes = rng.integers(1, 4, (12, 12), np.uint8)[rows][:, columns]
    polygons, codes = partition(classes, GRID)
    assert shapely.area(polygons).sum() == GRID.box.area
    assert np.array_equal(burn(polygons, codes, GRID, np.zeros_like(classes)), classes)


@pytest.mark.parametrize("seed", range(10))
def test_glades_are_the_enclosed_openings_that_are_small_and_short(seed):
    canopy = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(90, 120)), (0, 0), 1) > -0.12
    expected, (openings, _) = canopy.copy(), ndimage.label(~canopy)
    for number, (rows, columns) in enumerate(ndimage.find_objects(openings), start=1):
        glade = ndimage.binary_fill_holes(openings == number, np.ones((3, 3)))
        is_enclosed = min(rows.start, columns.start) > 0 and rows.stop < 90 and columns.stop < 120
        if is_enclosed and glade.sum() < 20 and max(rows.stop - rows.start, columns.stop - columns.start) <= 7:
            expected |= glade
    assert (expected != canopy).any() and not expected.all()
    assert np.array_equal(fill_glades(canopy, 20, 7), expected)


@pytest.mark.parametrize("seed", range(5))
def test_any_part_of_stored_planes_reads_back(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(256, size=(3, *rng.integers(1, 700, 2))).astype(["u1", "f4"][seed % 2])
    write_planes(stored := io.BytesIO(), values)
    for _ in range(20):
        part = tuple(slice(*sorted(rng.choice(side + 1, 2, replace=False))) for side in values.shape[1:])
        assert np.array_equal(read_planes(stored, part), values[:, *part])
