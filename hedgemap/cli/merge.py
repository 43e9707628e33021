"""`hedgemap merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import hedgemap
from hedgemap.cli import options as o
from hedgemap.cli.audit import say_conflicts, say_edits


def merge(
    inventories: Annotated[
        list[Path],
        Argument(metavar="A.gpkg B.gpkg ...", help="Oldest first. A later one replaces any land they share."),
    ],
    output: o.InventoryOutput,
    overwrite: o.Overwrite = False,
) -> None:
    """Join blocks, later surveys or reviewers' copies into one."""
    from hedgemap.cli.display import number, say

    merged = hedgemap.merge(inventories, output, overwrite=overwrite)
    say_edits(merged.reviews)
    if merged.replaced_m2:
        say(f"{number(merged.replaced_m2 / 10_000)} ha were replaced by a later inventory.")
    for caution in merged.cautions:
        say(caution)
    say_conflicts(merged.conflicts)
    say(f"Wrote {output}")
