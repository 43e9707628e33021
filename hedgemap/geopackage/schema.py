"""Every layer and field of an inventory. The writer, the QGIS styles and the docs all come from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

SCHEMA_VERSION = 2
"""Version 1 kept its originals unpacked, and its readers would misread these."""
PROVENANCE_TABLE = "hedgemap_provenance"
AMONG_BUILDINGS = "among_buildings"
"""The field that marks garden and farmyard hedgerows, which every total gives apart."""
LOW_BOUNDARY = "low_boundary"
"""The kind that may be a wall or a fence, which every total gives apart too."""


@dataclass(frozen=True)
class Field:
    name: str
    type: type
    alias: str
    meaning: str
    unit: str = ""
    decimals: int | None = 2
    editable: bool = False
    """Whether a reviewer fills it in."""
    choices: tuple[str, ...] = ()
    added_later: bool = False
    """Whether inventories from earlier releases lack it. It is then read as null, and a corrected copy gains it."""
    on_edit: str = ""
    """The expression with which QGIS fills it in whenever its row is changed."""

    @property
    def label(self) -> str:
        return f"{self.alias} ({self.unit})" if self.unit else self.alias


@dataclass(frozen=True)
class Highlight:
    """Rows with this value in this field have a colour of their own, whatever their class."""

    field: str
    value: str
    colour: str


@dataclass(frozen=True)
class Layer:
    name: str
    geometry: str
    meaning: str
    fields: tuple[Field, ...]
    colours: dict[str, str] = field(default_factory=dict)
    """By the value of `styled_by`, or under the empty string for the whole layer."""
    styled_by: str = ""
    highlight: Highlight | None = None

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def editable(self) -> bool:
        return any(field.editable for field in self.fields)


_ID = Field("feature_id", str, "Feature", "The same on every run with the same data, settings and model.")
_PART = Field("part", int, "Part", "Numbers the rows of a feature over 2 km across, which is cut on the 1 km grid.")
_AREA = Field("area_m2", float, "Area", "Of this row.", "m²", None)
_CONFIDENCE = Field("confidence", float, "Confidence", "Mean probability, 0 to 1. Null from a plain mask.", decimals=3)
_TRUNCATED = Field("truncated", bool, "Truncated", "Meets the edge of the data or of the area of interest.")
_LENGTH = Field("length_m", float, "Length", "Gaps included.", "m", None)
_GAP_FRACTION = Field("gap_fraction", float, "Gap fraction", "The share of the length that is gaps.", decimals=3)
_BEARING = Field("bearing_deg", float, "Bearing", "From end to end, 0 to 180 from grid north.", "°", 1)
_HEDGEROW_ID = Field("hedgerow_id", str, "Hedgerow", "The `feature_id` of the hedgerow it belongs to.")
_NETWORK_ID = Field("network_id", str, "Network", "Shared by hedgerows that meet, or lie across an opening.")
_KIND_MEANING = (
    "Without heights, never `hedge_with_trees`. A `low_boundary` is under about 1.2 m, may be a wall or a fence, "
    "and is in no other total."
)
GROWTHS = ("trees", "scrub")
COUNTED = Field("counted", bool, "Counted", "Counts as hedgerow: it is neither among buildings nor a low boundary.")
"""What `hedgerows` gains in every format but the GeoPackage."""

FINDINGS = Layer(
    "findings",
    "MultiPolygon",
    "What was doubtful about the inputs, and where it applies. Empty if nothing was.",
    (
        Field("kind", str, "Kind", "One of those listed under Findings in inputs.md."),
        Field("message", str, "Message", "The file, the doubt, and what was done about it."),
        _AREA,
    ),
    {"": "#e0a000"},
)
_LAYERS = (
    Layer(
        "hedgerows",
        "LineString",
        "Centre lines, each from a junction, corner, wall, wood edge or end to the next.",
        (
            _ID,
            Field("kind", str, "Kind", _KIND_MEANING),
            _LENGTH,
            Field("height_m", float, "Height", "Mean top of the body, without gaps and emergent trees.", "m"),
            Field("height_class", str, "Height class", "UKCEH's: 1a, 1b, 1c, 2, 3, 4 or 6."),
            Field("width_m", float, "Width", "Mean canopy width of the body.", "m"),
            Field("volume_m3", float, "Volume", "Beneath the top of the body.", "m³", 1),
            _GAP_FRACTION,
            Field("longest_gap_m", float, "Longest gap", "0 if it has none.", "m"),
            _BEARING,
            Field("tree_count", int, "Trees", "Its rows in `trees`. Null without heights."),
            Field("connections", int, "Connections", "Other hedgerows at its ends; a wood counts as two."),
            Field("ground_left", str, "Ground on the left", "The commonest class, as the line is drawn."),
            Field("ground_right", str, "Ground on the right", "The same on the other side."),
            Field("wall_beneath", bool, "Wall beneath", "A wall or bank lies under at least half of it."),
            Field(
                AMONG_BUILDINGS,
                bool,
                "Among buildings",
                "On garden, yard or industrial land, as the line network sees it. Null from `vectorise`.",
                editable=True,
            ),
            Field("condition_a1", str, "A1 height", "Over 1.5 m: `pass`, `fail` or `uncertain`."),
            Field("condition_a2", str, "A2 width", "Over 1.5 m."),
            Field("condition_b2", str, "B2 gaps", "Under 10% of the length, and none over 5 m."),
            Field("carbon_low_t", float, "Carbon, low", "Above ground. Null for tree lines and belts.", "t C", 3),
            Field("carbon_high_t", float, "Carbon, high", "The top of the same range.", "t C", 3),
            _NETWORK_ID,
            _CONFIDENCE,
            _TRUNCATED,
        ),
        {
            "hedge": "#5c2d0c",
            "hedge_with_trees": "#a3195b",
            "tree_line": "#0b4f8a",
            "belt": "#111111",
            LOW_BOUNDARY: "#2aa7a0",
        },
        "kind",
    ),
    Layer(
        "walls",
        "LineString",
        "Centre lines of walls and banks.",
        (
            _ID,
            _LENGTH,
            Field("height_m", float, "Height", "Above the terrain model, where no canopy covers it.", "m"),
            Field("under_canopy_fraction", float, "Under canopy", "The share of the length.", decimals=3),
            _GAP_FRACTION,
            _BEARING,
            _CONFIDENCE,
            _TRUNCATED,
        ),
        {"": "#6b6b78"},
    ),
    Layer(
        "gaps",
        "LineString",
        "Stretches of a hedgerow with no canopy, 1 m or longer.",
        (_ID, _HEDGEROW_ID, Field("length_m", float, "Length", "Along the hedgerow.", "m", None)),
        {"": "#ffe600"},
    ),
    Layer(
        "nodes",
        "Point",
        "Where hedgerows end.",
        (
            _ID,
            Field("kind", str, "Kind", "What they meet there."),
            Field("degree", int, "Degree", "How many arms of hedgerow meet. Two hedgerows make a junction."),
            _HEDGEROW_ID,
            Field("hedgerow_ids", str, "Hedgerows", "All that end here, separated by spaces."),
        ),
        {"junction": "#222222", "end": "#e6550d", "wood_edge": "#1b6b3a", "data_edge": "#999999"},
        "kind",
    ),
    Layer(
        "trees",
        "Point",
        "Trees outside woodland.",
        (
            _ID,
            Field("kind", str, "Kind", "Whether it stands in a hedgerow."),
            _HEDGEROW_ID,
            Field("height_m", float, "Height", "Of its top.", "m"),
            Field("crown_diameter_m", float, "Crown diameter", "The median of six diameters.", "m"),
        ),
        {"hedgerow_tree": "#00704a", "lone_tree": "#5a9e1e"},
        "kind",
    ),
    Layer(
        "links",
        "Point",
        "Where a network of hedgerows reaches a wood, or a patch of 100 m² or more: once in each square kilometre.",
        (
            _ID,
            _NETWORK_ID,
            Field("woody_id", str, "Wood or patch", "Its `feature_id` in `woody`."),
            Field("class", str, "Class", "Its class there."),
            Field("distance_m", float, "Distance", "From the nearest hedgerow; under the longest gap.", "m"),
        ),
        {"": "#7b3294"},
    ),
    Layer(
        "woody",
        "Polygon",
        "Tree and shrub canopy, sorted by the shape rule.",
        (
            _ID,
            _PART,
            Field("class", str, "Class", "By the shape rule."),
            _AREA,
            Field("perimeter_m", float, "Perimeter", "Of this row, leaving out cuts.", "m", None),
            Field("compactness", float, "Compactness", "4πA/P² of the whole feature.", decimals=None),
            Field("height_m", float, "Height", "Mean canopy height.", "m"),
            Field("height_max_m", float, "Greatest height", "The highest point of the canopy.", "m"),
            Field("growth", str, "Growth", "`trees` or `scrub`. Null if unknown.", added_later=True),
            _CONFIDENCE,
            _TRUNCATED,
        ),
        {"woodland": "#1b6b3a", "linear_woody": "#f08c1e", "woody_patch": "#a6d94a"},
        "class",
        Highlight("growth", "scrub", "#9c9a2e"),
    ),
    Layer(
        "buildings",
        "Polygon",
        "Roofs and glasshouses.",
        (_ID, _PART, _AREA, Field("height_m", float, "Height", "Mean roof height.", "m"), _CONFIDENCE, _TRUNCATED),
        {"": "#c8405a"},
    ),
    Layer(
        "ground",
        "Polygon",
        "Ground cover, continuing beneath canopy, with no gaps or overlaps.",
        (_ID, _PART, Field("class", str, "Class", "`unknown` where there is no imagery."), _AREA),
        {
            "farmland": "#f2e8bd",
            "other_vegetation": "#d3e6bd",
            "water": "#8fc1e3",
            "sealed": "#b5b5ba",
            "bare": "#d9b99b",
            "unknown": "#f0f0f0",
        },
        "class",
    ),
    Layer(
        "coverage",
        "Polygon",
        "The land that was surveyed. Outside it, nothing is known.",
        (
            _ID,
            _PART,
            Field("sources", str, "Sources", "What covered it."),
            Field("imagery_date", str, "Imagery date", "A date, or first/last. Null if not stated."),
            Field("heights_date", str, "Heights date", "A date, or first/last. Null if not stated."),
            Field(
                "novelty_deg", float, "Novelty", "From the model's training land: by 200 m square, in steps of 4.", "°"
            ),
            _AREA,
            Field("run", str, "Run", "Its key in the provenance's `runs`. Null until a `merge`.", added_later=True),
        ),
        {
            "imagery + heights": "#404040",
            "imagery": "#1f78b4",
            "heights": "#9a4fb0",
            "mask + heights": "#404040",
            "mask": "#1f78b4",
        },
        "sources",
    ),
    FINDINGS,
)

ACCEPTED, REJECTED = "accepted", "rejected"
NOTE = Field("note", str, "Note", "The reviewer's own words.", editable=True)
SIGNATURE = (
    Field("reviewer", str, "Reviewer", "Who last changed it.", added_later=True, on_edit="@user_full_name"),
    Field(
        "reviewed_at",
        str,
        "Reviewed at",
        "When, by their own clock.",
        added_later=True,
        on_edit="format_date(now(), 'yyyy-MM-ddTHH:mm:ss')",
    ),
)
_REVIEW = Field("review", str, "Review", "Set by `audit apply`: `accepted`, `reclassified`, `reshaped` or `drawn`.")
BANK_OR_DITCH = " - associated with bank or ditch"
ORNAMENTAL = "Non-native and ornamental hedgerow"
NATIVE_TYPES = (
    "Species-rich native hedgerow with trees",
    "Species-rich native hedgerow",
    "Native hedgerow with trees",
    "Native hedgerow",
    "Ecologically valuable line of trees",
    "Line of trees",
)
SURVEY_TYPE = Field(
    "survey_type",
    str,
    "Surveyed type",
    "From a field survey, in the words of the Biodiversity Net Gain metric.",
    editable=True,
    choices=(*(name + beside for name in NATIVE_TYPES for beside in ("", BANK_OR_DITCH)), ORNAMENTAL),
    added_later=True,
)
SURVEY_CONDITION = Field(
    "survey_condition",
    str,
    "Surveyed condition",
    "From a field survey: `Good`, `Moderate` or `Poor`.",
    editable=True,
    choices=("Good", "Moderate", "Poor"),
    added_later=True,
)
SIBLINGS = {"hedgerows": "walls", "walls": "hedgerows", "woody": "buildings", "buildings": "woody"}
"""The other layer to which a verdict can move a feature."""
REVIEWED = (*SIBLINGS, "trees", "ground")
_SINGULAR = {"walls": "wall", "buildings": "building", "gaps": "gap"}
_OWN_CLASS_COLOURS = ("#b07aa1", "#d37295", "#86bcb6", "#b6992d", "#9d7660", "#8cd17d")


def classes_of(layer: Layer) -> tuple[str, ...]:
    return tuple(layer.colours) if layer.styled_by else (_SINGULAR.get(layer.name, layer.name),)


def verdict_field(classes: Sequence[str]) -> Field:
    meaning = "The reviewer's: `accepted`, `rejected`, or the class that it should be."
    return Field("verdict", str, "Verdict", meaning, editable=True, choices=(ACCEPTED, REJECTED, *classes))


def inventory_layers(own_classes: Sequence[str] = ()) -> dict[str, Layer]:
    """By name, from top to bottom. `own_classes` are ground classes that a user taught the model."""
    layers = {layer.name: layer for layer in _LAYERS}
    own_colours = dict(zip(own_classes, cycle(_OWN_CLASS_COLOURS)))
    layers["ground"] = replace(layers["ground"], colours=layers["ground"].colours | own_colours)
    for name in REVIEWED:
        kin = [] if name == "trees" else [layers[one] for one in (name, SIBLINGS.get(name)) if one]
        classes = [value for layer in kin for value in classes_of(layer) if value != "unknown"]
        reviewing = verdict_field(classes), NOTE, _REVIEW, *SIGNATURE
        layers[name] = replace(layers[name], fields=(*layers[name].fields, *reviewing))
    hedgerows = layers["hedgerows"]
    layers["hedgerows"] = replace(hedgerows, fields=(*hedgerows.fields, SURVEY_TYPE, SURVEY_CONDITION))
    return layers


LAYERS = inventory_layers()
