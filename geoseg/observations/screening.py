"""From any labelled data to observations that the estimators can trust."""

from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import pixel_positions, rejoined, role
from geoseg.errors import GeosegError, unreadable
from geoseg.grid import Grid
from geoseg.observations import overrides
from geoseg.observations.blocks import mapped, picked, spread
from geoseg.observations.coastline import land_at, lazy_sea_mask, sea_mask
from geoseg.observations.dating import dated
from geoseg.observations.packing import Packing, without_packing
from geoseg.observations.quantities import named_as_sst
from geoseg.observations.rules import Rules
from geoseg.observations.swaths import finish_swath
from geoseg.observations.units import guessed_units
from geoseg.projections import MAPPING_MARKS
from geoseg.provenance import inherited
from geoseg.storage.locations import public


def screen(
    data: xr.Dataset | xr.DataArray | NDArray,
    *,
    variable: Hashable | None = None,
    sea: Any = None,
    observation_error: Any = None,
    min_quality: int | None = None,
) -> xr.Dataset:
    """Keep the usable pixels, remove their known bias, and find the land.

    Screening twice changes nothing. The result is lazy if the input is backed by dask.

    Parameters
    ----------
    data : Dataset, DataArray or ndarray
        A product as xarray opens it, packed or not, or any field.
    variable : str, optional
        The field to take from a Dataset. By default, its one sea temperature.
    sea : array of bool, optional
        True on water. It replaces the file's own mask and the coastline.
    observation_error : float or array, optional
        One standard deviation, in the field's units unless it is a DataArray with its own.
    min_quality : int, default 4
        The lowest quality to keep, on GHRSST's scale from 0 to 5.

    Returns
    -------
    Dataset
        ``sst``, NaN where unusable, and ``sea``; also ``ice``, ``observation_error`` (NaN where unknown)
        and ``pixel_time`` where the data give them.

    Examples
    --------
    >>> screen(xr.DataArray([[290.0, 0.0]], attrs={"units": "kelvin"})).sst.values
    array([[290.,  nan]])
    """
    if isinstance(data, np.ndarray):
        data = xr.DataArray(data)
    if isinstance(data, xr.DataArray):
        variable = "sst" if data.name is None or data.name in data.coords else data.name
        source = data.encoding.get("source")
        data = data.to_dataset(name=variable)
    elif isinstance(data, xr.Dataset):
        source = data.encoding.get("source")
    else:
        raise GeosegError(
            f"expected xarray data or an array, not {type(data).__name__}. Open files with open_scene."
        )
    data = dated(data)
    paths = data.encoding.get("sources") or ([public(str(source))] if source else [])
    label = Path(paths[0]).name if len(paths) == 1 else "the data"
    screened = "sea" in data.variables and "origin" in data.variables["sea"].attrs
    if screened and variable not in data.data_vars and "sst" in data.data_vars:
        variable = "sst"
    # A mask that is to be replaced, or that only came from the coastline, must not drop observations.
    masks = overrides.plain_masks(data) if sea is not None else ["sea"] * screened
    rules = Rules.of(data.drop_vars(masks) if masks else data, label, variable, min_quality)
    field = data.variables[rules.names["value"]]
    if not field.size:
        raise GeosegError(f"{label} has no pixels: its sizes are {dict(field.sizes)}. Check the selection.")
    coords = _coordinates(data, field)
    try:
        if source and not field.chunks and (units := _unstated_units(field, rules)):
            data = data.assign({rules.names["value"]: data[rules.names["value"]].assign_attrs(units=units)})
            rules = Rules.of(data.drop_vars(masks), label, rules.names["value"], min_quality)
        frame = xr.Dataset({"sst": field}, coords)
        grid = Grid.of(frame) if sum(data[dim].dtype.kind != "M" for dim in field.dims) > 1 else None
        if grid and grid.geographic and (order := rejoined(grid.xs)) is not None:
            own = overrides.given(sea, observation_error, frame.sst, grid, rules.dtype)
            options: Any = {key: xr.DataArray(v).isel({grid.x: order}) for key, v in own.items()}
            return screen(data.isel({grid.x: order}), variable=variable, min_quality=min_quality, **options)
        if grid:
            grid.check()
        if screened and field.chunks and field.encoding.get("screened") == field.data.name:
            found = {name: data.variables[name] for name in rules.outputs}
        else:
            found = _applied(data, rules, grid)
        if "pixel_time" in data.variables:
            found["pixel_time"] = data.variables["pixel_time"]
        elif rules.clocks and "time" in coords and coords["time"].dtype.kind == "M":
            clocks = (spread(data.variables[key], field) for key in ("time", *rules.clocks))
            times = mapped(rules.pixel_time, "M8[ns]", *clocks)
            found["pixel_time"] = xr.Variable(field.dims, np.broadcast_to(times, field.shape))
        if screened:
            found["sea"] = data.variables["sea"]
        found |= overrides.given(sea, observation_error, frame.sst, grid, rules.dtype)
        if "sea" not in found:
            found["sea"] = _coastline(frame, grid)
        scene = described(xr.Dataset(found, coords, inherited([data.attrs])), rules.attrs, paths)
        if not paths and screened:
            scene.attrs = dict(data.attrs)
        if not screened and not (grid and grid.georeferenced) and pixel_positions(scene):
            scene = finish_swath(scene, rules, data.attrs)
    except (OSError, RuntimeError) as error:
        raise unreadable(label, error) from None
    return scene


