"""Options that several commands share."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer import Option

T = TypeVar("T")


def _paths(help: str) -> Any:
    return Option(metavar="P", help=help)


Output = Annotated[Path, Option("--output", "-o", metavar="OUT.gpkg", help="The GeoPackage to write.")]
Imagery = Annotated[
    list[str] | None, _paths("Colour imagery. P is a file, folder, glob, zip, VRT or URL, and repeats.")
]
Lidar = Annotated[list[str] | None, _paths("LAS, LAZ or COPC points.")]
Dsm = Annotated[list[str] | None, _paths("A first-return surface model.")]
Dtm = Annotated[list[str] | None, _paths("A terrain model. Without one, the ground is found from the surface.")]
Height = Annotated[list[str] | None, _paths("Heights above ground.")]
Bands = Annotated[str | None, Option(metavar="ORDER", help="The imagery's band order, e.g. rgbn, bgr or nrg.")]
HeightUnit = Annotated[str | None, Option(metavar="UNIT", help="Overrides the files' own: m, cm, ft or us-ft.")]
Reclassify = Annotated[bool, Option("--reclassify", help="Find the ground anew, whatever the points' classes say.")]
Date = Annotated[str | None, Option(metavar="DATE", help="When it was flown, for the coverage layer.")]
Aoi = Annotated[Path | None, Option(metavar="FILE", help="Map only inside these polygons.")]
Exclude = Annotated[Path | None, Option(metavar="FILE", help="Leave out these polygons.")]
Crs = Annotated[str | None, Option("--crs", metavar="CRS", help="The output's coordinate system, e.g. EPSG:27700.")]
InputCrs = Annotated[str | None, Option(metavar="CRS", help="The coordinate system of files that carry none.")]
Settings = Annotated[Path | None, Option(metavar="FILE.toml", help="Thresholds to change.")]
TileSize = Annotated[
    float | None, Option(metavar="METRES", help="How much is traced at once. Never changes the result.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Local Dask workers. [default: one for each core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="Leave broken files out, as holes in the coverage.")]


def gather(kind: type[T], context: typer.Context, **more: Any) -> T:
    """Fill a dataclass from the command's options of the same names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{name: value for name, value in context.params.items() if name in names and value is not None}, **more
    )
