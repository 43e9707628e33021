"""Lets lines follow the thin hedges that a picture alone shows too faintly for the cover network to outline."""

from dataclasses import replace

import cv2
import numpy as np

from hedgemap.classes import BAND_M, LineClass
from hedgemap.land import PIXEL_M, Land, Source

_ODDS_ON_A_HEDGEROW = 25
"""How many times likelier canopy is where the line network, which sees far along a line, is sure of a hedgerow."""
_ACROSS_A_BAND = np.ones((round(2 * BAND_M / PIXEL_M) + 1,) * 2, np.uint8)


def with_faint_hedges(land: Land) -> Land:
    """Where the picture shows no sign of canopy, as at a gateway, there is still none."""
    assert land.lines is not None
    pictured = land.sources == Source.imagery
    if not pictured.any():
        return land
    band = cv2.resize(land.lines[LineClass.hedgerow], land.grid.shape[::-1])
    pixels = np.flatnonzero(pictured & (band > 127))
    odds = _ODDS_ON_A_HEDGEROW ** (band.take(pixels) / 127.5 - 1)
    # Every pixel is raised in the same ratio as the likeliest one near it, so a hedge that is plain gets no wider.
    crest = cv2.dilate(land.woody, _ACROSS_A_BAND).take(pixels) / 255
    woody = land.woody.copy()
    woody.put(pixels, np.rint(woody.take(pixels) * odds / (1 + crest * (odds - 1))))
    return replace(land, woody=woody)
