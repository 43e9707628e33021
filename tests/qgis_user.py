"""Run inside the QGIS application: uses the plug-in as a person would, and writes down what happened.

It works in the current folder, where it also leaves screenshots.
"""

import json
import os
import shutil
import time
import traceback
from pathlib import Path

import processing
from qgis import core, utils
from qgis.PyQt.QtCore import QProcess, Qt, QTimer
from qgis.PyQt.QtTest import QSignalSpy, QTest
from qgis.PyQt.QtWidgets import QApplication, QLabel

folder, seen = Path.cwd(), {"faults": []}
iface, project = utils.iface, core.QgsProject.instance()
canvas, window = iface.mapCanvas(), iface.mainWindow()
utils.showException = lambda *fault, **_: seen["faults"].append("".join(traceback.format_exception(*fault[:3])))


def wait_until(is_ready):
    deadline = time.monotonic() + 600
    while not is_ready():
        assert time.monotonic() < deadline and not seen["faults"]
        QTest.qWait(10)


def wait_for_estimate(panel):
    wait_until(lambda: panel.estimates.process.state() == QProcess.ProcessState.NotRunning)


def screenshot(name, widget=window):
    QTest.qWait(100)
    canvas.waitWhileRendering()
    widget.grab().save(f"{name}.png")


def press(key):
    window.activateWindow()
    wait_until(window.isActiveWindow)
    QTest.keyClick(QApplication.focusWidget() or canvas, key)


def seconds_until_drawn(key):
    drawn, began = QSignalSpy(canvas.mapCanvasRefreshed), time.monotonic()
    press(key)
    wait_until(lambda: len(drawn))
    return time.monotonic() - began


def shown():
    return [layer.name() for layer in project.layerTreeRoot().checkedLayers()]


def saved(table, *names, where=None):
    """As another program would read them from the file."""
    layer = core.QgsVectorLayer(f"{folder}/review.gpkg|layername={table}")
    return [[row[name] or None for name in names] for row in layer.getFeatures(where or "true")]


def run(name, **values):
    """As the dialog does, without one."""
    context = core.QgsProcessingContext()
    context.setProject(project)
    return processing.run(f"hedgemap:{name}", values, context=context)


def fetch_and_map(land):
    values = {"AOI": land.id(), "SURVEY": str(folder / "survey"), "OUTPUT": str(folder / "inventory.gpkg")}
    dialog, ended = processing.createAlgorithmDialog("hedgemap:fetchandmap", values), []
    dialog.algorithmFinished.connect(lambda worked, _: ended.append(worked))
    dialog.show()
    screenshot("form", dialog)
    dialog.runButton().click()
    wait_until(lambda: ended)
    screenshot("log", dialog)
    dialog.saveLogToFile("log.txt")
    dialog.close()
    assert ended == [True], Path("log.txt").read_text()
    seen["mapped"] = {layer.name(): layer.renderer().type() for layer in project.layerTreeRoot().checkedLayers()}
    canvas.setExtent(land.extent())
    canvas.refresh()
    screenshot("mapped")


def fail_and_cancel():
    try:
        run("fetch", EXTENT="300000,400000,200000,300000 [EPSG:27700]", SURVEY=str(folder / "vast"))
    except core.QgsProcessingException as error:
        seen["refused"] = str(error)
    feedback, progress = core.QgsProcessingFeedback(), []
    feedback.progressChanged.connect(lambda percent: (progress.append(percent), feedback.cancel()))
    try:
        values = {"SURVEY": str(folder / "survey"), "OUTPUT": str(folder / "cancelled.gpkg")}
        processing.run("hedgemap:map", values, feedback=feedback)
    except core.QgsProcessingException as error:
        seen["cancelled"] = [str(error), progress]


def as_from_an_earlier_release(table):
    layer = core.QgsVectorLayer(f"{folder}/review.gpkg|layername={table}")
    assert layer.dataProvider().deleteAttributes([layer.fields().indexOf(name) for name in ("reviewer", "reviewed_at")])


def review_points(panel):
    panel.reviewer.setText("Siân O'Neill")
    panel.starts["Points"].click()
    project.addMapLayer(core.QgsVectorLayer(f"{folder}/review.gpkg|layername=woody", "Peeking"))
    mapped = dict(saved("sample_key", "number", "stratum", where="layer = 'sample_points'"))
    keys = {label.lower().replace(" ", "_"): button.text()[0] for label, button in panel.answers.items()}
    press("1")
    seen["first"] = saved("sample_points", "answer", "reviewer", where="number = 1")
    press("u")
    seen["undone"] = saved("sample_points", "answer", "reviewer", where="number = 1")
    seen["blind"], seen["off_centre_m"], seen["step_s"] = shown(), [], []
    while item := panel.review.item:
        seen["off_centre_m"].append(canvas.center().distance(item.geometry().asPoint()))
        key = keys[mapped[item["number"]]] if item["number"] % 8 else "1"
        # The rest are answered faster than they can be drawn, and none may be lost.
        if item["number"] <= 10:
            seen["step_s"].append(seconds_until_drawn(key))
        else:
            press(key)
        if panel.review.answered == panel.review.total - 10:
            wait_for_estimate(panel)
            screenshot("points")
    wait_for_estimate(panel)
    seen["intervals"], seen["accuracy"] = dict(panel.estimates.chart.intervals), panel.estimates.words.text()


