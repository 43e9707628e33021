"""Finds the ground in a raster of lowest points, or in a surface model.

Ever wider openings cut off what stands up (after Pingel, Clarke and McBride 2013). Smooth patches then correct
the two things that openings get wrong: they cut the brinks off terraces, and they leave very large roofs.
"""

import cv2
import numpy as np

from hedgemap_lidar.interpolate import fill_holes

_RADIUS_M, _SLOPE, _ROUGHNESS_M = 24, 0.15, 0.1
"""The widest opening. What one cuts off is raised if it is taller than the roughness plus the slope over its radius."""
_SMOOTH_STEP_M, _SMOOTH_SLOPE, _LEDGE_M = 0.3, 0.05, 1.0
_PIT_M, _PIT_POINTS = 1.0, 4
_PLINTH_M2 = 2_000
"""A patch no larger than this, which stands above nearly all of its rim, is not ground."""
_STOREY_M = 2.0
_LARGEST_ROOF_M2 = 100_000
_NEAR_GROUND_M = 0.3
_STEEPEST = 1.0
_SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NEIGHBOURS = ((np.s_[1:, :], np.s_[:-1, :]), (np.s_[:, 1:], np.s_[:, :-1]))


def find_ground(low: np.ndarray, pixel_m: float) -> np.ndarray:
    """True where a pixel's value lies on the ground."""
    if not np.isfinite(low).any():
        return np.zeros(low.shape, bool)
    step = max(int(1 / pixel_m), 1)
    coarse = np.pad(low, [(0, -size % step) for size in low.shape], constant_values=np.nan)
    coarse = np.fmin.reduce([coarse[row::step, column::step] for row, column in np.ndindex(step, step)])
    # Beyond the survey's edge, a roof carried outward would look like a plateau.
    left, top, width, height = cv2.boundingRect(np.isfinite(coarse).view(np.uint8))
    surveyed = np.s_[top : top + height, left : left + width]
    coarse[surveyed][_pits(coarse[surveyed])] = np.nan
    seeds = coarse.copy()
    seeds[surveyed][~_sure_ground(coarse[surveyed], pixel_m * step)] = np.nan
    seeds, floor = (values.repeat(step, 0).repeat(step, 1)[: len(low), : low.shape[1]] for values in (seeds, coarse))
    ground = low == seeds
    for _ in range(2):
        terrain = fill_holes(np.where(ground, low, np.float32(np.nan)))
        ground |= (low >= floor) & (low - terrain < _NEAR_GROUND_M + np.minimum(rise(terrain), pixel_m))
    return ground


def rise(terrain: np.ndarray) -> np.ndarray:
    """Metres of height gained across one pixel."""
    return cv2.magnitude(*(cv2.Sobel(terrain, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1))))


def _sure_ground(low: np.ndarray, pixel_m: float) -> np.ndarray:
    known = np.isfinite(low)
    z, gap = _nearest(low, known)
    # Between points that are far apart, a bigger step is still smooth.
    gap_m = np.minimum(gap * pixel_m, 3)
    joins = [
        _unevenness(z[a] - z[b], pixel_m) < _SMOOTH_STEP_M + _SMOOTH_SLOPE * (gap_m[a] + gap_m[b])
        for a, b in _NEIGHBOURS
    ]

    raised = _cut_by_openings(z, pixel_m)
    patches = _patches(joins, raised)
    above, _, joined = _rims(patches, z, joins, _LEDGE_M)
    ground = ~raised | (joined > 0.5 * above + 1)[patches]

    patches = _patches(joins, ground)
    above, below, _ = _rims(patches, z, joins, _LEDGE_M)
    small = np.bincount(patches.ravel()) * pixel_m**2 <= _PLINTH_M2
    ground &= known & ~(small & (above > 0.85 * (above + below + 3)))[patches]
    while ground.any() and (roofs := _large_roofs(_nearest(low, ground)[0], pixel_m) & ground).any():
        ground &= ~roofs
    return ground


