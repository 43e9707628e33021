"""`hedgemap summarise` and `hedgemap report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hedgemap
from hedgemap.cli import farms
from hedgemap.cli import options as o


def summarise(
    inventory: o.Inventory,
    output: o.TableOutput = None,
    zones: o.Zones = None,
    zone_field: o.ZoneField = None,
    grid: o.Grid = None,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Give lengths, areas and densities, in all or by zone."""
    from hedgemap.cli.display import say, show_summary

    show_summary(
        hedgemap.summarise(
            inventory, output, zones=zones, zone_field=zone_field, grid=grid, input_crs=input_crs, overwrite=overwrite
        )
    )
    if output:
        say(f"Wrote {output}")


def report(
    inventory: o.Inventory,
    output: Annotated[str, Option("--output", "-o", metavar="OUT.html", help="The page to write.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading.")] = None,
    parcels: Annotated[
        Path | None, Option(metavar="FILE", help="Fields. Gives each holding its maps, schedule and planting.")
    ] = None,
    parcel_field: farms.ParcelField = None,
    holding_field: farms.HoldingField = None,
    tolerance: farms.Tolerance = 4,
    avoid: farms.Avoid = None,
    zones: o.Zones = None,
    zone_field: o.ZoneField = None,
    grid: o.Grid = None,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write an offline page of maps, totals and methods."""
    from hedgemap.cli.display import say

    hedgemap.report(
        inventory,
        output,
        title=title,
        parcels=parcels,
        parcel_field=parcel_field,
        holding_field=holding_field,
        tolerance=tolerance,
        avoid=avoid,
        zones=zones,
        zone_field=zone_field,
        grid=grid,
        input_crs=input_crs,
        overwrite=overwrite,
    )
    say(f"Wrote {output}")
