"""Takes the pixels' stairs and the pull of tree crowns out of a path."""

import numpy as np
import shapely
from scipy import ndimage

from hedgemap.geometry.lines.graph import STEP_M, Path
from hedgemap.geometry.lines.places import spans

_LONGEST_CROWN_STEPS = 51
_CORNER = np.cos(np.radians(35))


def smooth_places(path: Path) -> np.ndarray:
    """A new place for each of a path's own. The ends stay put, and wide stretches are smoothed the most."""
    places, radii = _through_crowns(path)
    count = len(places)
    index = np.arange(count)
    half = np.rint((0.5 + 1.6 * np.maximum(radii - 1.4, 0)) / STEP_M).astype(int)
    half = np.minimum(half, np.minimum(index, index[::-1]))
    sums = np.append(0, np.cumsum(places - path.start))
    smoothed = path.start + (sums[index + half + 1] - sums[index - half]) / (2 * half + 1)
    smoothed[[0, -1]] = path.start, path.end
    return smoothed


def straighten(places: np.ndarray, width_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The few vertices that a surveyor would digitise: which places they stand for, and where they are."""
    numbered = shapely.linestrings(places.real, places.imag, np.arange(len(places)))
    kept = shapely.simplify(numbered, 0.55 + 0.04 * width_m, preserve_topology=False)
    index = shapely.get_coordinates(kept, include_z=True)[:, 2].astype(int)
    corners, keep = places[index], np.ones(len(index), bool)
    # Thinning and smoothing bevel a corner and shorten the line. Put it back where its two sides meet.
    reach_m = 1.5 + width_m
    for n in range(1, len(index) - 1):
        after = n
        while after + 2 < len(index) and abs(corners[after + 1] - corners[n]) < 1.5 * reach_m:
            after += 1
        sides = places[index[n] : index[n - 1] : -1], places[index[after] : index[after + 1]]
        meeting = _meeting(*sides, round(reach_m / STEP_M)) if keep[n] else None
        if meeting is not None and abs(meeting - corners[n]) < 1.5 * reach_m:
            corners[n], keep[n + 1 : after + 1] = meeting, False
    return index[keep], corners[keep]


def _meeting(first: np.ndarray, second: np.ndarray, bevel: int) -> complex | None:
    """Where two runs of places that leave a corner would meet, if they are long enough to say and differ enough."""
    if min(len(first), len(second)) < bevel + 8:
        return None
    (a, along_a), (b, along_b) = (
        (side.mean(), side[len(side) // 2 :].mean() - side[: len(side) // 2].mean())
        for side in (first[bevel : bevel + 24], second[bevel : bevel + 24])
    )
    cross = (along_a.conjugate() * along_b).imag
    if abs(cross) <= 0.5 * abs(along_a) * abs(along_b):
        return None
    return complex(a + along_a * ((b - a).conjugate() * along_b).imag / cross)


def _through_crowns(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The skeleton swerves to the middle of a crown; the hedge beneath runs straight on, or turns its corner."""
    index, solid = np.arange(len(path.places)), path.radii > 0
    radii = np.interp(index, index[solid], path.radii[solid]) if solid.any() else path.radii
    body = ndimage.grey_opening(radii, _LONGEST_CROWN_STEPS, mode="nearest")
    places = path.places.copy()
    for start, stop in spans(radii > 1.3 * body + 0.6):
        first, last = max(start - 3, 0), min(stop + 2, len(places) - 1)
        before, after = (
            places[first] - places[max(first - 14, 0)],
            places[min(last + 14, len(places) - 1)] - places[last],
        )
        knots = [first, last]
        if (before * after.conjugate()).real < _CORNER * abs(before) * abs(after):
            knots.insert(1, start + int(np.argmax(radii[start:stop])))
        places[first : last + 1] = np.interp(index[first : last + 1], knots, places[knots])
    return places, ndimage.uniform_filter1d(body, 9)
