"""Picks a few rows out of an inventory that may be a country's."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import shapely

from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import AMONG_BUILDINGS


def rows_near(
    source: Inventory, layer: str, fields: list[str], around: Sequence | np.ndarray, reach_m: float
) -> pd.DataFrame:
    """Read by the square kilometre, since edits may be scattered over a country."""
    shapes = np.array(around, object)
    squares = pd.DataFrame(shapely.bounds(shapes)[:, :2] // 1000).groupby([0, 1]).indices.values()
    found = [pd.DataFrame(columns=[*fields, "geometry"])]
    for group in squares:
        rows = source.read(layer, fields, shapely.total_bounds(shapes[group]) + np.array([-1, -1, 1, 1]) * reach_m)
        near = shapely.STRtree(rows.geometry.to_numpy()).query(shapes[group], "dwithin", reach_m)[1]
        found.append(rows.iloc[np.unique(near)])
    rows = pd.concat(found[1:] or found)
    return rows[~rows.index.duplicated()]


def rows_where(source: Inventory, layer: str, column: str, values: Iterable[object], fields: list[str]) -> pd.DataFrame:
    listed = ", ".join(str(v) if isinstance(v, int) else "'" + str(v).replace("'", "''") + "'" for v in set(values))
    return source.read(layer, fields, where=f"{column} IN ({listed or 'NULL'})")


def in_gardens(rows: pd.DataFrame) -> np.ndarray:
    """False for rows of other layers, and for hedgerows that were mapped without buildings."""
    return rows[AMONG_BUILDINGS].eq(True).to_numpy(bool) if AMONG_BUILDINGS in rows else np.zeros(len(rows), bool)
