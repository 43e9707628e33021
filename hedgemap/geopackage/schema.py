"""Every layer and field of an inventory. The writer, the QGIS styles and the docs all come from here."""

from dataclasses import dataclass, field

SCHEMA_VERSION = 1
PROVENANCE_TABLE = "hedgemap_provenance"


@dataclass(frozen=True)
class Field:
    name: str
    type: type
    alias: str
    meaning: str
    unit: str = ""
    decimals: int | None = 2

    @property
    def label(self) -> str:
        return f"{self.alias} ({self.unit})" if self.unit else self.alias


@dataclass(frozen=True)
class Layer:
    name: str
    geometry: str
    meaning: str
    fields: tuple[Field, ...]
    colours: dict[str, str] = field(default_factory=dict)
    """By the value of `styled_by`, or under the empty string for the whole layer."""
    styled_by: str = ""


_ID = Field("feature_id", str, "Feature", "The same on every run with the same data, settings and model.")
_PART = Field("part", int, "Part", "Numbers the rows of a feature over 2 km across, which is cut on the 1 km grid.")
_AREA = Field("area_m2", float, "Area", "Of this row.", "m²", None)
_CONFIDENCE = Field("confidence", float, "Confidence", "Mean probability, 0 to 1. Null from a plain mask.", decimals=3)
_TRUNCATED = Field("truncated", bool, "Truncated", "Meets the edge of the data or of the area of interest.")

_LAYERS = (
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
            _CONFIDENCE,
            _TRUNCATED,
        ),
        {"woodland": "#1b6b3a", "linear_woody": "#f08c1e", "woody_patch": "#a6d94a"},
        "class",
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
            _AREA,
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
)
LAYERS = {layer.name: layer for layer in _LAYERS}
