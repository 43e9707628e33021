"""From labelled pixels to a learner, and to an account of how well it does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from hedgemap.adapting.classifiers import FOLDS, fit_ensemble
from hedgemap.adapting.pixels import MOST_EXAMPLES, MOST_PER_CLASS, Pixels, stratified
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN, Ground
from hedgemap.errors import InputError
from hedgemap.model.learners.ensemble import NETWORK, Ensemble
from hedgemap.model.learners.guard import Guard, Trial, unguarded
from hedgemap.model.learners.kriging import Resemblance, Sites, kriged_without, precision
from hedgemap.model.learners.learner import GROUND, Learner, network_odds

LEAST_PER_CLASS = 3
_BLOCK_SIDES_M = (128, 64, 32, 16, 8, 4, 2)
_LEAST_SHARE, _SHARE_ROUNDS = 0.01, 3
_MARGIN_AMONG, _MARGIN_AWAY = 0.5, 1.0


@dataclass(frozen=True)
class Assessment:
    """How one ensemble, and the change that is made with it, did on examples that they were kept from."""

    kappa: pd.Series
    """Of each member, of the `ensemble`, and of the `network` alone."""
    confusion: pd.DataFrame
    """The ensemble's: a row for each true class."""
    block_m: float
    used: bool
    error: pd.Series
    """The share of the land that is wrong: by the `network`, and once changed, `among` the examples and `away`."""


