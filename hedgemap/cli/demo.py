"""`hedgemap demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o


def demo(
    context: Context,
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The folder to write in.")] = Path("hedgemap-demo"),
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Another way to give DIR.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate a landscape, map it, and draw the result."""
    from hedgemap.cli.display import say, show_totals
    from hedgemap.simulate.demo import PICTURE_NAME

    folder = output or folder
    with o.running(context) as options:
        totals = hedgemap.demo(folder, options)
    show_totals(totals)
    say(f"Wrote {folder / PICTURE_NAME}")
