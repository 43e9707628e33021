"""The layers that an audit adds to an inventory."""

from dataclasses import replace

from hedgemap.geopackage.schema import (
    AMONG_BUILDINGS,
    LAYERS,
    NOTE,
    SIBLINGS,
    SIGNATURE,
    Field,
    Layer,
    classes_of,
    verdict_field,
)

OPEN = "open"
"""Land with no canopy or roof, whose ground was not classed."""
SAMPLE_LAYERS = ("sample_points", "sample_squares", "sample_lines", "sample_key", "queue")
"""What `audit sample` adds."""
_NUMBER = Field("number", int, "Number", "In a random order, so that stopping early leaves a random sample.")
_LAYER = Field("layer", str, "Layer", "That the feature is in.")
_FEATURE = Field("feature_id", str, "Feature", "Its id there.")

SAMPLE_SQUARES = Layer(
    "sample_squares",
    "MultiPolygon",
    "Random squares, in which the reviewer draws every hedgerow.",
    (
        _NUMBER,
        Field("done", bool, "Done", "Every hedgerow is drawn, even if there are none.", editable=True),
        NOTE,
        *SIGNATURE,
    ),
    {"": "#ffe600"},
)
SAMPLE_LINES = Layer("sample_lines", "LineString", "The hedgerows that the reviewer draws.", (NOTE,), {"": "#ff00c8"})
SAMPLE_KEY = Layer(
    "sample_key",
    "",
    "What the map said of each point and square. It is in no project, so that the reviewer is not led.",
    (
        Field("layer", str, "Layer", "`sample_points` or `sample_squares`."),
        _NUMBER,
        Field("stratum", str, "Stratum", "The mapped class of a point; `empty`, `sparse` or `dense` for a square."),
        Field("mapped_m", float, "Mapped length", "Of hedgerow in a square.", "m", None),
        Field("shape", bytes, "Shape", "As it was drawn, in WKB."),
    ),
)
REVIEWS = Layer(
    "reviews",
    "Unknown",
    "Every correction that `audit apply` has made, rejections included, by which they carry over to a later run.",
    (
        Field("round", int, "Round", "Which `audit apply` made it."),
        _LAYER,
        _FEATURE,
        Field("review", str, "Review", "As in the other layers, or `rejected`. Null for a note alone."),
        Field("class", str, "Class", "That the reviewer gave or accepted."),
        Field("note", str, "Note", "The reviewer's own words."),
        Field("original", bytes, "Original", "The shape before the correction, in WKB. Null if it was drawn."),
        Field(AMONG_BUILDINGS, bool, "Among buildings", "As the reviewer settled it, or null.", added_later=True),
        *SIGNATURE,
    ),
)
CONFLICTS = Layer(
    "conflicts",
    "Point",
    "Where reviewers disagree, for a person to settle: a row for each of their opinions.",
    (
        _LAYER,
        Field("feature_id", str, "Feature", "Its id there, or its number in the sample. Null if it was drawn."),
        Field("field", str, "Field", "The column in dispute: `verdict` for any correction, `lines` in a square."),
        Field("value", str, "Value", "What this reviewer gave or did."),
        Field("shape", str, "Shape", "What they drew, as WKT, which QGIS pastes as a feature."),
        NOTE,
        *(replace(field, on_edit="") for field in SIGNATURE),
    ),
    {"": "#ff00c8"},
)


def sample_points(classes: tuple[str, ...]) -> Layer:
    answer = Field("answer", str, "What is here", "As seen from above.", editable=True, choices=classes)
    return Layer(
        "sample_points",
        "Point",
        "Random points for the reviewer to class.",
        (_NUMBER, answer, NOTE, *SIGNATURE),
        {"": "#ffe600"},
    )


def visible_classes(schema: dict[str, Layer], mapped: set[str]) -> tuple[str, ...]:
    """What a point can be, in an inventory that has the `mapped` layers."""
    names = [
        name for layer in ("woody", "buildings", "ground") if layer in mapped for name in classes_of(schema[layer])
    ]
    return (*(name for name in names if name != "unknown"), OPEN)


def queue(schema: dict[str, Layer]) -> Layer:
    classes = dict.fromkeys(name for layer in SIBLINGS for name in classes_of(schema[layer]))
    return Layer(
        "queue",
        "Point",
        "The doubtful features, worst first. A verdict here counts as one on the feature.",
        (
            Field("rank", int, "Rank", "1 is the most doubtful."),
            Field("reason", str, "Reason", "Why it is in the queue."),
            Field("doubt", float, "Doubt", "From 0 to 1.", decimals=3),
            _LAYER,
            _FEATURE,
            Field("class", str, "Class", "As mapped."),
            verdict_field(list(classes)),
            NOTE,
            *SIGNATURE,
        ),
        {"": "#ff3000"},
    )


AUDIT_LAYERS = {
    layer.name: layer
    for layer in (sample_points(()), SAMPLE_SQUARES, SAMPLE_LINES, SAMPLE_KEY, queue(LAYERS), REVIEWS, CONFLICTS)
}
"""Their fields are those of any inventory, though not all of their choices."""
