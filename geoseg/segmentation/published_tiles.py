"""The quadtree on a large scene: overlapping tiles, blended as the tree blends its own overlapping nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.graph_manipulation import clone
from numpy.typing import NDArray

from geoseg.estimators.published import difference_sums

TILE = 512
_HALO = 32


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

    # The sums come from a second reading, or every tile would wait in memory for them.
    source = clone(cores[0]) if lazy else cores[0]
    sums = source.map_blocks(_sums, chunks=(1,) * (others + 1) + (4,), meta=np.empty((0,) * len(shape)))
    sums = sums.reshape(*sums.shape[:-1], -1, 4).sum((-3, -2))[..., None, :]

    tiles = [da.overlap.overlap(core, dict.fromkeys(split, _HALO), "none") for core in cores]
    meta = np.empty((0,) * (len(shape) + 1), np.float32)
    solved = da.map_blocks(solve, *tiles, sums, new_axis=0, chunks=(layers, *tiles[0].chunks), meta=meta)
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
                # A tile with no observation has no estimate, and gives way to its neighbour.
                mixed = own + ramp * (other - own)
                own[...] = np.where(np.isnan(mixed), np.fmax(own, other), mixed)
        block = core.swapaxes(axis, -1)
    return block
