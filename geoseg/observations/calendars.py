"""Times as files and notebooks hold them, as plain UTC datetimes."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.coding.times import decode_cf_datetime

from geoseg.axes import time_dim
from geoseg.errors import GeosegError
from geoseg.observations.packing import Packing, without_packing

EARLIEST, LATEST = np.datetime64("1678-01-01", "ns"), np.datetime64("2262-01-01", "ns")


def counts_time(variable: xr.Variable) -> bool:
    """Whether a variable holds numbers in CF's units of time, such as "days since 2024-01-01"."""
    return variable.dtype.kind in "fiu" and " since " in str(variable.attrs.get("units"))


def decoded_times(variable: xr.Variable, label: str) -> NDArray[np.datetime64]:
    """A CF time variable's values. A model's calendar is taken date for date."""
    if variable.dtype.kind == "M":
        return variable.values.ravel().astype("M8[ns]")
    units, calendar = variable.attrs["units"], str(variable.attrs.get("calendar", "standard")).lower()
    if calendar == "360" or units.lower().startswith("months"):  # the only calendar whose months are equal
        calendar = "360_day"
    packing, counts = Packing.of(variable), variable.values.ravel()
    try:
        if packing.missing(counts).any():
            raise ValueError("one is missing")
        if counts.dtype.kind == "f" or (packing.scale, packing.offset) != (1, 0):
            counts = packing.scaled(counts, np.float64)
        times = decode_cf_datetime(counts, units, calendar)
        if times.dtype.kind != "M":
            times = _date_for_date(times)
        return (times + np.timedelta64(500, "us")).astype("M8[ms]").astype("M8[ns]")
    except (ValueError, OverflowError) as error:
        reason = " ".join(str(error).split())[:80]
        raise GeosegError(
            f"cannot read the times of {label}, in {units!r} ({reason}). "
            "Mend its time variable, or pass the xarray Dataset to segment."
        ) from None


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
                return _date_for_date(values)
            if name == "time" and all(isinstance(value, str) for value in values):
                return pd.to_datetime(values, format="ISO8601", utc=True).tz_convert(None).to_numpy()
    return None


def _date_for_date(dates: NDArray) -> NDArray[np.datetime64]:
    times = np.array([date.isoformat() for date in dates], "M8[ms]")
    if times.min() < EARLIEST.astype("M8[ms]") or times.max() > LATEST.astype("M8[ms]"):
        raise ValueError("outside the years 1678 to 2261")
    return times.astype("M8[ns]")
