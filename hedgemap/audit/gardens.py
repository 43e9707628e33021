"""Finds the hedgerows whose `among_buildings` a reviewer has changed."""

import cv2
import numpy as np
import pandas as pd

from hedgemap.audit.corrected_land import neighbourhoods
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.lines.places import Lookup
from hedgemap.geometry.partition import inside
from hedgemap.geopackage.originals import changed_rows, garden_changes
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import AMONG_BUILDINGS
from hedgemap.geopackage.seal import edited_tables
from hedgemap.grid import Grid

# Release 0.1.0 marked a hedgerow if half of it had 150 m² of roof in the 17 × 17 pixels of 4 m around it.
_ROOF_M2 = 150
_COARSE_M = 4
_REACH_PIXELS = 17
_DOUBT = 0.1
"""Its roofs were generalised afterwards, so what lay this near to either threshold could have gone both ways."""


def changed_garden_rows(source: Inventory) -> set[int]:
    """The numbers of the rows of `hedgerows` whose `among_buildings` is not as it was written."""
    if (known := garden_changes(source.path)) is not None:
        return known
    if not edited_tables(source.path, ["hedgerows"]):
        return set()
    # Release 0.1.0 kept no copy of the field, so a change shows only as a value that it cannot have given.
    changed = set()
    for rows in source.batches("hedgerows", [AMONG_BUILDINGS]):
        marked = rows[AMONG_BUILDINGS].eq(True).to_numpy(bool)
        must_be, may_be = _as_first_mapped(source, rows.geometry.to_numpy())
        changed |= set(rows.index[np.where(marked, ~may_be, must_be)].tolist())
    return changed


def _as_first_mapped(source: Inventory, lines: np.ndarray) -> np.ndarray:
    """Whether 0.1.0 must have marked each line, and whether it may have, in two rows."""
    marked = np.zeros((2, len(lines)), bool)
    if "buildings" not in source.layers:
        return marked
    edited = changed_rows(source.path, source.schema["buildings"])
    corrected = source.read("reviews", ["layer"], where="layer = 'buildings'").geometry
    former = np.array([*corrected, *(was.shape for was in edited if was.shape)], object)
    for group, grid in neighbourhoods(lines, source.crs):
        roofs = source.read("buildings", ["review"], grid.bounds)
        as_mapped = roofs.review.isna() & ~roofs.index.isin([was.row for was in edited])
        samples = LineSamples(lines[group])
        marked[0, group] = _is_built_up(samples, roofs.geometry[as_mapped].to_numpy(), grid, 1 + _DOUBT)
        marked[1, group] = _is_built_up(samples, np.append(roofs.geometry.to_numpy(), former), grid, 1 - _DOUBT)
    return marked


def _is_built_up(samples: LineSamples, roofs: np.ndarray, grid: Grid, strictness: float) -> np.ndarray:
    coarse = grid.at(_COARSE_M)
    mask = inside(roofs, coarse.at(grid.pixel_m)).astype(np.float32)
    roof_m2 = cv2.resize(mask, coarse.shape[::-1], interpolation=cv2.INTER_AREA) * _COARSE_M**2
    nearby_m2 = cv2.boxFilter(roof_m2, -1, (_REACH_PIXELS, _REACH_PIXELS), normalize=False)
    built_up = Lookup(nearby_m2 > _ROOF_M2 * strictness, coarse).at(samples.place)
    return pd.Series(built_up).groupby(samples.owner).mean().to_numpy() >= 0.5 * strictness
