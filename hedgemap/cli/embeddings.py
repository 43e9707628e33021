"""`hedgemap embed`, `hedgemap similar` and `hedgemap fingerprint`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o


def embed(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.tif", help="The raster to write.")],
    model: o.Model = None,
    device: o.Device = "auto",
    fetched: o.Fetched = None,
    imagery: o.Imagery = None,
    bands: o.Bands = None,
    lidar: o.Lidar = None,
    dsm: o.Dsm = None,
    dtm: o.Dtm = None,
    height: o.Height = None,
    height_unit: o.HeightUnit = None,
    reclassify: o.Reclassify = False,
    aoi: o.Aoi = None,
    exclude: o.Exclude = None,
    crs: o.Crs = None,
    input_crs: o.InputCrs = None,
    settings: o.Settings = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    work: o.Work = None,
    skip_unreadable: o.SkipUnreadable = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Describe each 8 m patch of land as a vector."""
    from hedgemap.cli.display import say

    with o.running(context) as options:
        survey = o.gather(hedgemap.Survey, context)
        paths = hedgemap.embed(survey, output, options, model=model, device=device)
    say(f"Wrote {' and '.join(str(path) for path in paths)}")


def similar(
    embeddings: Annotated[list[str], Argument(metavar="EMBEDDINGS...", help="Rasters from embed, or made elsewhere.")],
    output: o.Output,
    like: Annotated[Path | None, Option(metavar="FILE", help="Points or polygons on what you are looking for.")] = None,
    unlike: Annotated[Path | None, Option(metavar="FILE", help="Points or polygons on what you are not.")] = None,
    text: Annotated[str | None, Option(metavar="WORDS", help='What you are looking for, such as "pond".')] = None,
    text_encoder: Annotated[
        Path | None, Option(metavar="DIR", help="A copy of the sentence encoder, in place of a download.")
    ] = None,
    top: Annotated[int, Option(metavar="N", help="How many patches to keep.")] = 100,
    beyond: Annotated[float, Option(metavar="METRES", help="Leave out patches this near an example.")] = 0,
    input_crs: o.InputCrs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Find places that are like some examples, or a description."""
    from hedgemap.cli.display import say

    matches = hedgemap.similar(
        embeddings,
        like,
        output,
        text=text,
        text_encoder=text_encoder,
        unlike=unlike,
        top=top,
        beyond=beyond,
        input_crs=input_crs,
        overwrite=overwrite,
    )
    if text:
        say(f"Looked for {' and '.join(name.replace('_', ' ') for name in matches.attrs['concepts'])}.")
    say(f"Wrote {len(matches):,} matches to {output}")


def fingerprint(
    embeddings: Annotated[
        list[str], Argument(metavar="EMBEDDINGS...", help="A file or folder for each survey, oldest first.")
    ],
    output: o.TableOutput = None,
    plot: Annotated[
        Path | None, Option(metavar="OUT.png", help="Plot the zones, with pictures from any --imagery.")
    ] = None,
    layout: Annotated[str, Option(metavar="NAME", help="pca or tsne.")] = "pca",
    zones: o.Zones = None,
    zone_field: o.ZoneField = None,
    grid: o.Grid = None,
    input_crs: o.InputCrs = None,
    imagery: o.Imagery = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare zones with each other, and from year to year."""
    from hedgemap.cli.display import ZONES_SHOWN, say, say_how_many_more, show_table

    table = hedgemap.fingerprint(
        embeddings,
        output,
        plot=plot,
        layout=layout,
        zones=zones,
        zone_field=zone_field,
        grid=grid,
        input_crs=input_crs,
        imagery=imagery,
        overwrite=overwrite,
    )
    shown = table.set_index(["zone", "survey"] if len(embeddings) > 1 else "zone")
    show_table(shown.filter(["dispersion_deg2", "noise_deg", "nearest_1", "step_deg"]).head(ZONES_SHOWN))
    say_how_many_more(len(table), ZONES_SHOWN)
    for path in filter(None, (output, plot)):
        say(f"Wrote {path}")
