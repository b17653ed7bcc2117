"""The published methods on labelled data: along one axis, or map by map."""

import warnings
from collections.abc import Hashable
from dataclasses import asdict
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.estimators import published
from geoseg.estimators.published import Chain, Lattice, Parameters, Quadtree
from geoseg.grid import Grid
from geoseg.observations import is_temperature, kelvin_per_unit
from geoseg.segmentation.published_tiles import TILE, over_tiles
from geoseg.segmentation.result import assemble
from geoseg.status import Status

_FIELDS = ("estimate", "uncertainty", "edge", "edge_uncertainty", "observation_error")
_BATCH = 2**18  # samples of separate signals that are solved together


def segment_published(
    scene: xr.Dataset, method: str, preset: str | None, dim: Hashable | None = None, **changes: Any
) -> xr.Dataset:
    """Segment a screened scene with an algorithm of Schneider et al., looping over any other axes.

    Parameters
    ----------
    scene : Dataset
        From `geoseg.observations.screen`. The result is lazy if it is.
    method : {"exact", "quadtree"}
        The solver for maps, by default the quadtree. A scene with one axis gets the 1-D algorithm.
    preset : {"signal", "step", "mri", "avhrr"} or None
        A column of the paper's tables, in the data's units, or in kelvin for temperatures.
    dim : str, optional
        Run the 1-D algorithm along this axis.
    **changes
        Any of `geoseg.estimators.published.Parameters`.

    Examples
    --------
    >>> step = xr.DataArray(np.repeat([0.0, 1.0], 100))
    >>> int(geoseg.segment(step, preset="step").edge.argmax())  # doctest: +SKIP
    99
    """
    sst = scene.sst
    method, axes = _solver_and_axes(sst, method, dim)
    if preset and is_temperature(sst):
        changes = {"unit": 1 / kelvin_per_unit(sst), **changes}
    parameters = published.choose(method, preset, changes)
    if method == "quadtree":  # refuse an impossible overlap now, and not when a lazy result is computed
        Quadtree(parameters, (1, min(max(sst.sizes[axis] for axis in axes), TILE)))

    # An edge lies on the far side of its pixel, so solve with every coordinate rising.
    flips = {axis: slice(None, None, -1) for axis in axes if np.median(_steps(sst, axis)) < 0}
    values, error, surface = (variable.isel(flips) for variable in _observations(scene, changes))
    # A step over a longer interval is less of a surprise (equation 8).
    steps = _steps(sst.isel(flips), axes[-1])
    uneven = method == "chain" and steps.size > 1 and (steps > 0).all()
    closeness = np.append(np.median(steps) / steps, 1.0) if uneven else np.ones(1)

    order = (*(other for other in sst.dims if other not in axes), *axes)
    arrays = [variable.transpose(*order).data for variable in (values, error, surface < Status.LAND)]
    solve = partial(_solve, method, parameters, closeness)
    if method == "quadtree" and max(arrays[0].shape[-2:]) > TILE:
        stacked = over_tiles(solve, len(_FIELDS), *arrays)
    elif sst.chunks:
        stacked = _over_blocks(solve, len(axes), *arrays)
    else:
        stacked = solve(*arrays)

    found = {name: xr.Variable(order, layer) for name, layer in zip(_FIELDS, stacked, strict=True)}
    status = surface.where((surface >= Status.LAND) | found["estimate"].notnull(), np.int8(Status.NO_DATA))
    found["status"] = status.astype(np.int8)
    fields = {name: field.isel(flips).transpose(*sst.dims) for name, field in found.items()}
    fields["observation"] = sst.variable.astype(np.float32)
    settings = {"method": method, "preset": preset, "dim": str(axes[0]) if method == "chain" else None}
    settings |= asdict(parameters)
    return assemble(scene, fields, {k: v for k, v in settings.items() if v is not None and v != np.inf})


