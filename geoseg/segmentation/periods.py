"""`segment(period=)`: which maps of a series belong to a period."""

from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError, NothingSelected
from geoseg.grid import time_dim
from geoseg.segmentation.schedule import Times, output_times, scene_times
from geoseg.segmentation.sensors import clock_of
from geoseg.segmentation.standins import Restore
from geoseg.times import in_period, is_step, iso


def times_within(scenes: list[xr.Dataset], period: Any, in_calendar: Restore) -> Times:
    """The scenes' times that fall in a period, which is written in the calendar that `in_calendar` gives."""
    if not (clocks := [clock for scene in scenes if (clock := clock_of(scene)) is not None]):
        raise GeosegError(f"the data has no dates to find {period} in. Add a time coordinate.")
    seen = np.unique(np.concatenate(clocks))
    dates = in_calendar(xr.Dataset(coords={"time": seen}))["time"].values
    if not (chosen := in_period(dates, period)).any():
        raise NothingSelected(
            f"nothing falls in that period: the input runs from {iso(dates[0], 'm')} to "
            f"{iso(dates[-1], 'm')}. Choose a time within that."
        )
    return seen[chosen]


def map_times(
    scenes: list[xr.Dataset], sharp: list[bool], within: Times, times: Any, window: float, past_only: bool
) -> Any:
    """The output times for the scenes that are dated `within`, as the whole series has them."""
    clocks = [within if (clock := clock_of(scene)) is None else clock for scene in scenes]
    if all(np.isin(clock, within).all() for clock in clocks):
        return times
    of_series = np.intersect1d(scene_times(clocks, sharp, window), within)
    outputs = of_series if of_series.size else within
    return output_times(times, outputs, past_only) if is_step(times) else outputs


def cut(scene: xr.Dataset, within: Times) -> xr.Dataset:
    """The steps of a stack that are dated `within`."""
    clock, dim = clock_of(scene), time_dim(scene)
    return scene if clock is None or not dim else scene.isel({dim: np.isin(clock, within)})
