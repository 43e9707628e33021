"""The two places that probabilities come from: the network's stored blocks, and users' own rasters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from hedgemap.classes import ABOVE_GROUND, UNKNOWN, Ground
from hedgemap.engine.store import Result
from hedgemap.grid import Grid
from hedgemap.land import GROUND_PIXEL_M, NOVELTY_SQUARE_M, PIXEL_M, Land, Source
from hedgemap.model.inputs import HALO_M, OVERLAP_PIXELS, PATCH_M, STRIDE_PIXELS, fine_relief
from hedgemap.model.line_inputs import LineObservation, halved
from hedgemap.sources import probability
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic

BLOCK_PIXELS = 6 * STRIDE_PIXELS
FADE_M = OVERLAP_PIXELS * PIXEL_M / 2
"""How far a block's result reaches into its neighbours'."""


@dataclass(frozen=True)
class Segmentation:
    blocks: dict[Grid, Result]
    heights: Heights
    own_classes: tuple[str, ...]
    block_pixels: int

    unmapped_layers = ()
    pixel_m = PIXEL_M

    def near(self, grid: Grid) -> Segmentation:
        nearby = grid.at(PIXEL_M).padded(FADE_M).blocks(self.block_pixels)
        return replace(
            self, blocks={b: self.blocks[b] for b in nearby if b in self.blocks}, heights=self.heights.near(grid)
        )

    def read_above(self, grid: Grid) -> np.ndarray:
        """The `ABOVE_GROUND` probabilities, then the sources."""
        bands = self._sum("above", len(ABOVE_GROUND) + 1, grid)
        bands[:-1] *= bands[-1] > 0
        return bands

    def read_ground(self, grid: Grid) -> np.ndarray:
        return self._sum("ground", len(Ground) + len(self.own_classes), grid)

    def observe_lines(self, grid: Grid) -> LineObservation:
        *cover, sources = self.read_above(grid.at(PIXEL_M))
        colours = self._pieced("colours", np.zeros((3, *grid.shape), np.uint8), grid)
        heights = self._pieced("heights", np.full((2, *grid.shape), np.nan, np.float32), grid)
        return _line_observation(cover, sources, cv2.merge(list(colours)), list(heights))

    def read(self, grid: Grid, level: float = 127.5) -> Land:
        """`level` is the byte above which a thing is taken to be there."""
        woody, wall, building, sources = self.read_above(grid)
        # Where both are likely, the likelier one is what shows from above.
        contested = np.minimum(woody, building) > level
        woody_wins = woody >= building
        woody[contested & ~woody_wins] = building[contested & woody_wins] = int(level)
        coarse = grid.at(GROUND_PIXEL_M)
        ground = _likeliest(self.read_ground(coarse))
        # Unsurveyed land is clipped away later; calling it unknown would leave a rim of that along the edge.
        unseen = (sources == Source.heights).view(np.uint8) * np.uint8(255)
        ground[cv2.resize(unseen, coarse.shape[::-1], interpolation=cv2.INTER_AREA) > 0] = UNKNOWN
        if not (sources & Source.imagery.value).any():
            ground[:] = UNKNOWN
        height = self.heights.read_height(grid) if self.heights else None
        return Land(grid, sources, woody, wall, building, height, ground, novelty_deg=self._read_novelty(grid))

    def _read_novelty(self, grid: Grid) -> np.ndarray:
        """The mean over the surveyed patches of each square."""
        squares, side = grid.at(NOVELTY_SQUARE_M), round(NOVELTY_SQUARE_M / PATCH_M)
        angles = self._sum("novelty", 1, squares.at(PATCH_M)).reshape(squares.height, side, squares.width, side)
        return angles.sum(axis=(1, 3)) / np.count_nonzero(angles, axis=(1, 3)).clip(1)

    def _pieced(self, name: str, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Filled in from the blocks that kept planes for the line network."""
        for place, part in self._parts(name, grid, fade_m=0):
            values[:, *place] = part
        return values

    def _sum(self, name: str, bands: int, grid: Grid) -> np.ndarray:
        total = np.zeros((bands, *grid.shape), np.uint8)
        for place, parts in self._parts(name, grid, FADE_M):
            for so_far, part in zip(total[:, *place], parts, strict=True):
                cv2.add(so_far, part, so_far)
        return total

    def _parts(self, name: str, grid: Grid, fade_m: float) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """What each block kept of a grid, and where in the grid that lies."""
        for block in grid.at(PIXEL_M).padded(fade_m).blocks(self.block_pixels):
            stored, result = block.padded(fade_m).at(grid.pixel_m), self.blocks.get(block)
            if result and not (shared := stored & grid).is_empty and result.has_planes(name):
                yield shared.within(grid), result.read_planes(name, shared.within(stored))


