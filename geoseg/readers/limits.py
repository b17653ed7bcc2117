"""How much a file may claim to hold. A global 0.01° grid is 18,000 by 36,000, or 0.65 billion pixels."""

from collections.abc import Iterable
from math import prod

from geoseg.errors import GeosegError
from geoseg.grid import MOST_PIXELS

LONGEST_AXIS = 2**21
MOST_VALUES = 2**42  # in one variable: eighteen years of daily global 0.01° grids
LARGEST_CHUNK = 2**32  # bytes, which is also HDF5's own limit
MOST_SWATH_PIXELS = 2**28  # a swath is gridded whole


def check_size(label: str, shape: tuple[int, ...], chunk: Iterable[int] = (), itemsize: int = 1) -> None:
    """Refuse a variable before anything is allocated for it."""
    if max(shape, default=0) > LONGEST_AXIS or prod(shape[-2:]) > MOST_PIXELS or prod(shape) > MOST_VALUES:
        raise GeosegError(
            f"{label} claims {' by '.join(f'{size:,}' for size in shape)} values, past the limit of "
            f"{LONGEST_AXIS:,} along an axis, {MOST_PIXELS:,} in a map or {MOST_VALUES:,} in all. "
            "If it is not damaged, split it."
        )
    if (size := prod(chunk) * itemsize) > LARGEST_CHUNK:
        raise GeosegError(
            f"{label} is stored in chunks of {size:,} bytes, past the limit of {LARGEST_CHUNK:,}. "
            "If it is not damaged, rewrite it in smaller chunks."
        )
