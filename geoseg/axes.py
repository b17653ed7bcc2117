"""Which of an array's dimensions are time, north and east, and positions along them."""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from geoseg.times import holds_times

Floats = NDArray[np.float64]

_NAMES = {
    "latitude": re.compile(r"(nav_|geo|[xy]t?_?|t)?lat(itude)?s?(_?\d+|_rho|(_grid)?_t)?|gphit"),
    "longitude": re.compile(r"(nav_|geo|[xy]t?_?|t)?lon(g|gitude)?s?(_?\d+|_rho|(_grid)?_t)?|glamt"),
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
_VERTICAL = re.compile(r"(n_?)?(depth|lev|alt|height|z|nav_lev|st_ocean|olevel).*|k")
_CLOCK = re.compile(r"t|(ocean_|valid_)?times?(_counter)?|dates?|date_?time|(date|d)num", re.IGNORECASE)
_BOTTOM_FIRST = ("s_rho", "s_w")  # ROMS
_FILLER_POSITIONS = (0, -1)


def role(name: Hashable, attrs: dict) -> str | None:
    """Say whether a coordinate is ``"latitude"``, ``"longitude"``, a map's ``"y"`` or ``"x"``, or none."""
    return _role(str(name), str(attrs.get("standard_name")), str(attrs.get("units")), str(attrs.get("axis")))


@lru_cache(1024)
def _role(name: str, standard_name: str, units: str, axis: str) -> str | None:
    if found := _STANDARD_NAMES.get(standard_name):
        return found
    for text, patterns in ((units, _UNITS), (name, _NAMES)):
        for found, pattern in patterns.items():
            if pattern.fullmatch(text.strip().lower()):
                return found
    return {"Y": "y", "X": "x"}.get(axis)


def is_clock(name: Hashable, attrs: dict) -> bool:
    """Whether a variable's name or attributes say that it holds times."""
    marks = (
        str(attrs.get("axis")) == "T",
        str(attrs.get("standard_name")) == "time",
        _CLOCK.fullmatch(str(name)),
    )
    return any(marks) or bool(re.search(" since |%Y", str(attrs.get("units"))))


def time_dim(data: xr.DataArray | xr.Dataset) -> str | None:
    """Name the dimension whose coordinate holds datetimes or a model's dates, or return None."""
    variables = data.coords.variables
    for dim in data.dims:
        if dim in variables and holds_times(variables[dim]):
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


def pixel_positions(
    data: xr.DataArray | xr.Dataset, field: xr.Variable | None = None
) -> tuple[Hashable, Hashable] | None:
    """Name the two-dimensional longitude and latitude of a swath or a curvilinear grid, or return None.

    A model has several pairs. Those on the axes of `field` come first, and of them those that it names.
    """
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    names = [name for name, variable in variables.items() if variable.ndim >= 2]
    if field is not None:
        named = str({**field.encoding, **field.attrs}.get("coordinates", "")).split()
        names.sort(key=lambda name: (not set(variables[name].dims) <= set(field.dims), name not in named))
    found: dict[str | None, Hashable] = {}
    for name in names:
        found.setdefault(role(name, variables[name].attrs), name)
    return (found["longitude"], found["latitude"]) if {"longitude", "latitude"} <= set(found) else None


def map_dims(data: xr.Dataset, field: xr.Variable) -> tuple[Hashable, ...]:
    """The two axes of a field that its coordinates or positions lie along, or else its last two."""
    along = {dim for dim, _ in horizontal_axes(data).values()} & set(field.dims)
    along |= {v.dims[0] for v in stray_axes(data, field).values()}
    if len(along) != 2 and (positions := pixel_positions(data, field)):
        along = set(data.variables[positions[0]].dims[-2:]) & set(field.dims)
    return tuple(dim for dim in field.dims if dim in along) if len(along) == 2 else field.dims[-2:]


def stray_axes(data: xr.Dataset, field: xr.Variable) -> dict[Hashable, xr.Variable]:
    """Latitudes and longitudes that were saved on axes of their own, moved to the field's of that length."""
    found = {}
    for name, v in data.variables.items():
        if v.ndim == 1 and v.dims[0] not in field.dims and role(name, v.attrs) in ("latitude", "longitude"):
            fits = [dim for dim, size in field.sizes.items() if size == v.size and dim not in data.variables]
            if len(fits) == 1:
                found[name] = xr.Variable(fits, v.values, v.attrs)
    return found if len(found) == 2 and not pixel_positions(data) else {}


def true_positions(lon: NDArray, lat: NDArray) -> tuple[NDArray, NDArray]:
    """A swath's or a model's 2-D positions, with NaN for those that only fill a hole.

    They are those off the globe, and such as (0, 0) where that is repeated or far from its neighbours.
    """
    filler = np.abs(lat) > 90.001
    filler |= np.abs(lon) > 720
    if (same := lon == lat).any():
        values, counts = np.unique(lon[same], return_counts=True)
        for value, count in zip(values, counts, strict=True):
            if count > 1:
                filler |= same & (lon == value)
            elif value in _FILLER_POSITIONS:
                near = (np.abs(lat - value) < 3) & (np.abs((lon - value + 180) % 360 - 180) < 3)
                filler |= near & same & (np.count_nonzero(near) == 1)
    return (np.where(filler, np.nan, lon), np.where(filler, np.nan, lat)) if filler.any() else (lon, lat)


def is_vertical(name: Hashable) -> bool:
    """Whether an axis is named as one of depth."""
    return bool(_VERTICAL.fullmatch(str(name).lower())) or name in _BOTTOM_FIRST


def surface_level(data: xr.Dataset, dim: Hashable) -> int | None:
    """The index to take on an axis of length one or of depth, or None for any other."""
    if data.sizes[dim] == 1:
        return 0
    axis, named = data.variables.get(dim), is_vertical(dim)
    if dim in _BOTTOM_FIRST:
        return data.sizes[dim] - 1
    if axis is None or axis.dtype.kind not in "fiu":
        return 0 if "depth" in str(dim).lower() else None
    # R numbers the layers of any stack along an axis called z.
    counted = str(dim).lower().startswith("z") and np.array_equal(axis.values, np.arange(axis.size) + 1)
    vertical = (named and not counted) or "positive" in axis.attrs or axis.attrs.get("axis") == "Z"
    return int(np.abs(axis.values).argmin()) if vertical else None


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
