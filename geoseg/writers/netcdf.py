"""NetCDF-4. The netCDF library lays out the file, and h5py drops the finished chunks into it."""

import errno
import os
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.parallel import NETCDF_LOCK
from geoseg.writers.conventions import encoded
from geoseg.writers.pieces import Pieces, chunk_shape, deflate, is_chunked


def save(
    dataset: xr.Dataset, path: Path, pieces: Pieces, unlimited: str | None = None, model: Any = "NETCDF4"
) -> None:
    """Write a Dataset that already follows the conventions."""
    variables = pieces.compute(encoded(dataset), deflate)
    # Neither C library may be entered by two threads, and xarray's readers wait on this lock. Nothing is
    # computed while it is held, so it cannot deadlock.
    with NETCDF_LOCK:
        try:
            _lay_out(dataset, variables, path, unlimited, model)
            with h5py.File(path, "r+", locking=False) as file:
                for name, variable in variables.items():
                    if is_chunked(variable):
                        stored = file[name if name not in dataset.dims else f"_nc4_non_coord_{name}"].id
                        stored.set_extent(variable.shape)
                        for origin, packed in pieces.take(name, variable.shape):
                            stored.write_direct_chunk(origin, packed)
        except RuntimeError as error:
            if "illegal" in str(error):
                raise GeosegError(f"{error}. Rename the variable.") from error
            raise OSError(errno.EIO, os.strerror(errno.EIO)) from error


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
            stored.set_auto_maskandscale(False)
            stored.setncatts(_as_characters(attrs))
            if not chunked:
                stored[tuple(map(slice, variable.shape)) or ...] = (
                    np.asarray(variable.values, str).astype(object) if text else variable.values
                )


def _as_characters(attrs: dict) -> dict:
    """Bytes are stored as characters, which older tools read. Accented text would become a string."""
    return {key: value.encode() if isinstance(value, str) else value for key, value in attrs.items()}
