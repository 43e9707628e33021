"""Mends nodes, connections, networks and links around corrections, once those have been written."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import shapely

from hedgemap.audit.corrected_land import neighbourhoods, shapes_on
from hedgemap.geometry.lines.places import Lookup
from hedgemap.geometry.partition import inside
from hedgemap.geometry.seams import components
from hedgemap.geometry.woodland import without_stubs
from hedgemap.geopackage.editing import delete_rows, put_rows
from hedgemap.geopackage.queries import rows_near, rows_where
from hedgemap.geopackage.reader import Inventory
from hedgemap.measure import topology
from hedgemap.measure.links import habitat_links
from hedgemap.measure.topology import MEETS_M, Ending, as_places, ends_of

_LINE_FIELDS = ["feature_id", "network_id"]
_WOODY_FIELDS = ["feature_id", "class", "area_m2"]


def mend_topology(target: Inventory, lines: np.ndarray, canopy: np.ndarray, round_number: int) -> None:
    """`lines` and `canopy` hold the old and the new shapes of the hedgerows and the canopy that changed."""
    ends = _points(ends_of([as_places(line) for line in lines]))
    _mend_nodes(target, np.append(ends, canopy), round_number)
    renamed = _mend_networks(target, lines, round_number)
    _mend_links(target, np.concatenate([lines, canopy, renamed]), round_number)


def _points(places: np.ndarray) -> np.ndarray:
    return shapely.points(places.real, places.imag)


def _add_rows(target: Inventory, layer: str, rows: pd.DataFrame, prefix: str) -> None:
    rows = rows.assign(feature_id=[f"{prefix}_{number}" for number in range(len(rows))])
    put_rows(target.path, target.schema[layer], rows.set_axis([None] * len(rows)))


def _mend_nodes(target: Inventory, around: np.ndarray, round_number: int) -> None:
    """Make anew the nodes that meet any of some shapes."""
    rows = rows_near(target, "hedgerows", _LINE_FIELDS, around, 3 * MEETS_M)
    lines = [as_places(shape) for shape in rows.geometry]
    near = topology.ends_near(lines, around)
    lines = topology.extended_to_meet(lines, near)
    # A line that runs on through a junction needs a place there, to be counted among its arms.
    cut = topology.cut_at(topology.as_paths(lines), topology.abutments(lines))
    lines = [reduce(add, pieces).places for pieces in cut]
    ends = ends_of(lines)
    degree, is_junction = topology.degrees(lines)
    near = np.flatnonzero(np.isin(ends, ends[near]))
    places, first = np.unique(ends[near], return_index=True)
    for shapes, reach_m in ((around, MEETS_M), (_points(places), topology.TOUCHES_M)):
        delete_rows(target.path, "nodes", rows_near(target, "nodes", [], shapes, reach_m).index)
    endings = _endings(target, places, is_junction[near[first]])
    hedgerow_ids = rows.feature_id.to_numpy().repeat(2)
    nodes = [
        topology.node_row(place, ending, degree[end], hedgerow_ids[ends == place].tolist())
        for place, ending, end in zip(places, endings, near[first], strict=True)
    ]
    _add_rows(target, "nodes", pd.DataFrame(nodes), f"JR{round_number}")
    _count_connections(target, rows.iloc[np.unique(near // 2)])


def _endings(source: Inventory, places: np.ndarray, is_junction: np.ndarray) -> np.ndarray:
    endings = np.zeros(len(places), int)
    for group, grid in neighbourhoods(_points(places), source.crs):
        woody = source.read("woody", ["class"], grid.bounds)
        woods = inside(woody.geometry[woody["class"] == "woodland"].to_numpy(), grid)
        woodland = Lookup(without_stubs(woods, grid.pixel_m), grid)
        surveyed = Lookup(inside(shapes_on(source, "coverage", grid), grid), grid)
        endings[group] = topology.endings(places[group], is_junction[group], woodland, surveyed)
    return endings


def _count_connections(target: Inventory, rows: pd.DataFrame) -> None:
    ends = _points(ends_of([as_places(shape) for shape in rows.geometry]))
    nodes = rows_near(target, "nodes", ["kind", "degree"], ends, MEETS_M)
    end, node = shapely.STRtree(nodes.geometry.to_numpy()).query_nearest(ends, MEETS_M, all_matches=False)
    ending, degree = np.zeros((2, len(ends)), int)
    ending[end] = nodes.kind.iloc[node].map(Ending.__members__).fillna(0)
    degree[end] = nodes.degree.iloc[node].fillna(1)
    fields = map(topology.end_fields, ending.reshape(-1, 2), degree.reshape(-1, 2), strict=True)
    put_rows(target.path, target.schema["hedgerows"], pd.DataFrame(fields, rows.index))


def _mend_networks(target: Inventory, around: np.ndarray, round_number: int) -> np.ndarray:
    """Networks may have split or joined. Each keeps its id where it can. Returns the lines that took another."""
    longest_gap_m = target.settings.hedgerows.longest_gap_m
    near = rows_near(target, "hedgerows", _LINE_FIELDS, around, max(longest_gap_m, MEETS_M))
    if near.empty:
        return np.empty(0, object)
    rows = pd.concat([near, rows_where(target, "hedgerows", "network_id", near.network_id.dropna(), _LINE_FIELDS)])
    rows = rows[~rows.index.duplicated()]
    lines = [as_places(shape) for shape in rows.geometry]
    joins = topology.network_joins(topology.extended_to_meet(lines, topology.ends_near(lines, around)), longest_gap_m)
    rows["group"] = components(len(rows), joins.first, joins.second)
    heirs = rows.groupby(["group", "network_id"]).size().sort_values(ascending=False, kind="stable").reset_index()
    heirs = heirs.drop_duplicates("group").drop_duplicates("network_id").set_index("group").network_id
    networks = rows.group.map(heirs).astype(object).fillna(f"NR{round_number}_" + rows.group.astype(str))
    renamed = networks != rows.network_id
    put_rows(target.path, target.schema["hedgerows"], networks[renamed].to_frame("network_id"))
    return rows.geometry[renamed].to_numpy()


def _mend_links(target: Inventory, around: np.ndarray, round_number: int) -> None:
    """Link again each wood and patch that lies within reach of a change."""
    reach_m = target.settings.hedgerows.longest_gap_m + MEETS_M
    woody_ids = {
        *rows_near(target, "woody", ["feature_id"], around, reach_m).feature_id,
        *rows_near(target, "links", ["woody_id"], around, reach_m).woody_id,
    }
    delete_rows(target.path, "links", rows_where(target, "links", "woody_id", woody_ids, ["woody_id"]).index)
    woody = rows_where(target, "woody", "feature_id", woody_ids, _WOODY_FIELDS)
    woody = woody.assign(whole_area_m2=woody.groupby("feature_id").area_m2.transform("sum"))
    lines = rows_near(target, "hedgerows", _LINE_FIELDS, woody.geometry.to_numpy(), reach_m)
    shapes, networks = lines.geometry.to_numpy(), lines.network_id.to_numpy()
    links = habitat_links(woody, shapes, networks, target.settings.hedgerows.longest_gap_m)
    _add_rows(target, "links", links, f"LR{round_number}")
