"""`hedgemap summarise`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hedgemap
from hedgemap.cli import options as o


def summarise(
    inventory: Annotated[Path, Argument(metavar="INVENTORY", help="A GeoPackage made by map or vectorise.")],
    zones: Annotated[Path | None, Option(metavar="FILE", help="Give totals for each of these polygons.")] = None,
    zone_field: Annotated[str | None, Option(metavar="NAME", help="The field that names the zones.")] = None,
    grid: Annotated[float | None, Option(metavar="METRES", help="Give totals for each square of this side.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A .csv or .gpkg to write.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Give lengths, areas and densities, for the whole or by zone."""
    from hedgemap.cli.display import say, show_summary

    show_summary(
        hedgemap.summarise(inventory, output, zones=zones, zone_field=zone_field, grid=grid, overwrite=overwrite)
    )
    if output:
        say(f"Wrote {output}")
