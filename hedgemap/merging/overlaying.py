"""Lays a block over an inventory. It replaces whatever land the two share, and is joined to the rest."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.applying import next_round
from hedgemap.audit.conflicts import Conflicts
from hedgemap.audit.correcting import count_trees, disown
from hedgemap.audit.drafts import Drafts
from hedgemap.audit.topology import mend_topology
from hedgemap.geometry.outlines import polygons_of
from hedgemap.geopackage.audit_schema import CONFLICTS, REVIEWS
from hedgemap.geopackage.database import spatial_database
from hedgemap.geopackage.editing import delete_rows
from hedgemap.geopackage.queries import rows_near, rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import REVIEWED
from hedgemap.geopackage.writer import add_layers, record, write_styles
from hedgemap.grid import SQUARE_M, Grid, square_name
from hedgemap.land import PIXEL_M
from hedgemap.merging.inheriting import carry_reviews, inherit
from hedgemap.merging.join import Join, parts_like, size
from hedgemap.merging.joined_lines import join_hedgerows, join_walls
from hedgemap.merging.joined_polygons import join_polygons
from hedgemap.merging.tables import (
    add_own_layers,
    append_lacking,
    append_rows,
    read_values,
    rename_features,
    rows_by_id,
    write_values,
)
from hedgemap.sources.areas import ON_OUTLINE_M

_CUT_LAYERS = ("hedgerows", "walls", "woody", "buildings", "ground", "coverage")
_SQUARE_IN_ID = re.compile(r"[A-QS-Z](-?\d+_-?\d+)_")


def lay_over(target: Inventory, block: Inventory, suffix: str) -> float:
    """Returns the area replaced. `block` is a copy that may be changed too.

    `suffix` is added to any id of the block's that the target may have had.
    """
    land = shapely.union_all(block.surveyed)
    earlier = shapely.union_all(rows_near(target, "coverage", [], block.surveyed, 2 * SQUARE_M).geometry.to_numpy())
    replaced, kept = (shapely.MultiPolygon(parts_like(land, area, 1)) for area in (land & earlier, earlier - land))
    if not replaced.is_empty:
        carry_reviews(target, block, land)

    target = _with_layers_of(block, target)
    number = next_round(target)
    shared_edge = land.boundary & kept.buffer(PIXEL_M, join_style="mitre")
    line = shapely.MultiLineString(parts_like(land.boundary, shared_edge, 4 * PIXEL_M))
    join = Join(line, Drafts(target, number, with_heights=False), Conflicts(), "aoi" not in block.fact("inputs", {}))
    # A run also maps the hedgerows just beyond its outline.
    heirs = {} if replaced.is_empty else _clear(replaced.buffer(ON_OUTLINE_M) - kept, block, join)
    _add_block(block, _renamer(heirs, earlier, target.crs, suffix), set(heirs.values()), number, join)
    if not line.is_empty:
        _mend(join, number)
    join.conflicts.write(target)
    rename_features(target, ["queue", CONFLICTS.name], join.heir_of)
    return replaced.area


def _with_layers_of(block: Inventory, target: Inventory) -> Inventory:
    """The target, with a place for every layer and ground class of the block's."""
    own_classes = list(dict.fromkeys([*target.own_classes, *block.own_classes]))
    wanted = block.layers & set(block.schema)
    record(target.path, {"layers": sorted(target.layers | wanted), "own_classes": own_classes})
    widened = Inventory(target.path)
    lacking = [layer for layer in widened.known_layers() if layer.name not in target.layers]
    add_layers(target.path, target.crs, lacking, lambda _: [])
    if widened.own_classes != target.own_classes and "ground" in widened.layers:
        write_styles(target.path, [widened.schema["ground"]])
    return widened


def _clear(replaced: shapely.Geometry, block: Inventory, join: Join) -> dict[str, str]:
    """Take from the target all that lies on some land. Returns the ids that the block's features take over."""
    target = join.target
    heirs: dict[str, str] = {}
    conflicts = Conflicts()
    shapely.prepare(replaced)
    for layer in (name for name in (*target.schema, "queue") if name in target.layers):
        names = target.schema[layer].names if layer in target.schema else []
        rows = rows_near(target, layer, names, shapely.get_parts(replaced), 0)
        claims = inherit(layer, rows, target, block, conflicts)
        crossing = ~shapely.covers(replaced, rows.geometry.to_numpy())
        delete_rows(target.path, layer, rows.index[~crossing])
        if layer in _CUT_LAYERS:
            _cut(layer, rows[crossing], replaced, set(claims.values()), join)
        if layer == "hedgerows":
            disown(target, set(rows.feature_id[~crossing]))
        if layer in REVIEWED and block.runs.keys() <= target.runs.keys():
            # In another copy of the same run, a feature that the target has rejected is still that feature.
            unclaimed = set(block.read(layer, ["feature_id"]).feature_id) - set(claims.values())
            claims = {name: name for name in unclaimed} | claims
        remaining = rows_by_id(target.path, layer, claims.values()) if claims else {}
        heirs |= {new: old for new, old in claims.items() if old not in remaining}
    conflicts.write(block)
    return heirs


