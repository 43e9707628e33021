"""`learn`: from a few labelled points or polygons, a model that `map` accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hedgemap.adapting.labels.files import open_labels
from hedgemap.adapting.labels.label_set import LabelSet
from hedgemap.adapting.teaching import MOST_PER_CLASS, Assessment, Pixels, stratified, teach
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN
from hedgemap.engine.job import Job, start_job
from hedgemap.engine.store import Result
from hedgemap.errors import InputError, parameter
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M
from hedgemap.mapping import elevation
from hedgemap.mapping.segmentation import BlockInputs, Model, checked_model
from hedgemap.model.inputs import STRIDE_PIXELS
from hedgemap.model.learners import features
from hedgemap.model.learners.learner_file import save_learner
from hedgemap.options import Labels, Options, Survey
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike, Paths
from hedgemap.sources.delivery import Delivery, Role, open_survey

MOST_BLOCKS = 2000
_RANDOM_PIXELS, _LEAST_PER_BLOCK = 4000, 60


@dataclass(frozen=True)
class Learnt:
    path: Location
    assessments: dict[str, Assessment]
    """For the `ground`, and for `woody` and `building` if they were labelled."""


@dataclass(frozen=True)
class DescribePixels:
    inputs: BlockInputs
    pixels: tuple[int, ...]
    """Flat indices in the block, at the features' pixel size."""

    def run(self, result: Result) -> None:
        observation, prediction = self.inputs.predict()
        own = self.inputs.block.at(features.FEATURE_PIXEL_M).within(self.inputs.grid.at(features.FEATURE_PIXEL_M))
        planes = {
            "features": features.pixel_features(observation, prediction),
            "seen": features.at_pixels(observation.seen),
            "measured": features.at_pixels(np.isfinite(observation.height)),
        }
        chosen = np.divmod(self.pixels, self.inputs.block.width // features.STEP_PIXELS)
        result.write_arrays("pixels", **{name: plane[own][chosen] for name, plane in planes.items()})


def learn(
    survey: Survey,
    labels: Labels | Paths,
    output: PathLike,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
    feature_groups: Sequence[str] = (),
    seed: int = 0,
) -> Learnt:
    """Make a better model from a few labelled points or polygons, with ground classes of your own if you like.

    Args:
        survey: The imagery, and any heights, on which the labels lie.
        labels: Shapes with a class, class rasters or corrected inventories. A `Labels` also says what their values
            mean.
        output: The .safetensors file to write: the network, with classifiers that correct it.
        options: The area, CRS, settings and workers. By default, `Options()`.
        model: The model to build on, which `learn` did not make. By default, the bundled one.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        feature_groups: The only features to use, from `bands`, `indices`, `fractions`, `height`, `roughness`,
            `embedding` and `network`. By default, all.
        seed: The same seed gives the same result.

    Returns:
        The path written, and how well each classifier did on examples that it was kept from.

    Example:
        >>> learn(Survey(imagery="photos/"), "clicks.gpkg", "ours.safetensors").assessments["ground"].kappa
    """
    options, base, path = options or Options(), checked_model(model, device), named(output, ".safetensors")
    groups = list(feature_groups or features.GROUPS)
    if strange := set(groups) - set(features.GROUPS):
        raise InputError(
            f"{parameter('feature_groups', min(strange))} is not known. Choose from {', '.join(features.GROUPS)}."
        )
    if not survey.imagery:
        raise InputError(f"learn needs imagery. Give {parameter('imagery')}, or use train for heights alone.")
    if base.learnt_from:
        raise InputError(f"{base.path.name} was itself made by learn. Give all the labels at once, and leave it out.")
    with start_job([path], options, [base.path]) as job:

        def stages(delivery: Delivery) -> Learnt:
            given = open_labels(labels, "labels", delivery.crs, job.catalogue, own=None)
            given.check_within(delivery.footprints[Role.imagery], "the imagery")
            pixels, with_heights = _gather(job, delivery, given, base, seed)
            job.engine.report("Learning", 0, 1)
            learner, assessments = teach(pixels, given.ground_names, groups, with_heights, seed)
            facts = {"own_classes": given.own_classes, "learnt_from": ["imagery", "heights"][: 1 + with_heights]}
            save_learner(learner, base.path, job.staged(path), facts)
            job.engine.report("Learning", 1, 1)
            return Learnt(path, assessments)

        return job.carry_out(partial(open_survey, survey, options), stages)


def _gather(job: Job, delivery: Delivery, labels: LabelSet, base: Model, seed: int) -> tuple[Pixels, bool]:
    """The pixels, and whether they have heights."""
    rng, images = np.random.default_rng(seed), delivery.footprints[Role.imagery]
    # One window at a time, since clicks may lie far apart.
    blocks = labels.blocks(Grid(delivery.crs, PIXEL_M), STRIDE_PIXELS, images)
    blocks = [blocks[number] for number in np.sort(rng.permutation(len(blocks))[:MOST_BLOCKS])]
    chosen = [_choose(block, labels, len(blocks), rng) for block in blocks]
    near = delivery.only([block.box for block in blocks])
    heights = elevation.prepare_heights(near, job.engine, job.settings)
    tasks = (
        DescribePixels(BlockInputs.at(block, near, heights, base), tuple(pixels.tolist()))
        for block, (pixels, *_) in zip(blocks, chosen, strict=True)
    )
    described = [
        result.read_arrays("pixels") for result in job.engine.run("Looking at the examples", tasks, len(blocks))
    ]
    rows, seen, measured = (
        np.concatenate([one[name] for one in described]) for name in ("features", "seen", "measured")
    )
    with_heights = bool(measured[seen].sum() > seen.sum() / 2)
    usable = seen & (measured | (not with_heights))
    _, xy, above, ground = (np.concatenate(parts)[usable] for parts in zip(*chosen, strict=True))
    if (ground == UNKNOWN).all() and (above == UNKNOWN).all():
        raise InputError("The labels lie only where the survey has no data. Check their position and their CRS.")
    return Pixels(rows[usable], xy, above, ground), with_heights


def _choose(block: Grid, labels: LabelSet, block_count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Flat indices, places and labels: of some pixels of each class, then of some taken at random."""
    above, ground = labels.read(block)
    coarse, step = block.at(features.FEATURE_PIXEL_M), features.STEP_PIXELS
    stacked = np.dstack([above, ground]).reshape(coarse.height, step, coarse.width, step, -1)
    # Adding 1 turns UNKNOWN into 0, so that one labelled pixel is enough to label the coarser one that holds it.
    highest, lowest = (stacked + np.uint8(1)).max(axis=(1, 3)) - np.uint8(1), stacked.min(axis=(1, 3))
    known = np.where(highest == lowest, lowest, np.uint8(UNKNOWN)).reshape(-1, len(ABOVE_GROUND) + 1)
    kinds = np.where(
        (known == UNKNOWN).all(axis=1),
        UNKNOWN,
        known[:, -1].astype(int) + 256 + 512 * ((known[:, :-1] == CERTAIN) @ [1, 2, 4]),
    )
    given = stratified(kinds, max(4 * MOST_PER_CLASS // block_count, _LEAST_PER_BLOCK), rng)
    around = rng.choice(len(known), min(_RANDOM_PIXELS // block_count, len(known)), replace=False)
    pixels = np.append(given, around)
    known = np.vstack([known[given], np.full_like(known[around], UNKNOWN)])
    rows, columns = np.divmod(pixels, coarse.width)
    return pixels, np.column_stack(coarse.to_map(columns + 0.5, rows + 0.5)), known[:, :-1], known[:, -1]
