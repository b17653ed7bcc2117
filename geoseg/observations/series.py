"""Scenes on one grid, as one series in time."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from geoseg.observations.quantities import check_one_quantity
from geoseg.observations.units import in_units, usual_units
from geoseg.times import concatenated


def joined(scenes: Sequence[xr.Dataset]) -> xr.Dataset:
    """Concatenate scenes in their usual units, giving each the variables that it lacks."""
    if len(scenes) == 1:
        return scenes[0]
    check_one_quantity({scene.attrs.get("source", "one scene"): scene.sst.attrs for scene in scenes})
    units = usual_units(scene.sst.attrs.get("units") for scene in scenes for _ in range(scene.sizes["time"]))
    scenes = [in_units(scene, units) for scene in scenes]
    first, names = scenes[0], dict.fromkeys(name for scene in scenes for name in scene.data_vars)
    origins = {scene.sea.attrs["origin"] for scene in scenes}
    fixed_sea = origins == {"coastline"}
    parts: dict = {name: [] for name in names if not (name == "sea" and fixed_sea)}
    for scene in scenes:
        sst = scene.sst.transpose(*first.sst.dims)
        for name in parts:
            if name in scene:
                field = scene[name]
            elif name == "pixel_time":
                field = xr.zeros_like(sst, "m8[ns]") + scene.time
            else:
                field = xr.zeros_like(sst, bool) if name == "ice" else xr.full_like(sst, np.nan)
            if name == "sea" and field.attrs["origin"] == "coastline":
                field = field | sst.notnull()
            parts[name].append(field.variable.set_dims(sst.sizes))
    variables = {name: xr.Variable.concat(fields, "time") for name, fields in parts.items()}
    variables.setdefault("sea", first.sea.variable).attrs = {"origin": "coastline" if fixed_sea else "file"}
    variables["sst"].attrs = {key: value for key, value in first.sst.attrs.items() if key != "footprint_km"}
    if footprint := min(scene.sst.attrs.get("footprint_km", 0) for scene in scenes):
        variables["sst"].attrs["footprint_km"] = footprint
    time = xr.Variable("time", concatenated([scene.time.values for scene in scenes]), first.time.attrs)
    return xr.Dataset(variables, {**first.coords.variables, "time": time})


def in_time_order(scene: xr.Dataset) -> xr.Dataset:
    """Sort by time. Views of one instant are averaged, so a copy counts once and nothing is lost."""
    times = scene.variables["time"].values
    if (times[1:] > times[:-1]).all():
        return scene
    order = np.argsort(times, kind="stable")
    _, starts, counts = np.unique(times[order], return_index=True, return_counts=True)
    merged = scene.isel(time=order[starts])
    seen = merged.sst.notnull().astype(np.float32).variable
    for rank in range(1, counts.max()):
        other = scene.isel(time=order[starts + np.minimum(rank, counts - 1)])
        fresh = other.sst.notnull().variable & xr.Variable("time", counts > rank)
        for name in [name for name in merged.data_vars if "time" in merged[name].dims]:
            old, new = merged.variables[name], other.variables[name]
            if old.dtype.kind == "f":
                value = old.where(~fresh, (old + (new - old) / (seen + 1)).fillna(new).fillna(old))
            elif name == "pixel_time":
                value = old.where(~fresh | (seen > 0), new)
            else:
                value = old | new if name == "sea" else (old | new) & ~fresh & (seen == 0)
            merged[name] = old.copy(data=value.transpose(*old.dims).data)
        seen = seen + fresh
    return merged
