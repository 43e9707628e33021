"""Takes the pixels' stairs and the pull of tree crowns out of a path."""

import numpy as np
from scipy import ndimage

from hedgemap.geometry.lines.graph import STEP_M, Path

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


def _through_crowns(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The skeleton swerves to the middle of a crown; the hedge beneath runs straight on, or turns its corner."""
    index, solid = np.arange(len(path.places)), path.radii > 0
    radii = np.interp(index, index[solid], path.radii[solid]) if solid.any() else path.radii
    body = ndimage.grey_opening(radii, _LONGEST_CROWN_STEPS, mode="nearest")
    places = path.places.copy()
    edges = np.flatnonzero(np.diff(radii > 1.3 * body + 0.6, prepend=False, append=False))
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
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
