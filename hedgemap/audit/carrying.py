"""Finds, by location, what the edits to one inventory mean for a later one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.likeness import REACH_M, SLACK_M
from hedgemap.audit.reviews import DRAWN, RECLASSIFIED, RESHAPED, Edit
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geopackage.queries import rows_near
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import ACCEPTED, REJECTED, REVIEWED, classes_of

LEAST_STRETCH_M = 7
"""A shorter stretch of a line is not judged apart from the rest of it."""
_MOSTLY = 0.6
"""The share of a later feature that an edit must claim, to decide the whole of it."""
_REPLACING = (REJECTED, RESHAPED, DRAWN)


def carry_over(edits: list[Edit], target: Inventory) -> tuple[list[Edit], int]:
    """Edits to the target's own rows, and how many of those given found nothing there."""
    carried, unmatched = list[Edit](), 0
    for layer in (target.schema[name] for name in REVIEWED):
        given = [edit for edit in edits if edit.layer == layer.name and not edit.shape.is_empty]
        own = [edit for edit in given if _has_a_place(edit, target)]
        unmatched += len(given) - len(own)
        if not own:
            continue
        claims = np.array([_claim(edit) for edit in own], object)
        rows = rows_near(target, layer.name, ["feature_id", *filter(None, [layer.styled_by])], claims, REACH_M)
        matching = _on_lines if layer.geometry == "LineString" else _on_areas
        found = list(matching(own, claims, rows)) if len(rows) else []
        carried += [edit for _, edit in found]
        likes = {number: edit.row for number, edit in found}
        land = shapely.STRtree(target.surveyed)
        for number, edit in enumerate(own):
            if edit.review in (RESHAPED, DRAWN) and land.query(edit.shape, "intersects").size:
                carried.append(replace(edit, original=None, feature_id=None, row=likes.get(number)))
            else:
                unmatched += number not in likes
    return carried, unmatched


def _has_a_place(edit: Edit, target: Inventory) -> bool:
    """A later run may lack a layer, or a class of the user's own."""
    layer = target.schema[edit.target(target.schema)]
    return {edit.layer, layer.name} <= target.layers and edit.named in (None, *classes_of(layer))


def _claim(edit: Edit) -> shapely.Geometry:
    """The land whose features an edit decides."""
    return shapely.union(edit.shape, shapely.make_valid(edit.original)) if edit.original else edit.shape


def _judged(edit: Edit, row: pd.Series, shape: shapely.Geometry) -> Edit:
    """An edit's verdict on all or part of a later feature. What the reviewer drew takes that feature's place."""
    own = {"original": row.geometry, "feature_id": row.feature_id, "row": int(row.name), "shape": shape}
    if edit.review in _REPLACING:
        return replace(edit, review=REJECTED, named=None, **own)
    return replace(edit, named=edit.named if edit.review == RECLASSIFIED else None, **own)


def _remnant(layer: str, row: pd.Series, shape: shapely.Geometry) -> Edit:
    return Edit(layer, RESHAPED, shape, row.geometry, feature_id=row.feature_id, row=int(row.name), vouched=False)


def _on_lines(edits: list[Edit], claims: np.ndarray, rows: pd.DataFrame) -> Iterator[tuple[int, Edit]]:
    """A later line may be noded otherwise, so it is cut where a correction ends."""
    samples, claimed = LineSamples(rows.geometry.to_numpy()), LineSamples(claims)
    twin = samples.nearest(claimed, REACH_M, parallel=True)
    # A line that only carries on from the end of a claim is not part of it.
    ahead = ((samples.place - claimed.place[twin]) * claimed.heading[twin].conj()).real
    claim = np.where((twin >= 0) & (np.abs(ahead) < 1), claimed.owner[twin], -1)
    settled = claim.copy()
    cuts = np.append([edit.review not in (ACCEPTED, None) for edit in edits], False)
    for own in pd.Series(samples.owner).groupby(samples.owner).indices.values():
        shares = pd.Series(claim[own]).value_counts(normalize=True)
        # Acceptance cuts nothing: it holds for a whole line or not at all.
        whole = shares.index[0] if shares.iloc[0] >= _MOSTLY else -1
        settled[own] = np.where(cuts[claim[own]], claim[own], -1 if cuts[whole] else whole)
    short = samples.run_length_m(settled) < LEAST_STRETCH_M
    commonest = pd.Series(settled).groupby(samples.owner).transform(lambda values: values.mode()[0]).to_numpy()
    settled = np.where(short, commonest, settled)
    touched = np.isin(samples.owner, samples.owner[settled >= 0])
    stretches, first = samples.stretches(settled + 1, touched)
    pieces = np.bincount(samples.owner[first], minlength=len(rows))
    for shape, number, line in zip(stretches, settled[first].tolist(), samples.owner[first], strict=True):
        row = rows.iloc[line]
        shape = row.geometry if pieces[line] == 1 else shape
        yield number, _judged(edits[number], row, shape) if number >= 0 else _remnant(edits[0].layer, row, shape)


def _on_areas(edits: list[Edit], claims: np.ndarray, rows: pd.DataFrame) -> Iterator[tuple[int, Edit]]:
    """Edits to the later polygons or trees, each with the number of the edit that it came from, or -1."""
    shapes = rows.geometry.to_numpy()
    are_points = shapely.get_dimensions(shapes[0]) == 0
    zones = shapely.buffer(claims, REACH_M if are_points else SLACK_M)
    pairs = pd.DataFrame(shapely.STRtree(shapes).query(zones, "intersects").T, columns=["edit", "row"])
    shared = shapely.area(shapely.intersection(shapes[pairs.row], zones[pairs.edit]))
    pairs["share"] = 1.0 if are_points else shared / shapely.area(shapes[pairs.row])
    for position, group in pairs.sort_values("share", ascending=False, kind="stable").groupby("row"):
        row, best = rows.iloc[position], int(group.edit.iloc[0])
        is_ground = edits[best].layer == "ground"
        if edits[best].review == ACCEPTED and is_ground and edits[best].named != row["class"]:
            continue
        # A field is large, and only what the reviewer marked of it may change.
        if group.share.iloc[0] >= (0.98 if is_ground and edits[best].review != ACCEPTED else _MOSTLY):
            yield best, _judged(edits[best], row, row.geometry)
            continue
        rest = row.geometry
        for number in group.edit.tolist():
            taken = rest.intersection(claims[number])
            if edits[number].review not in (ACCEPTED, None) and taken.area > 0.1 * min(claims[number].area, rest.area):
                rest = rest.difference(claims[number])
                yield number, _judged(edits[number], row, taken)
        if rest is not row.geometry:
            yield -1, _remnant(edits[best].layer, row, rest)
