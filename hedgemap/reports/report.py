"""`report`: one offline HTML file about an inventory."""

from collections import Counter
from typing import Any

import jinja2
import pandas as pd

from hedgemap.audit.applying import as_reviewed
from hedgemap.audit.estimate import estimates_of
from hedgemap.geopackage.reader import Inventory
from hedgemap.geopackage.schema import REVIEWED
from hedgemap.geopackage.styles import label
from hedgemap.outputs import named, staged
from hedgemap.paths import Location, PathLike, Paths, listed
from hedgemap.planting.planning import read_avoided
from hedgemap.reports import charts, maps
from hedgemap.reports.holdings import farm_facts
from hedgemap.sources.areas import ON_OUTLINE_M
from hedgemap.sources.crs import crs_name
from hedgemap.sources.findings import in_brief
from hedgemap.totals.parcels import read_parcels
from hedgemap.totals.summary import COUNTED_KINDS, ground_total_name, zone_totals
from hedgemap.totals.zones import read_zones

MOST_ZONES, MOST_NOTES = 500, 100


def report(
    inventory: PathLike,
    output: PathLike,
    *,
    zones: PathLike | None = None,
    zone_field: str | None = None,
    grid: float | None = None,
    title: str | None = None,
    parcels: PathLike | None = None,
    parcel_field: str | None = None,
    holding_field: str | None = None,
    tolerance: float = ON_OUTLINE_M,
    avoid: Paths = None,
    input_crs: str | None = None,
    overwrite: bool = False,
) -> Location:
    """Write one offline page about an inventory, with maps, totals, charts, accuracy and methods.

    Args:
        inventory: A GeoPackage made by `map` or `vectorise`.
        output: The .html file to write.
        zones: Polygons in any vector format and CRS, each of which is a zone.
        zone_field: The field that names the zones.
        grid: In place of `zones`, the side of square zones in metres.
        title: The page's heading.
        parcels: Polygons of fields. Each holding then has a section with its maps, schedule and best planting.
        parcel_field: The field that names the parcels.
        holding_field: The field that names their holdings.
        tolerance: How many metres a hedgerow may lie from a parcel's outline and still be on it.
        avoid: Files of lines or polygons, such as roads, across which no planting is proposed.
        input_crs: The CRS of files that carry none.
        overwrite: Whether to replace an existing output.

    Returns:
        The path written.

    Example:
        >>> report("inventory.gpkg", "report.html", zones="parishes.gpkg", title="Hedgerows of the vale")
    """
    path = named(output, ".html", ".htm")
    inputs = [inventory, zones, parcels, *listed(avoid)]
    with staged(path, overwrite, inputs) as page, as_reviewed(Inventory(inventory)) as source:
        fields = read_parcels(parcels, source, parcel_field, holding_field, tolerance, input_crs) if parcels else None
        parts = read_zones(zones, zone_field, grid, input_crs, source.surveyed, source.crs, source.path.name)
        totals = zone_totals(source, parts).drop(columns="geometry")
        whole = totals.iloc[-1]
        facts = {
            "title": title or f"Hedgerows and woods: {source.path.stem}",
            "whole": whole,
            "findings": in_brief(source.read("findings", ["kind", "message"])),
            "kinds": COUNTED_KINDS,
            "covers": _covers(source),
            "zones": totals[:-1].head(MOST_ZONES).to_dict("records"),
            "zones_left_out": len(totals) - 1 - MOST_ZONES,
            "farms": fields and farm_facts(source, fields, read_avoided(avoid, source, input_crs)),
            "overview": maps.overview(source),
            "close_ups": [] if fields else maps.close_ups(source),
            "heights": charts.height_chart(whole),
            "condition": charts.condition_chart(whole),
            "audit": estimates_of(source) if "sample" in source.provenance else None,
            **_reviews(source),
            **_methods(source),
        }
        page.write_text(_template().render(facts), encoding="utf-8")
    return path


def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters.update(label=label, number=_number)
    return environment.get_template("report.html")


def _number(value: float, places: int = 2) -> str:
    return "" if pd.isna(value) else f"{value:,.{places}f}"


def _covers(source: Inventory) -> list[str]:
    """The names of the totals in the table of cover, with unknown ground last."""
    ground = sorted(source.schema["ground"].colours, key=lambda name: name == "unknown")
    return [*source.schema["woody"].colours, "buildings", *map(ground_total_name, ground)]


def _reviews(source: Inventory) -> dict[str, Any]:
    done, notes = Counter[str](), dict[tuple[str, str], None]()
    for rows in source.batches("reviews", ["review"]):
        done.update(rows.review.dropna())
    for layer in ("reviews", *REVIEWED):
        for rows in source.batches(layer, ["feature_id", "note"], where="note <> ''"):
            notes |= dict.fromkeys(
                rows[["feature_id", "note"]].fillna("").head(MOST_NOTES + 1 - len(notes)).itertuples(False, None)
            )
    return {
        "reviews": dict(done.most_common(10)),
        "notes": list(notes)[:MOST_NOTES],
        "more_notes": len(notes) > MOST_NOTES,
    }


def _methods(source: Inventory) -> dict[str, Any]:
    coverage = source.read("coverage", ["imagery_date", "heights_date"])
    days = {
        name: coverage[f"{name}_date"].dropna().astype(str).str.split("/").explode() for name in ("imagery", "heights")
    }
    return {
        "provenance": source.provenance,
        "settings": source.settings,
        "crs": crs_name(source.crs),
        "dates": {name: list(dict.fromkeys([known.min(), known.max()])) for name, known in days.items() if len(known)},
        **{key: source.fact(key, {}) for key in ("inputs", "skipped", "transformations", "model_credits")},
        **{key: source.fact(key, {}) for key in ("data_credits", "unsurveyed_ha")},
    }
