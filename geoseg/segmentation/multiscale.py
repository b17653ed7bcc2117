"""The default method on screened scenes: their schedule, their tiles and their result."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.estimators.multiscale import FIELDS, Parameters
from geoseg.segmentation.eager import in_memory
from geoseg.segmentation.result import assemble
from geoseg.segmentation.schedule import Moment, Use, output_times, plan
from geoseg.segmentation.sensors import Layout, Sensor, clock_of
from geoseg.segmentation.tiles import LEARNT, TILE, Job


def run(
    scenes: list[xr.Dataset],
    footprints: list[float],
    window: float,
    past_only: bool,
    times: Any,
    block: int | None = None,
    **changes: Any,
) -> xr.Dataset:
    """Segment scenes that share a grid and a unit. The first, the sharpest, gives the result its axes."""
    parameters = Parameters(**changes)
    if block is not None and not (
        isinstance(block, int | np.integer) and block >= 32 and block & block - 1 == 0
    ):
        raise GeosegError(f"block is {block!r}. Give a power of two, 32 or more.")
    first, layout = scenes[0], Layout.of(scenes[0].sst)
    sst, dates = first.sst, [clock for scene in scenes if (clock := clock_of(scene)) is not None]
    if times is not None and not dates:
        raise GeosegError(
            "times were asked for, but the data has no dates. Add a time coordinate, or leave them out."
        )
    if len(dates) < len(scenes) and any(clock.size > 1 for clock in dates):
        raise GeosegError("some scenes have several times and others no date. Give each a time coordinate.")
    undated = dates[0][0] if dates else None
    sensors = [
        Sensor.of(scene, layout, width, undated) for scene, width in zip(scenes, footprints, strict=True)
    ]
    clocks, sharp = [sensor.clock for sensor in sensors], [width == 1 for width in footprints]
    as_given = times is None and len(scenes) == 1
    if as_given:
        outputs = clocks[0]
    else:
        outputs = np.unique(
            np.concatenate([clock for clock, keep in zip(clocks, sharp, strict=True) if keep])
        )
        outputs = outputs if times is None else output_times(times, outputs, past_only)
    alone = as_given and (window == 0 or outputs.size == 1)
    if alone:
        moments = [Moment((0, step), (Use(0, step, 0.0, True),)) for step in range(outputs.size)]
    else:
        moments = plan(outputs, clocks, sharp, window, past_only, as_given)

    timed = bool(layout.time) or times is not None or outputs.size > 1
    lazy = any(scene.sst.chunks for scene in scenes)
    names = [
        *FIELDS,
        *["observation"] * (lazy or not as_given),
        *["observation_age"] * (timed and window > 0),
    ]
    kinds: dict[str, type] = {**dict.fromkeys(names, np.float32), "status": np.int8}
    job = Job(layout.sheet(sst), parameters, tuple(footprints), (block, block) if block else TILE, kinds)
    if lazy:
        from geoseg.segmentation.lazy import BLOCK, in_graph

        arrays: dict[str, Any] = in_graph(job, layout, sensors, moments, block or BLOCK)
    else:
        arrays = in_memory(job, layout, sensors, moments)

    time = "time" if timed and not layout.time else layout.dims[-3]
    dims, order = (
        (*layout.others, time, *layout.dims[-2:]),
        sst.dims if time in sst.dims else (time, *sst.dims),
    )
    fields = {}
    for name, array in arrays.items():
        own = dims[:-2] if name in LEARNT else dims
        field = xr.Variable(own, array).transpose(*(dim for dim in order if dim in own))
        fields[name] = field if timed else field[{time: 0}]
    if "observation" not in fields:
        fields["observation"] = sst.variable.astype(np.float32, copy=False)
    if not as_given:
        first = _at_times(first, time, outputs if timed else None, scenes)
    settings = {"method": "multiscale", "time_window": window, "past_only": past_only, **asdict(parameters)}
    return assemble(first, fields, {key: value for key, value in settings.items() if value is not None})


def _at_times(first: xr.Dataset, time: Any, outputs: Any, scenes: list[xr.Dataset]) -> xr.Dataset:
    """A stand-in for the first scene with the outputs' coordinates and the sources of all."""
    sst = first.sst
    if outputs is not None:
        sst = sst.drop_vars([name for name, c in sst.coords.items() if time in c.dims or name == time])
        sst = (sst.isel({time: 0}) if time in sst.dims else sst).expand_dims({time: outputs})
        sst.encoding = first.sst.encoding
    frame = sst.to_dataset(name="sst")
    if names := [scene.attrs["source"] for scene in scenes if "source" in scene.attrs]:
        frame.attrs["source"] = ", ".join(names)
    frame.encoding["sources"] = [path for scene in scenes for path in scene.encoding.get("sources", ())]
    return frame
