"""What each Processing algorithm asks for, and the commands that it runs."""

from __future__ import annotations

from dataclasses import dataclass

from .inputs import (
    Choice,
    Column,
    Earlier,
    Extent,
    Folder,
    GeoPackage,
    Inventories,
    Inventory,
    Number,
    Output,
    Shapes,
    Text,
    Tick,
)

_GEOPACKAGE = "GeoPackage (*.gpkg)"
_TABLES = f"{_GEOPACKAGE};;Workbook (*.xlsx);;CSV (*.csv)"
_EXPORTS = f"{_GEOPACKAGE};;Zipped Shapefiles (*.zip);;Workbook (*.xlsx);;GeoParquet (*.parquet);;Geodatabase (*.gdb)"
_FORMATS = ("geopackage", "bng", "shapefile", "xlsx", "geoparquet", "filegdb")


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    about: str
    commands: dict[str, list[Text]]
    """The inputs of each command, in the order in which they are run."""
    makes_inventory: bool = False
    """If so, the output is offered to the next algorithm and to the review panel."""
    shows_output: bool = True


def _output(label: str, kinds: str = _GEOPACKAGE) -> list[Text]:
    return [Tick("OVERWRITE", "Replace an existing output"), Output("OUTPUT", label, filter=kinds)]


def _parcels(optional: bool) -> list[Text]:
    return [
        Shapes("PARCELS", "Fields", optional),
        Column("PARCEL_FIELD", "Their names", of="PARCELS"),
        Column("HOLDING_FIELD", "Their holdings", of="PARCELS"),
    ]


_PLACE = [Shapes("AOI", "Polygons of the land"), Extent()]
_FETCH = [*_PLACE, Tick("NO_IMAGERY", "Heights alone, without imagery"), Output("SURVEY", "Survey folder")]
_HEIGHTS = [
    Folder("LIDAR", "Folder of LiDAR points"),
    Folder("DSM", "Or of surface models"),
    Folder("DTM", "Folder of terrain models"),
]
_FETCHED = Folder("SURVEY", "Fetched survey folder")
_OWN_IMAGERY = Folder("IMAGERY", "Folder of your own imagery")
_INPUT_CRS = Text("INPUT_CRS", "CRS of files that have none, such as EPSG:27700")
_ZONES = [Shapes("ZONES", "Zones"), Column("ZONE_FIELD", "Their names", of="ZONES")]
_ZONES += [Number("GRID", "Or squares of this many metres")]
_AVOID = Shapes("AVOID", "Roads or water not to plant across", only_polygons=False)
_FETCHING = (
    "Downloads the best open heights and imagery of some polygons or an extent. The log states the size and licence "
    "first. Run again with the same folder, it carries on where it stopped."
)

RECIPES = (
    Recipe(
        "fetchandmap",
        "Fetch and map a place",
        f"{_FETCHING} Then maps the hedgerows, woods and ground cover.",
        {"fetch": _FETCH, "map": [Earlier("SURVEY", ""), *_output("Inventory")]},
        makes_inventory=True,
    ),
    Recipe("fetch", "Fetch open data", _FETCHING, {"fetch": [*_FETCH, Tick("DRY_RUN", "Only state size and licence")]}),
    Recipe(
        "map",
        "Map a survey",
        "Maps a fetched folder, files of your own, or both.",
        {"map": [_FETCHED, _OWN_IMAGERY, *_HEIGHTS, _INPUT_CRS, *_PLACE, *_output("Inventory")]},
        makes_inventory=True,
    ),
    Recipe(
        "summarise",
        "Summarise",
        "Gives lengths, areas and densities, for the whole or by zone.",
        {"summarise": [Inventory(), *_ZONES, *_output("Summary", _TABLES)]},
    ),
    Recipe(
        "schedule",
        "Schedule hedgerows by field",
        "Lists and totals the hedgerows of each field and holding.",
        {"schedule": [Inventory(), *_parcels(optional=False), *_output("Schedule", _TABLES)]},
    ),
    Recipe(
        "plan",
        "Plan planting",
        "Ranks the gaps and links whose planting would best connect hedgerows and woods.",
        {
            "plan": [
                *(Inventory(), Shapes("PARCELS", "Fields, along whose edges links are to run"), _AVOID),
                *(Number("BUDGET", "Metres that can be planted"), *_output("Plan")),
            ]
        },
    ),
    Recipe(
        "sample",
        "Draw a sample for review",
        "Copies an inventory, with a random sample and a queue of doubtful features for the review panel.",
        {
            "audit sample": [
                *(Inventory(), Number("POINTS", "Points to class"), Number("SQUARES", "Hectares to digitise")),
                *(Number("QUEUE", "Doubtful features to check"), *_output("Copy for review")),
            ]
        },
        makes_inventory=True,
        shows_output=False,
    ),
    Recipe(
        "apply",
        "Apply an audit",
        "Makes a corrected inventory from a reviewer's saved edits. With heights, what was drawn is measured.",
        {
            "audit apply": [
                *(Inventory(), GeoPackage("ONTO", "Or correct this later inventory with them")),
                *(_FETCHED, *_HEIGHTS, _INPUT_CRS, *_output("Corrected inventory")),
            ]
        },
        makes_inventory=True,
    ),
    Recipe(
        "merge",
        "Merge inventories",
        "Makes one inventory from neighbouring blocks, later surveys or several reviewers' copies.",
        {"merge": [Inventories("INVENTORIES", "Inventories, oldest first"), *_output("Merged inventory")]},
        makes_inventory=True,
    ),
    Recipe(
        "change",
        "Find change",
        "Finds what was lost, gained, grown and cut between two inventories.",
        {
            "change": [
                *(Inventory("OLD", "Earlier inventory"), Inventory("NEW", "Later inventory")),
                *_output("Changes"),
            ]
        },
    ),
    Recipe(
        "export",
        "Export",
        "Writes another format, Biodiversity Net Gain layers, or an area for review.",
        {
            "export": [
                *(Inventory(), Choice("FORMAT", "Format, if not that of the output's ending", choices=_FORMATS)),
                *(Shapes("AOI", "Only what meets these polygons"), *_output("Export", _EXPORTS)),
            ]
        },
        shows_output=False,
    ),
    Recipe(
        "report",
        "Write a report",
        "Writes one offline page with maps, totals, charts, accuracy and methods.",
        {
            "report": [
                *(Inventory(), Text("TITLE", "Heading"), *_ZONES, *_parcels(optional=True), _AVOID),
                *_output("Report", "HTML files (*.html)"),
            ]
        },
    ),
)
