"""The kinds of input that an algorithm has: how each is asked for in QGIS, and given on the command line."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis import core

from .projects import last_inventory


@dataclass
class Asked:
    """What a user has filled in, and the algorithm that can read it."""

    algorithm: core.QgsProcessingAlgorithm
    values: dict[str, Any]
    context: core.QgsProcessingContext
    feedback: core.QgsProcessingFeedback

    def read(self, kind: str, name: str, *more: Any) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(self.values, name, self.context, *more)


@dataclass
class Text:
    """An option of the same name, such as `--zone-field` for `ZONE_FIELD`. Left empty, the command's default holds."""

    name: str
    label: str
    optional: bool = True

    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterString(self.name, self.label, optional=self.optional)

    def value(self, asked: Asked) -> str:
        return asked.read("String", self.name)

    def arguments(self, asked: Asked) -> list[str]:
        value = self.value(asked)
        return [f"{self.option}={value}"] if value else []

    @property
    def option(self) -> str:
        return "--" + self.name.lower().replace("_", "-")


@dataclass
class Number(Text):
    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterNumber(self.name, self.label, optional=True, minValue=0)

    def value(self, asked: Asked) -> str:
        return str(asked.read("Int", self.name)) if super().value(asked) else ""


@dataclass
class Tick(Text):
    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterBoolean(self.name, self.label, False)

    def arguments(self, asked: Asked) -> list[str]:
        return [self.option] if asked.read("Boolean", self.name) else []


@dataclass
class Column(Text):
    of: str = ""

    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterField(self.name, self.label, None, self.of, optional=True)


@dataclass
class Folder(Text):
    def definition(self) -> core.QgsProcessingParameterDefinition:
        folder = core.QgsProcessingParameterFile.Behavior.Folder
        return core.QgsProcessingParameterFile(self.name, self.label, folder, optional=self.optional)


@dataclass
class Inventory(Text):
    name: str = "INVENTORY"
    label: str = "Inventory"

    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterFile(
            self.name, self.label, extension="gpkg", defaultValue=last_inventory() or None
        )

    def arguments(self, asked: Asked) -> list[str]:
        return [str(Path(self.value(asked)).absolute())]


@dataclass
class Inventories(Text):
    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterMultipleLayers(self.name, self.label, core.QgsProcessing.SourceType.TypeFile)

    def arguments(self, asked: Asked) -> list[str]:
        return [str(Path(path).absolute()) for path in asked.read("FileList", self.name)]


@dataclass
class GeoPackage(Text):
    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterFile(self.name, self.label, extension="gpkg", optional=self.optional)


@dataclass
class Choice(Text):
    choices: tuple[str, ...] = ()

    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterEnum(
            self.name, self.label, self.choices, optional=True, usesStaticStrings=True
        )


@dataclass
class Shapes(Text):
    """Any layer, or just its selected features."""

    only_polygons: bool = True

    def definition(self) -> core.QgsProcessingParameterDefinition:
        kinds = core.QgsProcessing.SourceType
        wanted = [kinds.TypeVectorPolygon if self.only_polygons else kinds.TypeVectorAnyGeometry]
        return core.QgsProcessingParameterFeatureSource(self.name, self.label, wanted, optional=self.optional)

    def value(self, asked: Asked) -> str:
        source = asked.read("Source", self.name)
        if source is None:
            return ""
        # Written anew, since the file itself would lack a selection, a filter and unsaved edits.
        path = core.QgsProcessingUtils.generateTempFilename(f"{self.name.lower()}.gpkg")
        options = core.QgsVectorFileWriter.SaveVectorOptions()
        # A user's own column called fid need not be unique.
        options.layerOptions = ["FID=hedgemap_fid"]
        layer = source.materialize(core.QgsFeatureRequest())
        fault, words, *_ = core.QgsVectorFileWriter.writeAsVectorFormatV3(
            layer, path, asked.context.transformContext(), options
        )
        if fault != core.QgsVectorFileWriter.WriterError.NoError:
            raise core.QgsProcessingException(f"{self.label} could not be saved for hedgemap: {words}")
        return path


@dataclass
class Extent(Text):
    """The canvas, a layer's extent or a drawn rectangle, in place of `AOI`."""

    name: str = "EXTENT"
    label: str = "Or an extent, such as the map canvas"

    def definition(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterExtent(self.name, self.label, optional=True)

    def arguments(self, asked: Asked) -> list[str]:
        if not asked.values.get(self.name):
            return []
        if asked.values.get("AOI"):
            raise core.QgsProcessingException("Give polygons or an extent, not both.")
        outline = asked.read("ExtentGeometry", self.name, core.QgsCoordinateReferenceSystem("EPSG:4326"))
        path = Path(core.QgsProcessingUtils.generateTempFilename("extent.geojson"))
        path.write_text(outline.asJson(), encoding="utf-8")
        return [f"--aoi={path}"]


@dataclass
class Output(Text):
    """A file of one of the kinds in `filter`; without one, a folder."""

    filter: str = ""

    def definition(self) -> core.QgsProcessingParameterDefinition:
        if self.filter:
            return core.QgsProcessingParameterFileDestination(self.name, self.label, self.filter)
        return core.QgsProcessingParameterFolderDestination(self.name, self.label)

    def value(self, asked: Asked) -> str:
        """A temporary output gets a new name each time that it is read, so the first is kept."""
        asked.values[self.name] = asked.read("FileOutput", self.name)
        return asked.values[self.name]

    def arguments(self, asked: Asked) -> list[str]:
        return [f"--output={self.value(asked)}"]


@dataclass
class Earlier(Text):
    """The output of the same name, which an earlier command of the same algorithm has made."""

    def definition(self) -> None:
        return None
