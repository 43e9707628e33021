"""The names of what is mapped. Their order is the order of the network's outputs."""

from enum import IntEnum

ABOVE_GROUND = ("woody", "wall", "building")
UNKNOWN = 255
"""The code of a pixel whose class is not known."""


class Ground(IntEnum):
    """What covers the ground, beneath any canopy."""

    farmland = 0
    other_vegetation = 1
    water = 2
    sealed = 3
    bare = 4
