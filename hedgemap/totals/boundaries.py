"""Which parcel lies on each side of each metre of hedgerow, and which metres of each outline have none."""

import numpy as np
import pandas as pd
import shapely

from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.matching import alongside, holds, nearby_batches, sample_pairs, settled
from hedgemap.totals.parcels import Parcels

NO_PARCEL = -1


def stretches_beside(lines: np.ndarray, parcels: Parcels) -> pd.DataFrame:
    """The stretches that have a parcel beside them: their `line`, and the parcels on their `left` and `right`."""
    found = [pd.DataFrame({"line": [], "left": [], "right": []}, dtype=int).assign(geometry=None)]
    codes, areas_m2 = len(parcels.shapes) + 1, shapely.area(parcels.shapes)
    for batch in nearby_batches(lines):
        samples = LineSamples(lines[batch], parcels.tolerance_m / 4)
        left, right = _sides(samples, lines[batch], parcels, areas_m2)
        # A hedgerow that meets or crosses an outline is within the tolerance of it for only so far.
        pairs = settled(samples, (left + 1) * codes + right + 1, 2 * parcels.tolerance_m)
        shapes, first = samples.stretches(pairs, pairs > 0)
        left, right = np.subtract(np.divmod(pairs[first], codes), 1)
        found.append(
            pd.DataFrame({"line": batch[samples.owner[first]], "left": left, "right": right, "geometry": shapes})
        )
    return pd.concat(found).sort_values("line", kind="stable", ignore_index=True)


def _sides(samples: LineSamples, lines: np.ndarray, parcels: Parcels, areas_m2: np.ndarray) -> list[np.ndarray]:
    """The parcels that hold the places to the left and right of each sample, as far off as the tolerance."""
    sample, parcel = sample_pairs(samples, *parcels.tree.query(lines, "dwithin", parcels.tolerance_m))
    aside = samples.heading * 1j * parcels.tolerance_m
    on_left, on_right = (holds(parcels.shapes, parcel, (samples.place + step)[sample]) for step in (aside, -aside))
    sides = []
    for here, there in ((on_left, on_right), (on_right, on_left)):
        # Of parcels that overlap, one that ends at the hedgerow comes before one that spans it; then the smallest.
        rivals = np.flatnonzero(here)
        rivals = rivals[np.lexsort([parcel[rivals], areas_m2[parcel[rivals]], there[rivals], sample[rivals]])]
        winners = rivals[np.diff(sample[rivals], prepend=-1) > 0]
        side = np.full(len(samples), NO_PARCEL)
        side[sample[winners]] = parcel[winners]
        sides.append(side)
    return sides


def boundary_lengths(lines: np.ndarray, parcels: Parcels, surveyed: np.ndarray) -> pd.DataFrame:
    """For each parcel, `boundary_m`, `unhedged_m` and `unsurveyed_m`."""
    outlines = shapely.boundary(parcels.shapes)
    tolerance_m = parcels.tolerance_m
    hedgerows = shapely.STRtree(lines)
    tracts = shapely.STRtree(surveyed)
    unhedged_m, unsurveyed_m = np.zeros((2, len(outlines)))
    for batch in nearby_batches(outlines):
        samples = LineSamples(outlines[batch], tolerance_m / 2)
        around = shapely.buffer(shapely.envelope(outlines[batch]), tolerance_m, join_style="mitre")
        near = LineSamples(lines[np.unique(hedgerows.query(around)[1])], tolerance_m / 2)
        hedged = settled(samples, alongside(samples, near, tolerance_m) >= 0, 2 * tolerance_m)
        # A survey that was cut to a farm ends on its outline.
        land = shapely.union_all(surveyed[np.unique(tracts.query(around)[1])]).buffer(tolerance_m, quad_segs=2)
        seen = shapely.contains_xy(land, samples.place.real, samples.place.imag)
        for total, wanted in ((unhedged_m, ~hedged & seen), (unsurveyed_m, ~hedged & ~seen)):
            total[batch] = np.bincount(samples.owner, samples.length_m * wanted, len(batch))
    lengths = {"boundary_m": shapely.length(outlines), "unhedged_m": unhedged_m, "unsurveyed_m": unsurveyed_m}
    return pd.DataFrame(lengths)
