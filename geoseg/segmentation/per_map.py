"""Variables made from what was learnt of each map: its numbers, its model, and draws from its posterior."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale import PARTS, Geometry, Settings, draw_error
from geoseg.segmentation.schedule import Window
from geoseg.segmentation.sensors import Layout


def numbers(learnt: Any, name: str) -> Any:
    """One attribute of an array of `Learnt`, as lazy as that is."""
    if isinstance(learnt, da.Array):
        return learnt.map_blocks(numbers, name, meta=np.empty((0,) * learnt.ndim, np.float32))
    return np.array([getattr(each, name) for each in learnt.flat], np.float32).reshape(learnt.shape)


def models(learnt: Any, geometry: Geometry) -> tuple[Any, dict[str, Any]]:
    """Each map's variances, on the further axes (scale, part), and those axes' coordinates."""
    scales = geometry.scales_km(geometry.level_count)
    coords = {
        "scale": ("scale", scales, {"long_name": "length of the model's part", "units": "km"}),
        "part": ("part", np.arange(len(PARTS), dtype=np.int8), {"long_name": f"memory: {', '.join(PARTS)}"}),
    }
    table = partial(_table, (len(scales), len(PARTS)))
    if not isinstance(learnt, da.Array):
        return table(learnt), coords
    chunks, meta = (*learnt.chunks, len(scales), len(PARTS)), np.empty((0,) * (learnt.ndim + 2), np.float32)
    return learnt.map_blocks(table, chunks=chunks, new_axis=[learnt.ndim, learnt.ndim + 1], meta=meta), coords


def draws(
    learnt: Any,
    estimate: Any,
    uncertainty: Any,
    windows: list[Window],
    layout: Layout,
    settings: Settings,
    count: int,
    seed: int,
) -> da.Array:
    """A lazy array with a leading axis of `count` draws. Each task makes one map of one draw."""
    lead, axes = learnt.shape, tuple(range(estimate.ndim + 1))
    # An undated map gets a key of its own, since it shares no errors with the others.
    others = np.arange(np.prod(lead[:-1], dtype=int)).reshape(*lead[:-1], 1) * len(windows)
    keys = others + np.array([step * (window.time is None) for step, window in enumerate(windows)])
    days = np.broadcast_to([window.time or 0.0 for window in windows], lead)
    per_map = [item for array in (learnt, keys, days) for item in (_in_chunks(array, 1), axes[1:-2])]
    maps = [
        item
        for array in (estimate, uncertainty)
        for item in (_in_chunks(array, (1,) * len(lead) + (-1, -1)), axes[1:])
    ]
    task = partial(_draw, layout.flips, settings.geometry, seed)
    meta = np.empty((0,) * len(axes), np.float32)
    return da.blockwise(
        task,
        axes,
        da.arange(count, chunks=1),
        axes[:1],
        *per_map,
        *maps,
        meta=meta,
        token="geoseg-draws",
        align_arrays=False,
    )


def _in_chunks(array: Any, chunks: Any) -> da.Array:
    return array.rechunk(chunks) if isinstance(array, da.Array) else da.from_array(array, chunks, name=False)


def _table(shape: tuple[int, int], learnt: NDArray) -> NDArray[np.float32]:
    tables = [each.model.variance if each.model else np.full(shape, np.nan) for each in learnt.flat]
    return np.array(tables, np.float32).reshape(*learnt.shape, *shape)


def _draw(
    flips: tuple[slice, slice],
    geometry: Geometry,
    seed: int,
    number: NDArray,
    learnt: NDArray,
    key: NDArray,
    days: NDArray,
    estimate: NDArray,
    uncertainty: NDArray,
) -> NDArray[np.float32]:
    spectrum, drawn = learnt.item().spectrum, estimate.copy()
    if spectrum is not None:
        mean, deviation = (array.reshape(geometry.shape)[flips] for array in (drawn, uncertainty))
        mean += draw_error(spectrum, deviation, geometry, days.item(), (seed, number.item(), key.item()))
        np.maximum(mean, np.float32(learnt.item().lowest + geometry.origin), out=mean)
    return drawn[None]
