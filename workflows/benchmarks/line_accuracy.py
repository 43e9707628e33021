"""Errors of hedgerow measures against exact truth:  python workflows/benchmarks/line_accuracy.py FIRST_SEED COUNT"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import geopandas
import numpy as np

import hedgemap
from hedgemap.simulate import farmland
from hedgemap.simulate.exact import nearest_rows

first, count = map(int, sys.argv[1:])
errors = defaultdict(list)
for seed in range(first, first + count):
    land = farmland(seed)
    with tempfile.TemporaryDirectory() as folder:
        path = hedgemap.vectorise(land.write(folder), Path(folder, "out.gpkg")).path
        hedgerows, gaps = (geopandas.read_file(path, layer=name) for name in ("hedgerows", "gaps"))
    truth, true_gaps = land.truth["hedgerows"], land.truth["gaps"]
    twins = nearest_rows(truth, hedgerows)
    errors["number of hedgerows"].append(len(hedgerows) - len(truth))
    errors["total length, %"].append(100 * (hedgerows.length.sum() / truth.length.sum() - 1))
    errors["each length, in 2% or 2 m"] += list((twins.length_m - truth.length) / np.maximum(0.02 * truth.length, 2))
    errors["width, m"] += list(twins.width_m - truth.width_m)
    errors["height, m"] += list(twins.height_m - truth.height_m)
    errors["gap length, m"] += list(nearest_rows(true_gaps, gaps).length_m - true_gaps.length)
for name, values in errors.items():
    size = np.abs(values)
    print(
        f"{name:28} n = {len(size):4}  median {np.median(size):.2f}  worst {size.max():.2f}  over 1: {np.sum(size > 1)}"
    )
