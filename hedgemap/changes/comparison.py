"""Compares two inventories within one square kilometre."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import shapely

from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.lines.places import Lookup
from hedgemap.geometry.partition import burn, inside, partition
from hedgemap.geopackage.queries import STANDING_FIELDS, set_apart
from hedgemap.geopackage.reader import Inventory
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M

TOLERANCE_M = 2.0
"""How far a thing may seem to move, beyond the shift of the whole square, and still be the same."""
_HALO_M = 40
_MOST_SHIFT_M = 4
_EDGE_M = 3
_LEAST_CHANGE_M = 4
_LEAST_CHANGE_M2 = 20
_LEAST_SHIFT_EVIDENCE_M = 30


@dataclass(frozen=True)
class _Survey:
    """One inventory around a square. Its rasters lie where the older survey would have them."""

    lines: pd.DataFrame
    samples: LineSamples
    standing: np.ndarray
    """Whether each sample is outside every gap."""
    body: LineSamples
    """Only the samples that are `standing`."""
    woody: pd.DataFrame

    @classmethod
    def read(cls, source: Inventory, grid: Grid) -> _Survey:
        lines = source.read("hedgerows", ["feature_id", "height_m", *STANDING_FIELDS], grid.bounds)
        lines = lines.assign(apart=set_apart(lines))
        samples = LineSamples(lines.geometry.to_numpy())
        standing = samples.nearest(LineSamples(source.read("gaps", bounds=grid.bounds).geometry.to_numpy()), 0.4) < 0
        body = samples.only(standing)
        return cls(lines, samples, standing, body, source.read("woody", ["feature_id", "class"], grid.bounds))

    def landmarks(self) -> LineSamples:
        """Hedgerows, and the edges of whatever is too broad for its two sides to be confused."""
        shapes = self.woody.geometry.to_numpy()
        broad = shapes[4 * shapely.area(shapes) / shapely.length(shapes) > 2 * _MOST_SHIFT_M]
        return LineSamples(np.append(self.lines.geometry.to_numpy(), shapely.boundary(broad)), 1)

    def owners(self, grid: Grid, shift: complex) -> np.ndarray:
        shapes = _moved(self.woody.geometry.to_numpy(), shift)
        return burn(shapes, np.arange(len(shapes)) + 1, grid, np.zeros(grid.shape, np.int32))


def compare(old: Inventory, new: Inventory, square: Grid) -> dict[str, pd.DataFrame]:
    """`stretches` of hedgerow, `areas` of change, `woody_links`, and `facts`."""
    grid = square.at(PIXEL_M).padded(_HALO_M)
    covered = [inside(source.read("coverage", bounds=grid.bounds).geometry.to_numpy(), grid) for source in (old, new)]
    own = np.zeros(grid.shape, bool)
    own[square.at(PIXEL_M).within(grid)] = True
    both = covered[0] & covered[1]
    # At the edge of a survey, a shift alone carries things in and out of it.
    judged = Lookup(own & (_distance_m(~both) > _EDGE_M), grid)
    before, after = _Survey.read(old, grid), _Survey.read(new, grid)
    shift = survey_shift(before.landmarks(), after.landmarks())
    was, now = before.owners(grid, 0), after.owners(grid, shift)
    from_old, from_new = Lookup(_distance_m(was > 0), grid), Lookup(_distance_m(now > 0), grid)

    lost, twin = _missing(before, after, from_new, judged, 0, shift)
    gained, _ = _missing(after, before, from_old, judged, shift, 0)
    compared = Lookup(own & both, grid)
    kept, first = before.samples.stretches(np.where(lost, 0, twin + 2), compared.at(before.samples.place))
    added, first_added = after.samples.stretches(gained, gained)
    stretches = [
        pd.DataFrame(
            {
                "change": np.where(lost[first], "lost", "unchanged"),
                **_describe(before, "old", before.samples.owner[first]),
                **_describe(after, "new", np.where(lost[first], -1, twin[first])),
                "geometry": kept,
            }
        ),
        pd.DataFrame(
            {"change": "gained", **_describe(after, "new", after.samples.owner[first_added]), "geometry": added}
        ),
    ]
    areas = [
        _missing_areas(survey.woody, owners, other.values, judged).assign(change=change)
        for survey, owners, other, change in ((before, was, from_new, "lost"), (after, now, from_old, "gained"))
    ]
    shared = own & (was > 0) & (now > 0)
    pairs = pd.DataFrame({"old": was[shared] - 1, "new": now[shared] - 1}).value_counts().reset_index()
    links = {
        "old_id": before.woody.feature_id.to_numpy()[pairs.old],
        "new_id": after.woody.feature_id.to_numpy()[pairs.new],
    }
    facts = {"shift_m": abs(shift), "geometry": square.box}
    return {
        "stretches": pd.concat(stretches, ignore_index=True),
        "areas": pd.concat(areas, ignore_index=True),
        "woody_links": pd.DataFrame(links | {"shared": pairs["count"] * PIXEL_M**2, "geometry": None}),
        "facts": pd.DataFrame([facts]),
    }


def _describe(survey: _Survey, age: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    lines = survey.lines.reset_index(drop=True).reindex(rows)
    return {
        f"{age}_id": lines.feature_id.to_numpy(object),
        f"{age}_apart": lines.apart.to_numpy(object),
        f"{age}_kind": lines.kind.to_numpy(object),
        f"{age}_height_m": lines.height_m.to_numpy(float),
        f"{age}_length_m": shapely.length(lines.geometry.where(lines.geometry.notna(), None).to_numpy(object)),
    }


def survey_shift(old: LineSamples, new: LineSamples, most_m: float = _MOST_SHIFT_M) -> complex:
    """What moves the new lines on to the old. A line shows only the part of a shift that is across it."""
    shift = 0j
    for reach_m in (most_m, most_m / 2, most_m / 4):
        twin = old.nearest(new, reach_m, shift, parallel=True)
        found = twin >= 0
        if old.length_m[found].sum() < _LEAST_SHIFT_EVIDENCE_M:
            break
        across = old.heading[found] * 1j
        apart_m = ((old.place[found] - new.place[twin[found]] - shift) * across.conj()).real
        step = np.linalg.lstsq(np.column_stack([across.real, across.imag]), apart_m, rcond=0.15)[0]
        shift += complex(*step)
    return shift if abs(shift) < most_m else 0j


def _missing(
    mine: _Survey, other: _Survey, from_canopy: Lookup, judged: Lookup, my_shift: complex, their_shift: complex
) -> tuple[np.ndarray, np.ndarray]:
    """The samples for which the other survey has neither hedgerow nor canopy; and the other's line at each, or -1."""
    samples = mine.samples
    places = samples.place + my_shift
    shift = their_shift - my_shift
    canopy_m = from_canopy.at(places)
    reach_m = TOLERANCE_M + 0.5
    far = (canopy_m > TOLERANCE_M - 0.5) & (samples.nearest(other.body, reach_m, shift) < 0)
    # The tolerance eats into each end of a change, which is given back as far as the land is bare.
    bare = (canopy_m > 0) & (samples.nearest(other.body, 0.5, shift) < 0) & mine.standing
    missing = far & mine.standing
    for _ in range(round(2 * reach_m / 0.5)):
        missing |= bare & _beside(samples, missing).any(axis=0)
    # A gap goes with its hedgerow only if the hedgerow has gone on both sides.
    gap = samples.runs(mine.standing)
    missing |= ~mine.standing & (np.bincount(gap, _beside(samples, missing).sum(axis=0))[gap] == 2) & ~missing
    missing &= judged.at(places)
    missing &= samples.run_length_m(missing) >= _LEAST_CHANGE_M

    twin = samples.nearest(other.samples, 2 * reach_m, shift, parallel=True)
    lines = pd.Series(np.append(other.samples.owner, -1)[twin], dtype=float)
    # A few samples at a junction that lean to a neighbouring line are no link.
    lines = lines.mask(samples.run_length_m(lines.to_numpy()) < _LEAST_CHANGE_M)
    return missing, lines.groupby(samples.part).ffill().groupby(samples.part).bfill().fillna(-1).to_numpy(int)


