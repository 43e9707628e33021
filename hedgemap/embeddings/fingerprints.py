"""`fingerprint`: each zone as one direction in the space of embeddings, and how that moves between surveys."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from sklearn.neighbors import NearestNeighbors

from hedgemap.embeddings.embedding_file import Embeddings, check_one_model
from hedgemap.embeddings.zone_plot import LAYOUTS, plot_zones
from hedgemap.errors import InputError, parameter
from hedgemap.model.directions import angle_deg, unit_vectors
from hedgemap.outputs import named, staged
from hedgemap.paths import PathLike, Paths, listed
from hedgemap.sources import imagery as images
from hedgemap.sources.catalogue import Catalogue
from hedgemap.sources.mosaic import Mosaic
from hedgemap.totals.zone_file import SUFFIXES, write_zones
from hedgemap.totals.zones import Zones, read_zones

MOST_ZONES = 200_000
_NEAREST, _HALF_PATCHES = 3, 4


def fingerprint(
    surveys: Paths,
    output: PathLike | None = None,
    *,
    zones: PathLike | None = None,
    zone_field: str | None = None,
    grid: float | None = None,
    plot: PathLike | None = None,
    layout: str = "pca",
    imagery: Paths = None,
    input_crs: str | None = None,
    overwrite: bool = False,
) -> GeoDataFrame:
    """Say what each zone is like, how varied it is, which zones it resembles, and how it has moved between surveys.

    Args:
        surveys: The embeddings of each survey, as a file or folder, oldest first.
        output: A .csv or .gpkg to write. By default, none.
        zones: Polygons in any vector format and CRS, each of which is a zone.
        zone_field: The field that names the zones.
        grid: In place of `zones`, the side of square zones in metres.
        plot: A .png in which to plot the zones. By default, none.
        layout: How the plot places them: `pca` or `tsne`.
        imagery: Imagery from which the plot shows a picture of some zones.
        input_crs: The CRS of files that carry none.
        overwrite: Whether to replace an existing output.

    Returns:
        A row for each zone in each survey.

    Example:
        >>> fingerprint(["2019.tif", "2024.tif"], grid=100).step_deg
    """
    if not zones and grid is None:
        raise InputError(f"There are no zones. Give {parameter('zones')} FILE or {parameter('grid')} METRES.")
    if layout not in LAYOUTS:
        raise InputError(f"{parameter('layout', layout)} is not known. Choose from {', '.join(LAYOUTS)}.")
    paths = listed(surveys)
    first = Embeddings(paths[:1], input_crs)
    sources = [first, *(Embeddings(path, input_crs, first.crs) for path in paths[1:])]
    check_one_model([source.rasters[0] for source in sources])
    land = np.concatenate([source.footprints for source in sources])
    parts = read_zones(zones, zone_field, grid, input_crs, land, first.crs, first.name)
    if len(parts.names) > MOST_ZONES:
        raise InputError(f"There are {len(parts.names):,} zones, and the limit is {MOST_ZONES:,}. Give larger ones.")
    names = [Path(path.partition("?")[0]).stem for path in paths]
    names = names if len(set(names)) == len(names) else [f"{number}: {name}" for number, name in enumerate(names, 1)]
    rasters = Catalogue(input_crs, False).rasters(imagery, "imagery", images.COARSEST_PIXEL_M)

    photos = Mosaic(images.imagery_sheets(rasters, None), first.crs)
    with ExitStack() as stack:
        table_path = stack.enter_context(staged(named(output, *SUFFIXES), overwrite, [zones])) if output else None
        photo_files = [raster.file.location for raster in rasters]
        plot_path = stack.enter_context(staged(named(plot, ".png"), overwrite, photo_files)) if plot else None
        described = (_describe(source, parts).assign(survey=name) for source, name in zip(sources, names, strict=True))
        table = pd.concat(described)
        if table.empty:
            raise InputError(f"No zone holds the centre of a patch of {first.name} that has data. Give larger zones.")
        table = _with_paths(table.sort_index(kind="stable").reset_index(drop=True))
        vectors = np.stack(table.pop("direction").tolist())
        if plot_path:
            plot_zones(table, vectors, layout, first, photos, plot_path)
        columns = ["zone", "survey", *table.columns.drop(["zone", "survey", "typical"])]
        result = GeoDataFrame(table[columns].join(pd.DataFrame(vectors).add_prefix("e")), crs=first.crs)
        if table_path:
            write_zones(result, table_path, "fingerprints")
    return result


def _patches(source: Embeddings, zones: Zones) -> Iterator[tuple[np.ndarray, ...]]:
    """The zone, vector, half and centre of each patch in a zone."""
    index = shapely.STRtree(zones.shapes)
    for patches in source.blocks(zones.shapes):
        centres = patches.centres()
        near = index.query(shapely.box(*shapely.total_bounds(centres)))
        zone, patch = shapely.STRtree(centres).query(zones.shapes[near], "intersects")
        patch, once = np.unique(patch, return_index=True)
        # Halves are a chequerboard of blocks, since patches side by side are too alike to show any noise.
        half = (patches.pixels[patch] // _HALF_PATCHES).sum(axis=1).astype(int) % 2
        yield near[zone[once]], patches.vectors[patch], half, centres[patch]


def _describe(source: Embeddings, zones: Zones) -> pd.DataFrame:
    count = len(zones.names)
    halves = np.zeros((count, 2, len(source.rasters[0].colours)))
    sizes = np.zeros(count, int)
    for zone, vectors, half, _ in _patches(source, zones):
        sums = pd.DataFrame(vectors).groupby(2 * zone + half).sum()
        halves.reshape(2 * count, -1)[sums.index] += sums.to_numpy()
        sizes += np.bincount(zone, minlength=count)
    means = unit_vectors(halves.sum(axis=1))
    squares = np.zeros(count)
    typical = np.empty(count, object)
    least_deg = np.full(count, np.inf)
    for zone, vectors, _, centres in _patches(source, zones):
        apart_deg = angle_deg((vectors * means[zone]).sum(axis=1))
        squares += np.bincount(zone, apart_deg**2, count)
        np.minimum.at(least_deg, zone, apart_deg)
        typical[zone[apart_deg == least_deg[zone]]] = centres[apart_deg == least_deg[zone]]
    noise_deg = angle_deg(np.prod(unit_vectors(halves), axis=1).sum(axis=1))
    table = pd.DataFrame(
        {
            "zone": zones.names,
            "cells": sizes,
            "dispersion_deg2": squares / sizes.clip(1),
            "noise_deg": np.where(np.abs(halves).sum(axis=2).min(axis=1) > 0, noise_deg, np.nan),
            "direction": list(means),
            "typical": typical,
            "geometry": zones.shapes,
        }
    )[sizes > 0]
    return table.assign(**_nearest(table.zone.tolist(), means[sizes > 0]))


def _nearest(names: Sequence[str], means: np.ndarray) -> dict[str, np.ndarray]:
    if len(names) < 2:
        return {}
    chords, others = NearestNeighbors(n_neighbors=min(_NEAREST, len(names) - 1)).fit(means).kneighbors()
    found: dict[str, np.ndarray] = {}
    for place, (chord, other) in enumerate(zip(chords.T, others.T, strict=True), start=1):
        found |= {
            f"nearest_{place}": np.array(names, object)[other],
            f"nearest_{place}_deg": angle_deg(1 - chord**2 / 2),
        }
    return found


def _with_paths(table: pd.DataFrame) -> pd.DataFrame:
    """How far each zone has turned since the survey before, and along its whole path."""
    if table.survey.nunique() < 2:
        return table
    vectors, later = np.stack(table.direction.tolist()), table.zone.duplicated()
    step_deg = pd.Series(angle_deg((vectors * np.roll(vectors, 1, axis=0)).sum(axis=1))).where(later)
    return table.assign(step_deg=step_deg, path_deg=step_deg.fillna(0).groupby(table.zone).cumsum())
