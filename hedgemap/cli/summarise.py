"""`hedgemap summarise` and `hedgemap report`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import hedgemap
from hedgemap.cli import options as o

_SHARED = (*o.ZONES, "overwrite")


@o.sharing(*_SHARED)
def summarise(context: Context, inventory: o.Inventory, output: o.TableOutput = None) -> None:
    """Give lengths, areas and densities, for the whole or by zone."""
    from hedgemap.cli.display import say, show_summary

    show_summary(hedgemap.summarise(inventory, output, **o.picked(context, *_SHARED)))
    if output:
        say(f"Wrote {output}")


@o.sharing(*_SHARED)
def report(
    context: Context,
    inventory: o.Inventory,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.html", help="The page to write.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading.")] = None,
) -> None:
    """Write one offline page with maps, totals, charts, accuracy and methods."""
    from hedgemap.cli.display import say

    hedgemap.report(inventory, output, title=title, **o.picked(context, *_SHARED))
    say(f"Wrote {output}")
