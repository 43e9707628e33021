"""`hedgemap map` and `hedgemap vectorise`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import hedgemap
from hedgemap.cli import options as o


def map(
    context: Context,
    output: o.InventoryOutput,
    model: o.Model = None,
    device: o.Device = "auto",
    rasters: Annotated[Path | None, Option(metavar="DIR", help="Keep the probabilities here, as COGs.")] = None,
    fetched: o.Fetched = None,
    imagery: o.Imagery = None,
    bands: o.Bands = None,
    lidar: o.Lidar = None,
    dsm: o.Dsm = None,
    dtm: o.Dtm = None,
    height: o.Height = None,
    height_unit: o.HeightUnit = None,
    reclassify: o.Reclassify = False,
    imagery_date: o.ImageryDate = None,
    heights_date: o.HeightsDate = None,
    buildings: Annotated[Path | None, Option(metavar="FILE", help="Building footprints.")] = None,
    water: Annotated[Path | None, Option(metavar="FILE", help="Polygons of water.")] = None,
    roads: Annotated[Path | None, Option(metavar="FILE", help="Polygons or centre lines of roads.")] = None,
    farmland: Annotated[Path | None, Option(metavar="FILE", help="Polygons of farmland.")] = None,
    aoi: o.Aoi = None,
    exclude: o.Exclude = None,
    crs: o.Crs = None,
    input_crs: o.InputCrs = None,
    settings: o.Settings = None,
    tile_size: o.TileSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    work: o.Work = None,
    skip_unreadable: o.SkipUnreadable = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make an inventory from imagery, heights or both."""
    from hedgemap.cli.display import show_totals

    with o.running(context) as options:
        survey = o.gather(hedgemap.Survey, context)
        totals = hedgemap.map(survey, output, options, model=model, device=device, rasters=rasters)
    show_totals(totals)


def vectorise(
    context: Context,
    woody: Annotated[list[str], Option(metavar="P", help="A mask or probability raster of canopy.")],
    output: o.InventoryOutput,
    wall: Annotated[list[str] | None, Option(metavar="P", help="One of walls and banks.")] = None,
    woody_band: Annotated[
        list[int] | None, Option(metavar="N", help="The band of --woody. Repeat it to use the highest of several.")
    ] = None,
    wall_band: Annotated[list[int] | None, Option(metavar="N", help="The band of --wall to use.")] = None,
    woody_value: Annotated[
        list[float] | None, Option(metavar="N", help="In a raster of classes, a value that is canopy. Repeats.")
    ] = None,
    wall_value: Annotated[list[float] | None, Option(metavar="N", help="A value that is wall. Repeats.")] = None,
    full_scale: Annotated[float | None, Option(metavar="VALUE", help="The value that means certainty.")] = None,
    height: o.Height = None,
    height_unit: o.HeightUnit = None,
    model: o.Model = None,
    device: o.Device = "auto",
    aoi: o.Aoi = None,
    exclude: o.Exclude = None,
    crs: o.Crs = None,
    input_crs: o.InputCrs = None,
    settings: o.Settings = None,
    tile_size: o.TileSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    work: o.Work = None,
    skip_unreadable: o.SkipUnreadable = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make an inventory from a mask or probability raster."""
    from hedgemap.cli.display import show_totals

    with o.running(context) as options:
        masks = o.gather(hedgemap.Masks, context)
        totals = hedgemap.vectorise(masks, output, options, model=model, device=device)
    show_totals(totals)
