import cv2
import numpy as np
import pytest
from skimage.morphology import thin

from hedgemap.geometry.lines.thinning import thinned


@pytest.mark.parametrize("seed", range(6))
def test_thinning_only_the_bands_is_the_same_as_thinning_the_whole_raster(seed):
    rng = np.random.default_rng(seed)
    mask = cv2.GaussianBlur(rng.standard_normal(rng.integers(40, 120, 2)), (0, 0), 0.5 + seed) > 0
    expected = np.flatnonzero(np.pad(thin(mask[1:-1, 1:-1]), 1))
    assert 0 < len(expected) < mask.sum()
    assert np.array_equal(thinned(mask), expected)
