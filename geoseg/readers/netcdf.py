"""NetCDF 3 and 4, with any groups flattened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import is_clock
from geoseg.errors import GeosegError
from geoseg.parallel import NETCDF_LOCK
from geoseg.readers.containers import (
    LONGEST_AXIS,
    Container,
    Request,
    as_header,
    check_size,
    is_axis,
    placeholder,
)

# OBPG gives its positions an axis of their own, although it is as long as the scan.
_SAME_AXES = {"pixel_control_points": "pixels_per_line"}


class NetCDF(Container):
    """The library is not thread-safe. It is entered under the lock that xarray and the writers take, which
    is never pickled and never held while waiting for anything else."""

    @contextmanager
    def _opened(self) -> Iterator[netCDF4.Dataset]:
        with self.reading() as path, NETCDF_LOCK, netCDF4.Dataset(path) as file:
            yield file

    def declared_size(self, start: Path) -> int:
        with start.open("rb") as stream:
            head = stream.read(64)
        if head.startswith(b"\x89HDF"):  # the superblock's end-of-file address moved between its versions
            at = {0: 40, 1: 44}.get(head[8], 28)
            return int.from_bytes(head[at : at + 8], "little")
        with suppress(OSError), NETCDF_LOCK, netCDF4.Dataset(start) as file:
            return classic_size(file)
        return 0

    def header(self) -> xr.Dataset:
        axes, others, sizes = dict[str, xr.Variable](), {}, dict[str, int]()
        with self._opened() as file:
            if file.data_model.startswith("NETCDF3"):  # the library would read the missing end as zeros
                size, needed = Path(file.filepath()).stat().st_size, classic_size(file)
                if size < needed:
                    raise GeosegError(
                        f"{self.label} is cut short, at {size:,} of {needed:,} bytes. Fetch it again."
                    )
            variables = {name: v for name, v in _variables(file).items() if isinstance(v.dtype, np.dtype)}
            axes |= _written_times(file)
            chunks: dict = {
                name: v.chunking() if isinstance(v.chunking(), list) else () for name, v in variables.items()
            }
            for name, variable in variables.items():  # all of them, before any axis is read
                check_size(self.label, variable.shape, chunks[name], variable.dtype.itemsize)
            for name, variable in variables.items():
                dims, shape = variable.dimensions, variable.shape
                if len(set(dims)) < len(dims) or name in axes:
                    continue
                dims = tuple(_same_axis(file, dim, size) for dim, size in zip(dims, shape, strict=True))
                if any(sizes.setdefault(dim, size) != size for dim, size in zip(dims, shape, strict=True)):
                    continue
                attrs, chunk = variable.__dict__, chunks[name]
                if is_axis(name, dims, attrs):
                    axes[name] = xr.Variable(dims, _values(variable, ...), attrs)
                    continue
                if variable.dtype.kind == "i" and variable.dtype.itemsize > 1 and "flag_masks" not in attrs:
                    attrs.setdefault("_FillValue", netCDF4.default_fillvals[variable.dtype.str[1:]])
                others[name] = placeholder(dims, shape, variable.dtype.newbyteorder("="), attrs, chunk)
            return as_header(axes, others, file.__dict__)

    def read(self, requests: Sequence[Request]) -> list[NDArray]:
        with self._opened() as file:
            variables = _variables(file)
            return [_values(variables[str(name)], box) for name, box in requests]


def classic_size(file: netCDF4.Dataset) -> int:
    """The fewest bytes that a classic file with this header can have."""

    def padded(size: int) -> int:
        return -(-size // 4) * 4

    def attributes(owner: Any) -> int:
        sizes = (
            (key, len(v) if isinstance(v, str | bytes) else v.nbytes) for key, v in owner.__dict__.items()
        )
        return 8 + sum(12 + padded(len(key)) + padded(size) for key, size in sizes)

    size = 24 + attributes(file) + sum(8 + padded(len(name)) for name in file.dimensions)
    for name, variable in file.variables.items():
        size += 20 + padded(len(name)) + 4 * variable.ndim + attributes(variable)
        size += prod(variable.shape) * variable.dtype.itemsize
    return size


def _variables(group: netCDF4.Dataset) -> dict[str, netCDF4.Variable]:
    found = dict(group.variables)
    for child in group.groups.values():
        for name, variable in _variables(child).items():
            found[f"{child.name}/{name}" if name in found else name] = variable
    return found


def _written_times(file: netCDF4.Dataset) -> dict[str, xr.Variable]:
    """Times that are stored as text, in strings or in rows of characters."""
    found = {}
    for name, variable in file.variables.items():
        strings, rows = (
            variable.dtype is str and variable.ndim == 1,
            variable.dtype == "S1" and variable.ndim == 2,
        )
        if (strings or rows) and is_clock(name, variable.__dict__) and variable.size <= LONGEST_AXIS:
            variable.set_auto_chartostring(False)
            texts = variable[:] if strings else netCDF4.chartostring(_values(variable, ...))
            found[name] = xr.Variable(variable.dimensions[0], np.asarray(texts, str))
    return found


def _same_axis(file: netCDF4.Dataset, dim: str, size: int) -> str:
    other = file.dimensions.get(_SAME_AXES.get(dim, ""))
    return other.name if other is not None and other.size == size else dim


def _values(variable: netCDF4.Variable, box: Any) -> NDArray:
    variable.set_auto_maskandscale(False)
    values = np.asarray(variable[box])
    return values.astype(values.dtype.newbyteorder("="), copy=False)
