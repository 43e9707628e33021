"""Scores `change` on simulated resurveys:  python workflows/benchmarks/change_accuracy.py FIRST_SEED COUNT"""

import sys
import tempfile
from pathlib import Path

import geopandas
import pandas as pd

import hedgemap
from hedgemap.simulate import farmland
from hedgemap.simulate.resurvey import resurvey

first, count = map(int, sys.argv[1:])
rows = []
for seed in range(first, first + count):
    with tempfile.TemporaryDirectory() as name:
        folder, land = Path(name), farmland(seed)
        later, removed = resurvey(land, seed)
        old, new = (
            hedgemap.vectorise(one.write(folder / age), folder / f"{age}.gpkg").path
            for age, one in (("old", land), ("new", later))
        )
        result = hedgemap.change(old, new, folder / "change.gpkg")
        lost = geopandas.read_file(result.path, layer="changes", where="change = 'lost'")
    found_m = lost.intersection(removed.buffer(1.5, cap_style="flat")).length.sum()
    rows.append(
        {
            "length_m": land.truth["hedgerows"].length.sum(),
            "removed_m": removed.length,
            "found_m": found_m,
            "false_m": result.length_m["lost"] - found_m + result.length_m["gained"],
            "false_height_m": result.length_m["taller"] + result.length_m["lower"],
        }
    )
table = pd.DataFrame(rows)
table.loc["all"] = table.sum()
print(table.eval("found = 100 * found_m / removed_m\nfalse = 100 * false_m / length_m").round(2).to_string())
