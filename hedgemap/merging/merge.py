"""`merge`: one inventory from neighbouring blocks, later surveys and reviewers' copies."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from uuid import uuid4

import shapely
from pyproj import CRS

from hedgemap.audit.applying import finish_copy
from hedgemap.audit.conflicts import count_conflicts
from hedgemap.engine.job import start_job
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.backdrop import MOST_FILES
from hedgemap.geopackage.database import spatial_database
from hedgemap.geopackage.queries import rows_near
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.writer import record
from hedgemap.merging.copies import combine_copies
from hedgemap.merging.overlaying import lay_over
from hedgemap.merging.samples import combine_samples
from hedgemap.options import Options
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike, listed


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


def merge(inventories: Iterable[PathLike], output: PathLike, *, overwrite: bool = False) -> Merged:
    """Make one inventory from neighbouring blocks, later surveys of part of the land, or several reviewers' copies.

    Args:
        inventories: Two or more, oldest first, which are never changed. Where they overlap, the later one replaces
            the earlier. Copies of one inventory have their edits and sample answers combined.
        output: The GeoPackage to write.
        overwrite: Whether to replace an existing output. One that holds other edits is never replaced.

    Returns:
        The path written, the land replaced, the number of conflicts left for a person to settle, and any cautions.

    Example:
        >>> merge(["county.gpkg", "new_block.gpkg"], "grown.gpkg").conflicts
    """
    sources, path = [Inventory(one) for one in listed(inventories)], named(output, ".gpkg")
    if len(sources) < 2:
        raise InputError("There is nothing to merge. Give two inventories or more.")
    copies = defaultdict[str, list[Inventory]](list)
    for source in sources:
        _check_alike(sources[0], source)
        copies[source.provenance["id"]].append(source)
    corrects, cautions, replaced_m2 = " ".join(copies), [], 0.0

    with start_job([path], Options(overwrite=overwrite), [source.path for source in sources], corrects) as job:
        first, *later = copies.values()
        target = _with_runs(combine_copies(first, job.staged(path), path, corrects))
        for group in later:
            block = _with_runs(combine_copies(group, job.staging / f"{uuid4().hex}.gpkg", path, corrects))
            cautions += _unlike_runs(target, block, group[0].path.name)
            replaced_m2 += lay_over(target, block, suffix=group[0].provenance["id"][:6])
            _add_provenance(target, block)
            target = Inventory(target.path)
            block.path.unlink()
        cautions += combine_samples(target, sources)
        finish_copy(target := Inventory(target.path))
        return Merged(path, len(target.runs), replaced_m2, count_conflicts(target), cautions)


def _check_alike(first: Inventory, other: Inventory) -> None:
    if not CRS(first.crs).equals(other.crs):
        raise InputError(
            f"{first.location} is in {CRS(first.crs).name} and {other.location} in {CRS(other.crs).name}. "
            f"Map one of them again in the other's, with {parameter('crs')}."
        )
    for section in ("shape", "hedgerows"):
        mine, theirs = (asdict(getattr(one.settings, section)) for one in (first, other))
        if name := next((name for name in mine if mine[name] != theirs[name]), None):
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
