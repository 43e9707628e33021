"""What a label may be called, and the file that maps a user's own codes to those names."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from hedgemap.classes import ABOVE_GROUND, ground_codes, tidy
from hedgemap.errors import InputError, parameter
from hedgemap.options import Classes
from hedgemap.settings import read_toml

LINES = {"hedgerow": ("hedgerows",), "wall": ("walls",), "boundary": ("hedgerows", "walls")}
"""The names of centre lines, and the layers that hold such lines."""
AREA, IGNORE, UNSURE_WOODY = "area", "ignore", "unsure_woody"
NAMES = (
    *ABOVE_GROUND,
    *ground_codes(),
    "hedgerow",
    "boundary",
    *(f"no_{one}" for one in ABOVE_GROUND),
    UNSURE_WOODY,
    AREA,
    IGNORE,
)
LOW, GARDEN, NO_HEDGEROW, SHADOW = "low_boundary", "garden", "no_hedgerow", "shadow"
LINE_AREA, GAP = "line area", "hedgerow gap"
"""An `area` in which only the lines are complete, and a gap in an inventory's hedgerow. No file can say these."""
ONLY_OF_LINES = (LOW, GARDEN, NO_HEDGEROW, LINE_AREA, GAP)
SAMPLES = {"field": "farmland", "roof": "building", "paved": "sealed", SHADOW: SHADOW}
"""Words for samples of cover. Whoever draws samples does not draw every wood and roof."""
MOST_OWN_CLASSES = 20
_SYNONYMS = {
    "woody": "woodland linear_woody woody_patch wood woods tree trees canopy lone_tree hedgerow_tree",
    "hedgerow": "hedgerows hedge hedges hedge_with_trees tree_line belt line",
    "wall": "walls bank banks",
    "building": "buildings",
    AREA: "coverage",
    IGNORE: "unknown",
}
_MEANINGS = {name: name for name in NAMES} | {word: name for name, words in _SYNONYMS.items() for word in words.split()}
_UNLESS_OWN = SAMPLES | {"low": LOW, "built": GARDEN} | {name: name for name in (LOW, GARDEN, NO_HEDGEROW)}
"""These words can also name a ground class of the user's own."""
_TAKEN = ("accepted", "rejected", "open", "surveyed", "unknown_ground", "scrub_ground", "woody_on_farmland")


class Vocabulary:
    """Turns the values in a user's files into names.

    `own` holds the user's own ground classes, or is None if any new word is one.
    """

    def __init__(self, classes: Classes, own: Collection[str] | None) -> None:
        self.own = own
        self.mapped: dict[str, list[str]] = {}
        table = classes if isinstance(classes, Mapping) else read_toml(Path(classes), "classes") if classes else {}
        source = parameter("classes") if isinstance(classes, Mapping) else Path(classes or "").name
        for word, values in table.items():
            if isinstance(values, dict):
                raise InputError(f"{source} has a section, [{word}]. Write only lines such as woody = [6, 7].")
            name = self._name(tidy(word), source)
            for value in values if isinstance(values, list | tuple) else [values]:
                self.mapped.setdefault(tidy(value), []).append(name)

    def knows(self, value: object) -> bool:
        return tidy(value) in self.mapped or tidy(value) in _MEANINGS

    def names(self, value: object, source: str) -> list[str]:
        """A value can have two names, such as `building` and `sealed`."""
        return self.mapped.get(tidy(value)) or [self._name(tidy(value), source)]

    def is_sample(self, value: object) -> bool:
        return self.own is not None and tidy(value) in SAMPLES.keys() - {*self.own, *self.mapped}

    def own_among(self, names: Collection[str]) -> tuple[str, ...]:
        """The user's own ground classes, of some names that it gave."""
        reserved = (LINE_AREA, GAP) if self.own is None else {*ONLY_OF_LINES, SHADOW} - set(self.own)
        return _own_classes(set(names) - set(reserved))

    def _name(self, word: str, source: str) -> str:
        if word in _MEANINGS:
            return _MEANINGS[word]
        if self.own is not None and word in (*self.own, *_UNLESS_OWN):
            return word if word in self.own else _UNLESS_OWN[word]
        close = get_close_matches(word, _MEANINGS, 1, 0.86 if self.own is None else 0.7)
        if self.own is None and not close and re.fullmatch(r"[^\W\d_]\w{0,39}", word) and word not in _TAKEN:
            return word
        hint = f"Did you mean {close[0]}?" if close else f"The classes are {', '.join(NAMES)}."
        raise InputError(
            f"{source} has the unknown class {word!r}. "
            f"{hint} Map your own values with {parameter('classes')} FILE.toml."
        )


def _own_classes(names: Collection[str]) -> tuple[str, ...]:
    own = tuple(sorted(set(names) - set(NAMES)))
    if len(own) > MOST_OWN_CLASSES:
        raise InputError(
            f"The labels have {len(own)} classes of their own, such as {own[0]!r}, and the limit is "
            f"{MOST_OWN_CLASSES}. Check {parameter('class_field')}, or merge some with {parameter('classes')}."
        )
    return own
