"""`audit apply`: a reviewer's edits become a corrected inventory, of the same run or of a later one."""

import shutil
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from hedgemap.audit.carrying import carry_over
from hedgemap.audit.correcting import Correction
from hedgemap.audit.projects import embed_projects
from hedgemap.audit.remeasuring import HALO_M, ReadHeight
from hedgemap.audit.reviews import Edit, as_rows, past_rounds, read_edits
from hedgemap.errors import InputError
from hedgemap.geopackage.audit_schema import REVIEWS
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.edits import keep_originals, seal
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import REVIEWED
from hedgemap.geopackage.writer import add_layers, record, signature
from hedgemap.options import Options, Survey
from hedgemap.outputs import check_free, named
from hedgemap.paths import PathLike
from hedgemap.pipeline import elevation
from hedgemap.pipeline.job import Job, start_job
from hedgemap.sources.areas import Region
from hedgemap.sources.crs import transformer
from hedgemap.sources.delivery import Delivery, open_survey


@dataclass(frozen=True)
class Applied:
    path: Path
    reviews: dict[str, int]
    """How many features were accepted, rejected, reclassified, reshaped, drawn or only noted."""
    unmatched: int
    """Of those, how many found nothing in the later run."""


def audit_apply(
    inventory: PathLike,
    output: PathLike,
    options: Options | None = None,
    *,
    onto: PathLike | None = None,
    heights: Survey | None = None,
) -> Applied:
    """Correct a copy of the inventory, or of `onto`. With `heights`, what was drawn has its height measured."""
    options, source, path = options or Options(), Inventory(inventory), named(output, ".gpkg")
    base = Inventory(onto) if onto else source
    check_free(path, options.overwrite, [inventory, onto], source.provenance["id"])
    rounds = [*(past_rounds(source) if onto else []), read_edits(source)]
    if not any(rounds):
        raise InputError(f"{source.path} has no edits to apply. Give verdicts, or reshape or draw features, and save.")
    if onto and read_edits(base):
        raise InputError(f"{base.path} has edits of its own. Apply those first, and give --onto the corrected file.")
    rounds = [[_reprojected(edit, source, base) for edit in edits] for edits in rounds if edits]

    with start_job([path], replace(options, crs=base.crs), source.provenance["id"]) as job:
        read_height = heights and job.carry_out(
            partial(open_survey, heights, job.options), partial(_heights, job, heights, rounds)
        )
        shutil.copyfile(base.path, job.staged(path))
        unmatched = _correct(job.staged(path), rounds, bool(onto), read_height or None)
        stamp = signature("audit apply")
        facts = {"id": stamp["id"], "corrected": stamp["created"], "corrects": source.provenance["id"]}
        record(job.staged(path), facts | {"backdrop": moved(base.fact("backdrop"), base.path, path)})
        corrected = Inventory(job.staged(path))
        embed_projects(corrected)
        keep_originals(corrected.path, [corrected.schema[name] for name in REVIEWED if name in corrected.layers])
        seal(corrected.path)
    return Applied(path, dict(Counter(edit.review or "noted" for edits in rounds for edit in edits)), unmatched)


def _reprojected(edit: Edit, source: Inventory, base: Inventory) -> Edit:
    if source.crs == base.crs:
        return edit
    move = transformer(source.crs, base.crs).transform
    shape, original = shapely.transform([edit.shape, edit.original], move, interleaved=False)
    return replace(edit, shape=shape, original=original)


def _heights(job: Job, survey: Survey, rounds: list[list[Edit]], delivery: Delivery) -> ReadHeight:
    places = shapely.envelope([edit.shape for edits in rounds for edit in edits if not edit.shape.is_empty])
    if not shapely.STRtree(delivery.extent).query(places).size:
        raise InputError("The heights lie nowhere near the edits. Check their position and their CRS.")
    near = replace(delivery, region=Region(shapely.union_all(shapely.buffer(places, HALO_M, quad_segs=1))))
    return elevation.prepare_heights(near, job.engine, job.settings.lidar.resolution_m, survey.reclassify).read_height


def _correct(path: Path, rounds: list[list[Edit]], later_run: bool, read_height: ReadHeight | None) -> int:
    target, unmatched = Inventory(path), 0
    if REVIEWS.name not in target.layers:
        add_layers(path, target.crs, [REVIEWS], lambda _: [])
        record(path, {"layers": sorted({*target.layers, REVIEWS.name})})
    earlier = int(np.max(Inventory(path).read(REVIEWS.name, ["round"])["round"].to_numpy(), initial=0))
    for number, edits in enumerate(rounds, start=earlier + 1):
        own, missing = carry_over(edits, target) if later_run else (edits, 0)
        Correction(target, number, read_height).apply(own)
        log = as_rows(edits, number)
        put_rows(path, REVIEWS, log.set_axis([None] * len(log)))
        unmatched += missing
    if "queue" in target.layers:
        delete_rows(path, "queue", target.read("queue", ["verdict", "note"], where="verdict <> '' OR note <> ''").index)
    return unmatched
