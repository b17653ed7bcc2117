"""Calling array functions at once on NumPy input, and block by block on dask input."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

CHUNK = 1024


def spread(variable: xr.Variable, field: xr.Variable) -> Any:
    """A companion's values with the field's axes, some of length one, and lazy if the field is."""
    if field.chunks and variable.chunksizes != field.chunksizes:
        variable = variable.to_base_variable().chunk({dim: field.chunksizes[dim] for dim in variable.dims})
    if variable.dims != field.dims:
        variable = variable.set_dims(field.dims)
    return variable.data if field.chunks else variable.values


def mapped(function: Callable, dtype: Any, *arrays: Any, **options: Any) -> Any:
    """Call a function of broadcastable arrays. `options` are those of `dask.array.map_blocks`."""
    if not isinstance(arrays[0], da.Array):
        return function(*arrays)
    return da.map_blocks(function, *arrays, meta=np.empty((0,) * arrays[0].ndim, dtype), **options)


def picked(blocks: Any, name: str, dtype: Any) -> Any:
    """One of the arrays from a function that returns a dictionary of them."""
    if not isinstance(blocks, da.Array):
        return blocks[name]
    axes = tuple(range(blocks.ndim))
    key, meta = f"{name}-{blocks.name}", np.empty((0,) * blocks.ndim, dtype)
    return da.blockwise(_pick, axes, blocks, axes, name=key, meta=meta, align_arrays=False, part=name)


def _pick(block: dict, part: str) -> Any:
    return block[part]
