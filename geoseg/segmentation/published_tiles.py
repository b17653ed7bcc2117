"""The quadtree on a large scene: overlapping tiles, blended as the tree blends its own overlapping nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from geoseg.estimators.published import difference_sums
from geoseg.segmentation.rereading import again

TILE = 352
_HALO = 24
_OVERVIEW = 128  # pixels across the coarse copy of a scene


def over_tiles(solve: Callable[..., NDArray], layers: int, *arrays: Any) -> Any:
    """Stack the layers that `solve` finds from each tile of the arrays and its scene's difference sums.

    The tiles depend only on the scene's shape, so the answer is the same however the input is chunked.
    It is lazy if the first array is.
    """
    lazy, shape = isinstance(arrays[0], da.Array), arrays[0].shape
    others = len(shape) - 2
    chunks = (1,) * others + tuple(_cores(size) for size in shape[-2:])
    cores = [array.rechunk(chunks) if lazy else da.from_array(array, chunks, name=False) for array in arrays]
    split = [axis for axis in (others, others + 1) if shape[axis] > TILE]

    source = again(cores[0]) if lazy else cores[0]
    flat, meta = np.empty((0,) * len(shape)), np.empty((0,) * (len(shape) + 1), np.float32)
    sums = source.map_blocks(_sums, chunks=(1,) * (others + 1) + (4,), meta=flat)
    sums = sums.reshape(*sums.shape[:-1], -1, 4).sum((-3, -2))[..., None, :]
    cells = [min(max(_OVERVIEW // max(source.numblocks[-2:]), 1), *sizes) for sizes in source.chunks[-2:]]
    overview = source.map_blocks(partial(_means, cells), chunks=(1,) * others + tuple(cells), meta=flat)
    overview = overview.rechunk({-2: -1, -1: -1})
    overview = overview.map_blocks(
        partial(_solve_overview, solve), new_axis=0, chunks=(layers, *overview.chunks), meta=meta
    )

    tiles = [da.overlap.overlap(core, dict.fromkeys(split, _HALO), "none") for core in cores]
    one = partial(_solve_tile, solve, source.chunks[-2:])
    solved = da.map_blocks(one, *tiles, sums, overview, chunks=(layers, *tiles[0].chunks), meta=meta)
    margins = da.overlap.overlap(solved, {axis + 1: 2 * _HALO for axis in split}, "none")
    blend = partial(_blend, solved.numblocks)
    blended = margins.map_blocks(blend, chunks=(layers, *cores[0].chunks), meta=meta)
    return blended if lazy else blended.compute(scheduler="threads")


def _cores(size: int) -> tuple[int, ...]:
    count = max(-(-size // (TILE - 2 * _HALO)), 1) if size > TILE else 1
    return tuple(np.diff(np.linspace(0, size, count + 1).astype(int)).tolist())


def _sums(core: NDArray) -> NDArray:
    image = np.ascontiguousarray(core, np.float64).reshape(1, *core.shape[-2:])
    return difference_sums(image).reshape((1,) * (core.ndim - 1) + (4,))


def _means(cells: list[int], core: NDArray) -> NDArray:
    seen = np.isfinite(core)
    total, count = np.where(seen, core, 0).astype(float), seen.astype(float)
    for axis, number in zip((-2, -1), cells, strict=True):
        starts = np.arange(number) * core.shape[axis] // number
        total, count = (np.add.reduceat(array, starts, axis) for array in (total, count))
    return total / np.where(count > 0, count, np.nan)


def _solve_overview(solve: Callable[..., NDArray], means: NDArray) -> NDArray:
    return solve(means, np.full(means.shape, np.nan), np.ones(means.shape, bool))


def _solve_tile(
    solve: Callable[..., NDArray],
    cores: tuple[tuple[int, ...], ...],
    values: NDArray,
    error: NDArray,
    sea: NDArray,
    sums: NDArray,
    overview: NDArray,
    block_id: tuple[int, ...] = (),
) -> NDArray:
    """A tile that is wholly under cloud takes its layers from a coarse solution of the whole scene."""
    if np.isfinite(values).any():
        return solve(values, error, sea, sums)
    positions = []
    for axis in (-2, -1):
        first = max(sum(cores[axis][: block_id[axis]]) - _HALO, 0)
        pixels = first + np.arange(values.shape[axis]) + 0.5
        positions.append(pixels * overview.shape[axis] / sum(cores[axis]) - 0.5)
    at = np.meshgrid(*positions, indexing="ij")
    coarse = overview.reshape(-1, *overview.shape[-2:])
    layers = np.array([map_coordinates(layer, at, order=1, mode="nearest") for layer in coarse])
    # The second layer is the deviation, and variance grows with distance in the scene's own pixels.
    layers[1] *= np.sqrt(max(map(sum, cores)) / max(overview.shape[-2:]))
    return np.where(sea, layers.reshape(-1, *values.shape), np.nan)


def _blend(counts: tuple[int, ...], block: NDArray, block_id: tuple[int, ...] = ()) -> NDArray:
    """Fade a tile into the margins of its neighbours, which lie on either side of it, and keep its core."""
    ramp = (np.arange(_HALO, dtype=np.float32)[::-1] + 0.5) / (2 * _HALO)
    for axis in (-2, -1):
        block = block.swapaxes(axis, -1)
        before, after = block_id[axis] > 0, block_id[axis] < counts[axis] - 1
        core = block[..., 3 * _HALO * before : block.shape[-1] - 3 * _HALO * after].copy(order="K")
        for present, way in ((before, 1), (after, -1)):
            if present:
                own, other = core[..., ::way][..., :_HALO], block[..., ::way][..., _HALO : 2 * _HALO]
                own += ramp * (other - own)
        block = core.swapaxes(axis, -1)
    return block
