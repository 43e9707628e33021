"""Counts and sums by class, gathered while an inventory is written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from hedgemap.geopackage.schema import AMONG_BUILDINGS, Layer
from hedgemap.paths import Location

_DETAILS = ("nodes", "links")


@dataclass(frozen=True)
class Totals:
    """What a run wrote."""

    path: Location
    by_class: pd.DataFrame
    """The columns `layer`, `class`, `count` (of features, not rows), `area_m2` and `length_m`."""
    findings: Sequence[str] = ()
    """What was doubtful about the inputs: a line for each kind in the `findings` layer."""

    @property
    def surveyed_m2(self) -> float:
        return float(self.by_class.area_m2[self.by_class.layer == "coverage"].sum())


class Tally:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(3))

    def counted(self, layer: Layer, table: pa.Table) -> pa.Table:
        """Add up some rows on their way to being written."""

        def column(name: str, otherwise: object) -> np.ndarray:
            present = name in table.column_names
            return table[name].to_numpy(zero_copy_only=False) if present else np.full(len(table), otherwise)

        if layer.name in _DETAILS:
            return table
        classes = np.where(column(AMONG_BUILDINGS, False) == 1, AMONG_BUILDINGS, column(layer.styled_by, ""))
        measures = np.array([column("part", 1) == 1, column("area_m2", np.nan), column("length_m", np.nan)])
        for name in set(classes):
            self._sums[layer.name, name] += measures[:, classes == name].sum(axis=1)
        return table

    def as_table(self) -> pa.Table:
        return pa.Table.from_pylist([{"key": list(key), "sums": sums} for key, sums in self._sums.items()])

    def include(self, other: pa.Table) -> None:
        """Add another tally, from `as_table`."""
        for row in other.to_pylist():
            self._sums[tuple(row["key"])] += row["sums"]

    def totals(self, path: Location, layers: list[Layer], findings: Sequence[str]) -> Totals:
        order = [(layer.name, name) for layer in layers for name in (*layer.colours, AMONG_BUILDINGS)]
        rows = [(*key, *self._sums[key]) for key in order if key in self._sums]
        table = pd.DataFrame(rows, columns=["layer", "class", "count", "area_m2", "length_m"])
        return Totals(path, table.astype({"count": int}), findings)
