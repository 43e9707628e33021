"""`schedule`: hedgerows by field and by holding."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from hedgemap.audit.applying import as_reviewed
from hedgemap.geopackage.farm_schema import HEDGEROW_FACTS, HOLDINGS, PARCELS, SCHEDULE
from hedgemap.geopackage.queries import bounds_around, counts_as_hedgerow
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.results import as_layer, write_result
from hedgemap.outputs import named, staged
from hedgemap.paths import PathLike
from hedgemap.sources.areas import ON_OUTLINE_M
from hedgemap.totals.boundaries import NO_PARCEL, boundary_lengths, stretches_beside
from hedgemap.totals.parcels import Parcels, read_parcels
from hedgemap.totals.spreadsheets import beside, write_csv, write_workbook
from hedgemap.totals.summary import HEDGEROW_FIELDS, hedgerow_totals

_FACTS = [field.name for field in HEDGEROW_FACTS]


@dataclass(frozen=True)
class Schedule:
    """Each table has the columns of the layer of that name."""

    parcels: GeoDataFrame
    schedule: GeoDataFrame
    holdings: pd.DataFrame
    """Empty if the parcels have no holdings."""
    just_beyond_m: float
    """Hedgerow that is beside no parcel, but would be at twice the tolerance."""


def schedule(
    inventory: PathLike,
    parcels: PathLike,
    output: PathLike | None = None,
    *,
    parcel_field: str | None = None,
    holding_field: str | None = None,
    tolerance: float = ON_OUTLINE_M,
    input_crs: str | None = None,
    overwrite: bool = False,
) -> Schedule:
    """List the hedgerows on and inside each field, and add them up by field and by holding.

    Args:
        inventory: A GeoPackage made by `map` or `vectorise`.
        parcels: Polygons in any vector format and CRS, a row for each field.
        output: A .gpkg, an .xlsx, or a .csv of the parcels with the other tables beside it. By default, none.
        parcel_field: The field that names the parcels. By default, one such as `name`.
        holding_field: The field that names their holdings. By default, one such as `holding` or `farm`.
        tolerance: How many metres a hedgerow may lie from an outline and still be on it.
        input_crs: The CRS of parcels that carry none.
        overwrite: Whether to replace existing files.

    Returns:
        The parcels and holdings with their totals, and the stretches of hedgerow.

    Example:
        >>> schedule("inventory.gpkg", "fields.shp", "schedule.xlsx").parcels.apportioned_m.sum()
    """
    source, path = Inventory(inventory), named(output, ".gpkg", ".csv", ".xlsx") if output else None
    fields = read_parcels(parcels, source, parcel_field, holding_field, tolerance, input_crs)
    layers = [PARCELS, SCHEDULE, *[HOLDINGS] * (fields.holdings is not None)]
    paths = [path] if path else []
    if path and path.suffix.lower() == ".csv":
        paths += [beside(path, layer.name) for layer in layers[1:]]
    with ExitStack() as stack:
        drafts = [stack.enter_context(staged(one, overwrite, [inventory, parcels])) for one in paths]
        result = schedule_of(stack.enter_context(as_reviewed(source)), fields)
        tables = {layer.name: getattr(result, layer.name) for layer in layers}
        if path and path.suffix.lower() == ".gpkg":
            facts = {"inputs": {"parcels": [fields.file]}, "tolerance_m": tolerance}
            write_result(drafts[0], path, "schedule", source, [(layer, tables[layer.name]) for layer in layers], facts)
        elif path:
            _write_sheets(drafts, tables)
    return result


def _write_sheets(paths: list[Path], tables: dict[str, pd.DataFrame]) -> None:
    if paths[0].suffix.lower() == ".xlsx":
        write_workbook(paths[0], {name: [table] for name, table in tables.items()})
        return
    for path, table in zip(paths, tables.values(), strict=True):
        write_csv(path, table)


def schedule_of(source: Inventory, parcels: Parcels) -> Schedule:
    bounds = bounds_around(parcels.shapes, 2 * parcels.tolerance_m)
    rows = source.read("hedgerows", list(dict.fromkeys(["feature_id", *HEDGEROW_FIELDS, *_FACTS])), bounds)
    lines = rows.geometry.to_numpy()
    found = stretches_beside(lines, parcels)
    stretches = found.join(rows.drop(columns="geometry").reset_index(drop=True), "line")
    stretches["length_m"] = shapely.length(stretches.geometry.to_numpy())

    fields = _totals(stretches, np.arange(len(parcels.names)), parcels, source)
    fields = fields.join(boundary_lengths(lines[counts_as_hedgerow(rows)], parcels, source.surveyed))
    fields = fields.assign(name=parcels.names, holding=parcels.holdings, geometry=parcels.shapes)
    holdings = pd.DataFrame()
    if parcels.holdings is not None:
        owners, names = pd.factorize(parcels.holdings)
        holdings = _totals(stretches, owners, parcels, source).assign(name=names, parcels=np.bincount(owners))
    listed = _described(stretches[counts_as_hedgerow(stretches)], parcels)
    return Schedule(
        as_layer(fields, PARCELS, source.crs),
        as_layer(listed, SCHEDULE, source.crs),
        holdings.reindex(columns=HOLDINGS.names),
        _just_beyond_m(lines, counts_as_hedgerow(rows), stretches, parcels),
    )


def _just_beyond_m(lines: np.ndarray, counted: np.ndarray, stretches: pd.DataFrame, parcels: Parcels) -> float:
    """Parcels that are drawn round the crop stop short of their hedges."""
    matched_m = np.bincount(stretches.line, stretches.length_m, len(lines))
    left_out = counted & ~np.isclose(matched_m, shapely.length(lines))
    wider = stretches_beside(lines[left_out], replace(parcels, tolerance_m=2 * parcels.tolerance_m))
    return max(float(shapely.length(wider.geometry.to_numpy()).sum() - matched_m[left_out].sum()), 0)


def _totals(stretches: pd.DataFrame, owners: np.ndarray, parcels: Parcels, source: Inventory) -> pd.DataFrame:
    """A row for each owner, whose number each parcel has: a holding, or the parcel itself."""
    left, right = (np.append(owners, NO_PARCEL)[stretches[side]] for side in ("left", "right"))
    internal, counted = left == right, counts_as_hedgerow(stretches)
    shared = ~internal & (left != NO_PARCEL) & (right != NO_PARCEL)
    marks = hedgerow_totals(stretches) | {"shared_m": counted & shared, "internal_m": counted & internal}
    lengths_m = pd.DataFrame(marks, stretches.index).mul(stretches.length_m, axis=0)
    sums = pd.concat([lengths_m.set_axis(left), lengths_m.set_axis(right)[~internal]]).groupby(level=0).sum()
    sums = sums.reindex(range(owners.max() + 1), fill_value=0.0)
    sums["apportioned_m"] = sums.hedgerow_m - sums.shared_m / 2
    surveyed = np.isin(sums.index, owners[parcels.tree.query(source.surveyed, "intersects")[1]])
    sums.loc[~surveyed & (sums.hedgerow_m == 0)] = np.nan
    return sums.assign(area_ha=np.bincount(owners, shapely.area(parcels.shapes)) / 10_000)


def _described(stretches: pd.DataFrame, parcels: Parcels) -> pd.DataFrame:
    left, right = stretches.left.to_numpy(), stretches.right.to_numpy()
    position = np.select([left == right, np.minimum(left, right) == NO_PARCEL], ["internal", "outer"], "shared")
    columns = {"hedgerow_id": stretches.feature_id, "position": position}
    for noun, names in (("parcel", parcels.names), ("holding", parcels.holdings)):
        if names is not None:
            padded = np.append(names, np.array([None]))
            columns |= {f"{noun}_left": padded[left], f"{noun}_right": padded[right]}
    return stretches.assign(**columns)
