"""The values of a result's ``status`` variable."""

from enum import IntEnum


class Status(IntEnum):
    """Where a pixel's estimate came from. From `LAND` up, there is no estimate."""

    OBSERVED = 0
    FILLED = 1
    REJECTED = 2
    LAND = 3
    ICE = 4
    NO_DATA = 5
