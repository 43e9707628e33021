"""Compares an inventory with any layer of lines, such as an agency's map, whose digitising may be metres out."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.changes.comparison import survey_shift
from hedgemap.engine.tiling import covering_blocks
from hedgemap.errors import InputError, Message, parameter
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.matching import alongside, covered, settled
from hedgemap.geometry.outlines import polygons_of
from hedgemap.geopackage.queries import SET_APART, STANDING_FIELDS, set_apart
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import SQUARE_M, Grid
from hedgemap.paths import PathLike
from hedgemap.sources.areas import ON_OUTLINE_M, Region
from hedgemap.sources.row_names import NAME_FIELDS, row_names
from hedgemap.sources.vector_file import read_polygons, read_shapes

TOLERANCE_M = 10.0
CHANGE_OF = {"confirmed": "unchanged", "wooded": "unchanged", "missing": "lost", "new": "gained"}
"""What each status is called between two inventories."""
_ID_FIELDS = ("id", "feature_id", "hedge_id", "hedgerow_id", "ref", "uid", "objectid", *NAME_FIELDS)
_STEP_M = 1
_SAME_LINE_M = 3
"""Two of one map's lines that are closer than this are one hedgerow, drawn twice."""
_UNMATCHED, _WOODED = -1, -2


@dataclass(frozen=True)
class ExistingMap:
    name: str
    lines: shapely.STRtree
    ids: np.ndarray
    land: np.ndarray
    """Polygons of the surveyed land that it is taken to cover."""
    cautions: list[str]

    @classmethod
    def read(
        cls, path: PathLike, id_field: str | None, aoi: PathLike | None, new: Inventory, assumed_crs: str | None
    ) -> ExistingMap:
        frame, name = read_shapes(path, "old", new.crs, assumed_crs, "lines"), Path(path).name
        frame = frame[~frame.is_empty]
        if frame.empty or (shapely.get_dimensions(frame.geometry.values) != 1).any():
            raise InputError(f"{name} is neither an inventory nor a layer of lines. Give {parameter('old')} either.")
        ids = row_names(frame, id_field, "id_field", name, "row", _ID_FIELDS)
        lines, land = shapely.STRtree(frame.geometry.to_numpy()), new.surveyed
        if aoi:
            wanted = read_polygons(aoi, "aoi", new.crs, assumed_crs).union_all()
            land = polygons_of(shapely.intersection(land, wanted))[0]
        if not lines.query(land, "intersects").size:
            there = f" and in {Path(aoi).name}" if aoi else ""
            raise InputError(f"No line in {name} is on the land in {new.path.name}{there}. Check position and CRS.")
        return cls(name, lines, ids.to_numpy(object), land, [] if aoi else _cautions(name, lines, land))


def _cautions(name: str, lines: shapely.STRtree, land: np.ndarray) -> list[str]:
    extent = shapely.box(*shapely.total_bounds(lines.geometries))
    share = shapely.area(shapely.intersection(land, extent)).sum() / shapely.area(land).sum()
    partial = Message(
        f"{name} spans only {share:.0%} of the land, and every hedgerow beyond it counts as new. "
        f"Give the land that it covers with {parameter('aoi')}."
    )
    return [partial] if share < 0.5 else []


def compare_with_map(old: ExistingMap, new: Inventory, tolerance_m: float) -> tuple[pd.DataFrame, float]:
    """The stretches of both maps where both cover the land, each with its `status`; and the median shift."""
    land = shapely.buffer(old.land, ON_OUTLINE_M, quad_segs=2)
    tracts = shapely.STRtree(land)
    found, shifts_m = list[pd.DataFrame](), list[float]()
    for square in covering_blocks(Grid(new.crs, SQUARE_M), 1, land, Region()):
        pair = _Pair(old, new, square, tolerance_m)
        found += pair.stretches(land[tracts.query(square.box)])
        shifts_m += [abs(pair.shift)] * bool(pair.shift)
    rows = pd.concat(found, ignore_index=True)
    rows = rows.assign(change=rows.status.map(CHANGE_OF), length_m=shapely.length(rows.geometry.to_numpy()))
    return rows.assign(**{name: rows.apart == name for name in SET_APART}), float(np.median(shifts_m or [0]))


