"""Scores the ground filter on the ISPRS samples:  python workflows/benchmarks/ground_filter.py DATA/isprs

A point counts as ground if it lies within 0.5 m plus 1.25 times the slope of the terrain that `hedgemap lidar
--reclassify` makes, which is the rule and the default of the SMRF filter. A flat 0.5 m is shown beside it.
"""

import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import rasterio
from scipy import ndimage

import hedgemap
from hedgemap_lidar import fill_holes

LAST_DEVELOPMENT_SAMPLE = "samp31"


def total_errors(path: Path) -> dict[str, float]:
    points = laspy.read(path)
    with (
        tempfile.TemporaryDirectory() as folder,
        rasterio.open(hedgemap.lidar(path, folder, reclassify=True)[0]) as dtm,
    ):
        terrain = fill_holes(dtm.read(1, masked=True).filled(np.nan))
        place = np.array([dtm.bounds.top - np.array(points.y), np.array(points.x) - dtm.bounds.left]) - 0.5
    level, slope = (
        ndimage.map_coordinates(values, place, order=1, mode="nearest")
        for values in (terrain, np.hypot(*np.gradient(terrain)))
    )
    off, truth = np.abs(np.array(points.z) - level), np.array(points.classification) == 2
    return {
        "with slope": 100 * np.mean((off < 0.5 + 1.25 * slope) != truth),
        "flat": 100 * np.mean((off < 0.5) != truth),
    }


if __name__ == "__main__":
    errors = pd.DataFrame({path.stem: total_errors(path) for path in sorted(Path(sys.argv[1]).glob("*.laz"))}).T
    tuned_on = errors.index <= LAST_DEVELOPMENT_SAMPLE
    means = {"development": errors[tuned_on].mean(), "test": errors[~tuned_on].mean(), "all": errors.mean()}
    print(pd.concat([errors, pd.DataFrame(means).T]).round(2))
