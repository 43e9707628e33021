"""The plan of a simulated landscape: parcels, lanes and what stands on the boundaries, in metres."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.random import Generator
from shapely import LineString, Polygon, affinity
from shapely.ops import split

USES = {
    "arable": 0.26,
    "pasture": 0.25,
    "wood": 0.09,
    "houses": 0.16,
    "yard": 0.06,
    "rough": 0.07,
    "pond": 0.05,
    "orchard": 0.02,
    "vineyard": 0.025,
    "solar_farm": 0.015,
}
BOUNDARIES = {
    "hedge": 0.27,
    "hedge_with_trees": 0.16,
    "tree_line": 0.09,
    "hedge_on_bank": 0.07,
    "wall": 0.12,
    "bank": 0.07,
    "fence": 0.11,
    "ditch": 0.06,
    "open": 0.05,
}


@dataclass(frozen=True)
class Parcel:
    outline: Polygon
    use: str


@dataclass(frozen=True)
class Boundary:
    """A stretch of parcel edge from one junction to the next."""

    line: LineString
    kind: str


@dataclass(frozen=True)
class Layout:
    """A square of land; whatever lies between the parcels is lane."""

    side_m: float
    parcels: list[Parcel]
    boundaries: list[Boundary]
    lanes: list[LineString]


def lay_out(side_m: float, rng: Generator) -> Layout:
    """Cut a square into parcels and give each a use and boundaries."""
    frame = shapely.box(-20, -20, side_m + 20, side_m + 20)
    bearing = rng.uniform(0, 180)
    lanes = [
        _line_through(rng.uniform(0.2, 0.8, 2) * side_m, bearing + 90 * turn + rng.normal(0, 8), 2 * side_m + 100)
        for turn in range(1 + int(side_m > 350))
    ]
    land = frame.difference(shapely.union_all(shapely.buffer(lanes, rng.uniform(4.5, 7, len(lanes)))))
    largest_m2 = rng.uniform(7_000, 22_000)
    outlines = [parcel for block in shapely.get_parts(land) for parcel in _divide(block, bearing, largest_m2, rng)]
    edges = shapely.union_all(shapely.boundary(outlines), grid_size=0.01).difference(frame.exterior.buffer(0.1))
    lines = [line for line in shapely.get_parts(shapely.line_merge(edges)) if line.length > 1]

    phase = rng.uniform(0, 2 * np.pi, 2)
    sway_m = rng.uniform(0, 9)

    def bent(geometry: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(geometry.segmentize(4), lambda xy: xy + sway_m * np.sin(xy[:, ::-1] / 60 + phase))

    return Layout(
        side_m,
        [Parcel(bent(outline), _pick(USES, rng)) for outline in outlines],
        [Boundary(bent(line), _pick(BOUNDARIES, rng)) for line in lines],
        [bent(lane) for lane in lanes],
    )


def _pick(shares: dict[str, float], rng: Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _line_through(point: np.ndarray, degrees: float, reach_m: float) -> LineString:
    step = reach_m * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return LineString([point - step, point + step])


def _divide(block: Polygon, bearing: float, largest_m2: float, rng: Generator) -> list[Polygon]:
    """Halve a block across its longer side until the pieces are field-sized."""
    if block.area < largest_m2:
        return [block]
    west, south, east, north = affinity.rotate(block, -bearing).bounds
    across = bearing + 90 * (east - west > north - south) + rng.normal(0, 7)
    through = np.array(block.centroid.coords[0]) + rng.uniform(-0.12, 0.12, 2) * np.sqrt(block.area)
    halves = split(block, _line_through(through, across, block.length)).geoms
    return [parcel for half in halves for parcel in _divide(half, bearing, largest_m2, rng)]
