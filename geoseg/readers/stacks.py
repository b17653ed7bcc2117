"""Granules on one grid, or one swath, as a lazy scene with its coordinates."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from math import prod
from operator import call
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import role
from geoseg.errors import GeosegError
from geoseg.observations.blocks import CHUNK, from_calls, picked, slices, token_of
from geoseg.observations.coastline import lazy_sea_mask, sea_mask
from geoseg.observations.extents import Extent
from geoseg.observations.overrides import constant
from geoseg.observations.quantities import check_one_quantity, quantity_of
from geoseg.observations.swaths import finish_swath
from geoseg.observations.units import conversion, usual_units
from geoseg.readers.granules import Granule
from geoseg.readers.windows import Indices, Subset
from geoseg.storage.transfers import AT_ONCE, together
from geoseg.storage.urls import is_url
from geoseg.times import concatenated, date_for_date

_BATCH = 2**22  # small scenes are read several times at once, up to this many pixels
_LARGEST_READ = 2**26


def gridded_scene(granules: Sequence[Granule], frame: xr.Dataset) -> xr.Dataset:
    """Granules that share a grid, with the coordinates (in `frame`) and the order of axes of the first."""
    first = granules[0]
    scene = _labelled(
        sorted(granules, key=lambda granule: granule.start), dict(_coordinates(frame, first.window))
    )
    names = dict(zip(first.axes, scene.variables["sst"].dims, strict=True))
    stored = (None, *first.dims[first.rules.names["value"]])
    order = [names[dim] for dim in stored if dim in names]
    return scene if order == list(names.values()) else scene.transpose(*order)


def swath_scene(granule: Granule, extent: Extent) -> xr.Dataset:
    """A swath, or a model's curvilinear grid, on its own rows and columns."""
    grid = granule.window.grid
    task = dask.delayed(Granule.lonlat)(dask.delayed(granule, traverse=False))
    places = da.from_delayed(task, (2, *grid.shape), np.float32)
    coords = {
        name: xr.Variable((grid.y, grid.x), places[axis], {"standard_name": name})
        for axis, name in enumerate(("longitude", "latitude"))
    }
    scene = finish_swath(_labelled([granule], coords), granule.swath)
    scene.encoding["extent"] = extent
    return scene


def _labelled(granules: Sequence[Granule], coords: dict) -> xr.Dataset:
    check_one_quantity({granule.container.label: granule.rules.attrs for granule in granules})
    voters = [granule for granule in granules if not granule.rules.blank] or granules
    units = usual_units(granule.rules.attrs.get("units") for granule in voters for _ in granule.steps)
    usual = next(granule for granule in voters if granule.rules.attrs.get("units") == units)
    variables = stack(granules, usual)
    variables["sst"].attrs = dict(usual.rules.attrs)
    if times := [granule.times for granule in granules if granule.times is not None]:
        coords["time"] = xr.Variable("time", date_for_date(concatenated(times)), {"standard_name": "time"})
    return xr.Dataset(variables, coords)


def _coordinates(frame: xr.Dataset, cut: Subset) -> Iterator[tuple[Any, xr.Variable]]:
    """The file's own coordinates for a window, with longitudes moved by whole turns to match it."""
    picks: dict = {cut.grid.y: cut.rows, cut.grid.x: cut.cols}
    for name, v in frame.coords.variables.items():
        if not v.ndim:
            if cut.grid.mapping:
                yield name, v
        elif v.dims[0] in picks:
            values = v.values[picks[v.dims[0]]]
            if cut.grid.geographic and role(name, v.attrs) in ("longitude", "x"):
                turns = np.rint((cut.grid.xs - values) / 360)
                values = values + 360 * turns if turns.any() else values
            yield name, xr.Variable(v.dims, values, cut.grid.coordinate_attrs(name, v))


def stack(granules: Sequence[Granule], usual: Granule) -> dict[str, xr.Variable]:
    """The variables of a scene on (time, y, x), in the granules' order and the units of `usual`."""
    first, grid = granules[0], granules[0].window.grid
    outputs = {name: dtype for granule in reversed(granules) for name, dtype in granule.rules.outputs.items()}
    parts = [part for granule in granules for part in groups_of_times(granule)]
    lots = _lots(parts)
    chunks = (tuple(sum(part.steps.size for part in lot) for lot in lots), *reading_chunks(first))
    cuts = list(product(lots, *map(slices, chunks[1:])))
    token = token_of(
        [(each.container.path, each.container.stamp, each.steps.tolist(), each.rules) for each in granules],
        *(axis.tobytes() for axis in (grid.ys, grid.xs, first.window.rows, first.window.cols)),
    )
    units = {id(part): _conversion(part, usual) for part in parts}
    calls: Iterator[Callable] = (
        _as_one([partial(_screened, part, rows, cols, outputs, *units[id(part)]) for part in lot])
        for lot, rows, cols in cuts
    )
    blocks = from_calls(f"read-{token}", calls, chunks, object)
    arrays = {name: picked(blocks, name, dtype) for name, dtype in outputs.items()}
    dated = all(granule.times is not None and granule.times.dtype.kind == "M" for granule in granules)
    if dated and any(granule.rules.clocks for granule in granules):
        calls = (_as_one([partial(_pixel_time, part, *cut) for part in lot]) for lot, *cut in cuts)
        arrays["pixel_time"] = from_calls(f"pixel_time-{token}", calls, chunks, "M8[ns]")
    flags = first.rules.names.get("flags")
    if len(granules) == 1 and flags and first.axes[0] not in (None, *first.dims[flags]):
        calls = (partial(_fixed_sea, parts[0], *cut) for lot, *cut in cuts if lot is lots[0])
        arrays["sea"] = from_calls(f"sea-{token}", calls, chunks[1:], bool)
    whole = len(cuts) == len(lots) and (first.positions or max(grid.shape) <= 2 * CHUNK)
    if not whole and chunks[1:] != tuple(_cut(np.arange(size), CHUNK) for size in grid.shape):
        arrays = {name: array.rechunk({-2: CHUNK, -1: CHUNK}) for name, array in arrays.items()}
    dims = ("time", grid.y, grid.x)
    found = {name: xr.Variable(dims[-array.ndim :], array) for name, array in arrays.items()}
    origin = "file" if "sea" in found else "coastline" if grid.georeferenced else "none"
    if origin == "coastline":
        found["sea"] = xr.Variable(dims[1:], lazy_sea_mask(grid, arrays["sst"].chunks[1:]))
    elif origin == "none":
        found["sea"] = constant(True, found["sst"], dims[1:])
    found["sea"].attrs["origin"] = origin
    return found


