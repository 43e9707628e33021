"""`hedgemap summarise` and `hedgemap report`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import hedgemap
from hedgemap.cli import options as o


@o.sharing("overwrite")
def summarise(
    context: Context,
    inventory: o.Inventory,
    zones: o.Zones = None,
    zone_field: o.ZoneField = None,
    grid: o.Grid = None,
    output: o.TableOutput = None,
) -> None:
    """Give lengths, areas and densities, for the whole or by zone."""
    from hedgemap.cli.display import say, show_summary

    overwrite = context.params["overwrite"]
    show_summary(
        hedgemap.summarise(inventory, output, zones=zones, zone_field=zone_field, grid=grid, overwrite=overwrite)
    )
    if output:
        say(f"Wrote {output}")


@o.sharing("overwrite")
def report(
    context: Context,
    inventory: o.Inventory,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.html", help="The page to write.")],
    zones: o.Zones = None,
    zone_field: o.ZoneField = None,
    grid: o.Grid = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading.")] = None,
) -> None:
    """Write one offline page with maps, totals, charts, accuracy and methods."""
    from hedgemap.cli.display import say

    overwrite = context.params["overwrite"]
    hedgemap.report(inventory, output, zones=zones, zone_field=zone_field, grid=grid, title=title, overwrite=overwrite)
    say(f"Wrote {output}")
