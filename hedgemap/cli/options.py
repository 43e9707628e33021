"""Options that several commands share, and how the command line spells the library's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hedgemap.errors import Message
from hedgemap.options import Options

_SHORTER = {"feature_groups": "--features", "fetched": "--survey", "old": "OLD", "output": "-o"}


Imagery = Annotated[list[str] | None, Option(metavar="P", help="Colour imagery.")]
Lidar = Annotated[list[str] | None, Option(metavar="P", help="LAS, LAZ or COPC points.")]
Dsm = Annotated[list[str] | None, Option(metavar="P", help="A first-return surface model.")]
Dtm = Annotated[
    list[str] | None, Option(metavar="P", help="A terrain model. Without one, the ground is found from the surface.")
]
Height = Annotated[list[str] | None, Option(metavar="P", help="Heights above ground.")]
Fetched = Annotated[Path | None, Option("--survey", metavar="DIR", help="A folder made by fetch.")]
Bands = Annotated[str | None, Option(metavar="ORDER", help="The imagery's band order, e.g. rgbn, bgr or nrg.")]
HeightUnit = Annotated[str | None, Option(metavar="UNIT", help="Of the heights, if theirs is wrong: m, cm, ft, us-ft.")]
Reclassify = Annotated[bool, Option("--reclassify", help="Find the ground anew, whatever the points' classes say.")]
ImageryDate = Annotated[str | None, Option(metavar="DATE", help="When the imagery was taken, e.g. 2024-06.")]
HeightsDate = Annotated[str | None, Option(metavar="DATE", help="When the heights were surveyed.")]
Classes = Annotated[Path | None, Option(metavar="FILE.toml", help="What the labels' values mean, e.g. woody = [6, 7].")]
ClassField = Annotated[str | None, Option(metavar="NAME", help="The field that holds the classes.")]
LineWidth = Annotated[float | None, Option(metavar="METRES", help="The width of lines with no width_m field.")]
Zones = Annotated[Path | None, Option(metavar="FILE", help="Take each of these polygons as a zone.")]
ZoneField = Annotated[str | None, Option(metavar="NAME", help="The field that names the zones.")]
Grid = Annotated[float | None, Option(metavar="METRES", help="Take each square of this side as a zone.")]
Aoi = Annotated[Path | None, Option(metavar="FILE", help="Work only inside these polygons.")]
Exclude = Annotated[Path | None, Option(metavar="FILE", help="Leave out these polygons.")]
Crs = Annotated[str | None, Option("--crs", metavar="CRS", help="The output's coordinate system, e.g. EPSG:27700.")]
InputCrs = Annotated[str | None, Option(metavar="CRS", help="The coordinate system of files that carry none.")]
Settings = Annotated[Path | None, Option(metavar="FILE.toml", help="A file of thresholds to change.")]
TileSize = Annotated[
    float | None, Option(metavar="METRES", help="How much is traced at once. Never changes the result.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Local Dask workers. [default: up to one a core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
Work = Annotated[
    str | None, Option(metavar="DIR", help="A folder or s3:// prefix for unfinished work. [default: beside the output]")
]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="Leave broken files out, as holes in the coverage.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]

Output = Annotated[str, Option("--output", "-o", metavar="OUT.gpkg", help="The GeoPackage to write.")]
InventoryOutput = Annotated[
    str, Option("--output", "-o", metavar="OUT", help="A .gpkg to write or, with no ending, a folder of GeoParquet.")
]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="OUT.safetensors", help="The model to write.")]
TableOutput = Annotated[str | None, Option("--output", "-o", metavar="OUT", help="A .csv or .gpkg to write.")]
Inventory = Annotated[Path, Argument(metavar="INVENTORY", help="A GeoPackage or folder made by map or vectorise.")]
Model = Annotated[Path | None, Option(metavar="PATH", help="Use this model, not the bundled one.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, or auto for a GPU if there is one.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]


@contextmanager
def running(context: typer.Context) -> Iterator[Options]:
    """The command's `Options`, with progress bars for as long as it runs."""
    from hedgemap.cli.display import progress_bars  # slow to import

    with progress_bars() as progress:
        yield gather(Options, context, progress=progress)


def gather[T](kind: type[T], context: typer.Context, **more: Any) -> T:
    """Fill a dataclass from the command's options of the same names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{name: value for name, value in context.params.items() if name in names and value is not None}, **more
    )


def any_given(kind: type, context: typer.Context) -> bool:
    """Whether any option that would fill a dataclass was given."""
    return any(context.params.get(field.name) for field in fields(kind))


def spelling(name: str, value: str = "") -> str:
    """A parameter of the library, with any value, as it is typed on the command line."""
    option = _SHORTER.get(name, "--" + name.replace("_", "-"))
    return f"{option} {value}" if value else option


def spelt(text: str) -> str:
    """A caution of the library's, with any parameters as options."""
    return text.spelt(spelling) if isinstance(text, Message) else text
