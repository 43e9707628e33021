"""`train`: fine-tunes a model on a user's survey, and scores it on blocks of land that it was kept from."""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from hedgemap.adapting.labels.files import open_labels
from hedgemap.adapting.line_targets import (
    CONTEXT_M,
    LineReader,
    lidar_line_labels,
    line_examples,
    line_labels,
    score_lines,
    with_context,
    with_heights,
)
from hedgemap.adapting.targets import LidarTargets, Targets, examples, score
from hedgemap.adapting.validation_blocks import split_land
from hedgemap.classes import UNKNOWN
from hedgemap.engine.job import Job, start_job
from hedgemap.errors import InputError, parameter
from hedgemap.mapping import elevation, segmentation
from hedgemap.mapping.probabilities import Segmentation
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
    changed: tuple[str, ...]
    """The networks, of `cover` and `lines`, whose training was kept. Any that made the scores worse is undone."""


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
        The path written, and the scores before and after. Unless it has a new `encoder`, the model never scores
        worse than the one that it began with.

    Example:
        >>> train(Survey(imagery="photos/"), "corrected.gpkg", "ours.safetensors", training=Training(steps=200)).scores
    """
    needs_torch("Training")
    options, training = options or Options(), training or Training()
    base = segmentation.checked_model(model, device)
    path = named(output, ".safetensors")
    if training.steps is not None and training.steps < 1:
        raise InputError(f"{parameter('steps')} is {training.steps}. Give 1 or more.")
    if training.pretrain_steps < 0:
        raise InputError(f"{parameter('pretrain_steps')} is {training.pretrain_steps}. Give 0 or more.")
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
    targets: Targets
    if given:
        targets = given
        lines = {block: line_labels(given, block, delivery.region) for block in kept + held_out}
    else:
        lidar = LineReader(base, segment(replace(near, imagery=nothing), heights, base, "Reading the LiDAR"))
        targets = LidarTargets(lidar.cover)
        lines = {block: lidar_line_labels(lidar, block, delivery.region) for block in kept + held_out}
    taught, rehearsed = zip(*(examples(block, targets, before, delivery, heights) for block in kept), strict=True)
    teaches_cover = any((one.above_ground != UNKNOWN).any() or (one.ground != UNKNOWN).any() for one in taught)
    teaches_lines = any(
        (lines[block][before.observe_lines(with_context(block)).surveyed] != UNKNOWN).any() for block in kept
    )
    if not (teaches_cover or teaches_lines):
        raise InputError("The labels lie only where the survey has no data. Check their position and their CRS.")
    if training.encoder and not teaches_cover:
        raise InputError(f"{parameter('encoder')} needs labels of cover, and these say only where lines are not.")

    def examine(model: segmentation.Model, cover: Segmentation) -> pd.DataFrame:
        tables = [score(cover, targets, held_out, delivery.region)]
        if teaches_lines:
            tables.append(score_lines(LineReader(model, cover), held_out, [lines[block] for block in held_out]))
        return pd.concat(tables).query("reference_ha > 0")

    old = examine(base, before)
    after = before
    tried: dict[tuple[str, ...], pd.DataFrame] = {} if training.encoder else {(): old}
    if teaches_cover:
        tuned = fitting.fit_cover(taught, rehearsed)
        checked = near if teaches_lines else delivery.only([block.box for block in held_out])
        after = segment(checked, shown, tuned, "Validating")
        tried["cover",] = examine(tuned, after)
    if teaches_lines:
        pairs = [line_examples(block, lines[block], LineReader(base, before), after) for block in kept]
        remembered = [one for _, one in pairs]
        if not given:
            remembered += [with_heights(one, block, lidar) for (one, _), block in zip(pairs, kept, strict=True)]
        tuned = fitting.fit_lines([one for one, _ in pairs], remembered)
        tried[("cover", "lines") if teaches_cover else ("lines",)] = examine(tuned, after)

    changed = best_of(tried, old)
    if not changed:
        log.warning("Training did not help on the held-out land, so the model is written as it was. Try more steps.")
        shutil.copyfile(base.path, job.staged(job.output))
    elif teaches_lines and "lines" not in changed:
        fitting.undo_lines()
    if is_worse(tried[changed], old):
        log.warning("On the held-out land the new model is worse than the old. Check the labels before you use it.")
    scores = pd.DataFrame({"f1_before": old.f1, "f1_after": tried[changed].f1, "reference_ha": old.reference_ha})
    return Trained(job.output, scores, len(kept), len(held_out), kept[0].width * kept[0].pixel_m, changed)


def best_of(tried: dict[tuple[str, ...], pd.DataFrame], old: pd.DataFrame) -> tuple[str, ...]:
    """The best of those that are no worse than the old model. Of equals, the last."""
    return max(reversed(tried), key=lambda changed: (not is_worse(tried[changed], old), tried[changed].f1.sum()))


def is_worse(new: pd.DataFrame, old: pd.DataFrame) -> bool:
    """Whether the mean F1 of cover or of lines has fallen. A gain in one cannot hide a loss in the other."""
    gains = new.f1 - old.f1
    return bool((gains.groupby([name.endswith("_lines") for name in gains.index]).mean() < 0).any())
