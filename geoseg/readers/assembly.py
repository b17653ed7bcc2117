"""Lazy pixels with their coordinates."""

from collections.abc import Iterator, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from geoseg.axes import role
from geoseg.observations.extents import Extent
from geoseg.observations.swaths import finish_swath
from geoseg.readers.granules import Granule
from geoseg.readers.stacks import stack
from geoseg.readers.windows import Window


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
    """A swath on its own scan lines."""
    grid = granule.window.grid
    task = dask.delayed(Granule.lonlat)(dask.delayed(granule, traverse=False))
    places = da.from_delayed(task, (2, *grid.shape), np.float32)
    coords = {
        name: xr.Variable((grid.y, grid.x), places[axis], {"standard_name": name})
        for axis, name in enumerate(("longitude", "latitude"))
    }
    scene = finish_swath(_labelled([granule], coords), granule.rules, granule.traits)
    scene.encoding["extent"] = extent
    return scene


def _labelled(granules: Sequence[Granule], coords: dict) -> xr.Dataset:
    variables = stack(granules)
    variables["sst"].attrs = dict(granules[0].rules.attrs)
    if times := [granule.times for granule in granules if granule.times is not None]:
        coords["time"] = xr.Variable("time", np.concatenate(times), {"standard_name": "time"})
    return xr.Dataset(variables, coords)


def _coordinates(frame: xr.Dataset, cut: Window) -> Iterator[tuple[Any, xr.Variable]]:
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
            yield name, xr.Variable(v.dims, values, {key: a for key, a in v.attrs.items() if key != "bounds"})
