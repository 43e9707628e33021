"""`hedgemap lidar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o


@o.sharing("reclassify", "height_unit", "crs", "input_crs", *o.RUN)
def lidar(
    context: Context,
    points: Annotated[list[str], Argument(metavar="P...", help="LAS, LAZ or COPC: files, folders, globs or zips.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write in.")],
    resolution: Annotated[float | None, Option(metavar="M", help="The pixel size in metres. [default: 1]")] = None,
) -> None:
    """Make terrain, surface and height rasters from points."""
    from hedgemap.cli.display import say

    with o.running(context) as options:
        reading = o.picked(context, "reclassify", "height_unit")
        paths = hedgemap.lidar(points, output, options, resolution=resolution, **reading)
    for path in paths:
        say(f"Wrote {path}")
