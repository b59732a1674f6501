"""The kinds of device that Paddle's inference API names."""

from enum import Enum


class PlaceType(Enum):
    """A kind of device. A `Config` chooses one through its methods."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4
