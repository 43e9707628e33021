"""Chooses the places where a click would teach most, and writes them as a layer to be filled in."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.adapting.pixels import Pixels
from hedgemap.geopackage.result_schema import PROPOSED_CLICKS
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.model.learners.kriging import NUGGET, precision
from hedgemap.model.learners.learner import Learner, network_odds


def choose_clicks(
    learner: Learner, targets: Collection[str], given: Pixels, land: Pixels, groups: list[str], count: int
) -> np.ndarray:
    """Points of `land`, best first. Each is in doubt, and settles most of the doubtful land that the others leave."""
    doubt = np.max([_doubt(learner, target, land) for target in targets], axis=0) ** 2
    examples = given.sites(land, groups)
    to_examples = examples.compare(land.features, land.xy).covariance
    inverse = precision(examples.compare(given.features, given.xy), np.ones(len(given.xy))).astype(np.float32)
    covariance = replace(examples, features=land.features, places=land.xy).compare(land.features, land.xy).covariance
    covariance -= to_examples @ inverse @ to_examples.T
    chosen: list[int] = []
    for _ in range(min(count, len(doubt))):
        variance = covariance.diagonal() + NUGGET
        worth = doubt * np.einsum("i,ij,ij->j", doubt, covariance, covariance) / variance
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return shapely.points(land.xy[chosen])


def _doubt(learner: Learner, target: str, land: Pixels) -> np.ndarray:
    """1 where the two likeliest classes tie, and 0 where one is certain or canopy hides the ground."""
    odds = network_odds(land.features, target, learner.ground_count)
    if target in learner.ensembles:
        odds = (odds + learner.change(target, land.features, land.xy)).clip(1e-6)
    second, first = np.sort(odds / odds.sum(axis=1, keepdims=True))[:, -2:].T
    return (1 - first + second) * land.in_view(target)


def write_clicks(path: Path, points: np.ndarray, crs: str, classes: Sequence[str]) -> None:
    """With a form that offers the classes."""
    fields = [replace(one, choices=tuple(classes)) if one.editable else one for one in PROPOSED_CLICKS.fields]
    layer = replace(PROPOSED_CLICKS, fields=tuple(fields))
    rows = pd.DataFrame({"rank": np.arange(len(points)) + 1, "geometry": points})
    write_geopackage(path, crs, [layer], lambda _: [to_arrow(rows, layer)], signature("learn"))
