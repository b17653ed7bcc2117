"""`segment(period=)`: which maps of a series belong to a period."""

from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError, NothingSelected
from geoseg.grid import time_dim
from geoseg.segmentation.schedule import Times, output_times, scene_times
from geoseg.segmentation.sensors import clock_of
from geoseg.segmentation.standins import Restore
from geoseg.times import duration, in_period, is_step, iso


def times_within(
    scenes: list[xr.Dataset], period: Any, in_calendar: Restore, times: Any, past_only: bool
) -> Times:
    """The scenes' times that fall in a period, which is written in the calendar that `in_calendar` gives.

    If `times` is a step, the middles of the period's steps that lie between scenes count too.
    """
    if not (clocks := [clock for scene in scenes if (clock := clock_of(scene)) is not None]):
        raise GeosegError(f"the data has no dates to find {period} in. Add a time coordinate.")
    seen = np.unique(np.concatenate(clocks))

    def dated(instants: Times) -> Any:
        return in_calendar(xr.Dataset(coords={"time": instants}))["time"].values

    if not (chosen := np.flatnonzero(in_period(dates := dated(seen), period))).size:
        raise NothingSelected(
            f"nothing falls in that period: the input runs from {iso(dates[0], 'm')} to "
            f"{iso(dates[-1], 'm')}. Choose one that holds a scene, or list the maps' times instead."
        )
    if not is_step(times):
        return seen[chosen]
    middles = output_times(times, seen[max(chosen[0] - 1, 0) : chosen[-1] + 2], past_only)[1:-1]
    middles = middles - duration(times) / 2 if past_only else middles
    return np.union1d(seen[chosen], middles[in_period(dated(middles), period)] if middles.size else middles)


def map_times(
    scenes: list[xr.Dataset], sharp: list[bool], within: Times, times: Any, window: float, past_only: bool
) -> Any:
    """The output times for the scenes that are dated `within`, as the whole series has them."""
    clocks = [within if (clock := clock_of(scene)) is None else clock for scene in scenes]
    if all(np.isin(clock, within).all() for clock in clocks):
        return times
    of_series = np.intersect1d(scene_times(clocks, sharp, window), within)
    outputs = of_series if of_series.size else within
    if not is_step(times):
        return outputs
    return output_times(times, np.union1d(outputs, np.setdiff1d(within, np.concatenate(clocks))), past_only)


def cut(scene: xr.Dataset, within: Times) -> xr.Dataset:
    """The steps of a stack that are dated `within`."""
    clock, dim = clock_of(scene), time_dim(scene)
    return scene if clock is None or not dim else scene.isel({dim: np.isin(clock, within)})
