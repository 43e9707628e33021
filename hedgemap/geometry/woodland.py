"""Finds woodland on the raster: canopy in which a disc fits, with its corners and fringe."""

from dataclasses import dataclass

import cv2
import numpy as np

from hedgemap.settings import ShapeRule

_LONGEST_GLADE_M = 40
_LEADS_ON_M = 6
"""How far past the fringe canopy must go to be a feature of its own, and not the tip of a corner."""
_WIDEST_STUB_M = 6
_SQUARE = np.ones((3, 3), np.uint8)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_COARSE = 8


@dataclass(frozen=True)
class Woodland:
    core: np.ndarray
    """The ground that the discs cover."""
    whole: np.ndarray
    """The core with its fringe and its small glades."""


def halo_m(rule: ShapeRule) -> float:
    return _LONGEST_GLADE_M + rule.woodland_diameter_m + 2 * (rule.fringe_m + _LEADS_ON_M) + 2


def find_woodland(canopy: np.ndarray, pixel_m: float, rule: ShapeRule) -> Woodland:
    solid = fill_glades(canopy, rule.glade_m2 / pixel_m**2, _LONGEST_GLADE_M / pixel_m).view(np.uint8)
    radius, fringe = rule.woodland_diameter_m / 2 / pixel_m, round((rule.fringe_m + _LEADS_ON_M) / pixel_m)
    core, whole = np.zeros((2, *canopy.shape), np.uint8)
    for window in _likely_windows(solid, radius, margin=int(radius) + fringe + 4):
        padded = cv2.copyMakeBorder(solid[window], 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        centres = _distance(padded)[1:-1, 1:-1] >= radius
        if centres.any():
            core[window] |= (_distance((~centres).view(np.uint8)) <= radius) & solid[window].view(bool)
            whole[window] = 1
    for window in _windows_of(whole):
        whole[window] = _with_fringe(core[window], solid[window], _broad(solid[window], pixel_m), fringe)
    return Woodland(core.view(bool), whole.view(bool))


def without_stubs(woodland: np.ndarray, pixel_m: float) -> np.ndarray:
    """Woodland less the narrow stubs in its fringe, which may be the start of a gappy hedge."""
    trimmed, steps = woodland.astype(np.uint8), round(_WIDEST_STUB_M / 4 / pixel_m)
    for window in _windows_of(cv2.dilate(trimmed, np.ones((2 * _COARSE + 1,) * 2, np.uint8))):
        whole = trimmed[window]
        body = _broad(whole, pixel_m)
        tips = whole & ~cv2.dilate(body, _SQUARE, iterations=steps + 1)
        trimmed[window] = whole & (body | ~cv2.dilate(tips, _SQUARE, iterations=steps + 2))
    return trimmed.view(bool)


def fill_glades(canopy: np.ndarray, most_pixels: float, longest: float) -> np.ndarray:
    """Fill the enclosed openings that are small and short enough."""
    filled = canopy.astype(np.uint8)
    # Tracing outlines is several times faster than measuring every opening.
    for outline in cv2.findContours(filled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        # An opening's outline runs the other way round, through the pixels beside it. Pick's theorem counts the rest.
        area = cv2.contourArea(outline, oriented=True)
        if area > 0 and area - len(outline) / 2 + 1 < most_pixels and max(cv2.boundingRect(outline)[2:]) - 2 <= longest:
            cv2.fillPoly(filled, [outline], 1)
    return filled.view(bool)


def _broad(mask: np.ndarray, pixel_m: float) -> np.ndarray:
    """The parts that are wider than a hedge."""
    steps = round(_WIDEST_STUB_M / 4 / pixel_m)
    for change in (cv2.erode, cv2.dilate):
        mask = change(change(mask, _SQUARE, iterations=steps), _CROSS, iterations=steps)
    return mask


def _distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _likely_windows(solid: np.ndarray, radius: float, margin: int) -> list[tuple[slice, slice]]:
    """Around the places where a disc's inscribed square fits, which is cheap to test and rules out most land."""
    side = max(2 * int(radius / np.sqrt(2)) - 1, 1)
    fits = cv2.erode(solid, np.ones((side, side), np.uint8), borderValue=0)
    return _windows_of(cv2.dilate(fits, np.ones((2 * margin + 1,) * 2, np.uint8))) if fits.any() else []


def _windows_of(mask: np.ndarray) -> list[tuple[slice, slice]]:
    """Bounding boxes that hold all of a mask's large regions and do not overlap."""
    coarse = mask[::_COARSE, ::_COARSE].copy()
    while True:
        boxes = cv2.connectedComponentsWithStats(coarse)[2][1:]
        if all(area == width * height for _, _, width, height, area in boxes):
            break
        for left, top, width, height, _ in boxes:
            coarse[top : top + height, left : left + width] = 1
    return [
        np.s_[max(top - _COARSE + 1, 0) : top + height, max(left - _COARSE + 1, 0) : left + width]
        for left, top, width, height, _ in boxes * _COARSE
    ]


def _with_fringe(core: np.ndarray, solid: np.ndarray, broad: np.ndarray, steps: int) -> np.ndarray:
    """Walk out from the core through canopy, then walk back from wherever the canopy still goes on."""
    reached, walked = core, core.copy()
    for step in range(steps):
        reached = cv2.dilate(reached, _SQUARE if step % 2 else _CROSS) & solid
        walked += reached
    leads_on = front = solid - reached
    for ring in range(1, steps + 1):
        # Two steps' reach keeps the whole width of a hedge that leaves at a slant.
        onward = cv2.dilate(front + (front & broad), _SQUARE, iterations=2)
        # Only what is broad itself leads on from broad canopy, or a hedge would take a wood's corner with it.
        front = ((onward > broad) & (walked == ring)).view(np.uint8)
        leads_on = leads_on | front
    return solid - leads_on
