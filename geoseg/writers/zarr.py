"""Zarr, through xarray. Version 2 of the format is the default, since GDAL and the netCDF library read it."""

import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from geoseg.errors import require
from geoseg.writers.conventions import encoded
from geoseg.writers.pieces import Pieces, aligned, chunk_shape, is_chunked, unshared

zarr = require("zarr", "zarr")


class _SharedFolder(zarr.storage.LocalStore):  # type: ignore[name-defined]
    """A worker that cannot see the store would make one on its own disk, and its chunks would be lost."""

    async def set(self, key: str, value: Any) -> None:
        if not self.root.is_dir():
            raise unshared(self.root.parents[1])
        await super().set(key, value)


def save(dataset: xr.Dataset, path: Path | str, pieces: Pieces, version: int = 2) -> None:
    """Write a Dataset that already follows the conventions, to a path or into a bucket."""
    from geoseg.storage.zarr_store import RemoteStore

    store = RemoteStore(path, read_only=False) if isinstance(path, str) else _SharedFolder(path)
    if version == 2:
        codec = require("numcodecs", "zarr").Blosc("zstd", clevel=1)
    else:
        codec = zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
    variables, encoding = encoded(dataset), {}
    for name, variable in variables.items():
        encoding[name] = {"_FillValue": variable.attrs.pop("_FillValue", None)}
        chunk = chunk_shape(variable.shape) if is_chunked(variable) else variable.shape
        if is_chunked(variable):
            encoding[name] |= {"chunks": chunk, "compressors": [codec]}
            variable = pieces.rounded(name, variable)
        if variable.chunks:
            variable = variable.copy(data=variable.data.rechunk(aligned(variable.chunks, chunk)))
        variables[name] = variable
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        waiting = xr.Dataset(variables, attrs=dataset.attrs).to_zarr(
            store, compute=False, zarr_format=version, consolidated=True, encoding=encoding
        )
    if any(variable.chunks for variable in variables.values()):
        pieces.run([waiting])