def _unevenness(steps: np.ndarray, pixel_m: float) -> np.ndarray:
    """How far each step is from level, or from the slope of the hillside that it lies on."""
    if not steps.size:
        return steps
    side = (2 * round(_RADIUS_M / pixel_m) + 1,) * 2
    sloping = (np.abs(steps) < _STEEPEST * pixel_m).astype(np.float32)
    hillside = cv2.blur(steps * sloping, side) / np.maximum(cv2.blur(sloping, side), 1e-3)
    return np.minimum(np.abs(steps), np.abs(steps - hillside))


def _cut_by_openings(z: np.ndarray, pixel_m: float) -> np.ndarray:
    previous = eroded = z
    raised = np.zeros(z.shape, bool)
    for radius in range(1, round(_RADIUS_M / pixel_m) + 1):
        eroded = cv2.erode(eroded, _CROSS if radius % 2 else _SQUARE)
        opened = cv2.dilate(cv2.dilate(eroded, _CROSS, iterations=(radius + 1) // 2), _SQUARE, iterations=radius // 2)
        raised |= previous - opened > _ROUGHNESS_M + _SLOPE * radius * pixel_m
        previous = opened
    return raised


def _pits(low: np.ndarray) -> np.ndarray:
    """Stray points beneath the ground, which would drag every opening down to them."""
    known = np.isfinite(low)
    z, _ = _nearest(low, known)
    patches = _patches(_within(z, _PIT_M))
    lone = (np.bincount(patches.ravel(), known.ravel()) < _PIT_POINTS)[patches]
    floor = cv2.erode(np.where(lone, np.float32(np.inf), z), np.ones((41, 41), np.uint8))
    rim = cv2.morphologyEx(z, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    return lone & (z < np.minimum(floor, rim) - _PIT_M) & (floor < 1e30)


def _large_roofs(z: np.ndarray, pixel_m: float) -> np.ndarray:
    """Patches with a drop of a storey nearly all the way round.

    One that is level may have up to half its rim beyond the survey. A terrace there slopes, has land above it, or
    takes up much of the window.
    """
    joins = _within(z, _STOREY_M)
    patches = _patches(joins)
    above, below, _ = _rims(patches, z, joins, _STOREY_M)
    unseen = np.bincount(np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]]), None, len(above))
    pixels = np.bincount(patches.ravel())
    roof_sized = (pixels * pixel_m**2 > _PLINTH_M2 / 4) & (pixels * pixel_m**2 < _LARGEST_ROOF_M2)
    roofs = roof_sized & (above > 0.7 * (above + below + unseen))
    is_cut = (above > 0.9 * unseen) & (above > 20 * below) & (pixels < z.size / 3)
    for patch in np.flatnonzero(roof_sized & ~roofs & is_cut):
        roofs[patch] = z[patches == patch].std() < _STOREY_M / 2
    return roofs[patches]


def _nearest(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value of the nearest known pixel, which keeps walls sheer, and the pixels to it."""
    distance, index = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[known][index - 1], distance


def _within(z: np.ndarray, step_m: float) -> list[np.ndarray]:
    return [np.abs(z[a] - z[b]) < step_m for a, b in _NEIGHBOURS]


def _patches(joins: list[np.ndarray], among: np.ndarray | bool = True) -> np.ndarray:
    """Label the pixels that are joined to each other; 0 for those not `among` them."""
    down, across = joins
    links = np.zeros((2 * len(across) - 1, 2 * down.shape[1] - 1), np.uint8)
    links[::2, ::2], links[1::2, ::2], links[::2, 1::2] = among, down, across
    labels = cv2.connectedComponents(links, connectivity=4)[1][::2, ::2]
    return np.ascontiguousarray(labels)


def _rims(patches: np.ndarray, z: np.ndarray, joins: list[np.ndarray], ledge_m: float) -> np.ndarray:
    """For each patch, how much of its rim stands above the outside, how much below, and how much joins it."""
    counts = np.zeros((3, patches.max() + 1))
    for (a, b), joined in zip(_NEIGHBOURS, joins, strict=True):
        rim = patches[a] != patches[b]
        drop = z[a][rim] - z[b][rim]
        for side, down in ((a, drop), (b, -drop)):
            for total, found in zip(counts, (down > ledge_m, down < -ledge_m, joined[rim]), strict=True):
                total += np.bincount(patches[side][rim], found, len(total))
    return counts
