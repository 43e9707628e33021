"""The layers that `change`, `similar` and `learn` write."""

from dataclasses import replace

from hedgemap.geopackage.schema import Field, Layer

_OLD_ID = Field("old_id", str, "Old feature", "Its `feature_id` in the older inventory, or its id in your own map.")
_NEW_ID = Field("new_id", str, "New feature", "Its `feature_id` in the newer inventory.")

CHANGES = Layer(
    "changes",
    "LineString",
    "Stretches of hedgerow that both surveys cover, cut on the 1 km grid. All but `gained` follow the old line.",
    (
        Field("change", str, "Change", "What became of it."),
        Field("length_m", float, "Length", "Of this stretch.", "m", None),
        Field(
            "height_change_m", float, "Height change", "Less the bias between the surveys. Null if not comparable.", "m"
        ),
        Field("among_buildings", bool, "Among buildings", "As in `hedgerows`. Totals give these apart."),
        Field("low_boundary", bool, "Low boundary", "Of that kind, and not among buildings. Also given apart."),
        _OLD_ID,
        _NEW_ID,
    ),
    {"lost": "#e3170d", "gained": "#1565ff", "taller": "#1a9850", "lower": "#ff9900", "unchanged": "#8a8a8a"},
    "change",
)
MAP_CHANGES = replace(
    CHANGES,
    meaning="Against a layer of lines: stretches of both maps. All but `new` follow the old line.",
    fields=(
        Field("status", str, "Status", "`wooded` is in a wood or on its edge, and counts as `unchanged`."),
        *(field for field in CHANGES.fields if field.name != "height_change_m"),
    ),
    colours={"confirmed": "#1a9850", "wooded": "#8a8a8a", "missing": "#e3170d", "new": "#1565ff"},
    styled_by="status",
)
MATCHED_HEDGEROWS = Layer(
    "matched_hedgerows",
    "LineString",
    "Against a layer of lines: the inventory's hedgerows, with that layer's ids.",
    (
        _NEW_ID,
        Field("old_id", str, "Old feature", "The line that shares most of it. Null if none does."),
        Field("old_ids", str, "Old features", "All that share some, most first, separated by semicolons."),
        Field("kind", str, "Kind", "As in `hedgerows`."),
        Field("length_m", float, "Length", "Of the whole hedgerow.", "m"),
        Field("confirmed_m", float, "Confirmed", "Of those lines, along this hedgerow.", "m"),
    ),
    {"": "#5c2d0c"},
)
AREA_CHANGES = Layer(
    "area_changes",
    "Polygon",
    "Woodland and patches where the other survey has no canopy of any class.",
    (
        Field("change", str, "Change", "What became of it."),
        Field("class", str, "Class", "`woodland` or `woody_patch`, in the survey that has it."),
        Field("area_m2", float, "Area", "Of this row.", "m²", None),
    ),
    {"lost": "#e3170d", "gained": "#1565ff"},
    "change",
)
ID_LINKS = Layer(
    "id_links",
    "",
    "Which old and new features are the same. One can have several links.",
    (
        Field("layer", str, "Layer", "`hedgerows` or `woody`."),
        _OLD_ID,
        _NEW_ID,
        Field("shared", float, "Shared", "Metres of hedgerow, or square metres of canopy."),
    ),
)
MATCHES = Layer(
    "matches",
    "Polygon",
    "The patches that are most like the examples.",
    (
        Field("rank", int, "Rank", "1 is the most alike."),
        Field("score_deg", float, "Score", "What it is ranked by: `like_deg`, less half of any `unlike_deg`.", "°"),
        Field("like_deg", float, "Angle to the examples", "From their mean direction.", "°"),
        Field("unlike_deg", float, "Angle to the counter-examples", "From the nearest of them.", "°"),
    ),
    {"": "#ff00c8"},
)
PROPOSED_CLICKS = Layer(
    "proposed_clicks",
    "Point",
    "The places where a label would teach most.",
    (
        Field("rank", int, "Rank", "1 would teach most."),
        Field("class", str, "Class", "What is there. Leave it empty if you cannot tell.", editable=True),
    ),
    {"": "#ff00c8"},
)
