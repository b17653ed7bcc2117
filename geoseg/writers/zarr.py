"""Zarr, through xarray. Version 2 of the format is the default, since GDAL and the netCDF library read it."""

import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import xarray as xr

from geoseg.errors import require
from geoseg.writers.conventions import encoded
from geoseg.writers.pieces import Pieces, aligned, chunk_shape, is_chunked, unshared

zarr = require("zarr", "zarr")


class _SharedFolder(zarr.storage.LocalStore):  # type: ignore[name-defined]
    """A worker that cannot see the store would make one on its own disk, and its chunks would be lost."""

    writing, abandoned = 0, False

    async def set(self, key: str, value: Any) -> None:
        self.writing += 1
        try:
            if self.abandoned or not self.root.is_dir():
                raise unshared(self.root.parents[1])
            await super().set(key, value)
        finally:
            self.writing -= 1

    def abandon(self) -> None:
        """Wait for the writes that a failure has left running, which would make its folders again."""
        self.abandoned = True
        while self.writing:
            time.sleep(0.001)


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
    with ExitStack() as stack:
        if isinstance(store, _SharedFolder):
            stack.callback(store.abandon)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            waiting = xr.Dataset(variables, attrs=dataset.attrs).to_zarr(
                store, compute=False, zarr_format=version, consolidated=True, encoding=encoding
            )
        if any(variable.chunks for variable in variables.values()):
            pieces.run([waiting])
