"""Which hedgerows grew or were cut, once the bias between two surveys is taken out."""

import numpy as np
import pandas as pd

from hedgemap.geometry.seams import components

LEAST_CHANGE_M = 0.5
LEAST_CHANGE_SHARE = 0.15
PAIR = [f"{age}_{name}" for age in ("old", "new") for name in ("id", "kind", "height_m", "length_m")]
_LEAST_MATCHED = 0.7
"""The share of a group's length that must be in both surveys for its heights to be compared."""
_GROUPS_FOR_BIAS = 3
_TREES_COUNT = {"hedge_with_trees": -1, "tree_line": 1, "belt": 1}
"""Whether a kind's height leaves its trees out or takes them in. The two cannot be compared."""


def height_changes(pairs: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """`height_change_m` and `grown` for each pair of old and new hedgerows that have `shared` metres; and the bias.

    A height is the mean of a whole hedgerow. So hedgerows that are noded otherwise are compared as a group, and
    the less of a group is in both surveys, the more its height must differ.
    """
    (old, old_ids), (new, new_ids) = pd.factorize(pairs.old_id), pd.factorize(pairs.new_id)
    group = components(len(old_ids) + len(new_ids), old, len(old_ids) + new)[old]
    unlike = pairs.old_kind.map(_TREES_COUNT).astype(float) * pairs.new_kind.map(_TREES_COUNT).astype(float) < 0
    sums = pd.DataFrame(
        {"shared": pairs.shared, "unknown": unlike | pairs.old_height_m.isna() | pairs.new_height_m.isna()}
    )
    for age in ("old", "new"):
        sums[age] = pairs[f"{age}_height_m"] * pairs.shared
        sums[f"{age}_length"] = pairs[f"{age}_length_m"].mask(pairs[f"{age}_id"].duplicated())
    sums = sums.astype(float).groupby(group).sum()
    matched = (sums.shared / np.maximum(sums.old_length, sums.new_length)).clip(upper=1)
    rise_m = ((sums.new - sums.old) / sums.shared)[(matched >= _LEAST_MATCHED) & (sums.unknown == 0)]
    bias_m = 0.0
    if len(rise_m) >= _GROUPS_FOR_BIAS:
        bias_m = float(np.quantile(rise_m, 0.5, weights=sums.shared[rise_m.index], method="inverted_cdf"))
    least_m = np.maximum(LEAST_CHANGE_M, (LEAST_CHANGE_SHARE + 1 - matched) * sums.old / sums.shared)
    rise, least = (values.reindex(group).to_numpy(float) for values in (rise_m - bias_m, least_m))
    grown = np.select([rise > least, rise < -least], ["taller", "lower"], "unchanged")
    return pairs[["old_id", "new_id"]].assign(height_change_m=rise, grown=grown), bias_m
