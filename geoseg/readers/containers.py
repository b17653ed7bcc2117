"""What the file formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from geoseg.axes import role
from geoseg.errors import GeosegError, unreadable
from geoseg.storage.compression import expanded

Request = tuple[Hashable, tuple[slice, ...]]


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

    # Whether a file with just one field is read without asking if that is a temperature.
    lone_field_is_wanted: ClassVar[bool] = False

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
        try:
            if stamp_of(self.path) != self.stamp:
                raise GeosegError(f"{self.label} has changed since it was opened. Open it again.")
            yield (
                str(expanded(Path(self.path), self.stamp, self.declared_size))
                if self.compressed
                else self.path
            )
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
    return tuple(dims) == (name,) or " since " in str(attrs.get("units")) or bool(dims and role(name, attrs))


def placeholder(dims: Any, shape: tuple[int, ...], dtype: DTypeLike, attrs: dict, chunk: Any) -> xr.Variable:
    """A variable that has everything but values, and takes no memory."""
    zeros = np.broadcast_to(np.zeros((), dtype), shape)
    return xr.Variable(dims, zeros, attrs, {"dtype": zeros.dtype, "chunksizes": chunk}, fastpath=True)


def as_header(axes: dict, others: dict, attrs: dict) -> xr.Dataset:
    """Assemble a header, without the cost of indexes."""
    return xr.Dataset(others, xr.Coordinates(axes, indexes={}), attrs)
