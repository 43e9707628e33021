"""`hedgemap export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hedgemap
from hedgemap.cli import options as o


def export(
    inventory: o.Inventory,
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A .parquet, .zip, .gdb, .xlsx or .gpkg.")],
    format: Annotated[
        str | None, Option(metavar="NAME", help="geoparquet, shapefile, filegdb, xlsx, geopackage or bng.")
    ] = None,
    layer: Annotated[list[str] | None, Option(metavar="NAME", help="Write only this layer. Repeats.")] = None,
    aoi: Annotated[Path | None, Option(metavar="FILE", help="Write only what meets these polygons.")] = None,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write another format, or cut out an area for review.

    The formats are GeoParquet, Shapefiles, a geodatabase, a workbook and Biodiversity Net Gain layers.
    """
    from hedgemap.cli.display import number, say

    result = hedgemap.export(
        inventory, output, format=format, layer=layer or (), aoi=aoi, input_crs=input_crs, overwrite=overwrite
    )
    if (units := result.units) is not None:
        say(f"Baseline units: {number(units.units_low.sum())} to {number(units.units_high.sum())}.")
        say(f"{(units.units_low < units.units_high).sum():,} of {len(units):,} hedgerows need a field survey.")
    for path in result.paths:
        say(f"Wrote {path}")