def teach(
    pixels: Pixels, ground_names: tuple[str, ...], groups: list[str], crs: str, seed: int
) -> tuple[Learner, dict[str, Assessment]]:
    rng, assessments = np.random.default_rng(seed), {}
    learner = Learner({}, len(ground_names), bool(pixels.measured.mean() > 0.5), crs=crs)
    pixels = pixels[learner.can_revise(pixels.measured)]
    targets = {GROUND: (pixels.ground, ground_names)}
    for name in ("woody", "building"):
        labels = pixels.above[:, ABOVE_GROUND.index(name)]
        targets[name] = np.where(labels == CERTAIN, 1, labels), (f"no_{name}", name)
    for target, (labels, names) in targets.items():
        given = stratified(labels, min(MOST_PER_CLASS, MOST_EXAMPLES // len(set(labels))), rng)
        counts = pd.Series(labels[given]).value_counts()
        few = counts[counts < LEAST_PER_CLASS].sort_index()
        if len(counts) < 2 or (target != GROUND and len(few)):
            continue
        # A stray example of a class that the network knows is still of use to kriging.
        if len(few) and (len(counts) - len(few) < 2 or few.index[-1] >= len(Ground)):
            raise InputError(
                f"The labels have {few.iloc[-1]} of {names[few.index[-1]]} on the imagery. "
                f"Give at least {LEAST_PER_CLASS} of each class."
            )
        ensemble, guard, assessments[target] = _teach_one(
            target, names, pixels[given], labels[given].astype(int), pixels[~pixels.labelled], groups, seed
        )
        if assessments[target].used:
            learner.ensembles[target], learner.guards[target] = ensemble, guard
    if not assessments:
        seen = [ground_names[code] for code in set(pixels.ground) - {UNKNOWN}]
        seen += [name for name, labels in zip(ABOVE_GROUND, pixels.above.T, strict=True) if (labels == CERTAIN).any()]
        lack = f"only one class, {seen[0]}" if len(seen) == 1 else "no two classes to tell apart"
        raise InputError(
            f"The labels on the imagery have {lack}. "
            "Add examples of another ground class, or of what woody or building is mistaken for."
        )
    learnt = set(pixels.ground) if GROUND in assessments else ()
    if unlearnt := [name for code, name in enumerate(ground_names) if code >= len(Ground) and code not in learnt]:
        raise InputError(
            f"{unlearnt[0]} cannot be learnt. It needs examples on the imagery, and so does another ground class."
        )
    return learner, assessments


def _teach_one(
    target: str, names: tuple[str, ...], given: Pixels, codes: np.ndarray, land: Pixels, groups: list[str], seed: int
) -> tuple[Ensemble, Guard, Assessment]:
    network = network_odds(given.features, target, len(names))
    errors = np.eye(len(names))[codes] - network
    examples = given.sites(land, groups)
    among = examples.compare(given.features, given.xy)
    areas = _areas(target, examples, among, codes, errors, ~given.proposed, land)
    inverse = precision(among, areas)

    common = np.bincount(codes)[codes] >= LEAST_PER_CLASS
    block_m = _block_side(given.xy[common], codes[common])
    blocks = _blocks(given.xy, block_m)
    shown = given.features[common], network[common]
    ensemble, votes = fit_ensemble(*shown, codes[common], blocks[common], groups, seed)
    guesses = {name: ensemble.classes[odds.argmax(axis=1)] for name, odds in votes.items()}
    guesses |= {"ensemble": ensemble.count(votes, *shown).argmax(axis=1), NETWORK: network[common].argmax(axis=1)}
    ensemble.leaning = np.array([areas[codes == code].mean() for code in ensemble.classes])
    voted = np.zeros_like(errors)
    voted[common] = ensemble.count(votes, *shown) - network[common]

    def held_out(together: np.ndarray, margin: float) -> tuple[Trial, Resemblance, np.ndarray]:
        outside = together[:, None] != together
        rest = Resemblance(among.alike * outside, among.near * outside)
        kriged = kriged_without(together, inverse, errors)
        change = unguarded(rest, kriged, voted)
        gains, sizes = ((areas * (change * one).sum(axis=1)).astype(np.float32) for one in (errors, change))
        return Trial(together, gains, sizes, margin), rest, kriged

    singly, in_blocks = held_out(np.arange(len(codes)), _MARGIN_AMONG), held_out(blocks, _MARGIN_AWAY)
    usual_likeness = float(np.median(in_blocks[1].likeness))
    guard = Guard(examples, (inverse @ errors).astype(np.float32), singly[0], in_blocks[0], usual_likeness)
    mapped = {NETWORK: network}
    for name, (_, rest, kriged) in (("among", singly), ("away", in_blocks)):
        mapped[name] = network + guard.let_through(rest, kriged, voted, network)
    true_names, mapped_names = (np.take(names, some) for some in (codes[common], guesses["ensemble"]))
    assessment = Assessment(
        pd.Series({name: cohen_kappa_score(codes[common], guess) for name, guess in guesses.items()}),
        pd.crosstab(true_names, mapped_names, rownames=["true"], colnames=["mapped"]),
        block_m,
        bool(guard.trust(among).any() or codes.max() >= len(Ground)),
        pd.Series({name: np.average(odds.argmax(axis=1) != codes, weights=areas) for name, odds in mapped.items()}),
    )
    return ensemble, guard, assessment


def _areas(
    target: str,
    examples: Sites,
    among: Resemblance,
    codes: np.ndarray,
    errors: np.ndarray,
    by_hand: np.ndarray,
    land: Pixels,
) -> np.ndarray:
    """How much land each example stands for, with a mean of 1.

    People click a rare class as often as a common one. Its share of the land is found by mapping the land with the
    areas so far, and they are then set again.
    """
    network, in_view = network_odds(land.features, target, errors.shape[1]), land.in_view(target)
    covariance = examples.compare(land.features, land.xy).covariance
    areas = np.ones(len(codes))
    own = codes[by_hand]
    for _ in range(_SHARE_ROUNDS if len(own) else 0):
        mapped = (network + covariance @ (precision(among, areas) @ errors)).argmax(axis=1)
        shares = np.bincount(mapped, in_view, errors.shape[1]) / max(in_view.sum(), 1) + _LEAST_SHARE
        each = shares[own] / np.bincount(own)[own]
        areas[by_hand] = each / each.mean()
    return areas


def _block_side(xy: np.ndarray, codes: np.ndarray) -> float:
    """The largest side of a block that lets every class be held out several times."""
    for side_m in _BLOCK_SIDES_M:
        if pd.Series(_blocks(xy, side_m)).groupby(codes).nunique().min() >= FOLDS - 1:
            break
    return side_m


def _blocks(xy: np.ndarray, side_m: float) -> np.ndarray:
    return np.unique(xy // side_m, axis=0, return_inverse=True)[1]
