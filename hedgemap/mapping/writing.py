"""The last stage: the squares' rows become one GeoPackage, or a folder of GeoParquet that the workers write."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hedgemap.engine.job import Job
from hedgemap.engine.store import Result
from hedgemap.geopackage.partitioning import by_block, write_block, write_manifest, write_schema
from hedgemap.geopackage.partitions import Extents, block_name
from hedgemap.geopackage.schema import FINDINGS, LAYERS, Layer
from hedgemap.geopackage.writer import to_arrow, write_geopackage
from hedgemap.grid import Grid
from hedgemap.mapping.tally import Tally
from hedgemap.paths import Location


@dataclass(frozen=True)
class Finished:
    """All that an inventory is made of."""

    crs: str
    layers: list[Layer]
    squares: Sequence[Grid]
    results: Sequence[Result]
    findings: pd.DataFrame
    facts: dict[str, Any]


@dataclass(frozen=True)
class WriteBlock:
    """Writes each layer's file for one block, and notes their bounds and totals."""

    folder: Location
    name: str
    crs: str
    layers: tuple[str, ...]
    squares: tuple[Result, ...]

    def run(self, result: Result) -> None:
        tally, bounds = Tally(), {}
        for layer in (LAYERS[name] for name in self.layers):
            tables = (tally.counted(layer, square.read_table(layer.name)) for square in self.squares)
            bounds[layer.name] = np.array(write_block(self.folder / layer.name / self.name, layer, tables, self.crs))
        result.write_arrays("bounds", **bounds)
        result.write_table("tally", tally.as_table())


def write_inventory(job: Job, finished: Finished) -> Tally:
    """Leave it where the job keeps its outputs until it has succeeded."""
    return (_write_geopackage if job.output.suffix else _write_folder)(job, finished)


def _write_geopackage(job: Job, finished: Finished) -> Tally:
    tally, layers, count = Tally(), finished.layers, len(finished.results)

    def tables(layer: Layer) -> Iterator[pa.Table]:
        if layer is FINDINGS:
            yield to_arrow(finished.findings, layer)
            return
        for done, result in enumerate(finished.results, start=layers.index(layer) * count + 1):
            job.engine.report("Writing", done, (len(layers) - 1) * count)
            yield tally.counted(layer, result.read_table(layer.name))

    write_geopackage(job.staged(job.output), finished.crs, layers, tables, finished.facts)
    return tally


def _write_folder(job: Job, finished: Finished) -> Tally:
    folder, crs, blocks = job.staged_folder(job.output), finished.crs, defaultdict(list)
    for square, result in zip(finished.squares, finished.results, strict=True):
        blocks[block_name(*square.box.centroid.coords[0])].append(result)
    mapped = tuple(layer.name for layer in finished.layers if layer is not FINDINGS)
    tasks = (WriteBlock(folder, name, crs, mapped, tuple(results)) for name, results in blocks.items())
    tally = Tally()
    extents: Extents = {layer.name: {} for layer in finished.layers}
    for name, result in zip(blocks, job.engine.run("Writing", tasks, len(blocks)), strict=True):
        tally.include(result.read_table("tally"))
        for layer_name, bounds in result.read_arrays("bounds").items():
            extents[layer_name][name] = bounds.tolist()
    for name, rows in by_block(finished.findings):
        tables = (to_arrow(square, FINDINGS) for square in rows)
        extents[FINDINGS.name][name] = write_block(folder / FINDINGS.name / name, FINDINGS, tables, crs)
    for layer in finished.layers:
        write_schema(folder, layer, crs)
    write_manifest(folder, crs, finished.layers, extents, finished.facts)
    return tally
