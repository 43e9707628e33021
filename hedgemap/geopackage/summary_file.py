"""Writes a summary as CSV or as a GeoPackage layer."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from geopandas import GeoDataFrame

from hedgemap.errors import OutputError
from hedgemap.outputs import check_free, check_writable
from hedgemap.sources.files import PathLike

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def check_summary_path(output: PathLike, overwrite: bool, inputs: Iterable[PathLike | None]) -> None:
    path = Path(output)
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise OutputError(f"{output} is neither a table nor a GeoPackage. End it with .csv or .gpkg.")
    check_free(path, overwrite, inputs)
    check_writable(path)


def write_summary(summary: GeoDataFrame, output: PathLike) -> None:
    path = Path(output)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        staged = Path(folder, path.name)
        if path.suffix.lower() == ".gpkg":
            zones = summary[summary.geometry.notna()] if len(summary) > 1 else summary
            zones.to_file(staged, layer="summary", promote_to_multi=True, dataset_options={"VERSION": "1.3"})
        else:
            # The apostrophe keeps a spreadsheet from running a name as a formula, and the BOM keeps its accents.
            table = summary.drop(columns="geometry").assign(zone=summary.zone.str.replace(_FORMULA, r"'\1", regex=True))
            table.round(4).to_csv(staged, index=False, encoding="utf-8-sig")
        staged.replace(path)
