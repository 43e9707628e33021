"""`hedgemap embed`, `hedgemap similar` and `hedgemap fingerprint`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o

_ZONES_SHOWN = 40


@o.sharing(*o.SURVEY, *o.PLACE, *o.RUN)
def embed(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.tif", help="The raster to write.")],
    model: o.Model = None,
    device: o.Device = "auto",
) -> None:
    """Describe each 8 m cell as a vector, so that places and years can be compared."""
    from hedgemap.cli.display import say

    with o.running(context) as options:
        survey = o.gather(hedgemap.Survey, context)
        paths = hedgemap.embed(survey, output, options, model=model, device=device)
    say(f"Wrote {' and '.join(str(path) for path in paths)}")


@o.sharing("input_crs", "overwrite")
def similar(
    context: Context,
    embeddings: Annotated[list[str], Argument(metavar="EMBEDDINGS...", help="Rasters from embed, or made elsewhere.")],
    like: Annotated[Path, Option(metavar="FILE", help="Points or polygons on what you are looking for.")],
    output: o.Output,
    unlike: Annotated[Path | None, Option(metavar="FILE", help="The same on what you are not.")] = None,
    top: Annotated[int, Option(metavar="N", help="How many cells to keep.")] = 100,
    beyond: Annotated[float, Option(metavar="METRES", help="Leave out cells this near an example.")] = 0,
) -> None:
    """Find the places that are most like some examples."""
    from hedgemap.cli.display import say

    shared = o.picked(context, "input_crs", "overwrite")
    matches = hedgemap.similar(embeddings, like, output, unlike=unlike, top=top, beyond=beyond, **shared)
    say(f"Wrote {len(matches):,} matches to {output}")


@o.sharing(*o.ZONES, "imagery", "overwrite")
def fingerprint(
    context: Context,
    embeddings: Annotated[
        list[str], Argument(metavar="EMBEDDINGS...", help="A file or folder for each survey, oldest first.")
    ],
    output: o.TableOutput = None,
    plot: Annotated[Path | None, Option(metavar="OUT.png", help="Plot the zones, with chips of any --imagery.")] = None,
    layout: Annotated[str, Option(metavar="NAME", help="pca or tsne.")] = "pca",
) -> None:
    """Say what each zone is like, how varied it is, which zones it resembles, and how it has moved."""
    from hedgemap.cli.display import say, show_table

    shared = o.picked(context, *o.ZONES, "imagery", "overwrite")
    table = hedgemap.fingerprint(embeddings, output, plot=plot, layout=layout, **shared)
    shown = table.set_index(["zone", "survey"] if len(embeddings) > 1 else "zone")
    show_table(shown.filter(["dispersion_deg2", "noise_deg", "nearest_1", "step_deg"]).head(_ZONES_SHOWN))
    if len(table) > _ZONES_SHOWN:
        say(f"  ... and {len(table) - _ZONES_SHOWN:,} more.")
    for path in filter(None, (output, plot)):
        say(f"Wrote {path}")
