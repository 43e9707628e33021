"""`merge`: one inventory from neighbouring blocks, later surveys and reviewers' copies."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import shapely
from pyproj import CRS

from hedgemap.audit.applying import finish_copy
from hedgemap.audit.conflicts import count_conflicts
from hedgemap.audit.reviews import count_edits, has_waiting_edits, read_edits
from hedgemap.engine.job import Job, start_job
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.backdrop import MOST_FILES
from hedgemap.geopackage.database import spatial_database
from hedgemap.geopackage.queries import rows_near
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.writer import record
from hedgemap.merging.copies import combine_copies
from hedgemap.merging.cuts import reach_of, take_back
from hedgemap.merging.excerpts import Rows, rows_in_reach, write_excerpt, write_folder
from hedgemap.merging.overlaying import lay_over
from hedgemap.merging.samples import combine_samples
from hedgemap.merging.tables import own_layers
from hedgemap.options import Options
from hedgemap.outputs import FOLDER, named, new_folder
from hedgemap.paths import Location, PathLike, listed

_ELONGATION = "least_elongation"
"""It bears only on which lines a run finds, as its model does, and its default has changed between releases."""


@dataclass(frozen=True)
class Merged:
    path: Location
    runs: int
    """How many runs of `map` or `vectorise` it has come from."""
    replaced_m2: float
    """The land on which a later input took the place of an earlier one."""
    conflicts: int
    """How many disagreements its layer `conflicts` lists."""
    cautions: list[str]
    reviews: dict[str, int]
    """How many edits of each sort were waiting in the inputs, as for `audit_apply`."""


def merge(inventories: Iterable[PathLike], output: PathLike, *, overwrite: bool = False) -> Merged:
    """Make one inventory from neighbouring blocks, later surveys of part of the land, or several reviewers' copies.

    Args:
        inventories: Two or more, oldest first, which are never changed. Where they overlap, the later one replaces
            the earlier. Copies of one inventory have their edits and sample answers combined. A cut made by `export`
            has its review taken back.
        output: The GeoPackage to write or, by a name with no ending, a folder of GeoParquet.
        overwrite: Whether to replace an existing output. One that holds other edits is never replaced.

    Returns:
        The path written, the land replaced, the edits taken in, the conflicts left for a person, and any cautions.

    Example:
        >>> merge(["county.gpkg", "new_block.gpkg"], "grown.gpkg").conflicts
    """
    sources, path = [Inventory(one) for one in listed(inventories)], named(output, ".gpkg", FOLDER)
    if len(sources) < 2:
        raise InputError("There is nothing to merge. Give two inventories or more.")
    copies = defaultdict[str, list[Inventory]](list)
    for source in sources:
        _check_alike(sources[0], source)
        copies[source.provenance["id"]].append(source)
    first, *later = copies.values()
    corrects = " ".join(copies)
    if first[0].is_cut and later:
        raise InputError(f"{first[0].location} was cut from a larger inventory. Give that one first.")

    with start_job([path], Options(overwrite=overwrite), [source.location for source in sources], corrects) as job:

        def combined(group: list[Inventory], draft: Path | None = None, rows: Rows | None = None) -> Inventory:
            files = [_as_geopackage(one, rows, job) for one in group]
            return _with_runs(combine_copies(files, draft or job.staging / f"{uuid4().hex}.gpkg", path, corrects))

        blocks = [combined(group) for group in later]
        # Of a folder that stays one, only the rows around the later inputs are read.
        base = first[0] if first[0].is_folder and path.suffix == FOLDER and len(first) == 1 else None
        land = [shape for block in blocks for shape in (reach_of(block) if block.is_cut else block.surveyed)]
        rows = rows_in_reach(base, np.array(land), not all(block.is_cut for block in blocks)) if base else None
        target = combined(first, job.staged(path) if path.suffix else None, rows)
        cautions = []
        replaced_m2 = 0.0
        for (given, *_), block in zip(later, blocks, strict=True):
            if not block.is_cut:
                cautions += _unlike_runs(target, block, given.path.name)
                replaced_m2 += lay_over(target, block, suffix=given.provenance["id"][:6])
                _add_provenance(target, block)
            elif unmatched := take_back(target, block, given):
                cautions.append(f"{unmatched:,} of the edits in {given.path.name} found nothing in a later survey.")
            target = Inventory(target.path)
            block.path.unlink()
        pooled = [source for source in sources if path.suffix and source.is_cut == first[0].is_cut]
        cautions += combine_samples(target, pooled) + _left_behind(sources, pooled, path)
        finish_copy(target := Inventory(target.path))
        if path.suffix == FOLDER:
            write_folder(job.staged_folder(path), target, base, rows or {})
        waiting = (edit for source in sources if has_waiting_edits(source) for edit in read_edits(source))
        conflicts = count_conflicts(target if path.suffix else Inventory(job.staged_folder(path)))
        return Merged(path, len(target.runs), replaced_m2, conflicts, cautions, count_edits(waiting))


def _as_geopackage(source: Inventory, rows: Rows | None, job: Job) -> Inventory:
    if not source.is_folder:
        return source
    path = new_folder(job.staging) / f"{source.location.name}.gpkg"
    write_excerpt(path, path, source, rows, {})
    return Inventory(path)


def _left_behind(sources: list[Inventory], pooled: list[Inventory], output: Location) -> list[str]:
    """A cut's sample is of its own land, and a folder has no place for a sample or for a layer of the user's own."""
    cautions = []
    for source in sources:
        names = [f"layer {name}" for name in own_layers(source)] if output.suffix == FOLDER else []
        if "sample" in source.provenance and source not in pooled:
            names.append("sample")
        cautions += [f"The {name} of {source.path.name} stays in that file." for name in names]
    return cautions


def _check_alike(first: Inventory, other: Inventory) -> None:
    if not CRS(first.crs).equals(other.crs):
        raise InputError(
            f"{first.location} is in {CRS(first.crs).name} and {other.location} in {CRS(other.crs).name}. "
            f"Map one of them again in the other's, with {parameter('crs')}."
        )
    for section in ("shape", "hedgerows"):
        mine, theirs = (asdict(getattr(one.settings, section)) for one in (first, other))
        if name := next((name for name in mine if mine[name] != theirs[name] and name != _ELONGATION), None):
            raise InputError(
                f"{first.location} and {other.location} have different definitions: {name} is {mine[name]:g} in one "
                f"and {theirs[name]:g} in the other. Map one of them again with the other's {parameter('settings')}."
            )


def _with_runs(source: Inventory) -> Inventory:
    """Until its first merge, all of an inventory's land is from one run."""
    with spatial_database(source.path) as tables:
        tables.execute("UPDATE coverage SET run = ? WHERE run IS NULL", [next(iter(source.runs))])
    return source


