"""Scores an inventory against a reference."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from hedgemap.adapting.labels.label_set import LabelSet
from hedgemap.adapting.labels.names import AREA, GARDEN, IGNORE, LINE_AREA, LINES, LOW, ONLY_OF_LINES
from hedgemap.adapting.scoring.agreement import Agreement
from hedgemap.adapting.scoring.error_picture import ErrorPicture, Outcome
from hedgemap.adapting.scoring.line_scores import LineReference, compare_lines
from hedgemap.classes import ABOVE_GROUND, CERTAIN, UNKNOWN
from hedgemap.geometry.lines.dots import LineSamples
from hedgemap.geometry.partition import burn, inside
from hedgemap.geopackage import picture
from hedgemap.geopackage.queries import set_apart
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import AMONG_BUILDINGS
from hedgemap.grid import Grid
from hedgemap.land import PIXEL_M

_BLOCK_PIXELS, _PICTURE_PIXELS = 2000, 1200
_BANDS = np.array([0, 0.6, 0.7, 0.8, 0.9, 0.95, 1])
_POLYGON_LAYERS = {"woody": "woody", "building": "buildings"}
_SAME_BOUNDARY_M = 2
_TOLERANCE_M, _IMAGERY_TOLERANCE_M = 4, 5
"""In a picture, a crown leans away from its trunk."""


@dataclass(frozen=True)
class Evaluation:
    classes: pd.DataFrame
    """By class: `precision`, `recall`, `f1` and `iou`, and the areas that they come from."""
    lines: pd.DataFrame
    """By kind of line: the same but `iou`, lengths, `length_error` and `length_error_by_area` as shares,
    `fragmentation`, and `wrong_in_least_sure_tenth`."""
    confidence: pd.DataFrame
    """By layer and band of confidence: the `size` judged, in m² or m, and the share of it that is `right`."""


def score(source: Inventory, reference: LabelSet, tolerance_m: float | None, output: Path | None) -> Evaluation:
    reference.check_within(source.surveyed, f"the land in {source.path.name}")
    scoring = _Scoring(source, reference)
    if tolerance_m is None:
        from_imagery = set(source.read("coverage", ["sources"]).sources) == {"imagery"}
        tolerance_m = _IMAGERY_TOLERANCE_M if from_imagery else _TOLERANCE_M
    of_areas = set(reference.shapes.name.drop(reference.lines.index)) - {AREA, IGNORE, *ONLY_OF_LINES}
    only_lines = not (reference.rasters or of_areas)
    for block in [] if only_lines else reference.blocks(Grid(source.crs, PIXEL_M), _BLOCK_PIXELS, source.surveyed):
        scoring.add_areas(block & block.covering(scoring.errors.frame.bounds))
    lines = {
        name: scoring.add_lines(name, tolerance_m)
        for name, layers in LINES.items()
        if name in set(reference.lines.name) and source.layers & set(layers)
    }
    if output:
        scoring.errors.save(source, output)
    return Evaluation(scoring.agreement.table(), pd.DataFrame.from_dict(lines, "index"), scoring.by_confidence())


class _Scoring:
    def __init__(self, source: Inventory, reference: LabelSet) -> None:
        self.source = source
        self.reference = reference
        self.agreement = Agreement(PIXEL_M)
        extents = (shapely.box(*shapely.total_bounds(shapes)) for shapes in (source.surveyed, reference.footprints))
        self.errors = ErrorPicture(picture.frame(shapely.intersection(*extents), source.crs, _PICTURE_PIXELS))
        self.judged = [pd.DataFrame(columns=["layer", "confidence", "size", "right"])]

    def add_areas(self, grid: Grid) -> None:
        if grid.is_empty:
            return
        above, ground = self.reference.read(grid)
        unsurveyed = ~inside(self.source.read("coverage", bounds=grid.bounds).geometry.to_numpy(), grid)
        above[unsurveyed] = ground[unsurveyed] = UNKNOWN
        names = list(dict.fromkeys([*self.reference.ground_names, *self.source.schema["ground"].colours]))
        names.remove("unknown")
        rows = self.source.read("ground", ["class"], grid.bounds)
        codes = rows["class"].map({name: code for code, name in enumerate(names)}).fillna(UNKNOWN).to_numpy(int)
        mapped = burn(rows.geometry.to_numpy(), codes, grid, np.full(grid.shape, UNKNOWN, np.uint8))
        errors = ((mapped != ground) & (mapped != UNKNOWN) & (ground != UNKNOWN)) * np.uint8(Outcome.wrong_ground)
        for name, layer in _POLYGON_LAYERS.items():
            labels = above[..., ABOVE_GROUND.index(name)]
            if layer in self.source.layers and (labels == CERTAIN).any() | (labels == 0).any():
                found = self._add_features(layer, labels, grid)
                self.agreement.add_above_ground(name, found, above)
                errors[found & (labels == CERTAIN)], errors[found & (labels == 0)] = Outcome.right, Outcome.false
                errors[~found & (labels == CERTAIN)] = Outcome.missed
        self.agreement.add_ground(names, mapped, ground)
        self.errors.add_areas(errors, grid)

    def _add_features(self, layer: str, labels: np.ndarray, grid: Grid) -> np.ndarray:
        rows = self.source.read(layer, ["confidence"], grid.bounds)
        owner = burn(rows.geometry.to_numpy(), np.arange(len(rows)) + 1, grid, np.zeros(grid.shape, np.int32))
        size, right = (
            np.bincount(owner[m], minlength=len(rows) + 1)[1:] for m in (labels != UNKNOWN, labels == CERTAIN)
        )
        self._judge(layer, rows, size * PIXEL_M**2, right * PIXEL_M**2)
        return owner > 0

    def add_lines(self, name: str, tolerance_m: float) -> dict[str, float]:
        labels = self.reference
        true = labels.lines.geometry[labels.lines.name == name].to_numpy()
        limits = (labels.named(*names) for names in ((AREA, LINE_AREA), (IGNORE,), (LOW,), (GARDEN,)))
        reference = LineReference(true, self.source.surveyed, *limits)
        bounds = tuple(shapely.total_bounds(reference.areas)) if len(reference.areas) else None
        rows, *others = (self._field_lines(layer, bounds) for layer in LINES[name])
        for walls in others:
            # A wall beneath a hedgerow is the same boundary.
            samples = LineSamples(walls.geometry.to_numpy())
            apart = samples.nearest(LineSamples(rows.geometry.to_numpy()), _SAME_BOUNDARY_M) < 0
            stretches, first = samples.stretches(apart, apart)
            rows = pd.concat([rows, walls.iloc[samples.owner[first]].assign(geometry=stretches)])
        scores, mapped, found = compare_lines(rows.geometry.to_numpy(), reference, tolerance_m)
        size, right = (
            np.bincount(mapped.samples.owner, mapped.samples.length_m * marks, len(rows))
            for marks in (mapped.judged, mapped.judged & mapped.near)
        )
        self._judge(" + ".join(LINES[name]), rows, size, right)
        self.errors.add_lines(mapped, found)
        return scores | {"wrong_in_least_sure_tenth": _wrong_in_least_sure_tenth(rows.confidence, size, right)}

    def _field_lines(self, layer: str, bounds: tuple[float, ...] | None) -> pd.DataFrame:
        rows = self.source.read(layer, ["confidence", *[AMONG_BUILDINGS] * (layer == "hedgerows")], bounds)
        return rows[set_apart(rows) != AMONG_BUILDINGS]

    def _judge(self, layer: str, rows: pd.DataFrame, size: np.ndarray, right: np.ndarray) -> None:
        self.judged.append(rows[["confidence"]].assign(layer=layer, size=size, right=right))

    def by_confidence(self) -> pd.DataFrame:
        judged = pd.concat(self.judged).astype({"confidence": float, "size": float, "right": float})
        names = [f"{low:g}–{high:g}" for low, high in pairwise(_BANDS)]
        band = pd.cut(judged.confidence, _BANDS, labels=names).rename("band")
        table = judged.groupby(["layer", band], observed=True)[["size", "right"]].sum().query("size > 0")
        return table.assign(right=table.right / table["size"])


def _wrong_in_least_sure_tenth(confidence: pd.Series, size: np.ndarray, right: np.ndarray) -> float:
    """The share of the wrong length that a reviewer finds by checking the least confident tenth of the length."""
    wrong = size - right
    if confidence.isna().all() or not wrong.any():
        return np.nan
    order = np.argsort(confidence.to_numpy(float))
    checked, found = (np.append(0, np.cumsum(values[order])) / values.sum() for values in (size, wrong))
    return float(np.interp(0.1, checked, found))
