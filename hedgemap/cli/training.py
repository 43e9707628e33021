"""`hedgemap train`, `hedgemap learn` and `hedgemap evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import hedgemap
from hedgemap.cli import options as o
from hedgemap.errors import InputError

_LABELS = Option(metavar="P", help="Shapes with a class, a class raster, or a corrected inventory. Repeats.")


def train(
    context: Context,
    output: o.ModelOutput,
    labels: Annotated[list[str] | None, _LABELS] = None,
    model: o.Model = None,
    encoder: Annotated[str | None, Option(metavar="NAME", help="Build a new network on this timm ViT.")] = None,
    depth: Annotated[int, Option(metavar="N", help="How many of that ViT's blocks to keep.")] = 5,
    steps: Annotated[
        int | None, Option(metavar="N", help="Batches to train on. [default: 500, or 4000 with --encoder]")
    ] = None,
    pretrain_steps: Annotated[int, Option(metavar="N", help="Batches of masked pre-training to do first.")] = 0,
    credit: Annotated[list[str] | None, Option(metavar="TEXT", help="Whose data it is, kept in the model.")] = None,
    seed: o.Seed = 0,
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
    classes: o.Classes = None,
    class_field: o.ClassField = None,
    line_width: o.LineWidth = None,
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
    """Fine-tune the networks, with or without labels.

    With none, the LiDAR teaches them to read the imagery.
    """
    from hedgemap.cli.display import say, show_table

    with o.running(context) as options:
        trained = hedgemap.train(
            o.gather(hedgemap.Survey, context),
            o.gather(hedgemap.Labels, context, files=labels),
            output,
            options,
            o.gather(hedgemap.Training, context),
            model=model,
            device=device,
        )
    say(f"Trained on {trained.trained_blocks} blocks of {trained.block_m:g} m, scored on {trained.held_out_blocks}:")
    show_table(trained.scores)
    say(f"Networks changed: {' and '.join(trained.changed) or 'none'}.")
    say(f"Wrote {output}")


def learn(
    context: Context,
    labels: Annotated[list[str], _LABELS],
    output: o.ModelOutput,
    model: o.Model = None,
    features: Annotated[
        list[str] | None,
        Option(
            metavar="GROUP", help="Use only these: bands, indices, fractions, height, roughness, embedding, network."
        ),
    ] = None,
    propose: Annotated[Path | None, Option(metavar="OUT.gpkg", help="Write the best places to click next.")] = None,
    proposals: Annotated[int, Option(metavar="N", help="How many places to propose.")] = 20,
    seed: o.Seed = 0,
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
    classes: o.Classes = None,
    class_field: o.ClassField = None,
    line_width: o.LineWidth = None,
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
    """Make a better model from a few labelled points or shapes.

    The labels may add ground classes of your own.
    """
    from hedgemap.cli.display import say, show_table

    with o.running(context) as options:
        survey = o.gather(hedgemap.Survey, context)
        given = o.gather(hedgemap.Labels, context, files=labels)
        learnt = hedgemap.learn(
            survey,
            given,
            output,
            options,
            model=model,
            device=device,
            feature_groups=features or (),
            propose=propose,
            proposals=proposals,
            seed=seed,
        )
    for target, assessment in learnt.assessments.items():
        say(f"{target.capitalize()}, with examples held out in {assessment.block_m:g} m blocks:")
        show_table(assessment.kappa.rename_axis("classifier").to_frame("kappa"))
        show_table(assessment.confusion.rename_axis("true \\ mapped"), headings=False)
        error = assessment.error
        say(
            f"In error: {error.network:.0%} of the land before, {error.among:.0%} now among the examples, and "
            f"{error.away:.0%} away from them."
            if assessment.used
            else f"The network alone does as well, so {target} is left to it."
        )
    for path in filter(None, (output, propose)):
        say(f"Wrote {path}")


def evaluate(
    context: Context,
    reference: Annotated[list[str], Option(metavar="P", help="Shapes with a class, a class raster, or an inventory.")],
    inventory: Annotated[Path | None, Argument(metavar="[INVENTORY]", help="Without one, give a survey.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT.png", help="Draw the errors.")] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="METRES", help="How near a line must be to count. [default: 4, or 5 from imagery alone]"),
    ] = None,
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
    classes: o.Classes = None,
    class_field: o.ClassField = None,
    line_width: o.LineWidth = None,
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
    """Score an inventory or a model against a reference."""
    from hedgemap.cli.display import say, show_table

    if inventory and (o.any_given(hedgemap.Survey, context) or any((model, aoi, exclude, crs, settings))):
        raise InputError(f"{inventory} is already mapped. Give either an inventory, or a survey and how to map it.")
    with o.running(context) as options:
        result = hedgemap.evaluate(
            inventory or o.gather(hedgemap.Survey, context),
            o.gather(hedgemap.Labels, context, files=reference),
            output,
            options,
            model=model,
            device=device,
            tolerance=tolerance,
        )
    show_table(result.classes.drop(columns="agreed_ha"))
    show_table(result.lines.T.rename_axis("lines"), headings=False)
    show_table(result.confidence)
    if output:
        say(f"Wrote {output}")
