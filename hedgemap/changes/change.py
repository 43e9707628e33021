"""`change`: what was lost, gained, grown and cut between two inventories, or since a map of the user's own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import shapely

from hedgemap.audit.applying import as_reviewed
from hedgemap.buckets import Stamp
from hedgemap.changes.comparison import compare
from hedgemap.changes.existing_map import TOLERANCE_M, ExistingMap, compare_with_map, id_links, with_old_ids
from hedgemap.changes.heights import PAIR, height_changes
from hedgemap.changes.likeness import unlike_surveys
from hedgemap.engine.job import Job, start_job
from hedgemap.engine.store import Result
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError, check_metres, parameter
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.partitions import MANIFEST
from hedgemap.geopackage.queries import SET_APART
from hedgemap.geopackage.reader import Inventory, is_from_hedgemap
from hedgemap.geopackage.result_schema import AREA_CHANGES, CHANGES, ID_LINKS, MAP_CHANGES, MATCHED_HEDGEROWS
from hedgemap.geopackage.schema import Layer
from hedgemap.geopackage.writer import signature, to_arrow, write_geopackage
from hedgemap.grid import SQUARE_M, Grid
from hedgemap.options import Options
from hedgemap.outputs import named, staged
from hedgemap.paths import Location, PathLike, copy_files, names_within, stamp
from hedgemap.sources.areas import Region
from hedgemap.sources.crs import parse_crs

_CPU_S_PER_SQUARE = 1.0
_LEAST_LINK_M2 = 2
_IDS = ["old_id", "new_id"]


@dataclass(frozen=True)
class Change:
    path: Location
    length_m: dict[str, float]
    """Of hedgerow, by what became of it."""
    among_buildings_m: dict[str, float]
    """The same of garden hedges, which are in no other total."""
    area_m2: dict[tuple[str, str], float]
    """By class, and `lost` or `gained`."""
    compared_m2: float
    surveyed_once_m2: float
    shift_m: float
    """The median over the square kilometres."""
    height_bias_m: float
    cautions: list[str]
    low_boundary_m: dict[str, float]
    """As `length_m`, of low boundaries, which are in no other total."""
    status_m: dict[str, float] = field(default_factory=dict)
    """Against a layer of lines, what is `confirmed`, `wooded`, `missing` and `new`."""


@dataclass(frozen=True)
class CompareSquare:
    old: Location
    new: Location
    stamps: tuple[Stamp, ...]
    square: Grid

    def run(self, result: Result) -> None:
        for name, table in compare(Inventory(self.old), Inventory(self.new, self.square.crs), self.square).items():
            result.write_frame(name, table)


def change(
    old: PathLike,
    new: PathLike,
    output: PathLike,
    options: Options | None = None,
    *,
    id_field: str | None = None,
    tolerance: float | None = None,
    aoi: PathLike | None = None,
) -> Change:
    """Find what differs between an earlier inventory, or any layer of lines, and an inventory.

    Args:
        old: An inventory, or lines in any vector format and CRS. `FILE|layername=NAME` picks a layer.
        new: An inventory.
        output: The GeoPackage to write, in the CRS of the older inventory, or else of `new`.
        options: Of these, `overwrite`, `input_crs` and the workers apply.
        id_field: For lines, the field whose values are carried on to our hedgerows. By default, one such as `id`.
        tolerance: For lines, how many metres one may lie from our hedgerow and still be it. By default, 10.
        aoi: For lines, polygons of the land that they cover. By default, all that `new` covers.

    Returns:
        The lengths and areas by what became of them, on the land that both cover.

    Example:
        >>> change("agency.shp", "inventory.gpkg", "change.gpkg", id_field="HEDGE_REF").status_m["missing"]
    """
    options, path = options or Options(), named(output, ".gpkg")
    if not is_from_hedgemap(old):
        tolerance_m = check_metres("tolerance", TOLERANCE_M if tolerance is None else tolerance, 1, 50)
        assumed_crs = options.input_crs and parse_crs(options.input_crs, "input_crs")
        with staged(path, options.overwrite, [old, new, aoi]) as draft, as_reviewed(Inventory(new)) as after:
            theirs = ExistingMap.read(old, id_field, aoi, after, assumed_crs)
            return _against_map(theirs, after, tolerance_m, draft, path)
    for name, value in (("id_field", id_field), ("tolerance", tolerance), ("aoi", aoi)):
        if value is not None:
            raise InputError(f"{parameter(name)} is for a layer of lines, and {old} is an inventory. Leave it out.")
    return _between_inventories(old, new, path, options)


def _against_map(old: ExistingMap, new: Inventory, tolerance_m: float, draft: Path, path: Location) -> Change:
    stretches, shift_m = compare_with_map(old, new, tolerance_m)
    links = id_links(stretches)
    facts: dict[str, Any] = {
        "compared_m2": float(shapely.area(old.land).sum()),
        "surveyed_once_m2": float(shapely.area(new.surveyed).sum() - shapely.area(old.land).sum()),
        "shift_m": shift_m,
        "height_bias_m": 0.0,
        "cautions": old.cautions,
    }
    provenance = signature("change") | facts | {"inputs": {"old": [old.name], "new": [new.path.name]}}
    provenance |= {"tolerance_m": tolerance_m, "backdrop": moved(new.fact("backdrop"), new.location, path)}
    rows: dict[str, Iterable[pd.DataFrame]] = {
        MAP_CHANGES.name: [stretches],
        MATCHED_HEDGEROWS.name: with_old_ids(new, links),
        ID_LINKS.name: [links],
    }
    write_geopackage(
        draft,
        new.crs,
        [MAP_CHANGES, MATCHED_HEDGEROWS, ID_LINKS],
        lambda layer: (to_arrow(batch, layer) for batch in rows[layer.name]),
        provenance,
    )

    def totals_m(apart: str, layer: Layer) -> dict[str, float]:
        sums = stretches[stretches.apart == apart].groupby(layer.styled_by).length_m.sum()
        return sums.reindex(list(layer.colours), fill_value=0.0).to_dict()

    facts |= {f"{name}_m": totals_m(name, CHANGES) for name in SET_APART}
    return Change(path, totals_m("", CHANGES), area_m2={}, status_m=totals_m("", MAP_CHANGES), **facts)


def _between_inventories(old: PathLike, new: PathLike, path: Location, options: Options) -> Change:
    before = Inventory(old)
    after = Inventory(new, before.crs)
    mine, theirs = shapely.STRtree(after.surveyed).query(before.surveyed, "intersects")
    shared = shapely.intersection(before.surveyed[mine], after.surveyed[theirs])
    shared = shared[shapely.area(shared) > 0]
    if not len(shared):
        raise InputError(f"{before.location} and {after.location} share no land. Give two of the same place.")
    both_m2, either_m2 = (float(shapely.area(land).sum()) for land in (shared, [*before.surveyed, *after.surveyed]))

    with start_job([path], options, [old, new]) as job:
        findings = _Findings(
            _compare(job, before, after, covering_blocks(Grid(before.crs, SQUARE_M), 1, shared, Region()))
        )
        facts: dict[str, Any] = {
            "compared_m2": both_m2,
            "surveyed_once_m2": max(either_m2 - 2 * both_m2, 0),
            "shift_m": float(pd.concat(findings.read("facts")).shift_m.median()),
            "height_bias_m": findings.bias_m,
            "cautions": unlike_surveys(before, after),
        }
        provenance = signature("change") | facts | {"inputs": {"old": [before.path.name], "new": [after.path.name]}}
        provenance["backdrop"] = moved(after.fact("backdrop"), after.location, path)
        write_geopackage(job.staged(path), before.crs, [CHANGES, AREA_CHANGES, ID_LINKS], findings.tables, provenance)
    facts |= {f"{name}_m": findings.length_m[name] for name in SET_APART}
    return Change(path, findings.length_m[""], area_m2=dict(findings.area_m2), **facts)


def _compare(job: Job, before: Inventory, after: Inventory, squares: list[Grid]) -> list[Result]:
    with as_reviewed(before, job.engine.folder) as old, as_reviewed(after, job.engine.folder) as new:
        paths = _for_workers(job, old), _for_workers(job, new)
        stamps = tuple(stamp(path / MANIFEST if path.is_dir() else path) for path in paths)
        job.engine.expect(len(squares) * _CPU_S_PER_SQUARE)
        tasks = (CompareSquare(*paths, stamps, square) for square in squares)
        return job.engine.run("Comparing", tasks, len(squares))


def _for_workers(job: Job, reviewed: Inventory) -> Location:
    """Workers that need a place of their own for their work may not see this machine's files."""
    if not isinstance(reviewed.location, Path) or (isinstance(job.shared, Path) and not job.options.work):
        return reviewed.location.absolute()
    copy = job.shared / uuid4().hex / reviewed.location.name
    copy_files(reviewed.location, copy, names_within(reviewed.location) or [""])
    return copy


