"""`audit apply`: a reviewer's edits become a corrected inventory, of the same run or of a later one."""

from dataclasses import dataclass, replace
from functools import partial

import shapely

from hedgemap.audit.applying import rounds_for, write_corrected
from hedgemap.audit.conflicts import count_conflicts
from hedgemap.audit.corrected_land import HALO_M
from hedgemap.audit.reviews import Edit, count_edits, read_edits
from hedgemap.engine.job import Job, start_job
from hedgemap.errors import InputError, parameter
from hedgemap.geopackage.reader import Inventory
from hedgemap.land import ReadHeight
from hedgemap.mapping import elevation
from hedgemap.options import Options, Survey
from hedgemap.outputs import named
from hedgemap.paths import Location, PathLike
from hedgemap.sources.delivery import Delivery, open_survey


@dataclass(frozen=True)
class Applied:
    path: Location
    reviews: dict[str, int]
    """How many features were accepted, rejected, reclassified, reshaped, drawn, only noted, or surveyed."""
    unmatched: int
    """Of those, how many found nothing in the later run."""
    conflicts: int = 0
    """How many disagreements between reviewers the output lists, in its layer `conflicts`."""


def audit_apply(
    inventory: PathLike,
    output: PathLike,
    options: Options | None = None,
    *,
    onto: PathLike | None = None,
    heights: Survey | None = None,
) -> Applied:
    """Make a corrected inventory from the edits that a reviewer has saved in one.

    Args:
        inventory: The edited inventory, or one that was corrected before.
        output: The GeoPackage to write.
        options: Of these, `overwrite`, and for the heights `input_crs` and the workers, apply.
        onto: A later inventory of the same land, to be corrected instead. Edits are matched by location, and
            any that contradict its own are listed as conflicts.
        heights: The heights against which what was drawn or reshaped is measured. Without them, a reshaped feature
            keeps its height and a drawn one has none.

    Returns:
        The path written, the number of edits of each sort, how many found nothing in `onto`, and the conflicts.

    Example:
        >>> audit_apply("inventory.gpkg", "corrected.gpkg", heights=Survey(dsm="dsm/", dtm="dtm/")).reviews
    """
    options = options or Options()
    source = Inventory(inventory)
    path = named(output, ".gpkg")
    base = Inventory(onto) if onto else source
    source.check_editable()
    base.check_editable()
    with start_job([path], replace(options, crs=base.crs), [inventory, base.location], source.provenance["id"]) as job:
        if not (rounds := rounds_for(source, base)):
            raise InputError(f"{source.location} has no edits to apply. Give verdicts, or reshape or draw, and save.")
        if onto and read_edits(base):
            raise InputError(
                f"{base.location} has edits of its own. Apply them, and give {parameter('onto')} the corrected file."
            )
        read_height = None
        if heights:
            opened = partial(open_survey, heights, job.options)
            read_height = job.carry_out(opened, partial(_heights, job, rounds))
        unmatched = write_corrected(source, base, rounds, job.staged(path), path, read_height)
        conflicts = count_conflicts(Inventory(job.staged(path)))
    return Applied(path, count_edits(edit for edits in rounds for edit in edits), unmatched, conflicts)


def _heights(job: Job, rounds: list[list[Edit]], delivery: Delivery) -> ReadHeight:
    places = shapely.envelope([edit.shape for edits in rounds for edit in edits if not edit.shape.is_empty])
    if not shapely.STRtree(delivery.extent).query(places).size:
        raise InputError("The heights lie nowhere near the edits. Check their position and their CRS.")
    near = delivery.only(shapely.buffer(places, HALO_M, quad_segs=1))
    return elevation.prepare_heights(near, job.engine, job.settings).read_height
