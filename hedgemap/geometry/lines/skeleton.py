"""Thins a mask to one pixel, and orders those pixels into paths."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import depth_first_order
from skimage.morphology import skeletonize

from hedgemap.geometry.lines.graph import Graph, Path
from hedgemap.geometry.lines.places import places_of
from hedgemap.geometry.seams import components
from hedgemap.grid import Grid


def skeleton_graph(mask: np.ndarray, grid: Grid) -> Graph:
    """Its paths have no width yet."""
    graph, pixels = Graph(), np.flatnonzero(np.pad(skeletonize(mask[1:-1, 1:-1]), 1))
    places = places_of(pixels, grid)
    for chain in _chains(pixels, grid.width) if len(pixels) else ():
        graph.add(Path(places[chain], np.zeros(len(chain))))
    return graph


def _chains(pixels: np.ndarray, width: int) -> list[np.ndarray]:
    """Runs of positions in `pixels`, each from an end or a fork to the next. A ring ends where it begins."""
    first, second = _links(pixels, width)
    count = len(pixels)
    is_node = np.bincount(np.append(first, second), minlength=count) != 2
    group = components(count, first, second)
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
