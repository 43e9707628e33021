"""Writes a corrected copy of an inventory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.carrying import carry_over
from hedgemap.audit.conflicts import Conflicts, clear_settled, undisputed
from hedgemap.audit.correcting import correct
from hedgemap.audit.projects import embed_projects
from hedgemap.audit.reviews import (
    ANSWERED,
    Edit,
    as_rows,
    field_survey,
    has_waiting_edits,
    in_rounds,
    logged_edits,
    read_edits,
)
from hedgemap.geopackage.audit_schema import REVIEWS
from hedgemap.geopackage.backdrop import moved
from hedgemap.geopackage.database import copy_database
from hedgemap.geopackage.editing import add_later_columns, delete_rows, put_rows
from hedgemap.geopackage.originals import keep_originals
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import REVIEWED, SCHEMA_VERSION
from hedgemap.geopackage.seal import seal
from hedgemap.geopackage.writer import add_layers, record, signature
from hedgemap.land import ReadHeight
from hedgemap.paths import Location
from hedgemap.sources.crs import transformer


def rounds_for(source: Inventory, base: Inventory) -> list[list[Edit]]:
    """The source's edits that the base lacks, in its CRS: the latest if it is the source, and otherwise all."""
    rounds = [read_edits(source)]
    if base is not source:
        rounds = [*in_rounds(logged_edits(source)), *rounds, field_survey(source)]

    def reprojected(edit: Edit) -> Edit:
        move = transformer(source.crs, base.crs).transform
        shape, original = shapely.transform([edit.shape, edit.original], move, interleaved=False)
        return replace(edit, shape=shape, original=original)

    return [edits if source.crs == base.crs else [reprojected(edit) for edit in edits] for edits in rounds if edits]


def write_corrected(
    source: Inventory,
    base: Inventory,
    rounds: list[list[Edit]],
    path: Path,
    destination: Location,
    read_height: ReadHeight | None = None,
) -> int:
    """Correct a copy of `base` at `path`, to be moved to `destination`. Returns how many edits found nothing."""
    target = begin_copy(base, path, destination, source.provenance["id"])
    conflicts = Conflicts()
    if base is source:
        clear_settled(target, (edit for edits in rounds for edit in edits))
    else:
        listed = [(number, edit) for number, edits in enumerate(rounds) for edit in edits if not edit.shape.is_empty]
        arriving = pd.DataFrame(listed, columns=["round", "edit"])
        rounds = in_rounds(undisputed(arriving, logged_edits(base), conflicts)[0])
    unmatched = 0
    for edits in rounds:
        own, missing = (edits, 0) if base is source else carry_over(edits, target)
        make_round(target, own, edits, read_height)
        unmatched += missing
    conflicts.write(target)
    finish_copy(target)
    return unmatched


def begin_copy(base: Inventory, path: Path, destination: Location, corrects: str) -> Inventory:
    """A copy at `path` with an id of its own and every column, to be changed and then moved to `destination`."""
    copy_database(base.path, path)
    if REVIEWS.name not in base.layers:
        add_layers(path, base.crs, [REVIEWS], lambda _: [])
    for layer in base.known_layers():
        add_later_columns(path, layer, base.columns(layer.name))
    stamp = signature("audit apply")
    facts = {"id": stamp["id"], "corrected": stamp["created"], "corrects": corrects, "runs": base.runs}
    backdrop = moved(base.fact("backdrop"), base.location, destination)
    facts["schema_version"] = SCHEMA_VERSION
    record(path, facts | {"layers": sorted({*base.layers, REVIEWS.name}), "backdrop": backdrop})
    return Inventory(path)


def next_round(target: Inventory) -> int:
    """Take a number that no round has had, after which new features can be named."""
    logged = np.max(target.read(REVIEWS.name, ["round"])["round"].to_numpy(), initial=0)
    number = max(int(logged), target.fact("rounds", 0)) + 1
    target.provenance["rounds"] = str(number)
    record(target.path, {"rounds": number})
    return number


def make_round(target: Inventory, edits: list[Edit], logged: list[Edit], read_height: ReadHeight | None = None) -> None:
    """Make edits to the target's own rows, and add to its `reviews` those that the reviewer made."""
    number = next_round(target)
    correct(target, edits, number, read_height)
    log = as_rows(logged, number)
    put_rows(target.path, REVIEWS, log.set_axis([None] * len(log)))


def finish_copy(target: Inventory) -> None:
    """Make a changed copy ready for its next review."""
    if "queue" in target.layers:
        delete_rows(target.path, "queue", target.read("queue", ["verdict", "note"], where=ANSWERED).index)
    embed_projects(target)
    keep_originals(target.path, [target.schema[name] for name in REVIEWED if name in target.layers])
    seal(target.path)


@contextmanager
def as_reviewed(source: Inventory, scratch: Path | None = None) -> Iterator[Inventory]:
    """The inventory itself or, if it has edits that are not yet applied, a corrected copy for the time being."""
    if not has_waiting_edits(source):
        yield source
        return
    with tempfile.TemporaryDirectory(".partial", dir=scratch) as folder:
        own, path = Inventory(source.path), Path(folder, source.path.name)
        write_corrected(own, own, rounds_for(own, own), path, path)
        yield Inventory(path, source.crs)