def _solver_and_axes(
    sst: xr.DataArray, method: str, dim: Hashable | None
) -> tuple[str, tuple[Hashable, ...]]:
    if method not in ("multiscale", "exact", "quadtree"):
        raise GeosegError(f"there is no method {method!r}. Choose multiscale, exact or quadtree.")
    if dim is not None and dim not in sst.dims:
        raise GeosegError(f"the data has no axis {dim!r}. Choose one of {', '.join(map(str, sst.dims))}.")
    if dim is not None or sst.ndim == 1:
        return "chain", (sst.dims[0] if dim is None else dim,)
    if method == "multiscale":
        method = "quadtree"  # a preset asks for the paper's own multiscale method
    grid = Grid.of(sst)
    if method == "exact" and grid.shape[0] * grid.shape[1] > published.MOST_EXACT_PIXELS:
        raise GeosegError(
            f"the exact method takes at most {published.MOST_EXACT_PIXELS:,} pixels a map, not "
            f"{grid.shape[0]} by {grid.shape[1]}. Use the default method, multiscale, or a smaller box."
        )
    return method, (grid.y, grid.x)


def _steps(sst: xr.DataArray, axis: Hashable) -> NDArray:
    if axis in sst.coords and sst.sizes[axis] > 1 and sst[axis].dtype.kind in "fiuMm":
        return np.diff(sst[axis].values.astype(float))
    return np.ones(1)


def _observations(scene: xr.Dataset, changes: dict[str, Any]) -> tuple[xr.Variable, ...]:
    """The values on open water, their errors (NaN if not given), and each pixel's status so far."""
    sst = scene.sst.variable
    seen, sea = sst.notnull(), scene.sea.variable
    water = (seen | sea) if scene.sea.attrs.get("origin") == "coastline" else sea
    status = (~seen).astype(np.int8).where(water, np.int8(Status.LAND))  # observed is 0 and filled is 1
    if "ice" in scene:
        status = status.where(~(scene.ice.variable & water), np.int8(Status.ICE))
    values = sst.where(status == Status.OBSERVED)
    if "observation_error" in scene and "noise_variance" not in changes:
        error = scene.observation_error.variable.to_base_variable()
    else:
        error = xr.Variable((), np.float32(np.nan))
    if sst.chunks:
        return values, xr.zeros_like(sst) + error, status
    return values, error.compute().set_dims(dict(sst.sizes)), status.compute()


def _over_blocks(solve: Any, axes: int, *arrays: Any) -> Any:
    """Solve lazily, in blocks that are whole along the last `axes` axes."""
    others = arrays[0].ndim - axes
    values = arrays[0].rechunk((1 if axes == 2 else "auto",) * others + (-1,) * axes, block_size_limit=2**23)
    blocks = (array.rechunk(values.chunks) for array in arrays)
    meta = np.empty((0,) * (values.ndim + 1), np.float32)
    return da.map_blocks(solve, *blocks, new_axis=0, chunks=(len(_FIELDS), *values.chunks), meta=meta)


def _solve(
    method: str,
    parameters: Parameters,
    closeness: NDArray,
    values: NDArray,
    error: NDArray,
    sea: NDArray,
    scene_sums: NDArray | None = None,
) -> NDArray[np.float32]:
    """The `_FIELDS` of every signal or map in a block. A tile brings the `difference_sums` of its scene."""
    shape, axes = values.shape, 1 if method == "chain" else 2
    image = shape[-2:] if axes == 2 else (1, shape[-1])
    values, error, sea = (array.reshape(-1, *image) for array in (values, error, sea))
    solver: Chain | Lattice | Quadtree
    if method == "quadtree":
        solver = Quadtree(parameters, image)
    else:
        solver = Chain(parameters) if method == "chain" else Lattice(parameters)
    result = np.empty((len(_FIELDS), *values.shape), np.float32)
    together = max(_BATCH // shape[-1], 1) if method == "chain" else 1
    for first in range(0, len(values), together):
        part = slice(first, first + together)
        g = np.ascontiguousarray(values[part], np.float64)
        sums = published.difference_sums(g) if scene_sums is None else scene_sums.reshape(1, -1)
        unit, smoothness, noise = (
            learnt[:, None, None] for learnt in published.learn(parameters, sums, axes)
        )
        variance = np.where(error[part] > 0, (error[part] / unit) ** 2, noise)
        found = published.alternate(g / unit, variance, sea[part], smoothness * closeness, solver)
        if parameters.tolerance and not found.converged.all():
            message = f"the functional was still changing after {parameters.iterations} iterations"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        np.copyto(variance, np.nan, where=np.isnan(found.field))
        result[0, part], result[1, part] = unit * found.field, unit * np.sqrt(found.field_variance)
        result[2, part], result[3, part] = found.edge, np.sqrt(found.edge_variance)
        result[4, part] = unit * np.sqrt(variance)
    return result.reshape(-1, *shape)
