"""`hedgemap lidar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o


def lidar(
    context: Context,
    points: Annotated[list[str], Argument(metavar="P...", help="LAS, LAZ or COPC: files, folders, globs or zips.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write in.")],
    resolution: Annotated[float | None, Option(metavar="METRES", help="The pixel size. [default: 1]")] = None,
    reclassify: o.Reclassify = False,
    height_unit: o.HeightUnit = None,
    crs: o.Crs = None,
    input_crs: o.InputCrs = None,
    settings: o.Settings = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    work: o.Work = None,
    skip_unreadable: o.SkipUnreadable = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make terrain, surface and height rasters from points."""
    from hedgemap.cli.display import say

    with o.running(context) as options:
        paths = hedgemap.lidar(
            points, output, options, resolution=resolution, reclassify=reclassify, height_unit=height_unit
        )
    for path in paths:
        say(f"Wrote {path}")
