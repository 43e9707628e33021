"""Splits and joins hedgerows around corrections, so that each runs from one node to the next again."""

import numpy as np
import shapely

from hedgemap.audit.drafts import Draft, Drafts
from hedgemap.geometry.lines.places import unit
from hedgemap.geopackage.editing import delete_rows
from hedgemap.geopackage.queries import rows_near, rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.measure.condition import is_hedge
from hedgemap.measure.topology import (
    MEETS_M,
    abutments,
    as_paths,
    as_places,
    as_shapes,
    crossings,
    cut_at,
    ends_near,
    ends_of,
    extended_to_meet,
)

_HEADING_OVER_M = 15
_IN_LINE = np.cos(np.radians(35))


def recut(drafts: list[Draft], former: list[shapely.Geometry], writer: Drafts) -> tuple[list[Draft], set[str]]:
    """The drafts to be written, with the other hedgerows that they change; and the ids that were joined away.

    `former` holds the old shapes of the hedgerows that were moved or taken away.
    """
    changed = np.array([*former, *(draft.shape for draft in drafts if draft.stale)], object)
    neighbours = writer.from_rows_near("hedgerows", changed, 2 * MEETS_M, drafts)
    # What the reviewer drew comes first, so that it gives way to what is already there.
    lines = sorted(drafts + neighbours, key=lambda draft: not draft.stale)
    pieces = _split(lines, changed, writer)
    lines = _joined(pieces, former, writer.target)
    absorbed_ids = {draft.fields["feature_id"] for draft in pieces} - {draft.fields["feature_id"] for draft in lines}
    untouched = {draft.row for draft in neighbours}
    return [draft for draft in lines if draft.stale or draft.row not in untouched], absorbed_ids


def reshape(draft: Draft, shape: shapely.LineString) -> None:
    if not draft.stale and (kind := draft.fields.get("kind")):
        # Only a reviewer who moves a hedgerow reopens the question of its kind.
        draft.named = kind if draft.fields["review"] or not is_hedge(kind) else None
    draft.shape = shape
    draft.stale = True


def _split(drafts: list[Draft], changed: np.ndarray, writer: Drafts) -> list[Draft]:
    """Cut hedgerows where others cross them or end beside them. The longest piece of each keeps its id."""
    lines = [as_places(draft.shape) for draft in drafts]
    extended = extended_to_meet(lines, ends_near(lines, changed))
    nodes = rows_near(writer.target, "nodes", ["degree"], changed, 2 * MEETS_M)
    junctions = as_places(nodes.geometry[nodes.degree > 2].to_numpy())
    edits = shapely.STRtree(changed)
    meetings = [
        meeting
        for meeting in crossings(extended) + abutments(extended)
        if edits.query(shapely.Point(meeting.place.real, meeting.place.imag), "dwithin", MEETS_M).size
        and not any(_ran_through(drafts[line], meeting.place, junctions) for line in (meeting.first, meeting.second))
    ]
    cut = cut_at(as_paths(extended), meetings)
    added = []
    for draft, line, paths in zip(drafts, lines, cut, strict=True):
        if len(paths) == 1:
            continue
        pieces = [path.places for path in paths]
        # A line stays as long as it was drawn.
        if pieces[0][0] != line[0]:
            pieces[0] = np.append(line[0], pieces[0][2:])
        if pieces[-1][-1] != line[-1]:
            pieces[-1] = np.append(pieces[-1][:-2], line[-1])
        longest, *rest = sorted(as_shapes(pieces), key=lambda shape: -shape.length)
        reshape(draft, longest)
        added += [writer.piece_of("hedgerows", draft, shape) for shape in rest]
    return drafts + added


def _ran_through(draft: Draft, place: complex, junctions: np.ndarray) -> bool:
    """Whether a hedgerow already ran on through a junction here, to take in a link too short to stand alone."""
    if not draft.original or not np.any(np.abs(junctions - place) <= MEETS_M):
        return False
    point = shapely.Point(place.real, place.imag)
    return draft.original.dwithin(point, MEETS_M) and not draft.original.boundary.dwithin(point, MEETS_M)


def _joined(drafts: list[Draft], former: list[shapely.Geometry], target: Inventory) -> list[Draft]:
    """Where a junction is left with two like arms that run on in line, they are one hedgerow."""
    nodes = rows_near(target, "nodes", ["degree"], former, MEETS_M)
    ends = ends_of([as_places(draft.shape) for draft in drafts])
    owners = np.arange(len(ends)) // 2
    absorbed = set()
    for node in as_places(nodes.geometry[nodes.degree > 2].to_numpy()):
        here = np.flatnonzero(np.abs(ends - node) <= MEETS_M)
        if len(here) != 2 or owners[here[0]] == owners[here[1]]:
            continue
        kept, other = sorted(owners[here], key=lambda number: -drafts[number].shape.length)
        if _are_in_line(drafts[kept], drafts[other], node) and _alike(drafts[kept], drafts[other], target):
            absorb(drafts[kept], drafts[other], node, node)
            owners[owners == other] = kept
            absorbed.add(other)
    delete_rows(target.path, "hedgerows", filter(None, (drafts[number].row for number in absorbed)))
    return [draft for number, draft in enumerate(drafts) if number not in absorbed]


def _leaving(draft: Draft, node: complex) -> np.ndarray:
    places = as_places(draft.shape)
    return places if abs(places[0] - node) <= abs(places[-1] - node) else places[::-1]


def _are_in_line(first: Draft, second: Draft, node: complex) -> bool:
    """Whether two arms leave a node in opposite directions."""
    arms = as_shapes([_leaving(first, node), _leaving(second, node)])
    one, other = unit(as_places(shapely.line_interpolate_point(arms, _HEADING_OVER_M)) - node)
    return bool((one * other.conjugate()).real < -_IN_LINE)


def _alike(first: Draft, second: Draft, target: Inventory) -> bool:
    """Whether two hedgerows can share a row without losing a kind, or anything that a reviewer said of either."""
    kinds = {first.fields["kind"], second.fields["kind"]}
    same_kind = len(kinds) == 1 or (all(map(is_hedge, kinds)) and not first.fields["review"])
    said = ["review", *(field.name for field in target.schema["hedgerows"].fields if field.editable)]
    if not same_kind or any(first.fields[name] != second.fields[name] for name in said):
        return False
    own_columns = [name for name in target.columns("hedgerows") if name not in target.schema["hedgerows"].names]
    rows = [row for row in (first.row, second.row) if row is not None]
    return not own_columns or (
        len(rows_where(target, "hedgerows", "rowid", rows, own_columns)[own_columns].drop_duplicates()) < 2
    )


def absorb(kept: Draft, other: Draft, node: complex, others_node: complex) -> None:
    """Lengthen one line by another, in its own direction, from the end of each that is nearest to its node."""
    for name in ("height_m", "confidence"):
        if None not in (values := (kept.fields[name], other.fields[name])):
            kept.fields[name] = float(np.average(values, weights=(kept.shape.length, other.shape.length)))
    inward = _leaving(kept, node)[::-1]
    whole = as_shapes([np.append(inward, _leaving(other, others_node))])[0]
    runs_inward = inward[0] == as_places(kept.shape)[0]
    reshape(kept, shapely.remove_repeated_points(whole if runs_inward else whole.reverse()))
    originals = [draft.original for draft in (kept, other) if draft.original]
    kept.original = shapely.multilinestrings(shapely.get_parts(originals)) if originals else None
