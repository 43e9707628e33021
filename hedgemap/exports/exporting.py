"""`export`: an inventory, or an area of one, as a GeoPackage for review or in the formats of other programs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from hedgemap.audit.applying import as_reviewed
from hedgemap.errors import InputError, OutputError, parameter
from hedgemap.exports.bng import write_bng
from hedgemap.exports.esri import write_geodatabase, write_shapefiles
from hedgemap.exports.tables import ExportedLayer
from hedgemap.geopackage.geoparquet import write_geoparquet
from hedgemap.geopackage.reader import Inventory
from hedgemap.merging.cuts import write_cut
from hedgemap.merging.excerpts import write_excerpt
from hedgemap.outputs import named, staged
from hedgemap.paths import Location, PathLike, check_vector_path
from hedgemap.sources.areas import read_region
from hedgemap.sources.crs import parse_crs
from hedgemap.totals.spreadsheets import beside, write_workbook
from hedgemap.totals.summary import zone_totals
from hedgemap.totals.zones import NO_ZONES

SUFFIXES = {
    "geoparquet": ".parquet",
    "shapefile": ".zip",
    "filegdb": ".gdb",
    "xlsx": ".xlsx",
    "geopackage": ".gpkg",
    "bng": ".gpkg",
}


@dataclass(frozen=True)
class Exported:
    paths: list[Location]
    units: pd.DataFrame | None = None
    """For `bng`, a row for each hedgerow, with its `units_low` and `units_high`."""


def export(
    inventory: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    layer: str | Sequence[str] = (),
    aoi: PathLike | None = None,
    input_crs: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write an inventory, with any edits that are waiting, in another format.

    Args:
        inventory: A GeoPackage or folder made by `map` or `vectorise`.
        output: A .parquet (for the first layer, with the others beside it), .zip, .gdb, .xlsx or .gpkg.
        format: `geoparquet`, `shapefile`, `filegdb`, `xlsx`, `geopackage` or `bng`. By default, the output's name
            says which. A .gpkg needs one of the last two, unless there is an `aoi`: it is then a `geopackage`.
        layer: The layers to write. By default, all that were mapped.
        aoi: Polygons. Only the features that meet them are written, each whole. `merge` takes a review of them back.
        input_crs: The CRS of polygons that carry none.
        overwrite: Whether to replace existing files. A geodatabase is never replaced.

    Returns:
        The paths written and, for `bng`, the baseline units.

    Example:
        >>> export("inventory.gpkg", "baseline.gpkg", format="bng").units.units_high.sum()
    """
    source = Inventory(inventory)
    format, path = _format(format, output, bool(aoi))
    names = _layers(source, [layer] if isinstance(layer, str) else list(layer), format)
    paths = [path, *(beside(path, name) for name in names[1:] if format == "geoparquet")]
    with ExitStack() as stack:
        drafts = [stack.enter_context(staged(one, overwrite, [inventory, aoi])) for one in paths]
        reviewed = stack.enter_context(as_reviewed(source))
        if aoi:
            area = read_region(aoi, None, source.crs, input_crs and parse_crs(input_crs, "input_crs")).wanted
            # For another format, the cut is left among the drafts.
            cut = drafts[0] if format == "geopackage" else drafts[0].with_name(f"{drafts[0].name}.gpkg")
            write_cut(cut, path, reviewed, area, Path(aoi).name)
            reviewed = Inventory(cut)
        elif format == "geopackage":
            write_excerpt(drafts[0], path, reviewed, None, {})
        layers = [ExportedLayer(reviewed, name) for name in names]
        if format == "bng":
            return Exported(paths, write_bng(drafts[0], reviewed))
        if format == "geoparquet":
            for draft, one in zip(drafts, layers, strict=True):
                write_geoparquet(draft, one.schema, one.tables(), source.crs)
        elif format != "geopackage":
            writers = {"shapefile": write_shapefiles, "filegdb": write_geodatabase, "xlsx": _write_workbook}
            writers[format](drafts[0], layers)
    return Exported(paths)


def _format(asked: str | None, output: PathLike, is_cut: bool) -> tuple[str, Location]:
    if asked is None:
        by_suffix = {suffix: name for name, suffix in SUFFIXES.items() if suffix != ".gpkg"}
        by_suffix |= {".gpkg": "geopackage"} if is_cut else {}
        if not (asked := by_suffix.get(Path(output).suffix.lower())):
            raise OutputError(
                f"{output} names no format. End it with {', '.join(by_suffix)}, "
                f"or with .gpkg for {parameter('format', 'bng')} or {parameter('format', 'geopackage')}."
            )
    if asked not in SUFFIXES:
        raise InputError(f"{parameter('format', asked)} is not known. Choose from {', '.join(SUFFIXES)}.")
    path = named(output, SUFFIXES[asked])
    check_vector_path(path)
    if asked == "filegdb" and path.exists():
        raise OutputError(f"{path} already exists, and may hold other data. Give another name, or delete it.")
    return asked, path


def _layers(source: Inventory, asked: list[str], format: str) -> list[str]:
    mapped = [name for name in source.schema if name in source.layers]
    if asked and SUFFIXES[format] == ".gpkg":
        raise InputError(f"{parameter('format', format)} has layers of its own. Leave out {parameter('layer')}.")
    if unknown := [name for name in asked if name not in mapped]:
        raise InputError(
            f"{source.location} has no layer {unknown[0]}. Give {parameter('layer')} any of: {', '.join(mapped)}."
        )
    return list(dict.fromkeys(asked)) or mapped


def _write_workbook(path: Path, layers: list[ExportedLayer]) -> None:
    whole = zone_totals(layers[0].source, NO_ZONES).iloc[-1].drop(["zone", "geometry"]).astype(float)
    sheets: dict[str, Iterable[pd.DataFrame]] = {"totals": [whole.rename_axis("total").reset_index(name="value")]}
    for layer in layers:
        tables = chain(layer.tables(), [layer.schema.empty_table()])
        sheets[layer.name] = (table.to_pandas() for table in tables)
    sheets["fields"] = [pd.DataFrame([row for layer in layers for row in layer.meanings()])]
    write_workbook(path, sheets)