def _lots(parts: list[Granule]) -> list[list[Granule]]:
    """The parts that make each block. Small remote ones share a block, so that their waits overlap."""
    lots, pixels = list[list[Granule]](), 0
    for part in parts:
        size = part.steps.size * prod(part.window.grid.shape) if is_url(part.container.path) else _BATCH
        if not lots or pixels + size > _BATCH or len(lots[-1]) == AT_ONCE:
            lots.append([])
            pixels = 0
        lots[-1].append(part)
        pixels += size
    return lots


def _as_one(reads: list[Callable]) -> Callable:
    return partial(_read_together, reads) if reads[1:] else reads[0]


def _read_together(reads: list[Callable]) -> NDArray | dict[str, NDArray]:
    first, *_ = blocks = together(call, reads)
    if isinstance(first, dict):
        return {name: np.concatenate([block[name] for block in blocks]) for name in first}
    return np.concatenate(blocks)


def _conversion(granule: Granule, usual: Granule) -> tuple[float, float]:
    if granule.rules.blank and granule.steps.size == 1:
        return 1.0, 0.0
    difference = quantity_of(usual.rules.attrs) == "temperature difference"
    try:
        return conversion(granule.rules.attrs.get("units"), usual.rules.attrs.get("units"), difference)
    except GeosegError as error:
        raise GeosegError(
            f"{granule.container.label} differs from {usual.container.label}: {error}"
        ) from None


def _shape(granule: Granule, rows: slice, cols: slice) -> tuple[int, int, int]:
    return granule.steps.size, rows.stop - rows.start, cols.stop - cols.start


def _screened(
    granule: Granule, rows: slice, cols: slice, outputs: dict[str, np.dtype], slope: float, intercept: float
) -> dict[str, NDArray]:
    """One block in the stack's units, with every variable that any of its files has."""
    grid = granule.window.grid
    block = granule.screened(rows, cols)
    if (slope, intercept) != (1, 0):
        block["sst"] = block["sst"] * slope + intercept
        if "observation_error" in block:
            block["observation_error"] = block["observation_error"] * slope
    if "sea" in outputs and "sea" not in block:
        block["sea"] = np.isfinite(block["sst"]) | (
            sea_mask(grid, rows, cols) if grid.georeferenced else True
        )
    for name in outputs.keys() - block.keys():
        block[name] = np.full(_shape(granule, rows, cols), False if name == "ice" else np.nan, outputs[name])
    return {name: block[name].astype(dtype, copy=False) for name, dtype in outputs.items()}


def _pixel_time(granule: Granule, rows: slice, cols: slice) -> NDArray:
    times, shape = np.asarray(granule.times)[:, None, None], _shape(granule, rows, cols)
    if names := granule.rules.clocks:
        times = granule.rules.pixel_time(times, *granule.raw(names, rows, cols))
    return times if times.shape == shape else np.broadcast_to(times, shape).copy()


def _fixed_sea(granule: Granule, rows: slice, cols: slice) -> NDArray:
    assert granule.rules.flags
    land = granule.rules.flags.read(granule.raw([granule.rules.names["flags"]], rows, cols)[0][0])[0]
    return ~np.broadcast_to(land, _shape(granule, rows, cols)[1:])


def reading_chunks(granule: Granule) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Blocks made of whole chunks of the file, so that none is decompressed twice."""
    window, (_, tall, wide) = granule.window, granule.storage
    if granule.positions:
        return (window.rows.size,), (window.cols.size,)
    width = wide * -(-CHUNK // wide)
    height = tall * -(-CHUNK // tall)
    while min(height, window.rows.size) * min(width, window.cols.size) > _LARGEST_READ:
        height = -(-height // 2)
    return _cut(window.rows, height), _cut(window.cols, width)


def _cut(indices: Indices, size: int) -> tuple[int, ...]:
    if indices.size <= size:
        return (indices.size,)
    edges = [0, *(np.flatnonzero(np.diff(indices // size)) + 1).tolist(), indices.size]
    return tuple(b - a for a, b in pairwise(edges))


def groups_of_times(granule: Granule) -> list[Granule]:
    """Cut a file's times into the groups that are read at once."""
    if granule.steps.size == 1:
        return [granule]
    (height, width), deep = granule.window.grid.shape, granule.storage[0]
    batch = 1 << (max(_BATCH // (height * width), 1).bit_length() - 1)
    size = min(deep * max(batch // deep, 1), max(_LARGEST_READ // prod(map(max, reading_chunks(granule))), 1))
    return [granule.during(steps) for steps in slices(_cut(granule.steps, size))]
