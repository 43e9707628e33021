"""The stage that draws each square kilometre of the CRS's grid. The squares are fixed; tiles lie within them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import shapely

from hedgemap.engine.store import Result
from hedgemap.geometry import seams, woodland
from hedgemap.geometry.canopy import ReadField, trace_tiled, woodland_zones
from hedgemap.geometry.outlines import smooth
from hedgemap.grid import Bounds, Grid
from hedgemap.land import GROUND_PIXEL_M, PIXEL_M, Land
from hedgemap.mapping.faint_hedges import with_faint_hedges
from hedgemap.mapping.line_finding import FoundLines
from hedgemap.mapping.probabilities import GivenMasks, Probabilities
from hedgemap.mapping.trusted_maps import LocalMaps
from hedgemap.measure import pieces
from hedgemap.measure.pieces import TALLIES, Frame, PolygonLayer
from hedgemap.measure.polygons import DATES
from hedgemap.measure.runs import Surroundings, find_runs, obstacles
from hedgemap.model.inference import release_memory
from hedgemap.settings import Settings
from hedgemap.sources.areas import Region

_DATA_MARGIN_M = 24
_DEFAULT_TILE_PIXELS = 2100
BORDER_PIECE = np.dtype(
    [("piece", "i4"), ("layer", "i1"), ("bounds", "f4", 4)]
    + [(name, "f8") for name in ("area_m2", "perimeter_m")]
    + [(name, "f4") for name in ("core_pixels", "edge_pixels")]
)


def halo_m(settings: Settings) -> float:
    return woodland.halo_m(settings.shape) + 3 * settings.outlines.smoothing_m + 8


@dataclass(frozen=True)
class DrawSquare:
    square: Grid
    probabilities: Probabilities
    lines: FoundLines
    trusted: LocalMaps
    data: Bounds
    """The bounds of the sources around the square, beyond which nothing need be read."""
    wanted: bytes
    """The land to be mapped, in and around the square, as WKB."""
    with_outline: bytes
    """The same, widened to hold the hedgerows on its outline."""
    dates: dict[str, str | None]
    settings: Settings
    tile_m: float | None = field(repr=False)
    """It never changes the result, so work done with another is kept."""

    def run(self, result: Result) -> None:
        release_memory()
        whole_metres = self.square.at(GROUND_PIXEL_M)
        window = whole_metres.padded(halo_m(self.settings)) & whole_metres.covering(self.data).padded(_DATA_MARGIN_M)
        seen = self.probabilities.read(window.at(PIXEL_M), self.settings.outlines.level)
        seen = replace(seen, lines=self.lines.read(window))
        land = self.trusted.settle(seen, self.settings.outlines.level)
        wanted, with_outline = shapely.from_wkb([self.wanted, self.with_outline])
        shapely.prepare([wanted, with_outline])
        frame = Frame(self.square.box, Region(wanted).within(self.square.box))
        canopy = smooth(land.woody, self.settings.outlines.smoothing_m, PIXEL_M) > self.settings.outlines.level
        woods = woodland.find_woodland(canopy, PIXEL_M, self.settings.shape)

        edge = pieces.data_edge(land, wanted)
        # A farm is one square, and would otherwise be left to one core.
        with ThreadPoolExecutor(1) as beside:
            written = beside.submit(self._write_pieces, result, land, canopy, woods, frame, edge)
            # A trusted map may lie a little off, and must not cut the hedge beside a road.
            barred = obstacles(seen, self.settings.outlines.level)
            woods_body = woodland.without_stubs(woods.whole, PIXEL_M)
            around = Surroundings(woods_body, barred, self.square, wanted, with_outline)
            result.write_arrays("runs", **vars(find_runs(with_faint_hedges(land), canopy, around, self.settings)))
            written.result()

    def _write_pieces(
        self, result: Result, land: Land, canopy: np.ndarray, woods: woodland.Woodland, frame: Frame, edge: np.ndarray
    ) -> None:
        tables = self._outlines(land, canopy, woods, frame, edge)
        tables += pieces.cover_pieces(land, frame, self.settings.outlines)
        table = pd.concat(tables, ignore_index=True).reindex(columns=["layer", "code", "geometry", *TALLIES])
        table = table.assign(**{name: pd.Series(self.dates[name], table.index, "string") for name in DATES})
        result.write_frame("pieces", table)
        _write_borders(result, table, self.square)

    def _outlines(
        self, land: Land, canopy: np.ndarray, woods: woodland.Woodland, frame: Frame, edge: np.ndarray
    ) -> list[pd.DataFrame]:
        settings = self.settings.outlines
        zones = woodland_zones(woods.whole, canopy), land.grid
        read, lattice = _reader(land.woody, land.grid), land.grid
        if isinstance(self.probabilities, GivenMasks) and self.probabilities.lattice != Grid(
            lattice.crs, lattice.pixel_m
        ):
            read, lattice = self.probabilities.read_woody, self.probabilities.lattice
        shapes = trace_tiled(read, *self._tiling(lattice), settings, zones)
        woody = pieces.outline_pieces(list(shapes), PolygonLayer.woody, frame, settings)
        woody = pieces.tallied(woody, land, land.woody, woods.core, edge)
        tables = [woody.assign(probability=np.nan) if "woody" in land.plain_masks else woody]
        if land.building is not None:
            roofs, _ = trace_tiled(_reader(land.building, land.grid), *self._tiling(land.grid), settings)
            buildings = pieces.outline_pieces([roofs], PolygonLayer.buildings, frame, settings)
            tables.append(pieces.tallied(buildings, land, land.building, woods.core, edge))
        return tables

    def _tiling(self, lattice: Grid) -> tuple[Grid, float]:
        """The pixels to trace, which reach past the square so that it can be cut exactly, and the tiles' size."""
        window = lattice.covering(self.square.bounds) & lattice.covering(self.data).padded(3)
        return window.padded(2 * lattice.pixel_m), self.tile_m or _DEFAULT_TILE_PIXELS * lattice.pixel_m


def _reader(values: np.ndarray, grid: Grid) -> ReadField:
    return lambda window: values[window.within(grid)]


def _write_borders(result: Result, table: pd.DataFrame, square: Grid) -> None:
    """All that the client needs to stitch the squares together, which is none of their geometry."""
    shapes = table.geometry.to_numpy()
    contacts = seams.contacts(shapes, (table.layer * 256 + table.code).to_numpy(), square.bounds)
    numbers, contacts["piece"] = np.unique(contacts["piece"], return_inverse=True)
    border = np.empty(len(numbers), BORDER_PIECE)
    border["piece"], border["bounds"] = numbers, shapely.bounds(shapes[numbers])
    border["area_m2"], border["perimeter_m"] = shapely.area(shapes[numbers]), shapely.length(shapes[numbers])
    for name in ("layer", "core_pixels", "edge_pixels"):
        border[name] = table[name].fillna(0).to_numpy()[numbers]
    result.write_arrays("borders", pieces=border, contacts=contacts)
