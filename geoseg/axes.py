"""Which of an array's dimensions are time, north and east, and positions along them."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_NAMES = {
    "latitude": re.compile(r"(nav_|xt?_|yt?_)?lat(itude)?s?(_?\d+)?"),
    "longitude": re.compile(r"(nav_|xt?_|yt?_)?lon(g|gitude)?s?(_?\d+)?"),
    "y": re.compile(r"y|yc|rlat|northing|rows?"),
    "x": re.compile(r"x|xc|rlon|easting|col(umn)?s?"),
}
_UNITS = {
    "latitude": re.compile(r"degrees?[_ ]?n(orth)?"),
    "longitude": re.compile(r"degrees?[_ ]?e(ast)?"),
}
_STANDARD_NAMES = {
    "latitude": "latitude",
    "longitude": "longitude",
    "grid_latitude": "y",
    "grid_longitude": "x",
    "projection_y_coordinate": "y",
    "projection_x_coordinate": "x",
    "projection_y_angular_coordinate": "y",
    "projection_x_angular_coordinate": "x",
}


def role(name: Hashable, attrs: dict) -> str | None:
    """Say whether a coordinate is ``"latitude"``, ``"longitude"``, a map's ``"y"`` or ``"x"``, or none."""
    if found := _STANDARD_NAMES.get(str(attrs.get("standard_name"))):
        return found
    for text, patterns in ((attrs.get("units", ""), _UNITS), (name, _NAMES)):
        for found, pattern in patterns.items():
            if pattern.fullmatch(str(text).strip().lower()):
                return found
    return {"Y": "y", "X": "x"}.get(str(attrs.get("axis")))


def time_dim(data: xr.DataArray | xr.Dataset) -> str | None:
    """Name the dimension whose coordinate holds datetimes, or return None."""
    variables = data.coords.variables
    for dim in data.dims:
        if dim in variables and variables[dim].dtype.kind == "M":
            return str(dim)
    return None


def horizontal_axes(data: xr.DataArray | xr.Dataset) -> dict[str, tuple[Hashable, Hashable]]:
    """Map each role that is found to its dimension and to the one-dimensional coordinate along it."""
    variables = data.coords.variables
    found: dict[str, tuple[Hashable, Hashable]] = {}
    for name, variable in variables.items():
        kind = role(name, variable.attrs) if variable.ndim == 1 and variable.dtype.kind in "fiu" else None
        if kind and (kind not in found or name == variable.dims[0]):
            found[kind] = (variable.dims[0], name)
    for dim in data.dims:
        if dim not in variables and (kind := role(dim, {})) in ("y", "x", "latitude", "longitude"):
            found.setdefault("y" if kind in ("y", "latitude") else "x", (dim, dim))
    return found


def pixel_positions(data: xr.DataArray | xr.Dataset) -> tuple[Hashable, Hashable] | None:
    """Name the two-dimensional longitude and latitude of a swath or a curvilinear grid, or return None."""
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    found: dict[str | None, Hashable] = {}
    for name, variable in variables.items():
        if variable.ndim >= 2:
            found.setdefault(role(name, variable.attrs), name)
    return (found["longitude"], found["latitude"]) if {"longitude", "latitude"} <= set(found) else None


def even(axis: Floats) -> Floats:
    """Remove the jitter of float32 or of rounded decimals, which would draw stripes in a gradient."""
    if axis.size < 3:
        return axis
    line = np.linspace(axis[0], axis[-1], axis.size)
    slack = 0.02 * abs(line[1] - line[0]) + 2e-7 * np.abs(axis).max()
    return line if 1e-9 < np.abs(axis - line).max() <= slack else axis


def unwrapped(lon: Floats) -> Floats:
    """Longitudes without their jump at the date line or at Greenwich."""
    return np.unwrap(lon, period=360) if lon.size > 1 and np.abs(np.diff(lon)).max() > 180 else lon


def rejoined(lon: Floats) -> NDArray[np.intp] | None:
    """The order that makes one region of longitudes that were sorted across their wrap, if they were."""
    steps = np.abs(np.diff(lon))
    if lon.size < 4 or not steps.max() > 4 * steps.min():
        return None
    order = np.roll(np.arange(lon.size), -1 - steps.argmax())
    mended = np.diff(unwrapped(lon[order] % 360))
    closed = np.abs(mended).max() < steps.max() / 4
    return order if closed and ((mended > 0).all() or (mended < 0).all()) else None


def positions_at(axis: Floats, indices: ArrayLike) -> Floats:
    """The coordinate at fractional indices, which may lie past the ends."""
    return _interpolated(indices, np.arange(axis.size, dtype=float), axis)


def indices_at(axis: Floats, positions: ArrayLike) -> Floats:
    """The inverse of `positions_at`."""
    order = slice(None, None, 1 if axis[-1] >= axis[0] else -1)
    return _interpolated(positions, axis[order], np.arange(axis.size, dtype=float)[order])


def _interpolated(at: ArrayLike, known: Floats, values: Floats) -> Floats:
    at = np.asarray(at, float)
    if known.size < 2:
        return values[0] + at - known[0]
    slopes = np.diff(values) / np.diff(known)
    if np.ptp(slopes) <= 1e-7 * abs(slopes[0]):
        return (at - known[0]) * ((values[-1] - values[0]) / (known[-1] - known[0])) + values[0]
    beyond = slopes[0] * np.minimum(at - known[0], 0) + slopes[-1] * np.maximum(at - known[-1], 0)
    return np.interp(at, known, values) + beyond
