"""Zarr stores, as xarray lays them out."""

from collections.abc import Sequence
from functools import cached_property

import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError, unreadable
from geoseg.extras import require
from geoseg.readers.containers import Container, Request, as_header, check_size, is_axis, placeholder


class Zarr(Container):
    """A store holds no handle, so it is opened once."""

    @cached_property
    def _store(self) -> xr.Dataset:
        zarr = require("zarr", "zarr")
        try:
            group = zarr.open_group(self.path, mode="r")
            for _, array in group.arrays():  # before xarray loads the axes
                check_size(self.label, array.shape, array.chunks, array.dtype.itemsize)
            consolidated = group.metadata.consolidated_metadata is not None
            return xr.open_zarr(self.path, chunks=None, decode_cf=False, consolidated=consolidated)
        except GeosegError:
            raise
        except Exception as error:
            raise unreadable(self.label, error) from None

    def header(self) -> xr.Dataset:
        axes, others = {}, {}
        for name, v in self._store.variables.items():
            if is_axis(name, v.dims, v.attrs):
                axes[name] = xr.Variable(v.dims, v.values, v.attrs)
            else:
                others[name] = placeholder(v.dims, v.shape, v.dtype, v.attrs, v.encoding.get("chunks", ()))
        return as_header(axes, others, self._store.attrs)

    def read(self, requests: Sequence[Request]) -> list[NDArray]:
        variables = self._store.variables
        try:
            return [variables[name][box].values for name, box in requests]
        except Exception as error:  # each codec has its own type of error
            raise unreadable(self.label, error) from None
