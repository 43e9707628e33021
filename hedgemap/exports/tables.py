"""An inventory's layers as streams of Arrow tables, with any columns of the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from hedgemap.geopackage.partitioning import for_export
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import COUNTED, Layer
from hedgemap.geopackage.writer import arrow_schema, to_arrow


@dataclass(frozen=True)
class ExportedLayer:
    source: Inventory
    name: str

    @cached_property
    def layer(self) -> Layer:
        layer = self.source.schema[self.name]
        return replace(layer, fields=(*layer.fields, COUNTED)) if self.name == "hedgerows" else layer

    @cached_property
    def own_columns(self) -> list[pa.Field]:
        return self.source.own_columns(self.name)

    @cached_property
    def schema(self) -> pa.Schema:
        """The geometry comes last, as WKB."""
        layer = self.source.schema[self.name]
        return for_export(arrow_schema(layer, self.own_columns).empty_table(), layer).schema

    def tables(self) -> Iterator[pa.Table]:
        layer = self.source.schema[self.name]
        for rows in self.source.batches(self.name, [*layer.names, *(column.name for column in self.own_columns)]):
            yield for_export(to_arrow(rows, layer, self.own_columns), layer)

    def meanings(self) -> list[dict[str, str]]:
        """A row for each column but the geometry."""
        known = {field.name: f"{field.label}. {field.meaning}" for field in self.layer.fields}
        return [
            {"layer": self.name, "field": name, "meaning": known.get(name, "Your own column.")}
            for name in self.schema.names[:-1]
        ]