def _cut(layer: str, rows: pd.DataFrame, replaced: shapely.Geometry, claimed: set[str], join: Join) -> None:
    """Leave of some features only what lies off some land. An id goes with the greater part."""
    drafts = []
    for draft in join.writer.from_rows(rows):
        name = draft.fields["feature_id"]
        parts = parts_like(draft.shape, draft.shape - replaced, 1e-3 if draft.shape.area else 2 * PIXEL_M)
        pieces = [replace(draft, shape=part) for part in parts[:1]]
        pieces += [join.piece_of(layer, draft, part) for part in parts[1:]]
        if not parts:
            join.remove(layer, [draft])
            disown(join.target, {name} if layer == "hedgerows" else set())
        elif name in claimed and sum(map(size, parts)) < size(draft.shape) / 2:
            heir = join.rename(pieces[0])
            for owned in ("gaps", "trees") if layer == "hedgerows" else ():
                numbers = rows_where(join.target, owned, "hedgerow_id", [name], ["hedgerow_id"]).index
                write_values(join.target.path, owned, {number: {"hedgerow_id": heir} for number in numbers})
        drafts += pieces
    for draft in drafts:
        draft.fields = draft.fields | {"area_m2": draft.shape.area}
        join.cut_rows.add((layer, draft.row or 0))
    join.writer.write(layer, drafts)


def _renamer(heirs: dict[str, str], earlier: shapely.Geometry, crs: str, suffix: str) -> Callable[[str], str]:
    """An id names a square. One in which the target has never had any land cannot have been used."""
    squares = Grid(crs, SQUARE_M).covering(earlier.bounds).blocks(1) if earlier else ()
    used = {square_name(square) for square in squares if (square.box & earlier).area > 0}

    def renamed(name: str) -> str:
        square = _SQUARE_IN_ID.match(name)
        return heirs.get(name) or (name if square and square[1] not in used else f"{name}_{suffix}")

    return renamed


def _add_block(block: Inventory, renamed: Callable[[str], str], inherited: set[str], number: int, join: Join) -> None:
    target = join.target
    rename_features(block, [*block.schema, REVIEWS.name, CONFLICTS.name], renamed)
    with spatial_database(block.path) as tables:
        tables.execute(f"UPDATE {REVIEWS.name} SET round = round + ?", [number])
    for layer in (name for name in block.schema if name in block.layers):
        join.first_rows[layer] = min(append_rows(target.path, block.path, layer), default=2**62)
        if layer in _CUT_LAYERS:
            ids = read_values(block.path, layer, ["feature_id"]).values()
            join.new_ids |= {row["feature_id"] for row in ids} - inherited
    append_lacking(target.path, block.path, REVIEWS.name, ignoring=["round", "feature_id"])
    join.conflicts.take(block)
    add_own_layers(target, block)


def _mend(join: Join, number: int) -> None:
    """Polygons come first: lines are measured against them."""
    for layer in ("ground", "buildings"):
        join_polygons(layer, join)
    new_woods, former_woods = join_polygons("woody", join)
    _thin_trees(join, new_woods)
    join_walls(join)
    lines = join_hedgerows(join, new_woods)
    canopy = [*join.stretches, *polygons_of(np.array([new_woods, former_woods]))[0]]
    count_trees(join.target, canopy)
    mend_topology(join.target, np.array([*lines, *join.stretches], object), np.array(canopy, object), number)


def _thin_trees(join: Join, new_woods: shapely.Geometry) -> None:
    """Delete the unreviewed trees in new woodland, and the lower top of a crown that both sides found."""
    trees = sorted(join.drafts("trees", join.woodland_reach_m), key=lambda tree: -(tree.fields["height_m"] or 0))
    places = np.array([tree.shape for tree in trees], object)
    radii_m = np.array([tree.fields["crown_diameter_m"] or 0 for tree in trees]) / 2
    felled = {n for n in np.flatnonzero(shapely.intersects(new_woods, places)) if not trees[n].fields["reviewer"]}
    for upper, lower in shapely.STRtree(places).query(places, "dwithin", radii_m).T:
        upper, lower = sorted((upper, lower))
        if join.is_later("trees", trees[upper]) != join.is_later("trees", trees[lower]) and not felled & {upper, lower}:
            join.share_out("trees", [trees[upper], trees[lower]])
            join.writer.write("trees", [trees[upper]])
            felled.add(lower)
    join.remove("trees", [trees[number] for number in felled])
