"""`audit estimate`: accuracy, corrected areas and corrected hedgerow length, from a reviewed sample."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.estimators import Estimate, Share, estimate_areas, estimate_length
from hedgemap.audit.sampling import length_within
from hedgemap.classes import tidy
from hedgemap.errors import InputError
from hedgemap.geopackage.audit_schema import OPEN
from hedgemap.geopackage.reader import Inventory
from hedgemap.paths import PathLike

_ENOUGH = 20
_MOVED_M = 0.05


@dataclass
class Estimates:
    """Whatever the sample is too unfinished to give is None, and `cautions` says so."""

    classes: pd.DataFrame | None = None
    """As from `estimate_areas`, with areas in hectares of what is seen from above."""
    overall: Share | None = None
    mapped_hedgerow_m: float | None = None
    hedgerow_m: Estimate | None = None
    points: int = 0
    squares: int = 0
    cautions: list[str] = field(default_factory=list)
    too_few: list[str] = field(default_factory=list)
    """Whichever of `points` and `squares` are too few to trust."""


def audit_estimate(inventory: PathLike, *, unfinished: bool = False) -> Estimates:
    """Estimate a map's accuracy, and its true areas and hedgerow length, from a reviewed sample.

    Args:
        inventory: An inventory with a sample from `audit_sample`, in which a reviewer has given answers.
        unfinished: Whether a sample that gives no estimate yet is allowed, and not an error.

    Returns:
        The estimates with their 95% intervals, and any cautions about the sample.

    Example:
        >>> audit_estimate("inventory.gpkg").hedgerow_m
    """
    source = Inventory(inventory)
    if "sample" not in source.provenance:
        raise InputError(f"{source.location} has no sample. Draw one with `hedgemap audit sample`.")
    result = estimates_of(source)
    if not (result.overall or result.hedgerow_m or unfinished):
        raise InputError(
            f"{source.location} gives no estimate yet. {' '.join(result.cautions)} Open its sample project in QGIS."
        )
    return result


def estimates_of(source: Inventory) -> Estimates:
    design, result = source.fact("sample"), Estimates()
    if set(design.get("runs", source.runs)) != set(source.runs):
        result.cautions.append(
            f"These figures are of the {sum(design['areas_m2'].values()) / 10_000:,.0f} ha that were sampled, as they "
            "were mapped then. Other runs have been merged in since: to estimate the whole, draw a new sample."
        )

    points = sample_answers(source, "sample_points", "answer")
    answers = points.answer.dropna().map(tidy).loc[lambda typed: typed != ""]
    if len(strange := answers[~answers.isin([*design["classes"], OPEN])]):
        raise InputError(
            f"In {source.location}, sample point {strange.index[0]} has the answer {strange.iloc[0]!r}. "
            f"Choose from {', '.join(design['classes'])}."
        )
    result.points = len(answers)
    if _is_usable(points.stratum, answers.index, {}, "points", result):
        counts = pd.crosstab(points.stratum[answers.index], answers)
        mapped_ha = pd.Series(design["areas_m2"]) / 10_000
        table, result.overall = estimate_areas(counts, mapped_ha, design["first_phase"])
        result.classes = table.loc[[name for name in dict.fromkeys([*design["classes"], OPEN]) if name in table.index]]

    squares = sample_answers(source, "sample_squares", "done")
    done = squares[is_ticked(squares.done)]
    result.squares = len(done)
    if _is_usable(squares.stratum, done.index, design["squares"], "squares", result):
        lines = source.read("sample_lines").geometry.to_numpy()
        tree = shapely.STRtree(lines)
        true_m = np.array([length_within(lines[tree.query(square)], square) for square in done.geometry])
        errors_m = pd.Series(true_m - done.mapped_m.to_numpy(), done.stratum)
        result.mapped_hedgerow_m = design["mapped_m"]
        result.hedgerow_m = estimate_length(design["mapped_m"], errors_m, design["squares"])
    return result


def is_ticked(values: pd.Series) -> pd.Series:
    """In whatever type another program has written the column back."""
    return values.astype(str).str.lower().isin(["true", "1", "1.0", "yes"])


def sample_answers(source: Inventory, layer: str, column: str) -> pd.DataFrame:
    """The key's rows by number, with the reviewer's column. A deleted row is unanswered, and an added one ignored."""
    key = source.read("sample_key", ["layer", "number", "stratum", "mapped_m", "shape"])
    key["geometry"] = shapely.from_wkb(key["shape"].to_numpy(object))
    drawn = key[key.layer == layer].set_index("number")
    rows = source.read(layer, ["number", column])
    rows = rows.set_index(pd.to_numeric(rows.number, errors="coerce")).loc[lambda table: table.index.isin(drawn.index)]
    if rows.index.has_duplicates:
        twice = rows.index[rows.index.duplicated()][0]
        raise InputError(f"In {source.location}, {layer} has number {twice:g} twice. Delete the copy.")
    moved = shapely.hausdorff_distance(rows.geometry.to_numpy(), drawn.geometry[rows.index].to_numpy()) > _MOVED_M
    if moved.any():
        raise InputError(
            f"In {source.location}, number {rows.index[moved][0]:g} of {layer} was moved, which would bias the "
            "estimate. Move it back, or delete it."
        )
    return drawn.assign(**{column: rows[column]})


def _is_usable(
    strata: pd.Series, answered: pd.Index, populations: dict[str, int], what: str, result: Estimates
) -> bool:
    if strata.empty:
        return False
    if len(answered) < len(strata):
        result.cautions.append(f"The sample is unfinished: {len(answered)} of {len(strata)} {what} are answered.")
    counts = strata[answered].value_counts().reindex(strata.unique(), fill_value=0)
    # A stratum that was looked at whole has no sampling error.
    counts = counts[counts < counts.index.map(lambda name: populations.get(name, np.inf))]
    if len(answered) and (few := counts[counts < _ENOUGH]).size:
        listing = ", ".join(f"{name} has {count}" for name, count in few.items())
        result.too_few.append(what)
        result.cautions.append(f"The sample is too small to trust: each stratum needs {_ENOUGH} {what}, and {listing}.")
    return bool((counts >= 2).all())
