"""The stage that joins the cells' pieces into features. The client sees only edges; workers handle the geometry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hedgemap.geopackage.schema import LAYERS
from hedgemap.geopackage.writer import to_arrow
from hedgemap.grid import Grid
from hedgemap.inventory import polygons
from hedgemap.inventory.line_rows import CellLines
from hedgemap.inventory.pieces import PolygonLayer
from hedgemap.pipeline.cells import cell_name
from hedgemap.pipeline.line_stitching import cell_lines
from hedgemap.pipeline.polygon_stitching import BorderPiece, Member, cell_polygons, feature_id
from hedgemap.pipeline.tables import read_frame, write_table
from hedgemap.settings import Settings


@dataclass(frozen=True)
class FinishCell:
    """Writes the rows of the features that begin in one cell."""

    name: str
    folder: Path
    border: tuple[BorderPiece, ...]
    members: tuple[Member, ...]
    lines: CellLines
    settings: Settings
    own_classes: tuple[str, ...]

    def run(self, folder: Path) -> None:
        own = polygons.as_whole(read_frame(self.folder / "pieces.arrow"))
        own["feature_id"] = [feature_id(layer, self.name, piece) for piece, layer in enumerate(own.layer)]
        if self.border:
            border = pd.DataFrame(self.border).set_index("piece")
            own.loc[border.index, border.columns] = border
        rows = [own[own.part > 0]]
        if self.members:
            scattered = [
                read_frame(home / "pieces.arrow", there.piece).assign(feature_id=there.feature_id.to_numpy())
                for home, there in pd.DataFrame(self.members).groupby("folder", sort=False)
            ]
            rows.append(polygons.as_whole(polygons.unite(pd.concat(scattered, ignore_index=True))))
        layers = polygons.polygon_layers(pd.concat(rows, ignore_index=True), self.settings, self.own_classes)
        woody = polygons.classified(own[own.layer == PolygonLayer.woody], self.settings)
        layers |= self.lines.layers(woody, self.settings, self.own_classes)
        for name, layer in layers.items():
            write_table(folder / f"{name}.arrow", to_arrow(layer, LAYERS[name]))


def finishing_tasks(
    cells: Sequence[Grid], folders: Sequence[Path], settings: Settings, own_classes: tuple[str, ...]
) -> Iterator[FinishCell]:
    stitched = zip(cells, folders, cell_polygons(cells, folders), cell_lines(cells, folders), strict=True)
    for cell, folder, (border, members), lines in stitched:
        yield FinishCell(cell_name(cell), folder, border, members, lines, settings, own_classes)
