"""The gradient, the probability of a front and the front pixels of a result, as lazy maps."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from geoseg.grid import Grid
from geoseg.status import Status
from geoseg.tracing.ridges import ERROR_LENGTH_KM, HALO, front_maps

NAMES = ("gradient", "gradient_y", "gradient_x", "probability", "front", "clear")
PIXELS_A_BLOCK = 2**22
PIXELS_A_STRIP = 2**16


def axis_signs(grid: Grid) -> tuple[int, int]:
    """Whether y and x grow (1) or shrink (-1) with the index."""
    return 1 if grid.ys[-1] >= grid.ys[0] else -1, 1 if grid.xs[-1] >= grid.xs[0] else -1


def labelled_maps(
    fields: xr.Dataset, grid: Grid, scale: float, units: str, threshold: float, least: float
) -> xr.Dataset:
    """`scale` turns the estimate's units into `units`, in which the threshold is given."""
    template = fields.estimate
    dims = (*(dim for dim in template.dims if dim not in (grid.y, grid.x)), grid.y, grid.x)
    arrays = [
        fields[name].variable.set_dims(dims, template.variable.transpose(*dims).shape).data
        for name in ("estimate", "uncertainty", "status")
    ]
    length = ERROR_LENGTH_KM if grid.georeferenced else 0.0
    # Dividing the distances by the scale converts the gradient without another pass over the pixels.
    steps = [
        (sign / scale * km).astype(np.float32)
        for sign, km in zip(axis_signs(grid), grid.spacing_km(), strict=True)
    ]
    work = partial(
        _block_maps,
        options=(threshold, least, length / scale),
        periodic=grid.periodic,
        logarithmic=template.attrs.get("scale") == "log",
    )
    lazy = any(isinstance(array, da.Array) for array in arrays)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        maps = _lazily(work, arrays, steps) if lazy else work(*arrays, *steps, each=pool.map)
    per = f"{units} km-1" if grid.georeferenced else units
    north, east = ("northward", "eastward") if grid.geographic else ("y", "x")
    attrs: list[dict] = [
        {"long_name": "magnitude of the gradient", "units": per},
        {"long_name": f"{north} gradient", "units": per},
        {"long_name": f"{east} gradient", "units": per},
        {"long_name": f"probability that the gradient exceeds {threshold:g} {per}", "units": "1"},
        {"long_name": "pixel lies on the crest of a front"},
        {"long_name": "pixel and its four neighbours were observed"},
    ]
    variables = {
        name: xr.Variable(dims, values, notes).transpose(*template.dims)
        for name, values, notes in zip(NAMES, maps, attrs, strict=True)
    }
    return xr.Dataset(variables, template.coords, {"threshold": threshold, "min_probability": least})


def _lazily(work: partial, arrays: list, steps: list[NDArray]) -> list[da.Array]:
    """Blocks are bands of whole rows, which overlap by the stencil's reach."""
    *_, ny, nx = arrays[0].shape
    rows = max(PIXELS_A_BLOCK // nx, HALO)
    bands = tuple(len(band) for band in np.array_split(np.arange(ny), max(ny // rows, 1)))
    leading = da.asarray(arrays[0]).chunks[:-2]
    inputs = [da.asarray(array).rechunk((*leading, bands, -1)) for array in arrays]
    inputs += [da.broadcast_to(step, (ny, step.shape[1])).rechunk((bands, -1)) for step in steps]
    depth = HALO if len(bands) > 1 else 0
    padded = [da.overlap.overlap(array, {array.ndim - 2: depth}, "none") for array in inputs]
    index = tuple(range(padded[0].ndim))
    pairs = [part for array in padded for part in (array, index[-array.ndim :])]
    maps = da.blockwise(work, index, *pairs, align_arrays=False, meta=np.empty((0,) * len(index), object))
    outputs = []
    for k, name in enumerate(NAMES):
        meta = np.empty((0,) * len(index), bool if name in ("front", "clear") else np.float32)
        picked = maps.map_blocks(lambda parts, k=k: parts[k], meta=meta)
        outputs.append(da.overlap.trim_internal(picked, {len(index) - 2: depth}, "none"))
    return outputs


def _block_maps(
    estimate: NDArray,
    uncertainty: NDArray,
    status: NDArray,
    dy: NDArray,
    dx: NDArray,
    *,
    options: tuple[float, float, float],
    periodic: bool,
    logarithmic: bool,
    each: Callable = map,
) -> list[NDArray]:
    """Work in strips that stay in the processor's cache."""
    *others, ny, nx = estimate.shape
    maps = [np.empty(estimate.shape, bool if name in ("front", "clear") else np.float32) for name in NAMES]
    height, wrap = max(PIXELS_A_STRIP // nx, 8 * HALO), HALO * periodic

    def strip(field: NDArray, rows: slice, dtype: type = np.float32) -> NDArray:
        part = np.broadcast_to(field, (ny, nx))[rows] if field.shape != (ny, nx) else field[rows]
        return np.require(np.pad(part, ((0, 0), (wrap, wrap)), "wrap") if wrap else part, dtype, ("C", "W"))

    def fill(top: int) -> None:
        rows = slice(max(top - HALO, 0), top + height + HALO)
        inner = np.s_[top - rows.start : top - rows.start + height, wrap : wrap + nx]
        steps = strip(dy, rows), strip(dx, rows)
        for at in np.ndindex(*others):
            values, spread = strip(estimate[at], rows), strip(uncertainty[at], rows)
            if logarithmic:
                values, spread = np.log10(values), spread / values / np.float32(np.log(10))
            seen = strip(status[at], rows, np.int8) == np.int8(Status.OBSERVED)
            parts = *front_maps(values, spread, seen, steps, *options), _with_neighbours(seen)
            for whole, part in zip(maps, parts, strict=True):
                whole[at][top : top + height] = part[inner]

    list(each(fill, range(0, ny, height)))
    return maps


def _with_neighbours(seen: NDArray) -> NDArray:
    """A front can be told only where the pixels on both sides of it were seen too."""
    clear = np.zeros_like(seen)
    clear[1:-1, 1:-1] = seen[1:-1, 1:-1] & seen[:-2, 1:-1] & seen[2:, 1:-1] & seen[1:-1, :-2] & seen[1:-1, 2:]
    return clear