class _Pair:
    """Both maps' lines in and around one square kilometre."""

    def __init__(self, old: ExistingMap, new: Inventory, square: Grid, tolerance_m: float) -> None:
        self.square, self.tolerance_m = square, tolerance_m
        around = square.at(1).padded(4 * tolerance_m)
        near = np.sort(old.lines.query(around.box))
        self.old_lines, self.old_ids = old.lines.geometries[near], old.ids[near]
        self.new_rows = new.read("hedgerows", ["feature_id", *STANDING_FIELDS], around.bounds)
        self.new_lines = self.new_rows.geometry.to_numpy()
        self.theirs, self.ours = LineSamples(self.old_lines, _STEP_M), LineSamples(self.new_lines, _STEP_M)
        self.shift = survey_shift(self.theirs, self.ours, tolerance_m)
        self.woods = new.read("woody", ["class"], around.bounds, "class = 'woodland'").geometry.to_numpy()

    def stretches(self, land: np.ndarray) -> Iterator[pd.DataFrame]:
        forth = alongside(self.theirs, self.ours, self.tolerance_m, self.shift)
        back = alongside(self.ours, self.theirs, self.tolerance_m, -self.shift)
        partner = _mutual(self.theirs, self.ours, forth, back)
        # A hedgerow ends at a wood, so a line in one or on its edge cannot be confirmed, yet has not gone.
        wooded = covered(self.theirs, self.old_lines, shapely.buffer(self.woods, self.tolerance_m / 2, quad_segs=2))
        partner = settled(self.theirs, np.where(wooded & (partner < 0), _WOODED, partner), self.tolerance_m)
        shapes, first = self.theirs.stretches(partner - _WOODED, self._judged(self.theirs, self.old_lines, land))
        status = np.select([partner[first] >= 0, partner[first] == _WOODED], ["confirmed", "wooded"], "missing")
        yield self._rows(shapes, status, partner[first]).assign(old_id=self.old_ids[self.theirs.owner[first]])

        new = settled(self.ours, _mutual(self.ours, self.theirs, back, forth) < 0, self.tolerance_m)
        shapes, first = self.ours.stretches(new, new & self._judged(self.ours, self.new_lines, land))
        yield self._rows(shapes, "new", self.ours.owner[first])

    def _judged(self, samples: LineSamples, lines: np.ndarray, land: np.ndarray) -> np.ndarray:
        column, row = np.floor(self.square.to_pixels(samples.place.real, samples.place.imag))
        return (column == 0) & (row == 0) & covered(samples, lines, land)

    def _rows(self, shapes: np.ndarray, status: np.ndarray | str, hedgerow: np.ndarray) -> pd.DataFrame:
        rows = self.new_rows.reset_index(drop=True).reindex(hedgerow)
        ours = {"new_id": rows.feature_id.to_numpy(object), "apart": set_apart(rows)}
        return pd.DataFrame({"status": status, **ours, "geometry": shapes})


def _mutual(mine: LineSamples, theirs: LineSamples, forth: np.ndarray, back: np.ndarray) -> np.ndarray:
    """The other map's line at each sample, unless it lies nearer to another of this map's, as across a lane."""
    rival = np.append(back, _UNMATCHED)[forth]
    across_m = np.abs(((mine.place[rival] - mine.place) * mine.heading.conj()).imag)
    return np.where((rival >= 0) & (across_m > _SAME_LINE_M), _UNMATCHED, np.append(theirs.owner, _UNMATCHED)[forth])


def id_links(stretches: pd.DataFrame) -> pd.DataFrame:
    """The metres that each pair of their line and our hedgerow share, most first."""
    shared = stretches[stretches.status == "confirmed"].groupby(["old_id", "new_id"]).length_m.sum()
    return shared.sort_values(ascending=False, kind="stable").rename("shared").reset_index().assign(layer="hedgerows")


def with_old_ids(new: Inventory, links: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The inventory's hedgerows, each with the ids of the lines that it confirms."""
    carried = links.groupby("new_id").agg(
        old_id=("old_id", "first"), old_ids=("old_id", "; ".join), confirmed_m=("shared", "sum")
    )
    for rows in new.batches("hedgerows", ["feature_id", "kind"]):
        lengths_m = shapely.length(rows.geometry.to_numpy())
        yield rows.assign(new_id=rows.feature_id, length_m=lengths_m).join(carried, "feature_id")
