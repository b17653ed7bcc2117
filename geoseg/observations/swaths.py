"""What a swath needs beyond the screening of a grid."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import pixel_positions
from geoseg.observations.blocks import mapped, spread
from geoseg.observations.rules import Rules
from geoseg.observations.units import conversion

_LENGTH = re.compile(r"(\d+\.?\d*) ?(km|m)\b")
_MICROWAVE_KM = 9  # no infrared imager is this coarse, and microwaves pass through cloud


def footprint_km(attrs: Mapping) -> float | None:
    """The sensor's resolution, as a swath's global attributes state it."""
    match = _LENGTH.search(str(attrs.get("spatial_resolution", "")))
    return float(match[1]) / (1 if match[2] == "km" else 1000) if match else None


def is_swath(rules: Rules, attrs: Mapping) -> bool:
    """Whether data with 2-D positions is a satellite's pass, rather than a model's curvilinear grid."""
    level = str(attrs.get("processing_level", "")).upper()
    if level.startswith("L2") or str(attrs.get("cdm_data_type", "")).lower() == "swath":
        return True
    return not level and rules.names["value"] == "sea_surface_temperature"


def may_hide_cloud(rules: Rules, attrs: Mapping) -> bool:
    """Whether this is an infrared swath with no quality flags."""
    infrared = rules.is_sst and (footprint_km(attrs) or 0) < _MICROWAVE_KM
    return infrared and "quality" not in rules.names and is_swath(rules, attrs)


def finish_swath(scene: xr.Dataset, rules: Rules, attrs: Mapping) -> xr.Dataset:
    """Record the footprint, and look for cloud if the producer has not."""
    if footprint := footprint_km(attrs):
        scene.variables["sst"].attrs["footprint_km"] = footprint
    if not may_hide_cloud(rules, attrs):
        return scene
    lat = scene.variables[pixel_positions(scene)[1]]  # type: ignore[index]
    plane, original = lat.dims[-2:], scene.variables["sst"]
    sst = original.transpose(..., *plane)
    sst = sst.chunk(dict.fromkeys(plane, -1)) if sst.chunks else sst
    search = partial(clear_pixels, rules.attrs["units"])
    clear = xr.Variable(sst.dims, mapped(search, bool, sst.data, spread(lat, sst)))
    scene = scene.copy()
    for name in {"sst", "observation_error"} & set(scene):
        field = scene.variables[name]
        scene[name] = field.copy(data=field.where(clear).data)
    return scene


def clear_pixels(units: str, sst: NDArray, lat: NDArray) -> NDArray[np.bool_]:
    """Where whole swaths, on the last two axes, are free of cloud."""
    from geoseg.observations.clouds import clear_sky

    slope, intercept = conversion(units, "K")
    clear, lat = np.zeros(sst.shape, bool), np.broadcast_to(lat, sst.shape)
    for index in np.ndindex(sst.shape[:-2]):
        clear[index] = clear_sky((sst[index] * slope + intercept).astype(np.float32), lat[index])
    return clear