def _beside(samples: LineSamples, marks: np.ndarray) -> np.ndarray:
    """Whether the sample before, and the sample after, on the same line is marked."""
    found, same = np.zeros((2, len(samples)), bool), np.diff(samples.part) == 0
    found[0, 1:], found[1, :-1] = marks[:-1] & same, marks[1:] & same
    return found


def _missing_areas(woody: pd.DataFrame, owners: np.ndarray, from_other_m: np.ndarray, judged: Lookup) -> pd.DataFrame:
    names = np.array(["woodland", "woody_patch"])
    classes = np.append(0, (woody["class"].to_numpy(object)[:, None] == names) @ [1, 2]).astype(np.uint8)[owners]
    core = (classes > 0) & (from_other_m > TOLERANCE_M)
    missing = (_distance_m(core) <= TOLERANCE_M) & (from_other_m > 0) & judged.values
    shapes, codes = partition(classes * missing, judged.grid)
    kept = (codes > 0) & (shapely.area(shapes) >= _LEAST_CHANGE_M2)
    return pd.DataFrame(
        {"class": names[codes[kept] - 1], "area_m2": shapely.area(shapes[kept]), "geometry": shapes[kept]}
    )


def _distance_m(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) * np.float32(PIXEL_M)


def _moved(shapes: np.ndarray, shift: complex) -> np.ndarray:
    return shapely.transform(shapes, lambda xy: xy + np.array([shift.real, shift.imag]))