def _unlike_runs(target: Inventory, block: Inventory, name: str) -> list[str]:
    cautions = []
    models = [{run["model_sha256"] for run in one.runs.values()} for one in (target, block)]
    if not models[0] & models[1]:
        cautions.append(f"{name} was mapped with another model, which may show at the join.")
    if target.settings.hedgerows.least_elongation != block.settings.hedgerows.least_elongation:
        cautions.append(f"{name} was mapped with another {_ELONGATION}, so short, broad lines count in only one.")
    dates = ["imagery_date", "heights_date"]
    new = block.read("coverage", dates)
    inland = shapely.get_parts(shapely.union_all(new.geometry.to_numpy()).buffer(-1))
    old = rows_near(target, "coverage", dates, inland[~shapely.is_empty(inland)], 0)
    if any(max(old[date].dropna(), default="") > max(new[date].dropna(), default="9999") for date in dates):
        cautions.append(f"{name} has replaced a survey that is newer than it. Give the inventories oldest first.")
    return cautions


def _add_provenance(target: Inventory, block: Inventory) -> None:
    inputs = target.fact("inputs", {})
    for role, names in block.fact("inputs", {}).items():
        inputs[role] = list(dict.fromkeys([*inputs.get(role, []), *names]))
    facts = {"inputs": inputs, "runs": target.runs | block.runs, "unsurveyed_ha": {}}
    facts["skipped"] = target.fact("skipped", {}) | block.fact("skipped", {})
    # The later survey is shown on top.
    for key in ("backdrop", "transformations", "model_credits", "data_credits"):
        own = block.fact(key, [])
        facts[key] = own + [one for one in target.fact(key, []) if one not in own]
    record(target.path, facts | {"backdrop": facts["backdrop"][:MOST_FILES]})