class _Findings:
    """Joins what the squares found, and adds it up as it is written."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results
        pairs = pd.concat(_pairs(rows) for rows in self.read("stretches"))
        self.pairs = pairs.groupby(PAIR, dropna=False, as_index=False).shared.sum()
        heights, self.bias_m = height_changes(self.pairs)
        self.heights = heights.set_index(_IDS)
        self.length_m = {apart: dict.fromkeys(CHANGES.colours, 0.0) for apart in ("", *SET_APART)}
        self.area_m2 = Counter[tuple[str, str]]()

    def read(self, name: str) -> Iterator[pd.DataFrame]:
        return (result.read_frame(name) for result in self.results)

    def tables(self, layer: Layer) -> Iterator[pa.Table]:
        parts = {CHANGES.name: self._changes, AREA_CHANGES.name: self._areas, ID_LINKS.name: self._links}
        return (to_arrow(rows, layer) for rows in parts[layer.name]())

    def _changes(self) -> Iterator[pd.DataFrame]:
        for rows in (rows for rows in self.read("stretches") if len(rows)):
            found = self.heights.reindex(pd.MultiIndex.from_frame(rows[_IDS].astype(object))).set_axis(rows.index)
            rows = rows.assign(change=found.grown.fillna(rows.change), height_change_m=found.height_change_m)
            apart = rows.old_apart.astype(object).fillna(rows.new_apart)
            rows = rows.assign(**{name: apart == name for name in SET_APART})
            rows["length_m"] = shapely.length(rows.geometry.to_numpy())
            for (total, what), length_m in rows.groupby([apart, "change"]).length_m.sum().items():
                self.length_m[total][what] += length_m
            yield rows

    def _areas(self) -> Iterator[pd.DataFrame]:
        for rows in self.read("areas"):
            self.area_m2.update(rows.groupby(["class", "change"]).area_m2.sum().to_dict())
            yield rows

    def _links(self) -> Iterator[pd.DataFrame]:
        woody = pd.concat(self.read("woody_links")).groupby(_IDS, as_index=False).shared.sum()
        yield self.pairs.assign(layer="hedgerows")
        yield woody[woody.shared >= _LEAST_LINK_M2].assign(layer="woody")


def _pairs(stretches: pd.DataFrame) -> pd.DataFrame:
    linked = stretches[stretches.old_id.notna() & stretches.new_id.notna()]
    return linked[PAIR].assign(shared=shapely.length(linked.geometry.to_numpy()))
