"""The same farmland some years on, as a slightly different survey sees it."""

from dataclasses import replace

import numpy as np
import shapely
from shapely.ops import substring

from hedgemap.simulate.exact import Farmland

_STRETCHES_M = (12, 60)


def resurvey(
    land: Farmland, seed: int, share: float = 0.02, shift_m: float = 1.5, bias_m: float = 0.4
) -> tuple[Farmland, shapely.Geometry]:
    """Land whose canopy has lost a share of its hedgerow, and the stretches that went. Its `truth` is not changed."""
    rng, hedgerows = np.random.default_rng(seed), land.truth["hedgerows"]
    gaps, removed = land.truth["gaps"].union_all(), shapely.MultiLineString()
    while (wanted_m := share * hedgerows.length.sum() - removed.length) > 1:
        line, length_m = hedgerows.geometry.iloc[rng.integers(len(hedgerows))], rng.uniform(*_STRETCHES_M)
        length_m = wanted_m if wanted_m - length_m < _STRETCHES_M[0] else length_m
        start_m = rng.uniform(0, max(line.length - length_m, 0))
        stretch = substring(line, start_m, start_m + length_m)
        if not (stretch.dwithin(gaps, 1) or stretch.dwithin(removed, 1)):
            removed = removed.union(stretch)
    angle = rng.uniform(0, 2 * np.pi)
    canopy = land.canopy.difference(removed.buffer(7, cap_style="flat"))
    canopy = land.canopy.assign(geometry=canopy.translate(shift_m * np.cos(angle), shift_m * np.sin(angle)))
    return replace(land, canopy=canopy[~canopy.is_empty].assign(height_m=canopy.height_m + bias_m)), removed
