"""Lays out `--help`: commands by the job that they do, and options by what they are about."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

JOBS = {
    "Start": ("demo", "qgis"),
    "Make a map": ("fetch", "inspect", "map", "vectorise", "lidar"),
    "Check it": ("audit",),
    "Use it": ("summarise", "schedule", "plan", "report", "export"),
    "Keep it up to date": ("merge", "change"),
    "Adapt the model": ("learn", "train", "evaluate"),
    "Compare places": ("embed", "similar", "fingerprint"),
}
_TOPICS = {
    "Imagery and heights (P is a file, folder, glob, zip, VRT or URL, and repeats)": (
        *("fetched", "imagery", "bands", "lidar", "dsm", "dtm", "height", "height_unit", "reclassify"),
        *("imagery_date", "heights_date"),
    ),
    "Maps to take on trust": ("buildings", "water", "roads", "farmland"),
    "Area and coordinates": ("aoi", "exclude", "crs", "input_crs"),
    "Running": ("device", "workers", "scheduler", "work", "tile_size", "skip_unreadable"),
}
_FEW_OPTIONS = 15
_NAME_WIDTH = len("audit estimate")
"""So that the sections line up."""


class CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([row for name in names for row in _summaries(name, self.commands[name])])


class OptionsByTopic(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        topics = _TOPICS if len(parameters) > _FEW_OPTIONS else {}
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", "Options", *topics)}
        for parameter in parameters:
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            title = next((title for title, names in topics.items() if parameter.name in names), usual)
            if row := parameter.get_help_record(ctx):
                sections[title].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _summaries(name: str, command: Any) -> list[tuple[str, str]]:
    """The first paragraph of a command's help, or of each of its steps'."""
    if isinstance(command, TyperGroup):
        return [row for step, one in command.commands.items() for row in _summaries(f"{name} {step}", one)]
    return [(name.ljust(_NAME_WIDTH), command.help.partition("\n\n")[0])]
