"""The names of what is mapped. Their order is the order of the network's outputs."""

import re
from collections.abc import Sequence
from enum import IntEnum

ABOVE_GROUND = ("woody", "wall", "building")
UNKNOWN = 255
"""The code of a pixel whose class is not known."""
CERTAIN = 250
"""The label of a pixel that is wholly covered."""


class Ground(IntEnum):
    """What covers the ground, beneath any canopy."""

    farmland = 0
    other_vegetation = 1
    water = 2
    sealed = 3
    bare = 4


def ground_codes(own_classes: Sequence[str] = ()) -> dict[str, int]:
    """By name. Classes that a user has taught the model follow the usual ones."""
    return {name: code for code, name in enumerate([*Ground.__members__, *own_classes])}


def tidy(value: object) -> str:
    """One spelling for a value however it was typed or stored: 7, 7.0 and " 7" are alike, as are cases."""
    return re.sub(r"[\s_-]+(?<!^-)", "_", re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip())).casefold()
