"""`hedgemap schedule` and `hedgemap plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hedgemap
from hedgemap.cli import options as o

if TYPE_CHECKING:
    from pandas import DataFrame

_ROWS_SHOWN = 20

ParcelField = Annotated[str | None, Option(metavar="NAME", help="The field that names the parcels.")]
HoldingField = Annotated[str | None, Option(metavar="NAME", help="The field that names their holdings.")]
Tolerance = Annotated[float, Option(metavar="METRES", help="How far a hedgerow may lie from a parcel's outline.")]
Avoid = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Roads, water or other shapes not to plant across. Repeats.")
]


def schedule(
    inventory: o.Inventory,
    parcels: Annotated[Path, Option(metavar="FILE", help="Polygons, a row for each field.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="A .gpkg, .csv or .xlsx to write.")
    ] = None,
    parcel_field: ParcelField = None,
    holding_field: HoldingField = None,
    tolerance: Tolerance = 4,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """List and total the hedgerows of each field and holding."""
    from hedgemap.cli.display import number, say

    result = hedgemap.schedule(
        inventory,
        parcels,
        output,
        parcel_field=parcel_field,
        holding_field=holding_field,
        tolerance=tolerance,
        input_crs=input_crs,
        overwrite=overwrite,
    )
    columns = ["hedgerow_m", "shared_m", "apportioned_m"]
    _show_first(result.parcels.set_index("name").rename_axis("parcel")[[*columns, "unhedged_m"]])
    _show_first(result.holdings.set_index("name").rename_axis("holding")[columns])
    whole_km = number(result.parcels.apportioned_m.sum() / 1000)
    say(f"{len(result.parcels):,} parcels have {whole_km} km of hedgerow, with what they share counted once.")
    if result.just_beyond_m >= 10:
        further_km = number(result.just_beyond_m / 1000)
        say(f"Another {further_km} km lies just beyond them, and would count with --tolerance {2 * tolerance:g}.")
    if beyond := (result.parcels.unsurveyed_m > 0).sum():
        say(f"{beyond:,} of them reach beyond the survey, and may have more.")
    if output:
        say(f"Wrote {output}")


def plan(
    inventory: o.Inventory,
    output: o.Output,
    parcels: Annotated[Path | None, Option(metavar="FILE", help="Fields, along whose edges links are to run.")] = None,
    budget: Annotated[float | None, Option(metavar="METRES", help="Choose the best set of this length.")] = None,
    avoid: Avoid = None,
    longest: Annotated[float, Option(metavar="METRES", help="The longest link.")] = 300,
    tolerance: Tolerance = 4,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Rank the places where planting would connect most habitat."""
    from hedgemap.cli.display import number, say

    result = hedgemap.plan(
        inventory,
        output,
        parcels=parcels,
        budget=budget,
        avoid=avoid,
        longest=longest,
        tolerance=tolerance,
        input_crs=input_crs,
        overwrite=overwrite,
    )
    rows = result.opportunities
    _show_first(rows.assign(gain_m2=rows.gain).set_index("rank")[["kind", "length_m", "gain_m2", "from_id", "to_id"]])
    say(f"{len(rows):,} places to plant, {rows.length_m.sum():,.0f} m in all.")
    say(f"{len(result.isolated_woods):,} isolated wood{'s' * (len(result.isolated_woods) != 1)}.")
    habitat_ha, connected_ha = number(result.habitat_m2 / 10_000), number(result.connected_m2 / 10_000)
    say(f"The {habitat_ha} ha of habitat has an equivalent connected area of {connected_ha} ha.")
    if budget is not None:
        chosen = rows[rows.in_budget]
        gain_ha = number(chosen.gain.sum() / 10_000)
        say(f"The first {len(chosen):,} fit the budget: {chosen.length_m.sum():,.0f} m, which adds {gain_ha} ha.")
    for caution in result.cautions:
        say(o.spelt(caution))
    say(f"Wrote {output}")


def _show_first(rows: DataFrame) -> None:
    from hedgemap.cli.display import say_how_many_more, show_table, whole_metres

    show_table(whole_metres(rows.head(_ROWS_SHOWN)))
    say_how_many_more(len(rows), _ROWS_SHOWN)
