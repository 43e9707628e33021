"""Embeddings are directions, and are compared by the angles between them."""

import numpy as np


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def angle_deg(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def false_colour(vectors: np.ndarray) -> np.ndarray:
    """RGB bytes from the first three dimensions, which in the bundled model are the three that vary most."""
    return (128 + 360 * vectors[..., :3]).clip(0, 255).astype(np.uint8)
