"""What the file formats have in common, and how much a file may claim to hold."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from geoseg.axes import is_clock, role
from geoseg.errors import GeosegError, unreadable
from geoseg.grid import MOST_PIXELS
from geoseg.storage.compression import expanded

Request = tuple[Hashable, tuple[slice, ...]]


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


@dataclass(frozen=True)
class Container(ABC):
    """A file that is open only while it is being read, so that thousands can wait in a graph or a pickle.

    Attributes
    ----------
    path : str
        Where the bytes are.
    origin : str
        The path or URL to record, which holds no credentials.
    stamp : tuple
        Changes whenever the file does.
    compressed : bool
        Whether it is wrapped in gzip or bzip2.
    """

    path: str
    origin: str
    stamp: tuple
    compressed: bool = False

    @property
    def label(self) -> str:
        """The name to use in messages."""
        return Path(self.origin).name

    @abstractmethod
    def header(self) -> xr.Dataset:
        """The variables with their attributes, undecoded. Only axes and times have their true values."""

    @abstractmethod
    def read(self, requests: Sequence[Request]) -> list[NDArray]:
        """The stored numbers in a box of each named variable."""

    def declared_size(self, start: Path) -> int:
        """The size in bytes that the beginning of such a file promises for the whole of it."""
        return 0

    @contextmanager
    def reading(self) -> Iterator[str]:
        """Yield a path that the format's library can open, and explain its failures."""
        with self.explained():
            if stamp_of(self.path) != self.stamp:
                raise GeosegError(f"{self.label} has changed since it was opened. Open it again.")
            if self.compressed:
                with expanded(Path(self.path), self.stamp, self.declared_size) as copy:
                    yield str(copy)
            else:
                yield self.path

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn any failure of the format's library into one line."""
        try:
            yield
        except GeosegError:
            raise
        except Exception as error:  # the C libraries and codecs raise all manner of types for a damaged file
            raise unreadable(self.label, error.__cause__ or error) from None


def stamp_of(path: str) -> tuple:
    """A file's size and time of change."""
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def is_axis(name: Hashable, dims: Sequence[Hashable], attrs: dict) -> bool:
    """Whether a variable is small and locates the others, so that it belongs in the header."""
    if len(dims) > 1:
        return False
    return tuple(dims) == (name,) or is_clock(name, attrs) or bool(dims and role(name, attrs))


def placeholder(dims: Any, shape: tuple[int, ...], dtype: DTypeLike, attrs: dict, chunk: Any) -> xr.Variable:
    """A variable that has everything but values, and takes no memory."""
    zeros = np.broadcast_to(np.zeros((), dtype), shape)
    return xr.Variable(dims, zeros, attrs, {"dtype": zeros.dtype, "chunksizes": chunk})


def as_header(axes: dict, others: dict, attrs: dict) -> xr.Dataset:
    """Assemble a header, without the cost of indexes."""
    return xr.Dataset(others, xr.Coordinates(axes, indexes={}), attrs)
