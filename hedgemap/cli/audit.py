"""`hedgemap audit sample`, `estimate` and `apply`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

import hedgemap
from hedgemap.cli import options as o


def sample(
    inventory: o.Inventory,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.gpkg", help="Add them to a copy instead.")
    ] = None,
    points: Annotated[int, Option(metavar="N", help="Points to class, for areas and accuracy.")] = 600,
    squares: Annotated[int, Option(metavar="N", help="Hectares to digitise, for hedgerow length.")] = 150,
    queue: Annotated[int, Option(metavar="N", help="Doubtful features to check.")] = 200,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Add a random sample and a queue of doubts, for review."""
    from hedgemap.cli.display import say

    drawn = hedgemap.audit_sample(
        inventory, output, points=points, squares=squares, queue=queue, seed=seed, overwrite=overwrite
    )
    say(f"{drawn.path} has {drawn.points} points, {drawn.squares} squares and {drawn.queue} doubtful features.")
    say('In QGIS, choose Project > Open From > GeoPackage, then "sample" or "queue".')
    if not drawn.has_backdrop:
        say("Those projects have no imagery or heights to judge by. Add your own to them in QGIS.")


def estimate(
    inventory: o.Inventory,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with null for what cannot be given yet.")] = False,
) -> None:
    """Give accuracy and corrected totals, with 95% intervals."""
    from pandas import DataFrame

    from hedgemap.cli.display import interval, number, say, show_table, spans

    result = hedgemap.audit_estimate(inventory, unfinished=as_json)
    if as_json:
        say(json.dumps(asdict(result), default=lambda table: json.loads(table.to_json(orient="index"))))
        return
    if result.classes is not None and result.overall:
        classes = result.classes.rename_axis("Seen from above")
        areas = {"Mapped (ha)": classes.mapped, "Estimated (ha), 95% interval": spans(classes, "area")}
        accuracy = {"User's accuracy": spans(classes, "users"), "Producer's accuracy": spans(classes, "producers")}
        for table in (areas, accuracy):
            show_table(DataFrame(table), headings=False)
        overall = result.overall
        limits = f"{overall.low:.1%} to {overall.high:.1%}"
        say(f"Overall accuracy: {overall.value:.1%} ({limits}), from {result.points} points.")
    if result.hedgerow_m and result.mapped_hedgerow_m is not None:
        length = interval(result.hedgerow_m.value / 1000, result.hedgerow_m.margin / 1000)
        mapped = number(result.mapped_hedgerow_m / 1000)
        say(f"Hedgerow: {length} km, from {result.squares} squares; {mapped} km was mapped.")
    for caution in result.cautions:
        say(caution)


def apply(
    context: Context,
    inventory: o.Inventory,
    output: o.Output,
    onto: Annotated[Path | None, Option(metavar="LATER.gpkg", help="Correct this later run instead.")] = None,
    fetched: o.Fetched = None,
    lidar: o.Lidar = None,
    dsm: o.Dsm = None,
    dtm: o.Dtm = None,
    height: o.Height = None,
    height_unit: o.HeightUnit = None,
    reclassify: o.Reclassify = False,
    input_crs: o.InputCrs = None,
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a corrected inventory from a reviewer's edits.

    Give the heights too, to have what was drawn measured.
    """
    from hedgemap.cli.display import say

    heights = o.gather(hedgemap.Survey, context) if o.any_given(hedgemap.Survey, context) else None
    with o.running(context) as options:
        applied = hedgemap.audit_apply(inventory, output, options, onto=onto, heights=heights)
    say_edits(applied.reviews)
    if applied.unmatched:
        say(f"{applied.unmatched:,} of these found nothing to act on in {onto}.")
    say_conflicts(applied.conflicts)
    say(f"Wrote {output}")


def say_edits(counts: dict[str, int]) -> None:
    from hedgemap.cli.display import say

    if counts:
        say(", ".join(f"{count:,} {review}" for review, count in counts.items()) + ".")


def say_conflicts(count: int) -> None:
    from hedgemap.cli.display import say

    if count:
        say(f"Conflicts for a person to settle: {count:,}. They are in the layer `conflicts`.")
