"""The value or field that a result is asked to exceed, on the result's own times and pixels."""

import os
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.extraction.sampling import gathered
from geoseg.grid import Grid, time_dim
from geoseg.observations import convert, is_temperature
from geoseg.readers import open_scene

_YEAR = 365.25


class Threshold:
    """A number, a series, a field or a climatology, in the units of `estimate` and matched to its times."""

    def __init__(self, above: Any, estimate: xr.DataArray) -> None:
        field = _field(above)
        if field.attrs.get("units") and is_temperature(estimate):
            if not is_temperature(field):
                raise GeosegError(f"the threshold is in {field.attrs['units']!r}. Give it as a temperature.")
            difference = "difference" in estimate.attrs.get("units_metadata", "")
            field = convert(field, estimate.attrs["units"], difference)
        field = field.squeeze(drop=True)
        clock = next(
            (dim for dim in ("month", "dayofyear", time_dim(field), "time") if dim in field.dims), None
        )
        self.grid = Grid.of(field) if field.ndim > bool(clock) else None
        if self.grid and not (self.grid.georeferenced and field.ndim == 2 + bool(clock)):
            raise GeosegError(
                f"the threshold has the axes {field.dims}. Give it longitudes and latitudes, and at most a "
                "time, month or dayofyear besides."
            )
        self.values = field.variable.to_base_variable()
        self.clock, self.steps = clock, _steps(field[clock], estimate) if clock else None

    def at(self, grid: Grid, rows: NDArray, cols: NDArray) -> xr.Variable:
        """Its values at some pixels of a grid, along its last axis, which may have length one.

        A field gives its nearest value, or at its coast a neighbour's, and is NaN where it has neither.
        """
        if self.grid is None:
            values = self.values.load().set_dims({**self.values.sizes, "anywhere": 1})
        else:
            y, x, inside = self.grid.nearest_pixels(*grid.lonlat(rows, cols), reach=1)
            values = gathered(self.values, self.grid, y, x).where(xr.Variable("pixel", inside))
        return values if self.steps is None else values.isel({self.clock: self.steps})


def _field(above: Any) -> xr.DataArray:
    if isinstance(above, str | os.PathLike):
        try:
            above = float(above)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return open_scene(above).sst
    if isinstance(above, xr.Dataset):
        names: list[Any] = [name for name in ("estimate", "sst") if name in above] or [
            name for name, v in above.items() if v.ndim
        ]
        if len(names) != 1:
            raise GeosegError(f"the threshold has the variables {names}. Give one of them.")
        return above[names[0]]
    if isinstance(above, xr.DataArray):
        return above
    if isinstance(above, Real) and not isinstance(above, bool) and np.isfinite(float(above)):
        return xr.DataArray(float(above))
    raise GeosegError(f"above is {above!r:.60}. Give a number in the result's units, a field or a file.")


def _steps(clock: xr.DataArray, estimate: xr.DataArray) -> xr.Variable:
    """For each time of the result, the step of the threshold that holds then."""
    time = estimate.coords.get(time_dim(estimate) or "time")
    if time is None or time.dtype.kind not in "MO":
        raise GeosegError(
            f"the threshold runs along {clock.name}, but the result has no date. Select one step."
        )
    if clock.name in ("month", "dayofyear"):
        own, wanted, cycle = (
            clock.values,
            getattr(time.dt, str(clock.name)).values,
            12 if clock.name == "month" else _YEAR,
        )
    else:
        (own, wanted), cycle = (_days(dates) for dates in (clock, time)), np.inf
    step = np.median(np.diff(np.sort(own)))
    beyond = wanted.min() < own.min() - step or wanted.max() > own.max() + step
    if cycle == np.inf and beyond and abs(np.ptp(own) + step - _YEAR) < 7:  # one year stands for every year
        own, wanted, cycle = clock.dt.dayofyear.values, time.dt.dayofyear.values, _YEAR
    apart = np.abs(np.subtract.outer(wanted, own))
    apart = np.minimum(apart, np.abs(cycle - apart))
    if apart.min(-1).max() > (0 if clock.name == "month" else step):
        missed = np.ravel(time.values)[apart.min(-1).argmax()]
        raise GeosegError(
            f"the threshold has no value near {str(missed)[:10]}. Give the result's times, or a whole year."
        )
    return xr.Variable(time.dims, apart.argmin(-1))


def _days(dates: xr.DataArray) -> NDArray[np.float64]:
    """Days from some origin, in any calendar."""
    return dates.dt.decimal_year.values * _YEAR
