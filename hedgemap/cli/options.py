"""Options that several commands share, and the way that a command takes them."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from hedgemap.options import Options

T = TypeVar("T")
Command = Callable[..., None]


def _paths(help: str) -> Any:
    return Annotated[list[str] | None, Option(metavar="P", help=help)]


def _value(kind: type, metavar: str, help: str, *names: str) -> Any:
    return Annotated[kind | None, Option(*names, metavar=metavar, help=help)]


def _flag(name: str, help: str) -> Any:
    return Annotated[bool, Option(name, help=help)]


_SHARED = {
    "imagery": _paths("Colour imagery. P is a file, folder, glob, zip, VRT or URL, and repeats."),
    "lidar": _paths("LAS, LAZ or COPC points."),
    "dsm": _paths("A first-return surface model."),
    "dtm": _paths("A terrain model. Without one, the ground is found from the surface."),
    "height": _paths("Heights above ground."),
    "bands": _value(str, "ORDER", "The imagery's band order, e.g. rgbn, bgr or nrg."),
    "height_unit": _value(str, "UNIT", "Overrides the files' own: m, cm, ft or us-ft."),
    "reclassify": _flag("--reclassify", "Find the ground anew, whatever the points' classes say."),
    "imagery_date": _value(str, "DATE", "When it was flown, for the coverage layer."),
    "heights_date": _value(str, "DATE", "The same for the heights."),
    "classes": _value(Path, "FILE.toml", "What the labels' values mean, e.g. woody = [6, 7]."),
    "class_field": _value(str, "NAME", "The field that holds the classes."),
    "line_width": _value(float, "METRES", "Of lines that have no width_m field."),
    "zones": _value(Path, "FILE", "Take each of these polygons as a zone."),
    "zone_field": _value(str, "NAME", "The field that names the zones."),
    "grid": _value(float, "METRES", "Take each square of this side as a zone."),
    "aoi": _value(Path, "FILE", "Map only inside these polygons."),
    "exclude": _value(Path, "FILE", "Leave out these polygons."),
    "crs": _value(str, "CRS", "The output's coordinate system, e.g. EPSG:27700.", "--crs"),
    "input_crs": _value(str, "CRS", "The coordinate system of files that carry none."),
    "settings": _value(Path, "FILE.toml", "Thresholds to change."),
    "tile_size": _value(float, "METRES", "How much is traced at once. Never changes the result."),
    "workers": _value(int, "N", "Local Dask workers. [default: one for each core]"),
    "scheduler": _value(str, "ADDRESS", "Use this Dask cluster."),
    "skip_unreadable": _flag("--skip-unreadable", "Leave broken files out, as holes in the coverage."),
    "overwrite": _flag("--overwrite", "Replace an existing output."),
}
HEIGHTS = ("lidar", "dsm", "dtm", "height", "height_unit", "reclassify")
SURVEY = ("imagery", "bands", *HEIGHTS)
ZONES = ("zones", "zone_field", "grid", "input_crs")
LABELS = ("classes", "class_field", "line_width")
PLACE = ("aoi", "exclude", "crs", "input_crs", "settings")
RUN = ("workers", "scheduler", "skip_unreadable", "overwrite")

Output = Annotated[Path, Option("--output", "-o", metavar="OUT.gpkg", help="The GeoPackage to write.")]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="OUT.safetensors", help="The model to write.")]
TableOutput = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A .csv or .gpkg to write.")]
Inventory = Annotated[Path, Argument(metavar="INVENTORY", help="A GeoPackage made by map or vectorise.")]
Model = Annotated[Path | None, Option(metavar="PATH", help="Use this model, not the bundled one.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, or auto for a GPU if there is one.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]


def sharing(*names: str) -> Callable[[Command], Command]:
    """Add shared options to a command, which finds their values in its context."""

    def add(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if name not in names})

        own = inspect.signature(command)
        shared = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if _SHARED[name].__origin__ is bool else None,
                annotation=_SHARED[name],
            )
            for name in names
        ]
        run.__signature__ = own.replace(parameters=[*own.parameters.values(), *shared])  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | {name: _SHARED[name] for name in names}
        return run

    return add


@contextmanager
def running(context: typer.Context) -> Iterator[Options]:
    """The command's `Options`, with progress bars for as long as it runs."""
    from hedgemap.cli.display import progress_bars  # slow to import

    with progress_bars() as progress:
        yield gather(Options, context, progress=progress)


def picked(context: typer.Context, *names: str) -> dict[str, Any]:
    """Some of the command's options, as keyword arguments."""
    return {name: context.params[name] for name in names}


def gather(kind: type[T], context: typer.Context, **more: Any) -> T:
    """Fill a dataclass from the command's options of the same names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{name: value for name, value in context.params.items() if name in names and value is not None}, **more
    )
