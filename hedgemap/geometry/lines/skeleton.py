"""Thins a mask to one pixel, and orders those pixels into chains."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, depth_first_order


def _removable() -> np.ndarray:
    """For each of the two passes, the neighbourhoods in which a pixel may go (Guo and Hall 1989)."""
    around = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides, corners = around[:, ::2], around[:, 1::2]
    next_sides = np.roll(sides, -1, axis=1)
    crossings = (~sides & (corners | next_sides)).sum(axis=1)
    neighbours = np.minimum((sides | corners).sum(axis=1), (corners | next_sides).sum(axis=1))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    facing = (np.roll(around, -turn, axis=1) for turn in (0, 4))
    return np.array([simple & ~((x[:, 1] | x[:, 2] | ~x[:, 7]) & x[:, 0]) for x in facing])


_REMOVABLE = _removable()


def thin(mask: np.ndarray) -> np.ndarray:
    """The flat indices of the skeleton. The mask's outermost pixels must be clear.

    Only pixels on the shrinking rim are visited, which is many times faster than thinning the whole raster.
    """
    width = mask.shape[1]
    steps = np.array([1, 1 - width, -width, -width - 1, -1, width - 1, width, width + 1])
    alive = mask.astype(np.uint8).ravel()
    rim = np.flatnonzero(mask & ~cv2.erode(mask.view(np.uint8), None).view(bool))
    queued = np.zeros(alive.size, bool)
    queued[rim] = True
    # A pixel that survives both passes unchanged leaves the rim, until a neighbour goes.
    survived = np.zeros(alive.size, np.uint8)
    turn = 0
    while len(rim):
        codes = np.zeros(len(rim), np.uint8)
        for bit, step in enumerate(steps):
            codes |= alive[rim + step] << bit
        going = _REMOVABLE[turn % 2][codes]
        gone, rim = rim[going], rim[~going]
        alive[gone] = 0
        survived[rim] += 1
        woken = [rim]
        for step in steps:
            near = gone + step
            survived[near] = 0
            woken.append(near[alive[near].view(bool) & ~queued[near]])
            queued[woken[-1]] = True
        rim = np.concatenate(woken)
        resting = survived[rim] >= 2
        queued[rim[resting]] = False
        rim, turn = rim[~resting], turn + 1
    return np.flatnonzero(alive.view(bool))


def chains(pixels: np.ndarray, width: int) -> list[np.ndarray]:
    """Runs of positions in `pixels`, each from an end or a fork to the next. A ring ends where it begins."""
    first, second = _links(pixels, width)
    count = len(pixels)
    is_node = np.bincount(np.append(first, second), minlength=count) != 2
    _, group = connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), False)
    starts = np.unique(group, return_index=True)[1]
    is_node[starts[np.bincount(group, is_node) == 0]] = True

    # With a copy of each node for each of its links, every chain is a path of its own.
    ends = np.append(first, second)
    at_node = np.flatnonzero(is_node[ends])
    original = np.append(np.arange(count), ends[at_node])
    ends[at_node] = tips = count + np.arange(len(at_node))
    if not len(tips):
        return []
    # One depth-first walk then orders them all. A spine visits the tips in turn.
    spine = len(original) + np.arange(len(tips))
    sources = np.concatenate([ends, spine, spine[:-1]])
    targets = np.concatenate([np.roll(ends, len(first)), tips, spine[1:]])
    paths = coo_array((np.ones(len(sources)), (sources, targets)), (spine[-1] + 1,) * 2).tocsr()
    walk = depth_first_order(paths, spine[0], return_predecessors=False)
    walk = walk[walk < len(original)]
    return np.split(original[walk], np.flatnonzero(walk >= count)[2::2])


def _links(pixels: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring pixels, leaving out a diagonal wherever two square steps do the same."""

    def find(step: int) -> tuple[np.ndarray, np.ndarray]:
        position = np.searchsorted(pixels, pixels + step).clip(max=len(pixels) - 1)
        return position, pixels[position] == pixels + step

    (east, has_east), (south, has_south), (_, has_west) = find(1), find(width), find(-1)
    (south_east, has_south_east), (south_west, has_south_west) = find(width + 1), find(width - 1)
    links = [
        (east, has_east),
        (south, has_south),
        (south_east, has_south_east & ~has_east & ~has_south),
        (south_west, has_south_west & ~has_west & ~has_south),
    ]
    return np.concatenate([np.flatnonzero(has) for _, has in links]), np.concatenate([to[has] for to, has in links])
