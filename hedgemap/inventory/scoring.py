"""Scores mapped lines against reference lines."""

from dataclasses import dataclass

import geopandas
import numpy as np
import shapely

from hedgemap.sources.files import PathLike


@dataclass(frozen=True)
class LineScore:
    precision: float
    """The share of the mapped length that lies near the reference."""
    recall: float
    mapped_m: float
    reference_m: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / ((self.precision + self.recall) or 1)


def score_lines(
    inventory: PathLike, reference: PathLike, layers: tuple[str, ...] = ("hedgerows",), tolerance_m: float = 4
) -> LineScore:
    """Compare an inventory with a file of lines.

    If the file has a `role` field, `area` polygons say where its lines are complete, and `ignore` polygons
    what is left out.
    """
    frames = [geopandas.read_file(inventory, layer=layer) for layer in layers]
    truth = geopandas.read_file(reference).to_crs(frames[0].crs)
    role = truth.get("role", "line") + np.full(len(truth), "", object)
    mapped = shapely.union_all(np.concatenate([frame.geometry.to_numpy() for frame in frames]))
    lines, area, ignored = (truth[role == name].union_all() for name in ("line", "area", "ignore"))
    mapped, lines = ((side if area.is_empty else side & area) - ignored for side in (mapped, lines))
    return LineScore(
        _share_near(mapped, lines, tolerance_m), _share_near(lines, mapped, tolerance_m), mapped.length, lines.length
    )


def nearest_rows(truth: geopandas.GeoDataFrame, mapped: geopandas.GeoDataFrame) -> geopandas.GeoDataFrame:
    """For each true point, or the middle of each true line, the nearest mapped row."""
    are_lines = (truth.geom_type == "LineString").all()
    middles = truth.interpolate(0.5, normalized=True) if are_lines else truth.geometry
    return mapped.iloc[mapped.sindex.nearest(middles, return_all=False)[1]].set_index(truth.index)


def _share_near(lines: shapely.Geometry, others: shapely.Geometry, tolerance_m: float) -> float:
    return float(lines.intersection(others.buffer(tolerance_m)).length / lines.length) if lines.length else 0.0
