"""From probabilities to a finished inventory: the part of a run that `map` and `vectorise` share."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import shapely

from hedgemap.engine.job import Job
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError
from hedgemap.geopackage.backdrop import describe_backdrop
from hedgemap.geopackage.schema import inventory_layers
from hedgemap.grid import SQUARE_M, Grid
from hedgemap.mapping.findings import findings_table
from hedgemap.mapping.line_finding import FoundLines, find_lines
from hedgemap.mapping.probabilities import Probabilities
from hedgemap.mapping.segmentation import Model
from hedgemap.mapping.stitching import finishing_tasks
from hedgemap.mapping.tally import Totals
from hedgemap.mapping.tracing import DrawSquare, halo_m
from hedgemap.mapping.trusted_maps import TrustedMaps
from hedgemap.mapping.writing import Finished, write_inventory
from hedgemap.sources.delivery import Delivery
from hedgemap.sources.findings import Doubt, Finding, in_brief


def draw_inventory(
    job: Job,
    delivery: Delivery,
    probabilities: Probabilities,
    model: Model,
    trusted: TrustedMaps,
    findings: Sequence[Finding],
    facts: dict[str, Any],
) -> Totals:
    """Leave the inventory in the job's folder of outputs."""
    engine = job.engine
    squares = covering_blocks(Grid(delivery.crs, SQUARE_M), 1, delivery.extent, delivery.region.with_outline())
    lines = find_lines(job, delivery, probabilities, model)
    tracing = _drawing_tasks(job, delivery, probabilities, lines, trusted, squares)
    drawn = engine.run("Tracing", tracing, len(squares), threads=True, large=True)
    finished = engine.run(
        "Stitching", finishing_tasks(squares, drawn, job.settings, probabilities.own_classes), len(squares)
    )

    schema = inventory_layers(probabilities.own_classes)
    layers = [layer for name, layer in schema.items() if name not in probabilities.unmapped_layers]
    facts = facts | {"own_classes": probabilities.own_classes} | _provenance(job, delivery, trusted)
    facts |= {"model_sha256": model.digest, "model_credits": model.credits}
    doubts = findings_table([*findings, *_skipped(job, delivery)], delivery)
    tally = write_inventory(job, Finished(delivery.crs, layers, squares, finished, doubts, facts))
    totals = tally.totals(job.output, layers, in_brief(doubts))
    if not totals.surveyed_m2:
        name = next(iter(delivery.files.values()))[0].file.name
        raise InputError(f"{name} and the other inputs hold only missing data where a map was asked for. Check them.")
    return totals


def _drawing_tasks(
    job: Job,
    delivery: Delivery,
    probabilities: Probabilities,
    lines: FoundLines,
    trusted: TrustedMaps,
    squares: Sequence[Grid],
) -> Iterator[DrawSquare]:
    extent = shapely.STRtree(delivery.extent)
    regions = delivery.region, delivery.region.with_outline()
    dated = {source: delivery.dated_boxes(source) for source in ("imagery", "heights")}
    trees = {source: shapely.STRtree(boxes) for source, (boxes, _) in dated.items()}
    for square in squares:
        around = square.at(1).padded(halo_m(job.settings) + 1)
        data = shapely.total_bounds(delivery.extent[extent.query(around.box)]).tolist()
        dates: dict[str, str | None] = {}
        for source, (_, days) in dated.items():
            here = days[trees[source].query(square.at(1).padded(-1).box)]
            dates |= {f"{source}_first": min(here, default=None), f"{source}_last": max(here, default=None)}
        wanted, with_outline = (region.within(around.box).wkb for region in regions)
        yield DrawSquare(
            square,
            probabilities.near(around),
            lines.near(around),
            trusted.near(around),
            tuple(data),
            wanted,
            with_outline,
            dates,
            job.settings,
            job.options.tile_size,
        )


def _skipped(job: Job, delivery: Delivery) -> list[Finding]:
    """A file that cannot be read may not say where it lies, so these apply to all the land."""
    land = shapely.box(*shapely.total_bounds(delivery.extent))
    errors = job.catalogue.skipped.values()
    return [Finding(Doubt.skipped, f"{error.name} {error.cause}, and was left out.", land) for error in errors]


def _provenance(job: Job, delivery: Delivery, trusted: TrustedMaps) -> dict[str, Any]:
    """Inputs are recorded by name alone: an inventory is passed on, and paths and URLs can be private."""
    options = job.options
    inputs = {role.value: [one.file.name for one in files] for role, files in delivery.files.items()}
    inputs |= {name: [Path(path).name] for name, path in (("aoi", options.aoi), ("exclude", options.exclude)) if path}
    return {
        "settings": asdict(job.settings),
        "inputs": inputs | trusted.file_names,
        "skipped": {error.name: error.cause for error in job.catalogue.skipped.values()},
        "transformations": delivery.transformations(),
        "backdrop": describe_backdrop(delivery, job.output),
    }
