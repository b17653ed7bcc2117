"""Which of an array's dimensions are time, north and east."""

import re
from collections.abc import Hashable

import xarray as xr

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
        if variable.ndim == 1 and variable.dtype.kind in "fiu" and (kind := role(name, variable.attrs)):
            if kind not in found or name == variable.dims[0]:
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
