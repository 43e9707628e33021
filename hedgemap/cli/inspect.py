"""`hedgemap inspect`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import hedgemap
from hedgemap.cli import options as o

if TYPE_CHECKING:
    from hedgemap.mapping.inspection import Inspection

_NAMES_SHOWN = 3


def inspect(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    fetched: o.Fetched = None,
    imagery: o.Imagery = None,
    bands: o.Bands = None,
    lidar: o.Lidar = None,
    dsm: o.Dsm = None,
    dtm: o.Dtm = None,
    height: o.Height = None,
    height_unit: o.HeightUnit = None,
    reclassify: o.Reclassify = False,
    imagery_date: o.ImageryDate = None,
    heights_date: o.HeightsDate = None,
    aoi: o.Aoi = None,
    exclude: o.Exclude = None,
    crs: o.Crs = None,
    input_crs: o.InputCrs = None,
    settings: o.Settings = None,
    workers: o.Workers = None,
) -> None:
    """Check the inputs, and say how long mapping will take."""
    found = hedgemap.inspect(o.gather(hedgemap.Survey, context), o.gather(hedgemap.Options, context))
    typer.echo(_as_json(found) if as_json else _as_text(found))
    if found.unreadable:
        raise typer.Exit(1)


def _warnings(found: Inspection) -> list[str]:
    return [warning.spelt(o.spelling) for warning in found.warnings]


def _as_json(found: Inspection) -> str:
    sources = [{"option": o.spelling(source.role)} | asdict(source) for source in found.sources]
    return json.dumps(asdict(found) | {"sources": sources, "warnings": _warnings(found)}, indent=2)


def _as_text(found: Inspection) -> str:
    sections = {}
    for source in found.sources:
        names = ", ".join(source.files[:_NAMES_SHOWN]) + ", ..." * (len(source.files) > _NAMES_SHOWN)
        sections[o.spelling(source.role)] = {
            "Files": f"{len(source.files):,} ({names})",
            "CRS": "; ".join(source.crs),
            "Map units": ", ".join(source.horizontal_units),
            "Height units": ", ".join(source.height_units),
            "Pixels": ", ".join(f"{size:g} m" for size in source.pixel_m),
            "Density": source.points_per_m2 and f"{source.points_per_m2:.2g} points per m²",
            "Dates": " to ".join(dict.fromkeys(source.dates[:1] + source.dates[-1:])) or "not stated",
            "Area": f"{source.area_km2:,.2f} km²",
        }
    sections["The run"] = {
        "CRS": found.output_crs,
        "Moved": "; ".join(found.transformations),
        "Area": f"{found.area_km2:,.2f} km²",
        "Overlap": found.overlap and f"{found.overlap:.0%} has both imagery and heights",
        "Image offset": found.overlap and _offset(found.image_offset_m),
        "Time": f"about {_duration(found.expected_seconds)} on {found.workers} CPU core{'s' * (found.workers > 1)}",
        "Disk": f"about {found.work_disk_mb:,.0f} MB while working, and {found.output_mb:,.0f} MB of output",
    }
    lines = []
    for title, facts in sections.items():
        lines += [title, *(f"  {name:<14}{fact}" for name, fact in facts.items() if fact), ""]
    return "\n".join([*lines, *([f"Warning: {warning}" for warning in _warnings(found)] or ["Nothing looks wrong."])])


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"


def _offset(offset_m: tuple[float, float] | None) -> str:
    if offset_m is None:
        return "too little stands out to measure it"
    east, north = offset_m
    across, along = "west" if east < 0 else "east", "south" if north < 0 else "north"
    return f"{abs(east)} m {across} and {abs(north)} m {along} of the heights"
