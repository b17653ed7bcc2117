"""When a field was observed, as files and notebooks say it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import time_dim
from geoseg.errors import GeosegError
from geoseg.observations.packing import Packing, without_packing
from geoseg.times import date_for_date, decoded, time_in_name, time_in_tag

DATE_ATTRIBUTES = ("time", "datetime", "date", "acquisition_time", "acquisition_date", "start_time")


def counts_time(variable: xr.Variable) -> bool:
    """Whether a variable holds numbers in CF's units of time, such as "days since 2024-01-01"."""
    return variable.dtype.kind in "fiu" and " since " in str(variable.attrs.get("units"))


def decoded_times(variable: xr.Variable, label: str) -> NDArray[np.datetime64]:
    """A CF time variable's values. A model's calendar is taken date for date."""
    if variable.dtype.kind == "M":
        return variable.values.ravel().astype("M8[ns]")
    times = decoded(Packing.of(variable).unpack(variable.values.ravel(), np.float64), variable.attrs, label)
    if times is None or times.dtype.kind != "M":
        raise GeosegError(f"the dates of {label} are not real ones. Pass the xarray Dataset to segment.")
    return times


def file_times(header: xr.Dataset, field: xr.Variable, label: str) -> tuple[Any, NDArray | None]:
    """The field's time axis, if it has one, and its times: from a variable, an attribute or the name."""
    clocks = {name: v for name, v in header.coords.variables.items() if v.dtype.kind == "M" or counts_time(v)}
    for name in sorted(clocks, key=lambda name: (name not in field.dims, name not in ("time", "t"))):
        clock = clocks[name]
        on_axis = clock.ndim == 1 and clock.dims[0] in field.dims
        if on_axis and (clock.dims[0] not in field.dims[-2:] or name == clock.dims[0]):
            return clock.dims[0], decoded_times(clock, label)
        if clock.size == 1:
            return None, decoded_times(clock, label)
    attrs = {str(key).lower(): value for key, value in header.attrs.items()}
    start, end = (time_in_tag(attrs.get(f"time_coverage_{side}")) for side in ("start", "end"))
    if start is not None and end is not None:
        start = (start + (end - start) // 2).astype("M8[s]")
    # A TIFF's own date is usually that of its making, so it comes last.
    guesses = [start, *(time_in_tag(attrs.get(key)) for key in DATE_ATTRIBUTES), time_in_name(label)]
    time = next(
        (time for time in [*guesses, time_in_tag(attrs.get("tifftag_datetime"))] if time is not None), None
    )
    return None, None if time is None else np.array([time], "M8[ns]")


def dated(data: xr.Dataset) -> xr.Dataset:
    """The data with datetimes in place of undecoded, zoned, written or model times, where they have dates."""
    for name, v in list(data.coords.variables.items()):
        if v.ndim <= 1 and v.size and (times := _datetimes(name, v)) is not None:
            attrs = {
                key: a for key, a in without_packing(v.attrs).items() if key not in ("units", "calendar")
            }
            data = data.assign_coords({name: (v.dims, times.reshape(v.shape), attrs)})
    clocks = {name: v for name, v in data.coords.variables.items() if v.dtype.kind == "M"}
    if not clocks or time_dim(data):
        return data
    clock = clocks.get("time", next(iter(clocks.values())) if len(clocks) == 1 else None)
    if clock is not None and not clock.ndim and "time" not in (*data.variables, *data.dims):
        data = data.rename(dict.fromkeys(clocks, "time"))
    elif clock is not None and clock.ndim == 1:
        stacked = any(v.ndim > 2 and v.dims[0] in clock.dims for v in data.variables.values())
        if stacked and clock.dims[0] not in data.coords:
            data = data.assign_coords({clock.dims[0]: clock})
    return data


def _datetimes(name: Any, variable: xr.Variable) -> NDArray[np.datetime64] | None:
    if isinstance(variable.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(variable.data).tz_convert(None).to_numpy()
    with suppress(GeosegError, ValueError):
        if counts_time(variable):
            return decoded_times(variable, "the data")
        if variable.dtype.kind in "OUT":
            values = variable.values.ravel()
            if all(hasattr(value, "isoformat") for value in values):
                return times if (times := date_for_date(values)).dtype.kind == "M" else None
            if name == "time" and all(isinstance(value, str) for value in values):
                return pd.to_datetime(values, format="ISO8601", utc=True).tz_convert(None).to_numpy()
    return None