def described(scene: xr.Dataset, attrs: dict[str, Any], paths: list[str]) -> xr.Dataset:
    """Give a new scene's variables their attributes, and record its sources."""
    sst = scene.variables["sst"]
    sst.attrs = attrs
    sst.encoding = {"screened": sst.data.name} if sst.chunks else {}
    if "observation_error" in scene:
        units = {"units": attrs["units"]} if "units" in attrs else {}
        scene.variables["observation_error"].attrs = {"long_name": "standard deviation of the noise", **units}
    for name, coordinate in scene.coords.variables.items():
        if MAPPING_MARKS & coordinate.attrs.keys():
            sst.encoding["grid_mapping"] = name
    if paths:
        scene.attrs["source"] = ", ".join(Path(path).name for path in paths)
        scene.encoding["sources"] = list(paths)
    return scene


def _unstated_units(field: xr.Variable, rules: Rules) -> str | None:
    if rules.attrs.get("units") or not named_as_sst(rules.names["value"], field.attrs):
        return None
    return guessed_units(rules.packings["value"].unpack(field.values), named=True)


def _coordinates(data: xr.Dataset, field: xr.Variable) -> xr.Coordinates:
    """The coordinates that apply to the field, with any grid mapping or positions kept as data variables."""
    axes = [name for name, v in data.variables.items() if v.ndim == 1 < field.ndim and role(name, v.attrs)]
    promoted = [*axes, *(pixel_positions(data) or ()), field.attrs.get("grid_mapping")]
    if names := [name for name in promoted if name in data.data_vars]:
        data = data.set_coords(names)
    for name, v in list(data.coords.variables.items()):
        if v.ndim and MAPPING_MARKS & v.attrs.keys():  # concatenation repeats it for each time
            data = data.assign_coords({name: ((), np.int32(0), without_packing(v.attrs))})
    alien = [name for name, v in data.coords.variables.items() if not set(v.dims) <= set(field.dims)]
    coords = (data.drop_vars(alien) if alien else data).coords.to_dataset().copy()
    for name in pixel_positions(coords) or ():
        position = coords.variables[name]
        if {"_FillValue", "scale_factor"} & position.attrs.keys():
            values = mapped(Packing.of(position).unpack, np.float32, position.data)
            coords.coords[name] = xr.Variable(position.dims, values, without_packing(position.attrs))
    return coords.coords


def _block(rules: Rules, parts: list[str], *arrays: NDArray) -> dict[str, NDArray]:
    raw = dict(zip(parts, arrays, strict=True))
    coast = raw.pop("coast", None)
    return rules.apply(raw, None if coast is None else lambda: ~coast)


def _applied(data: xr.Dataset, rules: Rules, grid: Grid | None) -> dict[str, xr.Variable]:
    field = data.variables[rules.names["value"]]
    raw = {part: spread(data.variables[key], field) for part, key in rules.inputs.items()}
    if rules.flags and rules.flags.land and grid and grid.georeferenced:
        raw["coast"] = spread(_sea_variable(grid, field, generous=True), field)
    blocks = mapped(partial(_block, rules, list(raw)), object, *raw.values())
    found = {
        name: xr.Variable(field.dims, picked(blocks, name, dtype)) for name, dtype in rules.outputs.items()
    }
    if rules.flags:
        flags = data.variables[rules.names["flags"]]
        if flags.ndim < field.ndim:  # one mask for all times
            found["sea"] = found["sea"].isel({dim: 0 for dim in field.dims if dim not in flags.dims})
        found["sea"].attrs["origin"] = "file"
    return found


def _sea_variable(grid: Grid, field: xr.Variable, generous: bool = False) -> xr.Variable:
    dims = (grid.y, grid.x)
    if field.chunks:
        return xr.Variable(dims, lazy_sea_mask(grid, tuple(field.chunksizes[dim] for dim in dims), generous))
    return xr.Variable(dims, sea_mask(grid, generous=generous))


def _coastline(frame: xr.Dataset, grid: Grid | None) -> xr.Variable:
    field = frame.variables["sst"]
    if grid and grid.georeferenced:
        sea, origin = _sea_variable(grid, field), "coastline"
    elif positions := pixel_positions(frame):
        lon, lat = (frame.variables[name] for name in positions)
        places = (
            spread(position, field.isel(dict.fromkeys(set(field.dims) - set(lon.dims), 0)))
            for position in (lon, lat)
        )
        dims = [dim for dim in field.dims if dim in lon.dims]
        sea, origin = xr.Variable(dims, ~mapped(land_at, bool, *places)), "coastline"
    elif grid and (lost := field.attrs.get("grid_mapping")):
        raise GeosegError(
            f"the field has lost its grid mapping {lost!r}, so land cannot be found. "
            "Pass the whole Dataset, or your own sea mask."
        )
    else:
        dims = [grid.y, grid.x] if grid else [dim for dim in field.dims if frame[dim].dtype.kind != "M"]
        sea, origin = overrides.constant(True, field, dims or list(field.dims)), "none"
    sea.attrs["origin"] = origin
    return sea.transpose(*(dim for dim in field.dims if dim in sea.dims))
