"""What a report says of each holding: its maps, its fields, its hedges and its best planting."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.reader import Inventory
from hedgemap.planting.planning import Planner
from hedgemap.reports.farm_maps import MapMaker, views_of
from hedgemap.totals.parcels import Parcels
from hedgemap.totals.scheduling import schedule_of

MOST_MAPS = 100
_PLANTING_SCHEMES = 5
_ONE_HOLDING = "Your fields"


def farm_facts(source: Inventory, parcels: Parcels, avoided: np.ndarray) -> dict[str, Any]:
    """Holdings that lie wholly beyond the survey are only counted."""
    if parcels.holdings is None:
        parcels = replace(parcels, holdings=np.full(len(parcels.names), _ONE_HOLDING, object))
    result = schedule_of(source, parcels)
    surveyed = result.parcels.dropna(subset="hedgerow_m").groupby("holding").geometry
    views = {name: [shapes.to_numpy()[view] for view in views_of(shapes.to_numpy())] for name, shapes in surveyed}
    if (count := sum(map(len, views.values()))) > MOST_MAPS:
        raise InputError(
            f"{parcels.file} would take {count:,} maps, and a report holds {MOST_MAPS}. "
            f"Give {parameter('parcels')} fewer holdings at a time. `schedule` takes any number."
        )
    planner = Planner(source, parcels, avoided)
    maker = MapMaker(source)
    holdings = []
    for totals in result.holdings[result.holdings.name.isin(views)].to_dict("records"):
        fields = result.parcels[result.parcels.holding == totals["name"]]
        hedges = _hedges(result.schedule, fields, totals["name"])
        planting = _planting(planner, fields, parcels.tolerance_m)
        tables = {"fields": fields, "hedges": hedges, "planting": planting}
        maps = [maker.draw(view, **tables) for view in views[totals["name"]]]
        holdings.append(totals | {name: rows.to_dict("records") for name, rows in tables.items()} | {"maps": maps})
    return {
        "holdings": holdings,
        "unsurveyed": len(result.holdings) - len(holdings),
        "tolerance_m": parcels.tolerance_m,
        "just_beyond_m": result.just_beyond_m,
        "roads_unknown": bool(planner.cautions),
    }


def _hedges(stretches: pd.DataFrame, fields: pd.DataFrame, holding: str) -> pd.DataFrame:
    """Numbered field by field, each with the holding's own `field` and what lies `beyond` it."""
    rows = stretches[(stretches.holding_left == holding) | (stretches.holding_right == holding)]
    on_left = rows.holding_left == holding
    rows = rows.assign(
        field=rows.parcel_left.where(on_left, rows.parcel_right),
        beyond=rows.parcel_right.where(on_left, rows.parcel_left),
        neighbour=rows.holding_right.where(on_left, rows.holding_left).replace({holding: ""}),
    )
    rows = rows.iloc[np.argsort(pd.Index(fields.name).get_indexer(rows.field), kind="stable")]
    return rows.assign(number=[str(number + 1) for number in range(len(rows))])


def _planting(planner: Planner, fields: pd.DataFrame, tolerance_m: float) -> pd.DataFrame:
    """Ranked as if this holding alone were to plant. A link ends on a hedge, which may be just beyond the fields."""
    shapes = fields.geometry.to_numpy()
    land = shapely.union_all(shapes).buffer(2 * tolerance_m)
    shapely.prepare(land)
    rows = planner.opportunities(within=land)
    rows = rows[rows.scheme <= _PLANTING_SCHEMES]
    nearest = shapely.STRtree(shapes).query_nearest(rows.interpolate(0.5, normalized=True), all_matches=False)[1]
    return rows.assign(number=[f"P{rank}" for rank in rows["rank"]], field=fields.name.to_numpy()[nearest])
