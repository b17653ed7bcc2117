"""Zarr, in version 2 of the format, which GDAL, the netCDF library and every xarray read."""

from pathlib import Path

import dask.array as da
import xarray as xr

from geoseg.extras import require
from geoseg.writers.conventions import encoded
from geoseg.writers.pieces import Pieces, chunk_shape, is_chunked


def save(dataset: xr.Dataset, path: Path, pieces: Pieces) -> None:
    """Write a Dataset that already follows the conventions."""
    require("zarr", "zarr")
    codec = require("numcodecs", "zarr").Blosc("zstd", clevel=1)
    variables = pieces.compute(encoded(dataset), codec.encode)
    chunked = [name for name, variable in variables.items() if is_chunked(variable)]
    encoding: dict[str, dict] = {}
    for name, variable in variables.items():
        encoding[name] = {"_FillValue": variable.attrs.pop("_FillValue", None)}
        if "grid_mapping" in variable.attrs:  # GDAL's Zarr driver looks here for the projection
            variable.attrs["_CRS"] = {"wkt": dataset["crs"].attrs.get("crs_wkt", "")}
        if name in chunked:
            encoding[name] |= {"chunks": chunk_shape(variable.shape), "compressors": [codec]}
            blank = da.empty(variable.shape, dtype=variable.dtype.newbyteorder("<"), chunks=-1)
            variables[name] = variable.copy(data=blank)
    layout = xr.Dataset(variables, attrs=dataset.attrs)
    layout.to_zarr(path, compute=False, zarr_format=2, consolidated=True, encoding=encoding)
    for name in chunked:
        for chunk in list((pieces.folder / name).iterdir()):
            chunk.rename(path / name / chunk.name)
