"""`audit sample`: adds a sample for estimation, and a queue of doubtful features, to an inventory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit import sampling
from hedgemap.audit.doubts import doubtful_features
from hedgemap.audit.projects import embed_projects
from hedgemap.errors import InputError, OutputError, parameter
from hedgemap.geopackage import audit_schema
from hedgemap.geopackage.audit_schema import OPEN, SAMPLE_KEY, SAMPLE_LAYERS, SAMPLE_LINES, SAMPLE_SQUARES
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.database import copy_database
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.seal import edited_tables, seal
from hedgemap.geopackage.writer import add_layers, record, to_arrow
from hedgemap.outputs import amended, named, staged
from hedgemap.paths import Location, PathLike

MOST = 20_000
_SHARED_TABLES = ("layer_styles", "qgis_projects")


@dataclass(frozen=True)
class Sample:
    path: Location
    points: int
    squares: int
    queue: int
    has_backdrop: bool = True
    """Whether its QGIS projects have imagery or heights for a reviewer to look at."""


def audit_sample(
    inventory: PathLike,
    output: PathLike | None = None,
    *,
    points: int = 600,
    squares: int = 150,
    queue: int = 200,
    seed: int = 0,
    overwrite: bool = False,
) -> Sample:
    """Add a random sample, and a queue of doubtful features, to an inventory for a reviewer.

    Args:
        inventory: A GeoPackage made by `map` or `vectorise`.
        output: A copy to add them to. By default, they are added to the inventory itself.
        points: How many points are to be classed, for areas and accuracy.
        squares: How many hectares are to be digitised, for hedgerow length.
        queue: How many doubtful features are to be checked.
        seed: The same seed gives the same result.
        overwrite: Whether to replace an existing sample or copy.

    Returns:
        The path written, and how many of each were drawn.

    Example:
        >>> audit_sample("inventory.gpkg", "review.gpkg", points=300, squares=50)
    """
    for given_as, count in (("points", points), ("squares", squares), ("queue", queue)):
        if not 0 <= count <= MOST:
            raise InputError(f"{parameter(given_as)} is {count}. Give a number from 0 to {MOST:,}.")
    if seed < 0:
        raise InputError(f"{parameter('seed')} is {seed}. Give 0 or more.")
    source = Inventory(inventory)
    source.check_editable()
    if output is None:
        with amended(source.location) as copy:
            _check_replaceable(source, overwrite)
            return Sample(source.location, *_add_sample(source, copy, source.location, points, squares, queue, seed))
    path = named(output, ".gpkg")
    with staged(path, overwrite, [inventory]) as copy:
        copy_database(source.path, copy)
        return Sample(path, *_add_sample(source, copy, path, points, squares, queue, seed))


def _check_replaceable(source: Inventory, overwrite: bool) -> None:
    edited = edited_tables(source.path, SAMPLE_LAYERS)
    if "sample" not in source.provenance:
        if edited:
            raise OutputError(f"{source.location} has a layer of your own called {min(edited)}. Rename it, or give -o.")
    elif edited or "corrects" in source.provenance:
        raise OutputError(
            f"{source.location} has a sample or queue that may hold a reviewer's answers, for `audit estimate` and "
            "`audit apply`. Put a new one in a copy, with -o."
        )
    elif not overwrite:
        raise OutputError(
            f"{source.location} already has a sample. "
            f"Draw another with {parameter('overwrite')}, or in a copy with {parameter('output')}."
        )


def _add_sample(
    source: Inventory, path: Path, destination: Location, points: int, squares: int, queue: int, seed: int
) -> tuple[int, int, int, bool]:
    rng = np.random.default_rng(seed)
    candidates, areas_m2 = sampling.classed_points(source, rng)
    spots = candidates.iloc[sampling.choose(candidates.stratum.to_numpy(str), points, rng) if points else []]
    everywhere, strata, mapped_m = sampling.classed_squares(source)
    chosen = sampling.choose(strata, squares, rng) if squares else np.empty(0, int)
    plots = sampling.describe_squares(source, everywhere[chosen]).assign(stratum=strata[chosen], done=False)
    spots, plots = (rows.assign(number=np.arange(len(rows)) + 1) for rows in (spots, plots))
    key = pd.concat([spots.assign(layer="sample_points"), plots.assign(layer="sample_squares")], ignore_index=True)
    doubts = doubtful_features(source, queue)

    has_ground = bool(set(areas_m2) & set(source.schema["ground"].colours))
    classes = audit_schema.visible_classes(source.schema, source.layers - (set() if has_ground else {"ground"}))
    classes = tuple(name for name in classes if name != OPEN or OPEN in areas_m2)
    contents = [
        (audit_schema.sample_points(classes), spots),
        (SAMPLE_SQUARES, plots),
        (SAMPLE_LINES, pd.DataFrame()),
        (SAMPLE_KEY, key.assign(shape=shapely.to_wkb(key.geometry.to_numpy()))),
        (audit_schema.queue(source.schema), doubts),
    ]
    tables = {layer.name: to_arrow(rows, layer) for layer, rows in contents}
    untouched = set(_SHARED_TABLES) - edited_tables(path, _SHARED_TABLES)
    add_layers(path, source.crs, [layer for layer, _ in contents], lambda layer: [tables[layer.name]])
    design = {
        "seed": seed,
        "classes": classes,
        "areas_m2": areas_m2,
        "first_phase": len(candidates),
        "squares": pd.Series(strata).value_counts().to_dict(),
        "mapped_m": mapped_m,
    }
    backdrop = moved(source.fact("backdrop"), source.location, destination)
    record(path, {"sample": design, "layers": sorted(source.layers | set(tables)), "backdrop": backdrop})
    embed_projects(Inventory(path))
    seal(path, [*tables, *untouched])
    return len(spots), len(plots), len(doubts), bool(backdrop)
