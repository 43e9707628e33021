"""`train`: fine-tunes a model on a user's survey, and scores it on blocks of land that it was kept from."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from hedgemap.adapting.labels.files import open_labels
from hedgemap.adapting.line_targets import CONTEXT_M, LineReader, line_examples, line_labels, score_lines, with_context
from hedgemap.adapting.targets import LidarTargets, Targets, examples, score
from hedgemap.adapting.validation_blocks import split_land
from hedgemap.classes import UNKNOWN
from hedgemap.engine.job import Job, start_job
from hedgemap.errors import InputError, parameter
from hedgemap.mapping import elevation, segmentation
from hedgemap.model.devices import needs_torch
from hedgemap.options import Labels, Options, Survey, Training
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike, Paths
from hedgemap.sources.delivery import Delivery, open_survey
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    path: Location
    scores: pd.DataFrame
    """By class, on the held-out blocks: `f1_before`, `f1_after` and `reference_ha`."""
    trained_blocks: int
    held_out_blocks: int
    block_m: float


def train(
    survey: Survey,
    labels: Labels | Paths,
    output: PathLike,
    options: Options | None = None,
    training: Training | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
) -> Trained:
    """Fine-tune the network on a survey, and score it on blocks of land that it was kept from.

    Args:
        survey: The imagery, heights or both.
        labels: Shapes with a class, class rasters or corrected inventories. A `Labels` also says what their values
            mean. With None, the survey's LiDAR teaches the model to read its imagery.
        output: The .safetensors file to write, which `map` takes as its `model`.
        options: The area, CRS, settings and workers. By default, `Options()`.
        training: The steps, the seed and any new encoder. By default, `Training()`.
        model: The model to start from, which `learn` did not make. By default, the bundled one.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Returns:
        The path written, and the scores before and after.

    Example:
        >>> train(Survey(imagery="photos/"), "corrected.gpkg", "ours.safetensors", training=Training(steps=200)).scores
    """
    needs_torch("Training")
    options, training = options or Options(), training or Training()
    base, path = segmentation.checked_model(model, device), named(output, ".safetensors")
    if training.steps is not None and training.steps < 1:
        raise InputError(f"{parameter('steps')} is {training.steps}. Give 1 or more.")
    if base.learnt_from:
        raise InputError(f"{base.path.name} was made by learn. Train the network first, then learn on top of it.")
    with start_job([path], options, [base.path]) as job:
        given = labels.files if isinstance(labels, Labels) else labels
        stages = partial(_train, job, labels if given else None, training, base)
        return job.carry_out(partial(open_survey, survey, options), stages)


def _train(
    job: Job, labels: Labels | Paths, training: Training, base: segmentation.Model, delivery: Delivery
) -> Trained:
    images, nothing = delivery.imagery, Mosaic([], delivery.crs)
    if labels is None and not (images and (delivery.heights or delivery.clouds)):
        raise InputError(
            f"There is nothing to learn from. Give {parameter('labels')}, or both {parameter('imagery')} and heights."
        )
    given = None if labels is None else open_labels(labels, "labels", delivery.crs, job.catalogue)
    kept, held_out = split_land(delivery, given, training.seed)
    from hedgemap.adapting.fitting import Fitting  # slow to import

    fitting = Fitting(job, training, base)

    near = delivery.only([block.padded(CONTEXT_M).box for block in kept + held_out])
    heights = elevation.prepare_heights(near, job.engine, job.settings)
    # What the LiDAR teaches is judged on the imagery alone.
    shown = heights if given else Heights(nothing, nothing, nothing)
    segment = partial(segmentation.segment, job, scattered=True)
    before = segment(near, shown, base)
    targets: Targets = given or LidarTargets(
        segment(replace(near, imagery=nothing), heights, base, "Reading the LiDAR")
    )
    taught, rehearsed = zip(*(examples(block, targets, before, delivery, heights) for block in kept), strict=True)
    lines = {block: line_labels(given, block, delivery.region) for block in kept + held_out} if given else {}
    teaches_cover = any((one.above_ground != UNKNOWN).any() or (one.ground != UNKNOWN).any() for one in taught)
    teaches_lines = bool(lines) and any(
        (lines[block][before.observe_lines(with_context(block)).surveyed] != UNKNOWN).any() for block in kept
    )
    if not (teaches_cover or teaches_lines):
        raise InputError("The labels lie only where the survey has no data. Check their position and their CRS.")
    if training.encoder and not teaches_cover:
        raise InputError(f"{parameter('encoder')} needs labels of cover, and these say only where lines are not.")

    tuned = fitting.fit_cover(taught, rehearsed) if teaches_cover else base
    checked = near if teaches_lines else delivery.only([block.box for block in held_out])
    after = segment(checked, shown, tuned, "Validating")
    old, new = ([score(cover, targets, held_out, delivery.region)] for cover in (before, after))
    if teaches_lines:
        reader, answers = LineReader(base, before), [lines[block] for block in held_out]
        pairs = [line_examples(block, lines[block], reader, after) for block in kept]
        old.append(score_lines(reader, held_out, answers))
        new.append(score_lines(LineReader(fitting.fit_lines(*zip(*pairs, strict=True)), after), held_out, answers))
    scores = _compared(pd.concat(old), pd.concat(new))
    return Trained(job.output, scores, len(kept), len(held_out), kept[0].width * kept[0].pixel_m)


def _compared(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    scores = pd.DataFrame({"f1_before": old.f1, "f1_after": new.f1, "reference_ha": new.reference_ha})
    scores = scores[scores.reference_ha > 0]
    if scores.f1_after.mean() < scores.f1_before.mean():
        log.warning("On the held-out land the new model is worse than the old. Check the labels before you use it.")
    return scores
