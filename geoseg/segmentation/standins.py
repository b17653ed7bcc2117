"""Axes that the estimators cannot take, swapped for ones that they can, and swapped back in the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Grid, time_dim
from geoseg.times import concatenated, holds_times, in_calendar, is_model_time, is_step, iso

Restore = Callable[[xr.Dataset], xr.Dataset]

_FIRST_YEAR, _MOST_DAYS = 1701, 550 * 365  # which datetime64[ns] can hold


def real_times(scenes: list[xr.Dataset], times: Any) -> tuple[list[xr.Dataset], Any, Restore]:
    """Scenes and output `times` with datetimes in place of a model's dates, as far apart as those are."""
    clocks = [_clock(scene) for scene in scenes]
    if not any(clock is not None and is_model_time(clock) for clock in clocks):
        return scenes, times, lambda result: result
    dates = concatenated([clock.values.ravel() for clock in clocks if clock is not None])
    origin = dates.min().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    epoch = np.datetime64(f"{_FIRST_YEAR}-{origin.month:02}-01", "ns")  # in the same season
    if (dates.max() - origin).days > _MOST_DAYS:
        raise GeosegError(
            f"the times run to {iso(dates.max())}, over five centuries. Choose part with --time."
        )

    def real(given: Any) -> np.ndarray:
        elapsed = (in_calendar(np.ravel(given), origin) - origin).astype("m8[us]")
        return (epoch.astype("M8[us]") + elapsed).astype("M8[ns]")

    def restore(result: xr.Dataset) -> xr.Dataset:
        for name, v in list(result.variables.items()):
            if v.dtype.kind == "M" and name in result.coords:
                elapsed = (v.values.astype("M8[us]") - epoch.astype("M8[us]")).astype(object)
                result = result.assign_coords({name: (v.dims, origin + elapsed, v.attrs)})
        return result

    swapped = [
        scene
        if clock is None
        else scene.assign_coords(
            {clock.name: clock.variable.copy(data=real(clock.values).reshape(clock.shape))}
        )
        for scene, clock in zip(scenes, clocks, strict=True)
    ]
    return swapped, times if times is None or is_step(times) else real(times), restore


def one_turn(scenes: list[xr.Dataset]) -> tuple[list[xr.Dataset], Restore]:
    """Scenes on a global grid with an even number of columns that go once round the globe."""
    grid = Grid.of(scenes[0].sst)
    width = grid.shape[1] - grid.repeated
    if not (grid.repeated or (grid.periodic and width % 2)):
        return scenes, lambda result: result
    coords = {name: v for name, v in scenes[0].coords.variables.items() if grid.x in v.dims}
    columns = np.arange(width + width % 2).clip(max=width - 1)
    turn = np.sign(grid.xs[-1] - grid.xs[0]) * np.linspace(0, 360, columns.size, endpoint=False)
    axes = {name: (grid.x, grid.xs[0] + turn, v.attrs) for name, v in coords.items() if v.ndim == 1}

    def once(scene: xr.Dataset) -> xr.Dataset:
        first = scene.isel({grid.x: columns})
        if grid.repeated:  # a pixel that only the repeat saw is kept
            again = scene.isel({grid.x: np.where(columns < grid.repeated, columns + width, columns)})
            first["sst"] = first.sst.copy(data=first.sst.variable.fillna(again.sst.variable).data)
        return first.assign_coords(axes)

    def restore(result: xr.Dataset) -> xr.Dataset:
        return result.isel({grid.x: np.arange(grid.shape[1]) % width}).assign_coords(coords)

    return [once(scene) for scene in scenes], restore


def _clock(scene: xr.Dataset) -> xr.DataArray | None:
    name = time_dim(scene) or "time"
    return scene[name] if name in scene.coords and holds_times(scene.variables[name]) else None
