"""Granules on one grid, as one lazy scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.blocks import CHUNK, picked
from geoseg.observations.coastline import lazy_sea_mask, sea_mask
from geoseg.observations.overrides import constant
from geoseg.observations.units import conversion
from geoseg.readers.granules import Granule
from geoseg.readers.windows import Indices

_BATCH = 2**22  # small scenes are read several times at once, up to this many pixels
_LARGEST_READ = 2**26


@dataclass(frozen=True)
class _Reader:
    """Reads any granule's blocks into the same variables and units."""

    outputs: dict[str, np.dtype]
    attrs: dict[str, Any]
    edges: tuple[list[int], list[int]]

    def _cut(self, granule: Granule, block_id: Sequence[int]) -> tuple[slice, slice, tuple[int, ...]]:
        rows, cols = (slice(*ends[i : i + 2]) for ends, i in zip(self.edges, block_id[-2:], strict=True))
        return rows, cols, (granule.steps.size, rows.stop - rows.start, cols.stop - cols.start)

    def screened(self, held: NDArray, block_id: Sequence[int]) -> dict[str, NDArray]:
        granule = held.item()
        (rows, cols, shape), grid = self._cut(granule, block_id), granule.window.grid
        inland = (lambda: ~sea_mask(grid, rows, cols, generous=True)) if grid.georeferenced else None
        block = granule.screened(rows, cols, inland)
        slope, intercept = conversion(granule.rules.attrs.get("units"), self.attrs.get("units"))
        if (slope, intercept) != (1, 0):
            block["sst"] = block["sst"] * slope + intercept * (
                "difference" not in self.attrs.get("units_metadata", "")
            )
            if "observation_error" in block:
                block["observation_error"] = block["observation_error"] * slope
        if "sea" in self.outputs and "sea" not in block:
            block["sea"] = np.isfinite(block["sst"]) | (
                sea_mask(grid, rows, cols) if grid.georeferenced else True
            )
        return {
            name: block[name].astype(dtype, copy=False)
            if name in block
            else np.full(shape, False if name == "ice" else np.nan, dtype)
            for name, dtype in self.outputs.items()
        }

    def pixel_time(self, held: NDArray, block_id: Sequence[int]) -> NDArray:
        granule = held.item()
        rows, cols, shape = self._cut(granule, block_id)
        times, names = granule.times[:, None, None], granule.rules.clocks
        if names:
            times = granule.rules.pixel_time(times, *granule.raw(names, rows, cols))
        return times if times.shape == shape else np.broadcast_to(times, shape)

    def fixed_sea(self, granule: Granule, block_id: Sequence[int]) -> NDArray:
        rows, cols, shape = self._cut(granule, block_id)
        flags = granule.raw([granule.rules.names["flags"]], rows, cols)[0]
        return np.broadcast_to(~granule.rules.flags.read(flags[0])[0], shape[1:])  # type: ignore[union-attr]


def stack(granules: Sequence[Granule]) -> dict[str, xr.Variable]:
    """The variables of a scene on (time, y, x), in the granules' order and the first one's units."""
    first, grid = granules[0], granules[0].window.grid
    outputs = {name: dtype for granule in reversed(granules) for name, dtype in granule.rules.outputs.items()}
    for granule in granules:
        try:
            conversion(granule.rules.attrs.get("units"), first.rules.attrs.get("units"))
        except GeosegError as error:
            raise GeosegError(
                f"{granule.container.label} differs from {first.container.label}: {error}"
            ) from None
    down, across = reading_chunks(first)
    parts = [part for granule in granules for part in batches(granule)]
    token = tokenize(
        [(g.container.path, g.container.stamp, g.steps.tobytes(), repr(g.rules)) for g in granules],
        [grid.ys, grid.xs, first.window.rows, first.window.cols],
    )
    graph = {(f"granule-{token}", i): np.array([part], object) for i, part in enumerate(parts)}
    steps = tuple(part.steps.size for part in parts)
    held = da.Array(graph, f"granule-{token}", (steps,), meta=np.empty(0, object))
    reader = _Reader(
        outputs, first.rules.attrs, (np.cumsum((0, *down)).tolist(), np.cumsum((0, *across)).tolist())
    )

    def mapped(function: Any, dtype: Any) -> da.Array:
        name, meta = f"read-{function.__name__}-{token}", np.empty((0, 0, 0), dtype)
        return da.map_blocks(
            function, held, new_axis=[1, 2], chunks=(steps, down, across), name=name, meta=meta
        )

    blocks = mapped(reader.screened, object)
    arrays = {name: picked(blocks, name, dtype) for name, dtype in outputs.items()}
    if first.times is not None and any(granule.rules.clocks for granule in granules):
        arrays["pixel_time"] = mapped(reader.pixel_time, "M8[ns]")
    flags = first.rules.names.get("flags")
    if len(granules) == 1 and flags and first.axes[0] not in (None, *first.dims[flags]):
        function, meta = partial(reader.fixed_sea, first), np.empty((0, 0), bool)
        arrays["sea"] = da.map_blocks(function, chunks=(down, across), name=f"read-sea-{token}", meta=meta)
    if not first.positions and (len(down), len(across)) != (1, 1) or max(*down, *across) > CHUNK:
        cut = dict.fromkeys((-2, -1), -1 if first.positions else CHUNK)
        arrays = {name: array.rechunk(cut) for name, array in arrays.items()}
    dims = ("time", grid.y, grid.x)
    found = {name: xr.Variable(dims[-array.ndim :], array) for name, array in arrays.items()}
    if "sea" in found:
        found["sea"].attrs["origin"] = "file"
    elif grid.georeferenced:
        found["sea"] = xr.Variable(
            dims[1:], lazy_sea_mask(grid, arrays["sst"].chunks[1:]), {"origin": "coastline"}
        )
    else:
        found["sea"] = constant(True, found["sst"], dims[1:])
        found["sea"].attrs["origin"] = "none"
    return found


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


def batches(granule: Granule) -> list[Granule]:
    """Cut a file's times into the groups that are read at once."""
    if granule.steps.size == 1:
        return [granule]
    (height, width), deep = granule.window.grid.shape, granule.storage[0]
    batch = 1 << (max(_BATCH // (height * width), 1).bit_length() - 1)
    size = min(deep * max(batch // deep, 1), max(_LARGEST_READ // prod(map(max, reading_chunks(granule))), 1))
    edges = np.cumsum((0, *_cut(granule.steps, size))).tolist()
    return [granule.during(slice(a, b)) for a, b in pairwise(edges)]
