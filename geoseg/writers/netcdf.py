"""NetCDF-4. The netCDF library lays out the file, and h5py drops the finished chunks into it.

Laying out takes longer than all else for a small map, and the maps of a series differ in only a few values.
So a file of a recent one's form starts as a copy of that layout, in which h5py overwrites those values.
"""

import errno
import os
import pickle
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import netCDF4
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.blocks import is_lazy
from geoseg.parallel import NETCDF_LOCK
from geoseg.storage.deflation import deflate
from geoseg.writers.conventions import encoded
from geoseg.writers.pieces import Index, Pieces, Store, chunk_shape, is_chunked

_LARGEST_KEPT = 2**20  # bytes of a layout
_MOST_KEPT = 16  # since a map's list of sources is as long as its window is full


class _Values(NamedTuple):
    """What may differ between files of one form: global text and floats, and the small variables' numbers."""

    attrs: dict[str, NDArray]
    numbers: dict[str, NDArray]


_layouts: dict[bytes, tuple[bytes, _Values]] = {}


def save(
    dataset: xr.Dataset, path: Path, pieces: Pieces, unlimited: str | None = None, model: Any = "NETCDF4"
) -> None:
    """Write a Dataset that already follows the conventions."""
    variables = encoded(dataset)
    for variable in variables.values():
        if _is_small(variable):
            variable.load()  # if it is still in a file, xarray needs the lock to read it
    with _library():
        changed = _begin(dataset, variables, path, unlimited, model)
    with _chunks_of(path, variables, changed) as store:
        computed = pieces.compute(variables, deflate, store)
    if late := [name for name, v in variables.items() if is_lazy(v) and not is_chunked(v)]:
        with _library(), netCDF4.Dataset(path, "a") as file:
            for name in late:
                _put(file.variables[_spelt(name).decode()], computed[name])


def _is_small(variable: xr.Variable) -> bool:
    """Whether a variable's values are written with the layout, and not computed afterwards."""
    return not is_chunked(variable) and not is_lazy(variable)


@contextmanager
def _library() -> Iterator[None]:
    """Neither C library may be entered by two threads, and xarray's readers wait on this lock.

    Nothing is computed while it is held, so it cannot deadlock.
    """
    with NETCDF_LOCK:
        try:
            yield
        except RuntimeError as error:
            if "illegal" in str(error):
                raise GeosegError(f"{error}. Rename the variable.") from error
            raise OSError(errno.EIO, os.strerror(errno.EIO)) from error


@contextmanager
def _chunks_of(path: Path, variables: dict[str, xr.Variable], changed: _Values) -> Iterator[Store]:
    """A function that puts a compressed chunk into a file that has been laid out, but for `changed`."""

    def store(name: str, origin: Index, packed: bytes) -> None:
        with _library():
            stored[name].write_direct_chunk(origin, packed)

    with _library():
        file, stored = h5py.File(path, "r+", locking=False), {}
    try:
        with _library():
            for name, values in changed.attrs.items():
                attribute = h5py.h5a.open(file.id, _spelt(name))
                # Converted to the library's type, text would lose its last character to a terminator.
                attribute.write(values, attribute.get_type() if values.dtype.kind == "S" else None)
            for name, values in changed.numbers.items():
                _opened(file, name).write(h5py.h5s.ALL, h5py.h5s.ALL, values)
            for name, variable in variables.items():
                if is_chunked(variable):
                    stored[name] = _opened(file, name)
                    stored[name].set_extent(variable.shape)
        yield store
    finally:
        with _library():
            file.close()


def _spelt(name: str) -> bytes:
    """A name as the netCDF library stores it."""
    return unicodedata.normalize("NFC", name).encode()


def _opened(file: h5py.File, name: str) -> Any:
    """A variable that has the name of an axis, but is not its coordinate, is stored under another."""
    other = _spelt(f"_nc4_non_coord_{name}")
    return h5py.h5d.open(file.id, other if file.id.links.exists(other) else _spelt(name))


def _begin(
    dataset: xr.Dataset, variables: dict[str, xr.Variable], path: Path, unlimited: str | None, model: Any
) -> _Values:
    """Make a file with all but its chunks and lazy variables, and return the values that are still wrong."""
    attrs = _as_characters(dataset.attrs)
    small = {name: v for name, v in variables.items() if _is_small(v)}
    own = _Values(
        {key: np.array(value) for key, value in attrs.items() if isinstance(value, bytes | float)},
        {name: np.array(v.values, order="C") for name, v in small.items() if v.dtype.kind in "fiu"},
    )
    form = pickle.dumps(
        [
            (unlimited, model, dict(dataset.sizes)),
            [(key, own.attrs[key].dtype.str if key in own.attrs else value) for key, value in attrs.items()],
            [(name, v.dims, v.dtype.str, v.attrs, name in small) for name, v in variables.items()],
            [v.values.astype(str) for name, v in small.items() if name not in own.numbers],
        ]
    )
    if form not in _layouts:
        _lay_out(dataset, variables, path, unlimited, model)
        if path.stat().st_size <= _LARGEST_KEPT:
            _layouts[form] = path.read_bytes(), own
        if len(_layouts) > _MOST_KEPT:
            del _layouts[next(iter(_layouts))]
        return _Values({}, {})
    layout, held = _layouts[form]
    path.write_bytes(layout)
    return _Values._make(
        {name: values for name, values in new.items() if values.tobytes() != old[name].tobytes()}
        for new, old in zip(own, held, strict=True)
    )


def _lay_out(
    dataset: xr.Dataset, variables: dict[str, xr.Variable], path: Path, unlimited: str | None, model: Any
) -> None:
    with netCDF4.Dataset(path, "w", format=model) as file:
        file.setncatts(_as_characters(dataset.attrs))
        for dim, size in dataset.sizes.items():
            file.createDimension(str(dim), None if dim == unlimited else size)
        for name, variable in variables.items():
            attrs, text, chunked = dict(variable.attrs), variable.dtype.kind in "OUST", is_chunked(variable)
            stored = file.createVariable(
                name,
                str if text else variable.dtype.newbyteorder("="),
                tuple(map(str, variable.dims)),
                fill_value=attrs.pop("_FillValue", None if text else False),
                compression="zlib" if chunked else None,
                complevel=1,
                shuffle=chunked,
                chunksizes=chunk_shape(variable.shape) if chunked else None,
            )
            stored.setncatts(_as_characters(attrs))
        for name, variable in variables.items():  # last, since each return to defining costs a flush
            if _is_small(variable):
                _put(file.variables[name], variable)


def _put(stored: netCDF4.Variable, variable: xr.Variable) -> None:
    stored.set_auto_maskandscale(False)
    text, values = stored.dtype is str, variable.values
    stored[tuple(map(slice, variable.shape)) or ...] = (
        np.asarray(values, str).astype(object) if text else values
    )


def _as_characters(attrs: dict) -> dict:
    """Bytes are stored as characters, which older tools read. Accented text would become a string."""
    return {key: value.encode() if isinstance(value, str) else value for key, value in attrs.items()}
