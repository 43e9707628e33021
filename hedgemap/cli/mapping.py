"""`hedgemap map` and `hedgemap vectorise`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import hedgemap
from hedgemap.cli import options as o


@o.sharing(*o.SURVEY, "imagery_date", "heights_date", *o.PLACE, "tile_size", *o.RUN)
def map(
    context: Context,
    output: o.Output,
    model: o.Model = None,
    device: o.Device = "auto",
    rasters: Annotated[Path | None, Option(metavar="DIR", help="Keep the probabilities here, as COGs.")] = None,
) -> None:
    """Make an inventory from imagery, heights or both."""
    from hedgemap.cli.display import show_totals

    with o.running(context) as options:
        survey = o.gather(hedgemap.Survey, context)
        totals = hedgemap.map(survey, output, options, model=model, device=device, rasters=rasters)
    show_totals(totals)


@o.sharing("height", "height_unit", *o.PLACE, "tile_size", *o.RUN)
def vectorise(
    context: Context,
    woody: Annotated[list[str], Option(metavar="P", help="A mask or probability raster of canopy.")],
    output: o.Output,
    wall: Annotated[list[str] | None, Option(metavar="P", help="The same of walls and banks.")] = None,
    woody_band: Annotated[
        list[int] | None, Option(metavar="N", help="Repeat it to use the highest of several.")
    ] = None,
    wall_band: Annotated[list[int] | None, Option(metavar="N", help="The band of --wall to use.")] = None,
    full_scale: Annotated[float | None, Option(metavar="VALUE", help="The value that means certainty.")] = None,
) -> None:
    """Make an inventory from a mask or probability raster."""
    from hedgemap.cli.display import show_totals

    with o.running(context) as options:
        masks = o.gather(hedgemap.Masks, context)
        totals = hedgemap.vectorise(masks, output, options)
    show_totals(totals)
