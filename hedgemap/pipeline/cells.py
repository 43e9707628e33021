"""The stage that draws each square kilometre of the CRS's grid. Cells are fixed; tiles lie within them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.geometry import seams, woodland
from hedgemap.geometry.canopy import ReadField, trace_tiled, woodland_zones
from hedgemap.geometry.outlines import smooth
from hedgemap.grid import Bounds, Grid
from hedgemap.inventory import pieces
from hedgemap.inventory.pieces import TALLIES, Frame, PolygonLayer
from hedgemap.inventory.polygons import DATES
from hedgemap.inventory.runs import Surroundings, find_runs
from hedgemap.land import GROUND_PIXEL_M, PIXEL_M, Land
from hedgemap.pipeline.evidence import Evidence, GivenMasks
from hedgemap.pipeline.tables import write_frame
from hedgemap.settings import Settings
from hedgemap.sources.areas import Region

CELL_M = 1000
_DATA_MARGIN_M = 24
_DEFAULT_TILE_PIXELS = 2100
BORDER_PIECE = np.dtype(
    [("piece", "i4"), ("layer", "i1"), ("bounds", "f4", 4)]
    + [(name, "f8") for name in ("area_m2", "perimeter_m")]
    + [(name, "f4") for name in ("core_pixels", "edge_pixels")]
)


def halo_m(settings: Settings) -> float:
    return woodland.halo_m(settings.shape) + 3 * settings.outlines.smoothing_m + 8


def cell_name(cell: Grid) -> str:
    """The kilometres east and north of its south-west corner."""
    return f"{cell.column}_{-cell.row - 1}"


@dataclass(frozen=True)
class DrawCell:
    cell: Grid
    evidence: Evidence
    data: Bounds
    """The bounds of the sources around the cell, beyond which nothing need be read."""
    wanted: bytes
    """The land to be mapped, in and around the cell, as WKB."""
    dates: dict[str, str | None]
    settings: Settings
    tile_m: float | None

    def run(self, folder: Path) -> None:
        whole_metres = self.cell.at(GROUND_PIXEL_M)
        window = whole_metres.padded(halo_m(self.settings)) & whole_metres.covering(self.data).padded(_DATA_MARGIN_M)
        land = self.evidence.read(window.at(PIXEL_M))
        wanted = shapely.from_wkb(self.wanted)
        shapely.prepare(wanted)
        frame = Frame(self.cell.box, Region(wanted).within(self.cell.box))
        canopy = smooth(land.woody, self.settings.outlines.smoothing_m, PIXEL_M) > self.settings.outlines.level
        woods = woodland.find_woodland(canopy, PIXEL_M, self.settings.shape)

        tables = self._outlines(land, canopy, woods, frame, pieces.data_edge(land, wanted))
        tables += pieces.cover_pieces(land, frame, self.settings.outlines)
        table = pd.concat(tables, ignore_index=True).reindex(columns=["layer", "code", "geometry", *TALLIES])
        table = table.assign(**{name: pd.Series(self.dates[name], table.index, "string") for name in DATES})
        write_frame(folder / "pieces.arrow", table)
        _write_borders(folder, table, self.cell)
        runs = find_runs(
            land, canopy, Surroundings(woodland.without_stubs(woods.whole, PIXEL_M), self.cell, wanted), self.settings
        )
        np.savez(folder / "runs.npz", **vars(runs))

    def _outlines(
        self, land: Land, canopy: np.ndarray, woods: woodland.Woodland, frame: Frame, edge: np.ndarray
    ) -> list[pd.DataFrame]:
        settings = self.settings.outlines
        zones = woodland_zones(woods.whole, canopy), land.grid
        read, lattice = _reader(land.woody, land.grid), land.grid
        if isinstance(self.evidence, GivenMasks) and self.evidence.lattice != Grid(lattice.crs, lattice.pixel_m):
            read, lattice = self.evidence.read_woody, self.evidence.lattice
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
        """The pixels to trace, which reach past the cell so that it can be cut exactly, and the tiles' size."""
        window = lattice.covering(self.cell.bounds) & lattice.covering(self.data).padded(3)
        return window.padded(2 * lattice.pixel_m), self.tile_m or _DEFAULT_TILE_PIXELS * lattice.pixel_m


def _reader(values: np.ndarray, grid: Grid) -> ReadField:
    return lambda window: values[window.within(grid)]


def _write_borders(folder: Path, table: pd.DataFrame, cell: Grid) -> None:
    """All that the client needs to stitch the cells together, which is none of their geometry."""
    shapes = table.geometry.to_numpy()
    contacts = seams.contacts(shapes, (table.layer * 256 + table.code).to_numpy(), cell.bounds)
    numbers, contacts["piece"] = np.unique(contacts["piece"], return_inverse=True)
    border = np.empty(len(numbers), BORDER_PIECE)
    border["piece"], border["bounds"] = numbers, shapely.bounds(shapes[numbers])
    border["area_m2"], border["perimeter_m"] = shapely.area(shapes[numbers]), shapely.length(shapes[numbers])
    for name in ("layer", "core_pixels", "edge_pixels"):
        border[name] = table[name].fillna(0).to_numpy()[numbers]
    np.savez(folder / "borders.npz", pieces=border, contacts=contacts)