@dataclass(frozen=True)
class GivenMasks:
    woody: Mosaic
    wall: Mosaic
    heights: Heights
    lattice: Grid
    """The pixels on which canopy is traced."""
    plain_masks: tuple[str, ...]

    own_classes = ()

    @property
    def unmapped_layers(self) -> tuple[str, ...]:
        return ("ground", "buildings") if self.wall else ("ground", "buildings", "walls")

    def near(self, grid: Grid) -> GivenMasks:
        return replace(self, woody=self.woody.near(grid), wall=self.wall.near(grid), heights=self.heights.near(grid))

    def read_woody(self, grid: Grid) -> np.ndarray:
        return self.woody.read(grid, probability.BLANK)[0]

    def observe_lines(self, grid: Grid) -> LineObservation:
        fine = grid.at(PIXEL_M)
        (woody, surveyed), (wall, _) = (mosaic.read(fine, probability.BLANK) for mosaic in (self.woody, self.wall))
        cover, sources = [woody, wall * surveyed, np.zeros_like(woody)], surveyed * np.uint8(Source.mask)
        heights = [halved(one) for one in height_and_relief(self.heights, fine)]
        return _line_observation(cover, sources, np.zeros((*grid.shape, 3), np.uint8), heights)

    def read(self, grid: Grid, level: float = 127.5) -> Land:
        assert grid.pixel_m == PIXEL_M
        woody, surveyed = self.woody.read(grid, probability.BLANK)
        sources = surveyed * np.uint8(Source.mask)
        height = self.heights.read_height(grid) if self.heights else None
        if height is not None:
            sources += (surveyed & np.isfinite(height)) * np.uint8(Source.heights)
        wall = self.wall.read(grid)[0] * surveyed if self.wall else None
        return Land(grid, sources, woody, wall, height=height, plain_masks=frozenset(self.plain_masks))


Probabilities = Segmentation | GivenMasks


def height_and_relief(heights: Heights, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """As the networks read them: NaN where they were not measured."""
    if not heights:
        return (np.full(grid.shape, np.nan, np.float32),) * 2
    wide = grid.padded(HALO_M)
    height, terrain = heights.read(wide)
    relief = fine_relief(terrain) if heights.terrain else terrain
    return height[grid.within(wide)], relief[grid.within(wide)]


def _line_observation(
    cover: list[np.ndarray], sources: np.ndarray, image: np.ndarray, heights: list[np.ndarray]
) -> LineObservation:
    surveyed, seen = (halved((sources & flags > 0) * np.uint8(255)) == 255 for flags in (255, Source.imagery.value))
    height, relief = (np.where(surveyed, one, np.float32(np.nan)) for one in heights)
    from_masks = bool((sources & Source.mask.value).any())
    return LineObservation(cv2.merge([halved(one) for one in cover]), surveyed, image, seen, height, relief, from_masks)


def _likeliest(probabilities: np.ndarray) -> np.ndarray:
    """As `argmax` over the first axis, which is slow on so short a one."""
    ranked = probabilities.astype(np.uint16) * 32 + np.arange(len(probabilities), dtype=np.uint16)[:, None, None]
    return (ranked.max(axis=0) % 32).astype(np.uint8)
