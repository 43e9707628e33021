"""Which hedgerows grew or were cut, once the bias between two surveys is taken out."""

import numpy as np
import pandas as pd

from hedgemap.geometry.seams import components

LEAST_CHANGE_M, LEAST_CHANGE_SHARE = 0.5, 0.15
PAIR = ["old_id", "new_id", "old_height_m", "new_height_m", "old_length_m", "new_length_m"]
_LEAST_MATCHED, _GROUPS_FOR_BIAS = 0.7, 3


def height_changes(pairs: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """`height_change_m` and `change` for each pair of old and new hedgerows that have `shared` metres; and the bias.

    A height is the mean of a whole hedgerow. So hedgerows that are noded otherwise are compared as a group, and
    only if most of the group is in both surveys.
    """
    (old, old_ids), (new, new_ids) = pd.factorize(pairs.old_id), pd.factorize(pairs.new_id)
    group = components(len(old_ids) + len(new_ids), old, len(old_ids) + new)[old]
    shared_m = pairs.shared.groupby(group).sum()
    old_m, new_m = (
        (pairs[f"{age}_height_m"] * pairs.shared).groupby(group).sum(skipna=False) / shared_m for age in ("old", "new")
    )
    whole_m = [
        pairs[f"{age}_length_m"].mask(pairs[f"{age}_id"].duplicated()).groupby(group).sum() for age in ("old", "new")
    ]
    rise_m = (new_m - old_m).where(shared_m >= _LEAST_MATCHED * np.maximum(*whole_m)).dropna()
    enough = len(rise_m) >= _GROUPS_FOR_BIAS
    bias_m = float(np.quantile(rise_m, 0.5, weights=shared_m[rise_m.index], method="inverted_cdf")) if enough else 0.0
    rise_m = (rise_m - bias_m).reindex(group).to_numpy(float)
    least_m = np.maximum(LEAST_CHANGE_M, LEAST_CHANGE_SHARE * old_m.reindex(group).to_numpy(float))
    change = np.select([rise_m > least_m, rise_m < -least_m], ["taller", "lower"], "unchanged")
    return pairs[["old_id", "new_id"]].assign(height_change_m=rise_m, grown=change), bias_m
