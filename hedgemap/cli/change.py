"""`hedgemap change`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

import hedgemap
from hedgemap.cli import options as o


@o.sharing("workers", "scheduler", "overwrite")
def change(
    context: Context,
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier inventory.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later inventory.")],
    output: o.Output,
) -> None:
    """Find what was lost, gained, grown and cut between two inventories."""
    from pandas import Series

    from hedgemap.cli.display import number, progress_bars, say, show_table

    with progress_bars() as progress:
        result = hedgemap.change(old, new, output, o.gather(hedgemap.Options, context, progress=progress))
    show_table((Series(result.length_m) / 1000).rename_axis("hedgerow").to_frame("length_km"))
    if result.area_m2:
        show_table((Series(result.area_m2) / 10_000).rename_axis(["class", "change"]).to_frame("area_ha"))
    both_ha, once_ha = number(result.compared_m2 / 10_000), number(result.surveyed_once_m2 / 10_000)
    say(f"Compared {both_ha} ha; {once_ha} ha was surveyed only once. Garden hedges are included.")
    say(f"Allowed for a shift of {result.shift_m:.1f} m and a height bias of {result.height_bias_m:+.2f} m.")
    say(f"Wrote {output}")
