"""Picks a few rows out of an inventory that may be a country's."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import shapely

from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import AMONG_BUILDINGS, LOW_BOUNDARY
from hedgemap.grid import SQUARE_M
from hedgemap.sources.areas import ON_OUTLINE_M

STANDING_FIELDS = ["kind", AMONG_BUILDINGS]
"""What decides whether a row of `hedgerows` counts as hedgerow."""
SET_APART = [AMONG_BUILDINGS, LOW_BOUNDARY]


def bounds_around(shapes: np.ndarray, reach_m: float) -> Sequence[float]:
    """The box that holds some shapes and all that is within reach of them."""
    return shapely.total_bounds(shapes) + np.array([-1, -1, 1, 1]) * reach_m


def rows_near(
    source: Inventory, layer: str, fields: list[str], around: Sequence | np.ndarray, reach_m: float
) -> pd.DataFrame:
    """The rows within reach of some shapes, read by the square kilometre since they may be a country apart."""
    shapes = np.array(around, object)
    squares = pd.DataFrame(shapely.bounds(shapes)[:, :2] // SQUARE_M).groupby([0, 1]).indices.values()
    found = [pd.DataFrame(columns=[*fields, "geometry"])]
    for group in squares:
        rows = source.read(layer, fields, bounds_around(shapes[group], reach_m))
        near = shapely.STRtree(rows.geometry.to_numpy()).query(shapes[group], "dwithin", reach_m)[1]
        found.append(rows.iloc[np.unique(near)])
    rows = pd.concat(found[1:] or found)
    return rows[~rows.index.duplicated()]


def rows_where(
    source: Inventory,
    layer: str,
    column: str,
    values: Iterable[object],
    fields: list[str],
    bounds: Sequence[float] | None = None,
) -> pd.DataFrame:
    listed = ", ".join(str(v) if isinstance(v, int) else "'" + str(v).replace("'", "''") + "'" for v in set(values))
    return source.read(layer, fields, bounds, f"{column} IN ({listed or 'NULL'})")


def surveyed_batches(
    source: Inventory, layer: str, fields: Sequence[str] = (), where: str | None = None
) -> Iterator[pd.DataFrame]:
    """Lines or polygons as far as they count in totals. A cut's are whole, and reach beyond its coverage."""
    if not source.is_cut:
        yield from source.batches(layer, fields, where=where)
        return
    land = shapely.union_all(source.surveyed)
    # The hedgerows on its outline count, as they do in a map of the same area.
    land = land.buffer(ON_OUTLINE_M) if layer in ("hedgerows", "walls") else land
    for rows in source.batches(layer, fields, where=where):
        shapes = rows.geometry.to_numpy()
        parts, owners = shapely.get_parts(shapely.intersection(shapes, land), return_index=True)
        solid = (shapely.get_dimensions(parts) == shapely.get_dimensions(shapes[owners])) & ~shapely.is_empty(parts)
        if solid.any():
            yield rows.iloc[owners[solid]].assign(geometry=parts[solid]).reset_index(drop=True)


def set_apart(rows: pd.DataFrame) -> np.ndarray:
    """For rows with the `STANDING_FIELDS`: `among_buildings`, `low_boundary`, or "" if in neither of those totals."""
    marks = rows.reindex(columns=STANDING_FIELDS)
    tests = [marks[AMONG_BUILDINGS].eq(True), marks.kind.eq(LOW_BOUNDARY)]
    return np.select([test.to_numpy(bool, na_value=False) for test in tests], SET_APART, "")


def counts_as_hedgerow(rows: pd.DataFrame) -> np.ndarray:
    """Whether each is in the length of hedgerow that is totalled, sampled, scheduled and exported."""
    return set_apart(rows) == ""


def counted_hedgerows(
    source: Inventory, fields: Sequence[str] = (), bounds: Sequence[float] | None = None
) -> pd.DataFrame:
    """The rows that count as hedgerow, with these fields and the `STANDING_FIELDS`."""
    rows = source.read("hedgerows", list(dict.fromkeys([*fields, *STANDING_FIELDS])), bounds)
    return rows[counts_as_hedgerow(rows)]
