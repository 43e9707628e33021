"""Shows what `audit estimate` makes of the answers so far, and how its interval has narrowed."""

from __future__ import annotations

import json
from typing import Any

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QPointF, QProcess, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen
from qgis.PyQt.QtWidgets import QLabel, QVBoxLayout, QWidget

from . import command

_MARGIN_PIXELS, _HEIGHT_PIXELS = 8, 70
Interval = tuple[float, float, float]
"""Low, best and high."""


def plain_label() -> QLabel:
    """A file's or a reviewer's words are never markup."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


class Narrowing(QWidget):
    """A bar for each interval, from left to right by the number of answers."""

    def __init__(self) -> None:
        super().__init__()
        self.intervals: dict[int, Interval] = {}
        self.total = 1
        self.setFixedHeight(_HEIGHT_PIXELS)

    def paintEvent(self, event: Any) -> None:
        if not self.intervals:
            return
        least, most = min(map(min, self.intervals.values())), max(map(max, self.intervals.values()))
        width, height = self.width() - 2 * _MARGIN_PIXELS, self.height() - 2 * _MARGIN_PIXELS
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.rect(), self.palette().base())
        for answers, interval in self.intervals.items():
            x = _MARGIN_PIXELS + width * answers / self.total
            low, best, high = (
                QPointF(x, _MARGIN_PIXELS + height * (most - value) / (most - least or 1)) for value in interval
            )
            painter.setPen(QPen(QColor("#4c9fd6"), 3))
            painter.drawLine(low, high)
            painter.setPen(QPen(self.palette().text(), 4))
            painter.drawPoint(best)
        painter.end()


class Estimates(QWidget):
    """The command runs in the background, so no key press waits for it."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.chart, self.process = plain_label(), Narrowing(), QProcess(self)
        self._path, self._unit, self._is_stale = "", "points", False
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.words)
        layout.addWidget(self.chart)
        self.process.finished.connect(self._finished)

    def follow(self, path: str, unit: str, total: int) -> None:
        """Begin a chart of the estimate that comes from `points`, or from `squares`."""
        self.stop()
        self._path, self._unit, self.chart.total, self.chart.intervals = path, unit, max(total, 1), {}
        self.words.setText("Estimating…")
        self.refresh()

    def refresh(self) -> None:
        self._is_stale = command.is_running(self.process)
        if not self._is_stale:
            try:
                command.start(["audit", "estimate", self._path, "--json"], self.process)
            except QgsProcessingException as error:
                self.words.setText(str(error))

    def stop(self) -> None:
        self.process.blockSignals(True)
        self.process.kill()
        self.process.waitForFinished()
        self.process.blockSignals(False)

    def _finished(self, *_: object) -> None:
        if command.has_failed(self.process):
            said = bytes(self.process.readAllStandardError()).decode(errors="replace").strip()
            self.words.setText(said.rpartition("\n")[2])
        else:
            self._show(json.loads(bytes(self.process.readAllStandardOutput())))
        if self._is_stale:
            self.refresh()

    def _show(self, found: dict[str, Any]) -> None:
        """The command's cautions count the answers in each mapped class, so they are not shown."""
        answers = found[self._unit]
        self.chart.intervals = {count: one for count, one in self.chart.intervals.items() if count < answers}
        words = f"Too few {self._unit} for an estimate yet."
        if self._unit == "points" and (share := found["overall"]):
            self.chart.intervals[answers] = share["low"], share["value"], share["high"]
            words = "The map is right for {value:.0%} of the land ({low:.0%} to {high:.0%})".format(**share)
        elif self._unit == "squares" and (length := found["hedgerow_m"]):
            best, margin = length["value"], length["margin"]
            self.chart.intervals[answers] = max(best - margin, 0), best, best + margin
            words = f"There are {best / 1000:,.2f} ± {margin / 1000:,.2f} km of hedgerow"
        if answers in self.chart.intervals:
            words += f". That is a 95% interval, from {answers} {self._unit}"
            words += ", which are too few to trust." if self._unit in found["too_few"] else "."
        self.words.setText(words)
        self.chart.update()
