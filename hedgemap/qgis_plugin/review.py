"""Steps through one layer of a sample or queue in the open project, and saves each answer as it is given."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from qgis import core

LINES = "sample_lines"
_AROUND_M = 3
_SAMPLE_LAYERS = ("sample_points", "sample_squares", LINES)
_NOTE, _REVIEWER, _REVIEWED_AT = "note", "reviewer", "reviewed_at"


class ReviewError(Exception):
    """Its words are for the reviewer."""


@dataclass(frozen=True)
class Part:
    """One thing that there is to review."""

    title: str
    project: str
    layer: str
    order: str
    answer: str
    question: str
    """Which may name the item's fields."""

    @property
    def is_blind(self) -> bool:
        return self.project == "sample"


POINTS = Part("Points", "sample", "sample_points", "number", "answer", "What is at the ring's centre, seen from above?")
SQUARES = Part(
    "Squares",
    "sample",
    "sample_squares",
    "number",
    "done",
    "Draw every hedgerow in the square, through gaps under 20 m. Leave out garden hedges and any under 1.2 m.",
)
QUEUE = Part("Queue", "queue", "queue", "rank", "verdict", "Mapped as {class}, and doubted: {reason}.")
PARTS = (POINTS, SQUARES, QUEUE)


class Review:
    def __init__(self, project: core.QgsProject, part: Part) -> None:
        self.project, self.part = project, part
        self.layer = self.layer_called(part.layer)
        items = sorted((one for one in self.layer.getFeatures() if one[part.order]), key=lambda one: one[part.order])
        self.total = len(items)
        self.waiting = [one.id() for one in items if not one[part.answer]]
        self._undoable: list[tuple[int, dict[str, Any]]] = []

    @property
    def item(self) -> core.QgsFeature | None:
        return self.layer.getFeature(self.waiting[0]) if self.waiting else None

    @property
    def answered(self) -> int:
        return self.total - len(self.waiting)

    @property
    def can_undo(self) -> bool:
        return bool(self._undoable)

    def layer_called(self, table: str) -> core.QgsVectorLayer:
        for layer in self.project.mapLayers().values():
            if layer.isValid() and _table_of(layer) == table:
                return layer
        raise ReviewError(f"The project has no layer {table}. Draw a sample for review, and open that copy.")

    def choices(self, item: core.QgsFeature) -> dict[str, Any]:
        """By label. They are those of the form; in the queue, of the form of the feature's own layer."""
        if self.part is SQUARES:
            return {"Done": True}
        layer = self.layer_called(item["layer"]) if self.part is QUEUE else self.layer
        listed = layer.editorWidgetSetup(layer.fields().indexOf(self.part.answer)).config()["map"]
        # The first stands for no answer.
        return {label: value for choice in listed[1:] for label, value in choice.items()}

    def shape(self, item: core.QgsFeature) -> core.QgsGeometry:
        """What is to be looked at: in the queue, an outline around the feature, if it is still there."""
        if self.part is not QUEUE:
            return item.geometry()
        wanted = core.QgsExpression.createFieldEqualityExpression("feature_id", item["feature_id"])
        parts = [one.geometry() for one in self.layer_called(item["layer"]).getFeatures(wanted)]
        return core.QgsGeometry.collectGeometry(parts).buffer(_AROUND_M, 4) if parts else item.geometry()

    def hide_map(self) -> None:
        """Switch off any of an inventory's layers that were added to the sample's project."""
        for node in self.project.layerTreeRoot().findLayers():
            layer = node.layer()
            is_vector = isinstance(layer, core.QgsVectorLayer)
            if is_vector and _table_of(layer) not in _SAMPLE_LAYERS and "feature_id" in layer.fields().names():
                node.setItemVisibilityChecked(False)

    def answer(self, value: Any, reviewer: str, note: str = "") -> None:
        if not reviewer.strip():
            raise ReviewError("Give your name first. It is saved with each answer.")
        if self.part is SQUARES and (lines := self.layer_called(LINES)).isModified() and not lines.commitChanges(False):
            raise ReviewError(f"The lines could not be saved: {' '.join(lines.commitErrors())}")
        now = datetime.now().isoformat(timespec="seconds")
        values = {self.part.answer: value, _REVIEWER: reviewer.strip(), _REVIEWED_AT: now}
        values |= {_NOTE: note} if note.strip() else {}
        self._add_columns(values)
        item = self.layer.getFeature(self.waiting[0])
        self._save(item.id(), values)
        self._undoable.append((self.waiting.pop(0), {name: item[name] for name in values}))

    def skip(self) -> None:
        """It comes round again at the end."""
        self.waiting = self.waiting[1:] + self.waiting[:1]

    def undo(self) -> None:
        self._save(*self._undoable[-1])
        self.waiting.insert(0, self._undoable.pop()[0])

    def _add_columns(self, names: dict[str, Any]) -> None:
        """A sample from an earlier release has none for the reviewer."""
        for name in names.keys() - self.layer.fields().names():
            text = core.QgsField(self.layer.fields().field(_NOTE))
            text.setName(name)
            text.setAlias("")
            if not self.layer.dataProvider().addAttributes([text]):
                raise self._unsaved()
            self.layer.updateFields()

    def _save(self, row: int, values: dict[str, Any]) -> None:
        """Straight to the file, so that nothing waits for a Save that may never come."""
        if self.layer.isModified():
            raise ReviewError(f"{self.layer.name()} has unsaved edits. Save or discard them first.")
        provider = self.layer.dataProvider()
        provider.clearErrors()
        by_index = {provider.fieldNameIndex(name): value for name, value in values.items()}
        if not provider.changeAttributeValues({row: by_index}) or provider.hasErrors():
            raise self._unsaved()

    def _unsaved(self) -> ReviewError:
        cause = " ".join(self.layer.dataProvider().errors())
        return ReviewError(f"That was not saved. Check that the file can be written to. {cause}")


def _table_of(layer: core.QgsMapLayer) -> str | None:
    return core.QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("layerName")
