"""The zones that totals are given for, and which zone each metre and square metre falls in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from hedgemap.errors import InputError, parameter
from hedgemap.geometry.seams import nudged
from hedgemap.grid import Grid
from hedgemap.paths import PathLike
from hedgemap.sources.areas import polygonal
from hedgemap.sources.crs import parse_crs
from hedgemap.sources.row_names import row_names
from hedgemap.sources.vector_file import read_polygons

OUTSIDE, WHOLE = "(outside the zones)", "(all)"
_SLIVER_M = 0.5
_MOST_SQUARES = 5_000_000


@dataclass(frozen=True)
class Zones:
    """Polygons that do not overlap."""

    names: list[str]
    shapes: np.ndarray
    are_squares: bool = False

    def share_out(self, things: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For lines or polygons: a thing, a zone that it meets, and the share of the thing inside that zone."""
        are_lines = len(things) and shapely.get_dimensions(things[0]) == 1
        size = shapely.length if are_lines else shapely.area
        things = nudged(things) if are_lines else things
        # A query prepares each zone only for the moment. One that stays prepared holds on to what it last met.
        tree = shapely.STRtree(things)
        (zone, thing), within = (tree.query(self.shapes, test) for test in ("intersects", "contains_properly"))
        share = np.ones(len(thing))
        cut = ~np.isin(zone * len(things) + thing, within[0] * len(things) + within[1])
        share[cut] = size(shapely.intersection(things[thing[cut]], self.shapes[zone[cut]])) / size(things[thing[cut]])
        return thing, zone, share


NO_ZONES = Zones([], np.empty(0, object))


def read_zones(
    path: PathLike | None,
    name_field: str | None,
    side_m: float | None,
    input_crs: str | None,
    land: np.ndarray,
    crs: str,
    land_name: str,
) -> Zones:
    """The zones from a file or from a grid, whichever was given."""
    if path and side_m is not None:
        raise InputError(f"{parameter('zones')} and {parameter('grid')} each give zones. Use only one of them.")
    if not path:
        return NO_ZONES if side_m is None else _from_grid(side_m, land, crs)
    zones = _from_file(path, name_field, crs, input_crs and parse_crs(input_crs, "input_crs"))
    if not shapely.STRtree(land).query(zones.shapes, "intersects").size:
        raise InputError(f"No zone in {path} meets the land in {land_name}. Check its position and its CRS.")
    return zones


def _from_file(path: PathLike, name_field: str | None, crs: str, assumed_crs: str | None) -> Zones:
    """Rows that share a name are one zone."""
    frame = read_polygons(path, "zones", crs, assumed_crs)
    file = Path(path).name
    names = row_names(frame, name_field, "zone_field", file, "zone")
    merged = frame[[frame.active_geometry_name]].dissolve(names.to_numpy(), sort=False)
    return Zones(list(merged.index), _without_slivers(merged.geometry.to_numpy().copy(), list(merged.index), file))


def _from_grid(side_m: float, surveyed: np.ndarray, crs: str) -> Zones:
    """The squares of the CRS's own grid that hold surveyed land, named by their south-west corners."""
    if not 0 < side_m < np.inf or shapely.area(shapely.envelope(surveyed)).sum() / side_m**2 > _MOST_SQUARES:
        raise InputError(
            f"{parameter('grid')} {side_m:g} would not give 1 to {_MOST_SQUARES:,} squares. "
            "Give a larger size in metres."
        )
    found = {square for shape in surveyed for square in Grid(crs, side_m).covering(shape.bounds).blocks(1)}
    shapes = np.array([square.box for square in sorted(found, key=lambda square: (square.row, square.column))])
    shapes = shapes[np.unique(shapely.STRtree(shapes).query(surveyed, "intersects")[1])]
    return Zones([f"E{west:.10g} N{south:.10g}" for west, south, _, _ in shapely.bounds(shapes)], shapes, True)


def _without_slivers(shapes: np.ndarray, names: list[str], file: str) -> np.ndarray:
    """Give the thin overlaps that digitising and reprojection leave to the first zone, and refuse real ones."""
    for later, earlier in shapely.STRtree(shapes).query(shapes, "intersects").T:
        if earlier < later and (shared := shapes[earlier].intersection(shapes[later])).area:
            if shared.buffer(-_SLIVER_M / 2).area:
                raise InputError(
                    f"In {file}, the zones {names[earlier]} and {names[later]} overlap by {shared.area:,.0f} m², which "
                    "would be counted twice. Remove the overlap, or summarise them separately."
                )
            shapes[later] = polygonal(shapes[later].difference(shapes[earlier]))
    return shapes
