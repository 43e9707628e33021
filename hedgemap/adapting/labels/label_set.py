"""All of a run's labels, which can be read on any grid. Whatever they do not speak of is unknown."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.warp import reproject

from hedgemap.adapting.labels.line_shapes import LineShapes
from hedgemap.adapting.labels.names import (
    AREA,
    GAP,
    GARDEN,
    IGNORE,
    LINE_AREA,
    LOW,
    NO_HEDGEROW,
    SHADOW,
    UNSURE_WOODY,
    Vocabulary,
)
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN, ground_codes, tidy
from hedgemap.errors import InputError, parameter
from hedgemap.geometry.partition import inside
from hedgemap.grid import Grid
from hedgemap.sources.crs import footprints
from hedgemap.sources.raster import Raster, opened

log = logging.getLogger(__name__)
_WIDTHS_M = {"wall": 1.2, "no_wall": 3.0, NO_HEDGEROW: 8.0}
_OTHER_WIDTH_M, _LINE_REACH_M = 2.5, 5


@dataclass(frozen=True)
class ClassRaster:
    raster: Raster
    names: dict[str, list[str]]
    """The class names that each code stands for."""

    def masks(self, grid: Grid) -> list[tuple[str, np.ndarray]]:
        codes = np.full(grid.shape, np.nan)
        with opened(self.raster.file) as dataset:
            target = {"dst_transform": grid.transform, "dst_crs": grid.crs, "dst_nodata": np.nan}
            reproject(rasterio.band(dataset, 1), codes, src_crs=self.raster.crs, **target)
        present = np.unique(codes[~np.isnan(codes)])
        if unknown := [tidy(code) for code in present if tidy(code) not in self.names]:
            raise InputError(
                f"{self.raster.file.name} has the unknown class {', '.join(unknown[:8])}. "
                f"Add each to the {parameter('classes')} file, under ignore if it means nothing."
            )
        return [(name, codes == code) for code in present for name in self.names[tidy(code)]]


class LabelSet:
    def __init__(
        self,
        tables: Sequence[pd.DataFrame],
        rasters: Sequence[ClassRaster],
        crs: str,
        line_width_m: float | None,
        vocabulary: Vocabulary,
    ) -> None:
        columns = ["name", "kind", "file", "width_m", "from_above", "proposed", "geometry"]
        self.shapes = pd.concat([pd.DataFrame(columns=columns), *tables], ignore_index=True)
        self.rasters, self.crs = rasters, crs
        dimensions = shapely.get_dimensions(self.shapes.geometry.to_numpy())
        self.lines = self.shapes[dimensions == 1]
        self.proposed = shapely.union_all(self.shapes.geometry[self.shapes.proposed.notna()].to_numpy())
        """The points that `learn` asked about."""
        coded = {name.replace("hedgerow", "woody") for one in rasters for names in one.names.values() for name in names}
        self.own_classes = vocabulary.own_among(coded | set(self.shapes.name))
        self.ground_names = tuple(ground_codes(self.own_classes))
        # Hedgerow lines say nothing of woods and lone trees, so they alone never make canopy absent.
        self._labelled_in_full = (coded | set(self.shapes.name)) & set(ABOVE_GROUND)
        self._areas = _areas(self.shapes, dimensions, line_width_m)
        self.footprints = np.append(self._areas, footprints((one.raster for one in rasters), crs))
        self._files = np.append(self.shapes.file.to_numpy(object), [one.raster.file.name for one in rasters])
        self.first_file = self._files[0]
        self._index = shapely.STRtree(self.footprints)

    def check_within(self, land: np.ndarray, what: str) -> None:
        """Refuse a file that has nothing on the land."""
        files, touching = self._files, self._index.query(land, "intersects")[1]
        met = set(files[touching])
        # Of a country's raster tiles, a few are enough.
        needed = set(self.shapes.file) if met - set(self.shapes.file) else set(files)
        if strays := sorted(needed - met):
            apart_km = shapely.distance(self.footprints[files == strays[0]], land[0]).min() / 1000
            raise InputError(
                f"{strays[0]} lies outside {what}, {apart_km:,.1f} km away. Check its position and its CRS."
            )
        if outside := len(self.shapes) - len(set(touching[touching < len(self.shapes)])):
            log.warning(
                "%d of the %d labelled shapes lie outside %s, and are not used.", outside, len(self.shapes), what
            )

    def blocks(self, lattice: Grid, side: int, land: np.ndarray) -> list[Grid]:
        """The lattice's squares that meet both a label and the land."""
        labels, tracts = self._index.query(land, "intersects")[::-1]
        shared = shapely.intersection(shapely.envelope(self.footprints[labels]), shapely.envelope(land[tracts]))
        found = {block for box in shared for block in lattice.covering(box.bounds).blocks(side)}
        ordered = sorted(found, key=lambda block: (block.row, block.column))
        return [block for block in ordered if self._index.query(block.box, "intersects").size]

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Rows × columns × `ABOVE_GROUND` of 0, `CERTAIN` or `UNKNOWN`; and indices of `ground_names`, or `UNKNOWN`."""
        masks, in_view = self._masks(grid)
        masks["woody"] |= masks["hedgerow"]
        ground = np.full(grid.shape, UNKNOWN, np.uint8)
        for code, name in enumerate(self.ground_names):
            ground[masks[name]] = code
        above = np.full((*grid.shape, len(ABOVE_GROUND)), UNKNOWN, np.uint8)
        for name, labels in zip(ABOVE_GROUND, np.moveaxis(above, 2, 0), strict=True):
            if name in self._labelled_in_full:
                labels[masks[AREA] | (in_view & ~masks["woody"] if name == "wall" else in_view)] = 0
            labels[masks[f"no_{name}"]] = 0
            labels[masks[name]] = CERTAIN
        above[masks["woody"] & ~masks["building"], 2] = 0 if "building" in self._labelled_in_full else UNKNOWN
        above[masks[UNSURE_WOODY], 0] = above[masks[IGNORE]] = ground[masks[IGNORE]] = UNKNOWN
        return above, ground

    def named(self, *names: str) -> np.ndarray:
        """The shapes that have any of some names."""
        return self.shapes.geometry[self.shapes.name.isin(names)].to_numpy()

    def read_lines(self, grid: Grid) -> np.ndarray:
        """What the line network is taught, as `LineShapes.labels` gives it."""
        near = np.sort(self._index.query(grid.padded(_LINE_REACH_M).box))
        rows = self.shapes.iloc[near[near < len(self._areas)]]
        is_line = rows.index.isin(self.lines.index)
        drawn = set(self.lines.name)

        def lines(*names: str, kinds: tuple[str, ...] = ()) -> np.ndarray:
            chosen = is_line & rows.name.isin(names) & (rows.kind.isin(kinds) if kinds else True)
            return rows.geometry[chosen].to_numpy()

        def areas(*names: str, complete: bool = False) -> np.ndarray:
            return self._areas[rows.index[rows.name.isin([*names, *(AREA, LINE_AREA) * complete])]]

        return LineShapes(
            hedgerows=lines("hedgerow", GAP),
            hedges=lines("hedgerow", kinds=("hedge", "hedge_with_trees")),
            tree_lines=lines("hedgerow", kinds=("tree_line",)),
            low=lines(LOW),
            walls=lines("wall"),
            no_hedgerows=areas(NO_HEDGEROW, complete="hedgerow" in drawn),
            no_walls=areas("no_wall", complete="wall" in drawn),
            gardens=areas(GARDEN),
            no_gardens=areas(complete=bool((self.shapes.name.drop(self.lines.index) == GARDEN).any())),
            ignored=areas(IGNORE, "boundary"),
        ).labels(grid)

    def _masks(self, grid: Grid) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The mask of each name, and a mask of where some label says what is seen from above."""
        masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(grid.shape, bool))
        in_view = np.zeros(grid.shape, bool)
        near = np.sort(self._index.query(grid.box))
        alike = self.shapes.iloc[near[near < len(self._areas)]].groupby(["name", "from_above"])
        found = [(name, from_above, inside(self._areas[rows.index], grid)) for (name, from_above), rows in alike]
        for number in near[near >= len(self._areas)] - len(self._areas):
            found += [(name, True, mask) for name, mask in self.rasters[number].masks(grid)]
        for name, from_above, mask in found:
            masks[name] |= mask
            if from_above and name in (*self.ground_names, "woody", "building", UNSURE_WOODY, SHADOW):
                in_view |= mask
        return masks, in_view


def _areas(shapes: pd.DataFrame, dimensions: np.ndarray, line_width_m: float | None) -> np.ndarray:
    """A line is as wide as it says, and a point is the square metre that it falls in."""
    areas, lines = shapes.geometry.to_numpy().copy(), shapes[dimensions == 1]
    usual_m = line_width_m or lines.name.map(_WIDTHS_M).astype(float).fillna(_OTHER_WIDTH_M)
    widths_m = lines.width_m.astype(float).where(lambda width: width > 0, usual_m).clip(lower=1)
    areas[dimensions == 1] = shapely.buffer(areas[dimensions == 1], widths_m.to_numpy(float) / 2, cap_style="flat")
    centred = shapely.transform(areas[dimensions == 0], lambda xy: np.floor(xy) + 0.5)
    areas[dimensions == 0] = shapely.buffer(centred, 0.5, cap_style="square")
    return areas