def review_squares(panel):
    panel.starts["Squares"].click()
    while item := panel.review.item:
        middle = canvas.getCoordinateTransform().transform(item.geometry().pointOnSurface().asPoint())
        start = middle.toQPointF().toPoint()
        end = start + type(start)(20, 0)
        for button, point in zip(("Left", "Left", "Right"), (start, end, end), strict=True):
            QTest.mouseClick(canvas.viewport(), getattr(Qt.MouseButton, f"{button}Button"), pos=point)
        if not panel.review.answered:
            screenshot("square")
        press("1")
        assert not panel.warning.text(), panel.warning.text()
    wait_for_estimate(panel)
    seen["length"] = panel.estimates.words.text()


def review_queue(panel):
    panel.starts["Queue"].click()
    screenshot("queue")
    panel.note.setFocus()
    QTest.keyClicks(panel.note, "Cut in 2021")
    for key in (Qt.Key.Key_Return, "2", "n", "1"):
        press(key)
    seen["queue"] = saved("queue", "rank", "verdict", "note", "reviewer", where="verdict IS NOT NULL")


def keep_up_to_date(inventory):
    review, merged, carried = (str(folder / f"{name}.gpkg") for name in ("review", "merged", "carried"))
    second = shutil.copy(review, folder / "second.gpkg")
    run("merge", INVENTORIES=[review, str(second)], OUTPUT=merged)
    run("apply", INVENTORY=merged, ONTO=inventory, OUTPUT=carried)
    run("export", INVENTORY=merged, FORMAT="bng", OUTPUT=str(folder / "baseline.gpkg"))
    run("export", INVENTORY=merged, OUTPUT=str(folder / "shapefiles.zip"))
    run("change", OLD=inventory, NEW=carried, OUTPUT=str(folder / "change.gpkg"))
    seen["change"] = [node.name() for node in project.layerTreeRoot().findGroup("change").findLayers()]
    screenshot("change")


def open_renamed(name):
    iface.addProject(f"geopackage:{folder}/{name}?projectName=inventory")
    layers = [layer for layer in project.mapLayers().values() if layer.providerType() == "ogr"]
    seen[name] = sorted({Path(layer.source().split("|")[0]).name if layer.isValid() else "" for layer in layers})


def use():
    window.setGeometry(0, 0, 1400, 900)
    plugin = utils.plugins["hedgemap_qgis"]
    land = project.addMapLayer(core.QgsVectorLayer(str(folder / "land.gpkg"), "Land"))
    wait_until(lambda: project.crs().isValid())
    project.layerTreeRoot().findLayer(land).setItemVisibilityChecked(False)
    fetch_and_map(land)
    fail_and_cancel()
    inventory = str(folder / "inventory.gpkg")
    for name, values in {"summarise": {"GRID": 100}, "schedule": {"PARCELS": land}, "plan": {}}.items():
        run(name, INVENTORY=inventory, OUTPUT=str(folder / f"{name}.gpkg"), **values)
        group = project.layerTreeRoot().findGroup(name)
        seen[name] = {node.name(): node.layer().renderer().type() for node in group.findLayers()}
    screenshot("results")
    run("sample", INVENTORY=inventory, POINTS=80, SQUARES=6, QUEUE=5, OUTPUT=str(folder / "review.gpkg"))
    as_from_an_earlier_release("queue")
    project.setDirty(False)
    plugin.show_panel()
    for review in (review_points, review_squares, review_queue):
        review(plugin.panel)
        project.setDirty(False)
    run(
        "apply",
        INVENTORY=plugin.panel.file.filePath(),
        SURVEY=str(folder / "survey"),
        OUTPUT=str(folder / "corrected.gpkg"),
    )
    run("report", INVENTORY=str(folder / "corrected.gpkg"), TITLE="-Checked", OUTPUT=str(folder / "report.html"))
    keep_up_to_date(inventory)
    project.clear()
    open_renamed(Path(shutil.copy(inventory, "copy.gpkg")).name)
    project.clear()
    open_renamed(Path(inventory).rename("renamed.gpkg").name)
    utils.unloadPlugin("hedgemap_qgis")
    seen["unloaded"] = core.QgsApplication.processingRegistry().providerById("hedgemap") is None


def end():
    Path("seen.json").write_text(json.dumps(seen))
    os._exit(0)


def end_if_asked_anything():
    """Nobody is here to answer a dialog."""
    if dialog := QApplication.activeModalWidget():
        seen["faults"].append(f"QGIS asked: {[label.text() for label in dialog.findChildren(QLabel)]}")
        end()


def main():
    try:
        use()
    except BaseException:
        seen["faults"].append(traceback.format_exc())
        screenshot("fault")
    finally:
        end()


watch = QTimer(timeout=end_if_asked_anything)
watch.start(1000)
QTimer.singleShot(0, main)
