"""`similar`: the places that are most like some examples, or a description."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from hedgemap.embeddings.concepts import Interpreter, direction_of
from hedgemap.embeddings.embedding_file import CONCEPTS_TAG, Embeddings, tags_of
from hedgemap.embeddings.sentences import SentenceEncoder
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.result_schema import MATCHES
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.model.directions import angle_deg, unit_vectors
from hedgemap.outputs import named, staged
from hedgemap.paths import PathLike, Paths
from hedgemap.sources.vector_file import read_shapes

MOST_MATCHES, MOST_EXAMPLES = 1_000_000, 1000


def similar(
    embeddings: Paths,
    like: PathLike | None,
    output: PathLike,
    *,
    text: str | None = None,
    text_encoder: PathLike | None = None,
    unlike: PathLike | None = None,
    top: int = 100,
    beyond: float = 0,
    input_crs: str | None = None,
    overwrite: bool = False,
) -> GeoDataFrame:
    """Find the places that are most like some examples, a description or both.

    Args:
        embeddings: Rasters from `embed`, or made elsewhere.
        like: Points or polygons on what you are looking for, or None.
        output: The GeoPackage to write.
        text: A few English words for what you are looking for.
        text_encoder: A folder that holds the sentence encoder. By default it is downloaded.
        unlike: Points or polygons on what you are not.
        top: How many patches to keep.
        beyond: Patches within this many metres of an example are left out.
        input_crs: The CRS of files that carry none.
        overwrite: Whether to replace an existing output.

    Returns:
        The patches that were written, best first. `attrs["concepts"]` says what any words were taken to mean.

    Example:
        >>> similar("patches.tif", "ponds.gpkg", "matches.gpkg", top=50, beyond=100)
        >>> similar("patches.tif", None, "ponds.gpkg", text="pond")
    """
    if not 1 <= top <= MOST_MATCHES:
        raise InputError(f"{parameter('top')} is {top}. Give a number from 1 to {MOST_MATCHES:,}.")
    if not 0 <= beyond < np.inf:
        raise InputError(f"{parameter('beyond')} is {beyond:g}. Give a distance in metres.")
    if not (like or text):
        raise InputError(f"There is nothing to look for. Give {parameter('like')}, {parameter('text')} or both.")
    source = Embeddings(embeddings, input_crs)
    with staged(named(output, ".gpkg"), overwrite, [like, unlike]) as path:
        concepts = _concepts(source, text, text_encoder) if text else {}
        shapes, wanted = _examples(source, like, "like", input_crs)
        others, unwanted = _examples(source, unlike, "unlike", input_crs)
        examples = shapely.STRtree(np.append(shapes, others))
        direction = unit_vectors(unit_vectors(wanted.sum(axis=0)) + (direction_of(concepts) if text else 0))
        best = pd.DataFrame({"score_deg": np.empty(0), "geometry": np.empty(0, object)})
        for patches in source.blocks():
            like_deg = angle_deg(patches.vectors @ direction)
            unlike_deg = (
                angle_deg((patches.vectors @ unwanted.T).max(axis=1)) if unlike else np.full(len(like_deg), np.nan)
            )
            scores = pd.DataFrame(
                {"score_deg": like_deg - np.nan_to_num(unlike_deg) / 2, "like_deg": like_deg, "unlike_deg": unlike_deg}
            )
            scores = scores[scores.score_deg < (best.score_deg.max() if len(best) == top else np.inf)]
            scores = scores.assign(geometry=patches.outlines(scores.index.to_numpy()))
            near = examples.query(scores.geometry.to_numpy(), "dwithin", beyond)[0]
            best = pd.concat([best, scores.drop(scores.index[near])]).nsmallest(top, "score_deg")
        best = best.assign(rank=np.arange(len(best)) + 1).reset_index(drop=True)
        inputs = {"embeddings": [raster.file.name for raster in source.rasters]}
        inputs |= {name: [Path(file).name] for name, file in (("like", like), ("unlike", unlike)) if file}
        facts = signature("similar") | {"inputs": inputs} | ({"text": text, "concepts": concepts} if text else {})
        write_geopackage(path, source.crs, [MATCHES], lambda _: [to_arrow(best, MATCHES)], facts)
    matches = GeoDataFrame(best.reindex(columns=[*MATCHES.names, "geometry"]), crs=source.crs)
    matches.attrs["concepts"] = concepts
    return matches


def _concepts(source: Embeddings, text: str, encoder: PathLike | None) -> dict[str, float]:
    for raster in source.rasters:
        if CONCEPTS_TAG not in tags_of(raster):
            raise InputError(
                f"{raster.file.name} cannot be searched in words. Make it with this release's `hedgemap embed`, from "
                f"imagery, with the bundled model or one made from it. Or give {parameter('like')} some examples."
            )
    return Interpreter(SentenceEncoder(encoder)).concepts(text)


def _examples(
    source: Embeddings, path: PathLike | None, given_as: str, input_crs: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The shapes, and the mean direction of each. A small shape takes the patches that it touches."""
    if not path:
        return np.empty(0, object), np.empty((0, len(source.rasters[0].colours)), np.float32)
    shapes = shapely.get_parts(read_shapes(path, given_as, source.crs, input_crs).geometry.to_numpy())
    if len(shapes) > MOST_EXAMPLES:
        raise InputError(f"{path} has {len(shapes):,} examples, and the limit is {MOST_EXAMPLES:,}. Give fewer.")
    # At the edge of a survey, a patch that is under half covered has no vector, and its neighbour stands in.
    reach_m = 0.49 * source.rasters[0].pixel_m
    held, touched, beside = np.zeros((3, len(shapes), len(source.rasters[0].colours)), np.float32)
    for patches in source.blocks(shapely.buffer(shapely.envelope(shapes), reach_m)):
        outlines = patches.outlines(np.arange(len(patches.vectors)))
        shape, patch = shapely.STRtree(outlines).query(shapes, "dwithin", reach_m)
        holds = shapely.contains(shapes[shape], shapely.centroid(outlines[patch]))
        touches = shapely.intersects(shapes[shape], outlines[patch])
        for sums, chosen in ((held, holds), (touched, touches), (beside, ...)):
            np.add.at(sums, shape[chosen], patches.vectors[patch[chosen]])
    touched = np.where(touched.any(axis=1, keepdims=True), touched, beside)
    if outside := np.flatnonzero(~touched.any(axis=1)).tolist():
        raise InputError(
            f"In {Path(path).name}, {len(outside)} of the {len(shapes)} examples lie outside the data in "
            f"{source.name}, the first being number {outside[0] + 1}. Check their position and their CRS."
        )
    return shapes, unit_vectors(np.where(held.any(axis=1, keepdims=True), held, touched))
