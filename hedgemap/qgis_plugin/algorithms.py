"""The Processing algorithms. Each is one or two commands, with a form for their options."""

from __future__ import annotations

from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis import core

from . import command, projects
from .inputs import Asked
from .recipes import RECIPES, Recipe


class Algorithm(core.QgsProcessingAlgorithm):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.outputs: dict[str, str] = {}

    def createInstance(self) -> Algorithm:
        return Algorithm(self.recipe)

    def name(self) -> str:
        return self.recipe.name

    def displayName(self) -> str:
        return self.recipe.title

    def shortHelpString(self) -> str:
        return self.recipe.about

    def initAlgorithm(self, configuration: Any = None) -> None:
        for inputs in self.recipe.commands.values():
            for definition in filter(None, (one.definition() for one in inputs)):
                self.addParameter(definition)

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, str]:
        asked = Asked(self, dict(parameters), context, feedback)
        for words, inputs in self.recipe.commands.items():
            command.run(words.split() + [word for one in inputs for word in one.arguments(asked)], feedback)
        self.outputs = {one.name(): asked.values[one.name()] for one in self.destinationParameterDefinitions()}
        if self.recipe.makes_inventory and any(map(projects.is_temporary, self.outputs.values())):
            feedback.pushWarning("A temporary output goes when QGIS closes. To keep it, run this with a name for it.")
        return self.outputs

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, str]:
        """This runs in the main thread, which alone may change the project."""
        path = self.outputs.get("OUTPUT", "")
        if self.recipe.makes_inventory:
            projects.remember_inventory(path)
        if self.recipe.shows_output and path.lower().endswith(".gpkg") and context.project():
            projects.add_layers(path, context.project())
        return self.outputs


class Provider(core.QgsProcessingProvider):
    def id(self) -> str:
        return "hedgemap"

    def name(self) -> str:
        return "hedgemap"

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        label = "Path of the hedgemap command, if not the one that installed this"
        ProcessingConfig.addSetting(Setting(self.name(), command.SETTING, label, "", valuetype=Setting.FILE))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(command.SETTING)

    def loadAlgorithms(self) -> None:
        for recipe in RECIPES:
            self.addAlgorithm(Algorithm(recipe))
