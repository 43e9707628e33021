"""The stage that runs the network, in blocks that are fixed on the run's grid."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from hedgemap.engine.job import Job
from hedgemap.engine.store import Result
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M, Source
from hedgemap.mapping.gridding import rounded
from hedgemap.mapping.probabilities import BLOCK_PIXELS, FADE_M, Segmentation, height_and_relief
from hedgemap.model import inputs
from hedgemap.model.card import BUNDLED_MODEL, Network, read_card, read_familiar
from hedgemap.model.cleanup import cleaned_ground
from hedgemap.model.devices import choose_device, gpu_seats
from hedgemap.model.directions import angle_deg
from hedgemap.model.inference import LinePredictor, Predictor, load_runner
from hedgemap.model.line_inputs import LineObservation, halved
from hedgemap.paths import PathLike
from hedgemap.settings import Cleanup
from hedgemap.sources import imagery
from hedgemap.sources.areas import CONTEXT_M
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.heights import Heights
from hedgemap.sources.mosaic import Mosaic

_WINDOWS_WORTH_A_BLOCK = 14
"""Read one at a time, so many windows cost as much as a whole block of 36."""


@dataclass(frozen=True)
class Model:
    path: Path
    digest: str
    device: str
    credits: tuple[str, ...]
    own_classes: tuple[str, ...]
    learnt_from: tuple[str, ...]
    """The sources that `learn` was given, if it made this model."""

    def check_fits(self, delivery: Delivery) -> None:
        present = {"imagery": delivery.imagery, "heights": delivery.heights or delivery.clouds}
        if missing := [source for source in self.learnt_from if not present[source]]:
            raise InputError(
                f"{self.path.name} was learnt with {missing[0]}. Give them here too, or learn again without."
            )

    def find_lines(self, observation: LineObservation) -> np.ndarray:
        """The probability of each `LineClass`, as bytes with channels first."""
        return LinePredictor(load_runner(self.path, self.digest, Network.lines, self.device))(observation)

    def find_cover(self, observation: inputs.Observation) -> inputs.Prediction:
        return Predictor(load_runner(self.path, self.digest, Network.cover, self.device))(observation)

    def novelty_deg(self, embedding: np.ndarray) -> np.ndarray:
        """How far each patch lies from the nearest of the land that the model was trained on."""
        familiar = _familiar(self.path, self.digest)
        # A row at a time, the products stay in the processor's cache.
        return angle_deg(np.stack([(row @ familiar).max(axis=1) for row in embedding]))

    def gpu_seats(self) -> list[int]:
        return gpu_seats(choose_device(self.device))


@lru_cache(maxsize=1)
def _familiar(path: Path, digest: str) -> np.ndarray:
    return np.ascontiguousarray(read_familiar(path).T)


def checked_model(model: PathLike | None, device: str) -> Model:
    path = Path(model or BUNDLED_MODEL).expanduser()
    card = read_card(path)
    if device != "auto":
        choose_device(device)
    described = (tuple(card.get(key, ())) for key in ("credits", "own_classes", "learnt_from"))
    return Model(path.absolute(), hashlib.sha256(path.read_bytes()).hexdigest(), device, *described)


@dataclass(frozen=True)
class BlockInputs:
    """One block, and the imagery, heights and model with which the network reads it."""

    block: Grid
    imagery: Mosaic
    heights: Heights
    model: Model

    @classmethod
    def at(cls, block: Grid, delivery: Delivery, heights: Heights, model: Model) -> BlockInputs:
        reach = block.padded(FADE_M + inputs.HALO_M)
        return cls(block, delivery.imagery.near(reach), heights.near(reach), model)

    @property
    def grid(self) -> Grid:
        return self.block.padded(FADE_M)

    def predict(self) -> tuple[inputs.Observation, inputs.Prediction]:
        observation = observe(self.imagery, self.heights, self.grid)
        return observation, self.model.find_cover(observation)


@dataclass(frozen=True)
class Segment:
    inputs: BlockInputs
    cleanup: Cleanup

    def run(self, result: Result) -> None:
        (observation, prediction), grid, model = self.inputs.predict(), self.inputs.grid, self.inputs.model
        if model.learnt_from:
            from hedgemap.model.learners.learner_file import load_learner

            prediction = load_learner(model.path, model.digest).revise(observation, prediction, grid)
        own = self.inputs.block.within(grid)
        sources = np.zeros(grid.shape, np.uint8)
        sources[own] = observation.seen[own] * np.uint8(Source.imagery)
        sources[own] += np.isfinite(observation.height[own]) * np.uint8(Source.heights)
        result.write_planes("above", np.concatenate([prediction.above, sources[None]]))
        if observation.seen.any():
            colours = halved(halved(observation.image[tuple(slice(2 * part.start, 2 * part.stop) for part in own)]))
            result.write_planes("colours", np.stack(cv2.split(colours)))
        if self.inputs.heights:
            heights = np.stack([halved(observation.height[own]), halved(observation.relief[own])])
            result.write_planes("heights", rounded(heights))
        result.write_planes("ground", cleaned_ground(prediction, observation.image, self.cleanup))
        novelty_deg = model.novelty_deg(prediction.embedding).round().clip(1, 90) * (inputs.at_patches(sources) > 0)
        result.write_planes("novelty", novelty_deg.astype(np.uint8)[None])


def observe(images: Mosaic, heights: Heights, grid: Grid) -> inputs.Observation:
    image, seen = images.read(grid.at(PIXEL_M / inputs.IMAGE_SCALE), imagery.BLANK)
    whole = cv2.resize(seen.view(np.uint8) * np.uint8(255), grid.shape[::-1], interpolation=cv2.INTER_AREA) == 255
    return inputs.Observation(image, whole, *height_and_relief(heights, grid))


def segment(
    job: Job, delivery: Delivery, heights: Heights, model: Model, stage: str = "Segmenting", scattered: bool = False
) -> Segmentation:
    """`scattered` says that the wanted land needs no context around it, and may be small and scattered."""
    # A window that only overlaps the data still has its share to add.
    footprints = np.array([box.buffer(FADE_M, join_style="mitre") for box in delivery.extent])
    cover = partial(covering_blocks, Grid(delivery.crs, PIXEL_M), footprints=footprints, region=delivery.region)
    side, blocks = BLOCK_PIXELS, cover(BLOCK_PIXELS, reach_m=FADE_M if scattered else CONTEXT_M)
    if scattered and len(windows := cover(inputs.STRIDE_PIXELS, reach_m=FADE_M)) < _WINDOWS_WORTH_A_BLOCK * len(blocks):
        side, blocks = inputs.STRIDE_PIXELS, windows
    tasks = (Segment(BlockInputs.at(block, delivery, heights, model), job.settings.cleanup) for block in blocks)
    results = job.engine.run(stage, tasks, len(blocks), threads=True, on_gpu=True)
    return Segmentation(dict(zip(blocks, results, strict=True)), heights, model.own_classes, side)
