"""`hedgemap export`."""

from typing import Annotated

from typer import Option

import hedgemap
from hedgemap.cli import options as o


def export(
    inventory: o.Inventory,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="A .parquet, .zip, .gdb or .xlsx; a .gpkg for bng.")
    ],
    format: Annotated[
        str | None, Option(metavar="NAME", help="geoparquet, shapefile, filegdb, xlsx or bng. [default: by the name]")
    ] = None,
    layer: Annotated[list[str] | None, Option(metavar="NAME", help="Write only this layer. Repeats.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write GeoParquet, Shapefiles, a geodatabase, a workbook or Biodiversity Net Gain layers."""
    from hedgemap.cli.display import number, say

    result = hedgemap.export(inventory, output, format=format, layer=layer or (), overwrite=overwrite)
    if (units := result.units) is not None:
        say(f"Baseline units: {number(units.units_low.sum())} to {number(units.units_high.sum())}.")
        say(f"{(units.units_low < units.units_high).sum():,} of {len(units):,} hedgerows need a field survey.")
    for path in result.paths:
        say(f"Wrote {path}")
