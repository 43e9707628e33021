"""Adds up an inventory's lengths and areas, for the whole and for each zone."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from hedgemap.geometry.outlines import polygons_of
from hedgemap.geopackage.queries import (
    SET_APART,
    STANDING_FIELDS,
    bounds_around,
    counts_as_hedgerow,
    set_apart,
    surveyed_batches,
)
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import GROWTHS, LAYERS, Layer
from hedgemap.measure.condition import HEIGHT_CLASSES
from hedgemap.totals.zones import OUTSIDE, WHOLE, Zones

_HECTARE_M2 = 10_000
_VERGE_M = 3
"""Canopy this near to farmland borders it."""
_TESTS = ("a1", "a2", "b2")
HEDGEROW_FIELDS = [*STANDING_FIELDS, "height_class", *(f"condition_{test}" for test in _TESTS)]
COUNTED_KINDS = [kind for kind in LAYERS["hedgerows"].colours if kind not in SET_APART]
_FIELD_HEDGES = ("hedge", "hedge_with_trees")

Amounts = tuple[np.ndarray, pd.DataFrame]
"""Shapes, and what each adds to each total."""


def zone_totals(source: Inventory, parts: Zones) -> GeoDataFrame:
    sums: dict[str, np.ndarray] = {}
    for shapes, amounts in _amounts(source):
        thing, zone, share = parts.share_out(shapes)
        for name, amount in amounts.items():
            total = sums.setdefault(str(name), np.zeros(len(parts.names) + 2))
            total[:-2] += np.bincount(zone, amount.to_numpy()[thing] * share, len(parts.names))
            total[-1] += amount.sum()
    table = pd.DataFrame(sums)
    table.iloc[-2] = (table.iloc[-1] - table.iloc[:-2].sum()).clip(lower=0)
    table.insert(0, "zone", [*parts.names, OUTSIDE, WHOLE])
    summary = GeoDataFrame(
        _with_ratios(table, source.schema["ground"]), geometry=[*parts.shapes, None, None], crs=source.crs
    )
    nothing_outside = not parts.names or table.iloc[-2, 1:].max() < 0.005
    unsurveyed_squares = np.flatnonzero(table.surveyed_ha[:-2] == 0).tolist() if parts.are_squares else []
    return summary.drop(unsurveyed_squares + [len(table) - 2] * int(nothing_outside)).reset_index(drop=True)


def _amounts(source: Inventory) -> Iterator[Amounts]:
    """Sizes come from the geometry, so that they follow any edits. What was not mapped gives no column."""
    for layer, fields, measure in (
        ("coverage", [], lambda rows: {"surveyed_ha": True}),
        ("hedgerows", HEDGEROW_FIELDS, hedgerow_totals),
        ("walls", [], lambda rows: {"wall_m": True}),
        ("woody", ["class", "growth"], _woody_totals),
        ("buildings", [], lambda rows: {"buildings_ha": True}),
        ("ground", ["class"], lambda rows: _ground_totals(rows, source.schema["ground"])),
    ):
        if layer in source.layers:
            for rows in chain([pd.DataFrame(columns=[*fields, "geometry"])], surveyed_batches(source, layer, fields)):
                yield _sized(rows, measure(rows))
    if "ground" in source.layers:
        yield from _canopy_on_farmland(source)


def _sized(rows: pd.DataFrame, counted: Mapping[str, object]) -> Amounts:
    shapes = rows.geometry.to_numpy()
    sizes = {"m": shapely.length(shapes), "ha": shapely.area(shapes) / _HECTARE_M2}
    return shapes, pd.DataFrame(
        {name: sizes[name.rpartition("_")[2]] * np.asarray(chosen, bool) for name, chosen in counted.items()}
    )


def ground_total_name(name: str) -> str:
    """What a ground class's total is called. A user may teach the class `scrub`, which is a total of canopy too."""
    return f"{name}_ground" if name in ("unknown", *GROWTHS) else name


def _ground_totals(rows: pd.DataFrame, ground: Layer) -> dict[str, object]:
    return {f"{ground_total_name(name)}_ha": rows["class"] == name for name in ground.colours}


def _woody_totals(rows: pd.DataFrame) -> dict[str, object]:
    by_class = {f"{name}_ha": rows["class"] == name for name in LAYERS["woody"].colours}
    return by_class | {f"{growth}_ha": rows.growth == growth for growth in GROWTHS}


def hedgerow_totals(rows: pd.DataFrame) -> dict[str, object]:
    """Which rows are in each total of length.

    Garden hedges and low boundaries are in none but their own. Heights and condition are of hedges proper.
    """
    counted, apart = counts_as_hedgerow(rows), set_apart(rows)
    hedges = rows.kind.isin(_FIELD_HEDGES) & counted
    totals: dict[str, object] = {"hedgerow_m": counted}
    totals |= {f"{kind}_m": (rows.kind == kind) & counted for kind in COUNTED_KINDS}
    totals |= {f"{name}_m": apart == name for name in SET_APART}
    totals |= {f"height_{name}_m": hedges & (rows.height_class == name) for name in HEIGHT_CLASSES}
    totals["height_unclassed_m"] = hedges & rows.height_class.isna()
    for test in _TESTS:
        totals |= {
            f"{test}_{verdict}_m": hedges & (rows[f"condition_{test}"] == verdict)
            for verdict in ("pass", "uncertain", "fail")
        }
    return totals


def _canopy_on_farmland(source: Inventory) -> Iterator[Amounts]:
    """Canopy outside woodland that stands over farmland or borders it, since the ground under a hedge is seldom farmed.

    Such canopy is never as wide as a wood, so what lies farther than that from the fields has led away from them.
    """
    yield np.empty(0, object), pd.DataFrame({"woody_on_farmland_ha": np.empty(0)})
    reach_m = source.settings.shape.woodland_diameter_m
    for woody in surveyed_batches(source, "woody", ["class"], where="class IS NOT 'woodland'"):
        canopy = woody.geometry.to_numpy()
        bounds = bounds_around(canopy, reach_m)
        fields = source.read("ground", ["class"], bounds, "class = 'farmland'").geometry.to_numpy()
        canopy = canopy[np.unique(shapely.STRtree(canopy).query(fields, "dwithin", _VERGE_M)[1])]
        near = shapely.union_all(shapely.buffer(fields, reach_m, quad_segs=2))
        shapely.prepare(near)
        cut = ~shapely.contains_properly(near, canopy)
        canopy[cut] = shapely.intersection(canopy[cut], near)
        yield _sized(pd.DataFrame({"geometry": polygons_of(canopy)[0]}), {"woody_on_farmland_ha": True})


def _with_ratios(table: pd.DataFrame, ground: Layer) -> pd.DataFrame:
    """What was not surveyed, or not told apart, has no total at all, rather than a total of zero."""
    surveyed = table.surveyed_ha > 0
    table.insert(3, "hedgerow_m_per_ha", table.hedgerow_m / table.surveyed_ha.where(surveyed))
    growths = [f"{growth}_ha" for growth in GROWTHS]
    if not table[growths].to_numpy().any():
        table[growths] = np.nan
    if "farmland_ha" in table:
        classes = [f"{ground_total_name(name)}_ha" for name in ground.colours if name != "unknown"]
        table.loc[table[classes].sum(axis=1) == 0, [*classes, "woody_on_farmland_ha"]] = np.nan
        table["woody_share_of_farmland"] = table.woody_on_farmland_ha / table.farmland_ha.where(table.farmland_ha > 0)
    table.loc[~surveyed & (table.hedgerow_m == 0), table.columns[2:]] = np.nan
    return table
