"""Run by QGIS's own Python: loads each layer as a user would, draws them, and reports their styles."""

import json
import sys

from qgis.core import QgsApplication, QgsMapRendererSequentialJob, QgsMapSettings, QgsVectorLayer
from qgis.PyQt.QtCore import QSize

inventory, picture, *names = sys.argv[1:]
application = QgsApplication([], False)
application.initQgis()
layers = [QgsVectorLayer(f"{inventory}|layername={name}", name) for name in names]
settings = QgsMapSettings()
settings.setLayers(layers)
settings.setDestinationCrs(layers[0].crs())
settings.setExtent(layers[-1].extent())
settings.setOutputSize(QSize(900, 900))
job = QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
job.renderedImage().save(picture)
report = {
    layer.name(): {
        "colours": [item.symbol().color().name() for item in layer.renderer().legendSymbolItems()],
        "aliases": layer.attributeAliases(),
    }
    for layer in layers
}
sys.stdout.write(json.dumps(report))
