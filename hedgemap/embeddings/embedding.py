"""`embed`: the network's view of each 8 m patch, as a raster of unit vectors."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.io import DatasetWriter

from hedgemap.embeddings.concepts import knows_concepts
from hedgemap.embeddings.embedding_file import CONCEPTS_TAG, MODEL_TAG, VERSION_TAG
from hedgemap.embeddings.patch_vectors import VERSION, seamless_vectors, staggered
from hedgemap.engine.job import start_job
from hedgemap.engine.store import Result
from hedgemap.engine.tiffs import optimise_for_cloud, write_whole
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M
from hedgemap.mapping import costs, elevation
from hedgemap.mapping.probabilities import BLOCK_PIXELS
from hedgemap.mapping.segmentation import BlockInputs, checked_model
from hedgemap.model.directions import false_colour
from hedgemap.model.inputs import EMBEDDING_SIZE, PATCH_M
from hedgemap.options import Options, Survey
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike
from hedgemap.sources.delivery import Delivery, open_survey

_ONE = 127
"""The stored byte of a component of 1."""
_NO_DATA = -128
_PREVIEW_PIXELS = 1500


@dataclass(frozen=True)
class Embed:
    inputs: BlockInputs
    block: Grid

    def run(self, result: Result) -> None:
        vectors, surveyed = seamless_vectors(self.inputs, self.block)
        stored = np.where(surveyed[..., None] >= 0.5, (vectors * _ONE).round(), _NO_DATA)
        result.write_arrays("embedding", vectors=stored.astype(np.int8))


def embed(
    survey: Survey,
    output: PathLike,
    options: Options | None = None,
    *,
    model: PathLike | None = None,
    device: str = "auto",
) -> list[Location]:
    """Describe each 8 m patch of a survey as a unit vector, so that places and years can be compared.

    Args:
        survey: The imagery, heights or both.
        output: The Cloud Optimised GeoTIFF to write.
        options: The area, CRS, settings and workers. By default, `Options()`.
        model: A file made by `train` or `learn`. By default, the bundled model.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Returns:
        The paths of the raster and of a false-colour .png beside it.

    Example:
        >>> raster, preview = embed(Survey(imagery="photos/"), "patches.tif")
    """
    options = options or Options()
    network = checked_model(model, device)
    path = named(output, ".tif", ".tiff")
    outputs = [path, path.with_name(f"{path.stem}_preview.png")]
    with start_job(outputs, options) as job:

        def stages(delivery: Delivery) -> list[Location]:
            # Each place is seen through two sets of windows.
            segmenting_s = costs.map_cpu_s(delivery) - costs.vectorise_cpu_s(delivery) - costs.lidar_cpu_s(delivery)
            job.engine.share_gpus(network.gpu_seats)
            job.engine.expect(costs.lidar_cpu_s(delivery) + 2 * segmenting_s)
            heights = elevation.prepare_heights(delivery, job.engine, job.settings)
            blocks = covering_blocks(Grid(delivery.crs, PIXEL_M), BLOCK_PIXELS, delivery.extent, delivery.region)
            tasks = (Embed(BlockInputs.at(staggered(block), delivery, heights, network), block) for block in blocks)
            results = dict(zip(blocks, job.engine.run("Embedding", tasks, len(blocks), on_gpu=True), strict=True))
            extent = Grid(delivery.crs, PATCH_M).covering(tuple(shapely.total_bounds(delivery.extent)))
            homes = {block.at(PATCH_M) & extent: block for block in blocks}

            def read(window: Grid) -> np.ndarray:
                vectors = results[homes[window]].read_arrays("embedding")["vectors"]
                stored = vectors[window.within(homes[window].at(PATCH_M))]
                stored[~inside(delivery.region.within(window.box), window)] = _NO_DATA
                return stored.transpose(2, 0, 1)

            if all((read(window) == _NO_DATA).all() for window in homes):
                raise InputError("The inputs hold only missing data where embeddings were asked for. Check them.")
            tags = {MODEL_TAG: network.digest, VERSION_TAG: VERSION}
            tags |= {CONCEPTS_TAG: "yes"} if delivery.imagery and knows_concepts(network.path) else {}
            write_whole(job.staged(path), list(homes), read, _NO_DATA, partial(_describe, tags))
            optimise_for_cloud(job.staged(path), list(homes))
            _write_preview(job.staged(path), job.staged(outputs[1]))
            return outputs

        return job.carry_out(partial(open_survey, survey, options), stages)


def _describe(tags: dict[str, str], raster: DatasetWriter) -> None:
    raster.descriptions = [f"e{band}" for band in range(EMBEDDING_SIZE)]
    raster.scales = [1 / _ONE] * EMBEDDING_SIZE
    raster.update_tags(**tags)


def _write_preview(embeddings: Path, preview: Path) -> None:
    with rasterio.open(embeddings) as raster:
        zoom = min(_PREVIEW_PIXELS / max(raster.shape), 8)
        stored = np.dstack(raster.read([1, 2, 3], out_shape=tuple(max(round(side * zoom), 1) for side in raster.shape)))
    picture = np.where(stored == _NO_DATA, np.uint8(255), false_colour(stored / _ONE))
    preview.write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
