"""`evaluate`: an inventory, or a model on a survey, against a reference."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from hedgemap.adapting.labels.files import open_labels
from hedgemap.adapting.scoring.inventory_scores import Evaluation, score
from hedgemap.audit.applying import as_reviewed
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.reader import Inventory
from hedgemap.mapping import commands, segmentation
from hedgemap.options import Labels, Options, Survey
from hedgemap.outputs import check_not_input, named, staged
from hedgemap.paths import PathLike, Paths
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.delivery import open_survey


def evaluate(
    subject: PathLike | Survey,
    reference: Labels | Paths,
    output: PathLike | None = None,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
    tolerance: float | None = None,
) -> Evaluation:
    """Score an inventory, or the one that a model makes of a survey, against a reference.

    Args:
        subject: An inventory, or a survey to be mapped.
        reference: Shapes with a class, class rasters or an inventory. A `Labels` also says what their values mean.
        output: A .png in which to draw the errors. By default, none.
        options: How a survey is mapped. For an inventory, only `input_crs`, `skip_unreadable` and `overwrite` apply.
        model: A file made by `train` or `learn`. By default, the bundled model.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        tolerance: How many metres a line may lie from the reference's and still count.

    Returns:
        Tables of scores for the classes, the lines and the confidence.

    Example:
        >>> evaluate("inventory.gpkg", "surveyed.gpkg", "errors.png").lines
    """
    options = options or Options()
    if tolerance is not None and not 0 < tolerance <= 50:
        raise InputError(f"{parameter('tolerance')} is {tolerance:g}. Give a distance in metres, up to 50.")
    catalogue = Catalogue(options.input_crs, options.skip_unreadable)
    with ExitStack() as stack:
        picture = stack.enter_context(staged(named(output, ".png"), options.overwrite)) if output else None
        if isinstance(subject, Survey):
            delivery = open_survey(subject, options, catalogue)
            inputs = delivery.locations
            own = segmentation.checked_model(model, device).own_classes
            labels = open_labels(reference, "reference", delivery.crs, catalogue, own, reviewed_only=False)
            labels.check_within(delivery.extent, "the survey")
            # The workers of a cluster cannot see this machine's temporary folder.
            shared = Path(output or "map").expanduser().absolute().parent if options.scheduler else None
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=shared))
            source = Inventory(
                commands.map(subject, Path(folder, "map.gpkg"), options, model=model, device=device).path
            )
        else:
            inputs = []
            source = Inventory(subject)
            labels = open_labels(reference, "reference", source.crs, catalogue, source.own_classes, reviewed_only=False)
        if output:
            check_not_input(named(output, ".png"), [*inputs, *(one.raster.file.location for one in labels.rasters)])
        result = score(stack.enter_context(as_reviewed(source)), labels, tolerance, picture)
        if result.classes.empty and result.lines.empty:
            raise InputError(f"The reference labels nothing that {source.path.name} maps. Check its classes.")
        return result
