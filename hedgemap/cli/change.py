"""`hedgemap change`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o


def change(
    context: Context,
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier inventory, or any layer of lines.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later inventory.")],
    output: o.Output,
    id_field: Annotated[str | None, Option(metavar="NAME", help="The field that identifies OLD's lines.")] = None,
    tolerance: Annotated[
        float | None, Option(metavar="METRES", help="How far OLD's lines may lie from a hedgerow. [default: 10]")
    ] = None,
    aoi: Annotated[Path | None, Option(metavar="FILE", help="Polygons of the land that OLD's lines cover.")] = None,
    input_crs: o.InputCrs = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    work: o.Work = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare an inventory with an earlier one, or your own map.

    It finds what was lost, gained, grown and cut.
    """
    from pandas import DataFrame, Series

    from hedgemap.cli.display import number, say, show_table

    with o.running(context) as options:
        result = hedgemap.change(old, new, output, options, id_field=id_field, tolerance=tolerance, aoi=aoi)
    lengths_m = DataFrame({"hedgerow_km": result.length_m, "among_buildings_km": result.among_buildings_m})
    lengths_m["low_boundary_km"] = Series(result.low_boundary_m)
    if result.status_m:
        lengths_m = Series(result.status_m).to_frame("hedgerow_km")
    show_table(lengths_m.rename_axis("change") / 1000)
    if result.area_m2:
        show_table((Series(result.area_m2) / 10_000).rename_axis(["class", "change"]).to_frame("area_ha"))
    both_ha, once_ha = number(result.compared_m2 / 10_000), number(result.surveyed_once_m2 / 10_000)
    say(f"Compared {both_ha} ha; {once_ha} ha was surveyed only once.")
    bias = "" if result.status_m else f" and a height bias of {result.height_bias_m:+.2f} m"
    say(f"Allowed for a shift of {result.shift_m:.1f} m{bias}.")
    for caution in result.cautions:
        say(o.spelt(caution))
    say(f"Wrote {output}")
