"""What `embed` stores for a patch: how it looks, and what covers it.

The network's own embedding says as much of a patch's surroundings as of the patch, so by itself it finds a channel in
a marsh more like the marsh than like a pond. The shares of each cover, seen from above, say what is really there.
"""

from dataclasses import replace

import numpy as np

from hedgemap.classes import ABOVE_GROUND, Ground
from hedgemap.grid import Grid
from hedgemap.mapping.segmentation import BlockInputs
from hedgemap.model.directions import unit_vectors
from hedgemap.model.inputs import EMBEDDING_SIZE, GROUND_STEP, PATCH_M, PATCH_PIXELS, STRIDE_PIXELS, Prediction

VERSION = "2"
"""Release 0.1.0 stored the network's embedding alone."""
_KEPT_DIMENSIONS = EMBEDDING_SIZE - len(ABOVE_GROUND) - len(Ground)
"""The dimensions of the embedding that are kept. The last ones vary least."""
_STRIDE_PATCHES = STRIDE_PIXELS // PATCH_PIXELS


def patch_vectors(prediction: Prediction, seen: np.ndarray) -> np.ndarray:
    """Unit vectors, with channels last. The ground is known only where the imagery has `seen` it."""
    woody, _, building = above = patch_means(prediction.above, GROUND_STEP)
    fade = prediction.fade.clip(1)
    in_view = (1 - (woody + building) / fade).clip(0) * seen[::GROUND_STEP, ::GROUND_STEP]
    cover = np.concatenate([above, prediction.ground * in_view]) / fade
    shares = patch_means(cover, PATCH_PIXELS // GROUND_STEP).transpose(1, 2, 0)
    return unit_vectors(np.dstack([unit_vectors(prediction.embedding[..., :_KEPT_DIMENSIONS]), shares]))


def patch_means(planes: np.ndarray, side: int = PATCH_PIXELS) -> np.ndarray:
    """The mean of each whole square of `side` pixels, in the last two axes."""
    rows, columns = (size // side for size in planes.shape[-2:])
    squares = planes[..., : rows * side, : columns * side].reshape(*planes.shape[:-2], rows, side, columns, side)
    return squares.sum(axis=-3, dtype=np.float32).sum(axis=-1) / side**2


def staggered(block: Grid) -> Grid:
    """The block around it, whose windows are centred on its windows' corners."""
    return block.padded(STRIDE_PIXELS * block.pixel_m / 2)


def seamless_vectors(inputs: BlockInputs, block: Grid) -> tuple[np.ndarray, np.ndarray]:
    """For each patch of a block, its vector and the share of it that has data. `inputs` are of the `staggered` block.

    A patch looks different from each window. Two sets of windows are blended, and each counts for nothing at its edges.
    """
    total = np.float32(0)
    for part in (inputs, replace(inputs, block=block)):
        observation, prediction = part.predict()
        own = block.at(PATCH_M).within(part.grid.at(PATCH_M))
        from_corner = block.at(PATCH_M).within(part.block.at(PATCH_M))
        down, across = (np.sin((np.r_[span] + 0.5) * np.pi / _STRIDE_PATCHES) ** 2 for span in from_corner)
        total = total + patch_vectors(prediction, observation.seen)[own] * np.outer(down, across)[..., None]
    return unit_vectors(np.asarray(total)), patch_means(observation.seen | np.isfinite(observation.height))[own]
