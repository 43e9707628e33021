"""The names of what is mapped. Their order is the order of the network's outputs."""

import re
from collections.abc import Sequence
from enum import IntEnum

ABOVE_GROUND = ("woody", "wall", "building")
UNKNOWN = 255
"""The code of a pixel whose class is not known."""
CERTAIN = 250
"""The label of a pixel that is wholly covered."""
BAND_M = 2.0
"""How far each side of a centre line the line network marks."""
HEDGEROW_LEANING = 0.7
"""Added to the line network's logit of a hedgerow, without which too little is drawn. `confidence` leaves it out."""


class Ground(IntEnum):
    """What covers the ground, beneath any canopy."""

    farmland = 0
    other_vegetation = 1
    water = 2
    sealed = 3
    bare = 4


class LineClass(IntEnum):
    """The line network's outputs, each an independent probability."""

    hedgerow = 0
    """Within `BAND_M` of a hedgerow's centre line, gaps included."""
    wall = 1
    """The same of a wall or bank."""
    low = 2
    """If it is a hedgerow, that it is too low to be told from a wall or fence."""
    tree_line = 3
    """If it is a hedgerow, that it is a line of trees."""
    garden = 4
    """Houses, gardens, yards and industry."""
    trees = 5
    """If it is canopy, that it is trees and not scrub."""


def ground_codes(own_classes: Sequence[str] = ()) -> dict[str, int]:
    """By name. Classes that a user has taught the model follow the usual ones."""
    return {name: code for code, name in enumerate([*Ground.__members__, *own_classes])}


def tidy(value: object) -> str:
    """One spelling for a value however it was typed or stored: 7, 7.0 and " 7" are alike, as are cases."""
    return re.sub(r"[\s_-]+(?<!^-)", "_", re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip())).casefold()
