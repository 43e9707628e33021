"""Writes a table with a row for each zone, as CSV or as a GeoPackage layer."""

from pathlib import Path

from geopandas import GeoDataFrame

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
SUFFIXES = (".csv", ".gpkg")


def write_zones(table: GeoDataFrame, path: Path, layer: str) -> None:
    if path.suffix.lower() == ".gpkg":
        zones = table[table.geometry.notna()] if len(table) > 1 else table
        zones.to_file(path, layer=layer, promote_to_multi=True, dataset_options={"VERSION": "1.3"})
        return
    # The apostrophe keeps a spreadsheet from running a name as a formula, and the BOM keeps its accents.
    plain = table.drop(columns="geometry").replace(_FORMULA, r"'\1", regex=True)
    plain.round(4).to_csv(path, index=False, encoding="utf-8-sig")
