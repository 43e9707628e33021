"""`learn`: from a few labelled points or polygons, a model that `map` accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hedgemap.adapting.labels.files import open_labels
from hedgemap.adapting.pixels import MOST_EXAMPLES, Sampler
from hedgemap.adapting.proposals import choose_clicks, write_clicks
from hedgemap.adapting.teaching import Assessment, teach
from hedgemap.engine.job import start_job
from hedgemap.errors import InputError, parameter
from hedgemap.mapping.segmentation import checked_model
from hedgemap.model.learners import features
from hedgemap.model.learners.learner import GROUND
from hedgemap.model.learners.learner_file import save_learner
from hedgemap.options import Labels, Options, Survey
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike, Paths, listed
from hedgemap.sources.delivery import Delivery, Role, open_survey

MOST_PROPOSALS = 500


@dataclass(frozen=True)
class Learnt:
    path: Location
    assessments: dict[str, Assessment]
    """For the `ground`, and for `woody` and `building` if they were labelled."""


def learn(
    survey: Survey,
    labels: Labels | Paths,
    output: PathLike,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
    feature_groups: Sequence[str] = (),
    propose: PathLike | None = None,
    proposals: int = 20,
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
        propose: A GeoPackage in which to write the places where clicks would help most. Fill in their `class`, and
            add the file to the labels.
        proposals: How many places to propose.
        seed: The same seed gives the same result.

    Returns:
        The path written, and how well each classifier did on examples that it was kept from.

    Example:
        >>> learn(Survey(imagery="photos/"), "clicks.gpkg", "ours.safetensors").assessments["ground"].kappa
    """
    options = options or Options()
    base = checked_model(model, device)
    path = named(output, ".safetensors")
    groups = list(feature_groups or features.GROUPS)
    if strange := set(groups) - set(features.GROUPS):
        raise InputError(
            f"{parameter('feature_groups', min(strange))} is not known. Choose from {', '.join(features.GROUPS)}."
        )
    if not survey.imagery:
        raise InputError(f"learn needs imagery. Give {parameter('imagery')}, or use train for heights alone.")
    if base.learnt_from:
        raise InputError(f"{base.path.name} was itself made by learn. Give all the labels at once, and leave it out.")
    if not 1 <= proposals <= MOST_PROPOSALS:
        raise InputError(f"{parameter('proposals')} is {proposals}. Give a number from 1 to {MOST_PROPOSALS}.")
    outputs = [path, named(propose, ".gpkg")] if propose else [path]
    label_files = listed(labels.files if isinstance(labels, Labels) else labels)
    with start_job(outputs, options, [base.path, *label_files]) as job:

        def stages(delivery: Delivery) -> Learnt:
            given = open_labels(labels, "labels", delivery.crs, job.catalogue, own=None)
            given.check_within(delivery.footprints[Role.imagery], "the imagery")
            sampler = Sampler(job, delivery, base, np.random.default_rng(seed))
            pixels = sampler.around(given)
            job.engine.report("Learning", 0, 1)
            learner, assessments = teach(pixels, given.ground_names, groups, delivery.crs, seed)
            sources = ["imagery", "heights"] if learner.needs_heights else ["imagery"]
            facts = {"own_classes": given.own_classes, "learnt_from": sources}
            save_learner(learner, base.path, job.staged(path), facts)
            job.engine.report("Learning", 1, 1)
            if propose:
                known = sampler.rng.permutation(np.flatnonzero(pixels.labelled))
                land = sampler.anywhere()
                land = land[learner.can_revise(land.measured)]
                points = choose_clicks(learner, assessments, pixels[known[:MOST_EXAMPLES]], land, groups, proposals)
                classes = [*given.ground_names, *(target for target in assessments if target != GROUND)]
                write_clicks(job.staged(outputs[1]), points, delivery.crs, classes)
            return Learnt(path, assessments)

        return job.carry_out(partial(open_survey, survey, options), stages)
