"""What the plug-in adds to QGIS, and takes away again."""

from __future__ import annotations

from functools import partial

import processing
from qgis import core, gui
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QMenu

from .algorithms import RECIPES, Provider
from .panel import Panel
from .projects import CopyOpener, last_inventory


class Plugin:
    def __init__(self, iface: gui.QgisInterface) -> None:
        self.iface = iface
        self.panel: Panel | None = None

    def initProcessing(self) -> None:
        """All that `qgis_process` calls, since it has no windows."""
        self.provider = Provider()
        core.QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        self.copy_opener = CopyOpener(core.QgsProject.instance())
        self.menu = QMenu("hedgemap", self.iface.mainWindow())
        for recipe in RECIPES:
            self.menu.addAction(f"{recipe.title}…", partial(processing.execAlgorithmDialog, f"hedgemap:{recipe.name}"))
        self.menu.addSeparator()
        self.menu.addAction("Review panel", self.show_panel)
        self.iface.pluginMenu().addMenu(self.menu)

    def show_panel(self) -> None:
        if not self.panel:
            self.panel = Panel(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel)
        if last_inventory() != self.panel.file.filePath():
            self.panel.stop()
            self.panel.file.setFilePath(last_inventory())
        self.panel.setUserVisible(True)

    def unload(self) -> None:
        core.QgsApplication.processingRegistry().removeProvider(self.provider)
        if self.iface:
            self.copy_opener.close()
            self.menu.deleteLater()
        if self.panel:
            self.panel.stop()
            self.iface.removeDockWidget(self.panel)
            self.panel.deleteLater()
