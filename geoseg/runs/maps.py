"""Making maps, on a worker. Each is computed from just its own window, so no batch changes its values."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import geoseg
from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.observations.screening import described
from geoseg.observations.series import joined
from geoseg.runs.inputs import Input
from geoseg.runs.inventory import Scene, seconds_of
from geoseg.runs.plan import Map
from geoseg.runs.recipe import Recipe
from geoseg.runs.summary import reason

MOST_HELD_PIXELS = 2**25  # of one window. A larger one is read block by block.


def is_large(wanted: Map) -> bool:
    """Whether a map's window is too large to hold in memory."""
    return sum(scene.pixels for scene in wanted.scenes or [wanted.nearest]) > MOST_HELD_PIXELS


def make_maps(recipe: Recipe, staging: Path, scheduler: Any, maps: list[Map]) -> list[str | None]:
    """Write consecutive maps into `staging`, and return the error of each, if any."""
    window, errors = _Window(), list[str | None]()
    for wanted in maps:
        try:
            result = _segmented(recipe, wanted, window)
            notes, outputs = wanted.product.notes, recipe.outputs
            about = {"geoseg_input": notes["input"], "geoseg_input_age_days": notes["age_days"]}
            options = {"attributes": {**about, **outputs.attributes}, "compact": outputs.compact}
            geoseg.write(result, staging / wanted.product.path, scheduler=scheduler, **options)  # type: ignore[arg-type]
            errors.append(None)
        except Exception as error:
            errors.append(reason(error).replace(f"{staging}/", ""))
    return errors


class _Window:
    """The scenes round the current map. Those that the next map shares are not read again."""

    def __init__(self) -> None:
        self.files: dict[Input, xr.Dataset] = {}
        self.held: dict[str, xr.Dataset] = {}

    def move_to(self, scenes: list[Scene], load: bool) -> list[xr.Dataset]:
        self.files = {s.input: self.files[s.input] for s in scenes if s.input in self.files}
        self.held = {s.id: self.held[s.id] for s in scenes if s.id in self.held and load}
        return [self._read(scene, load) for scene in scenes]

    def _read(self, scene: Scene, load: bool) -> xr.Dataset:
        if scene.id in self.held:
            return self.held[scene.id]
        if scene.input not in self.files:
            self.files[scene.input] = scene.input.open()
        data = self.files[scene.input]
        times = seconds_of(data)
        if scene.time not in times:
            raise GeosegError(f"{scene.input.name} changed during the run. Run again.")
        if len(times) > 1:
            data = data.isel(time=[times.index(scene.time)])
        if load:
            data = self.held[scene.id] = data.compute(scheduler="synchronous")
        return data


def _segmented(recipe: Recipe, wanted: Map, window: _Window) -> xr.Dataset:
    scenes, method = wanted.scenes or [wanted.nearest], recipe.method
    data, time = window.move_to(scenes, load=not is_large(wanted)), np.datetime64(wanted.product.time, "s")
    sensors = _sensors(scenes, data)
    if not wanted.scenes:
        blank = sensors[0][["sst", "sea"]].assign_coords(time=[time.astype("M8[ns]")])
        sensors = [blank.assign(sst=xr.full_like(blank.sst, np.nan)).assign_attrs(source="no input")]
    options = {"method": method.name, "preset": method.preset, **method.parameters}
    if method.name != "multiscale":
        return geoseg.segment(joined(sensors), **options)
    # The scene's own time, where there is one, may have a fraction of a second.
    at = next(
        (
            d["time"].values[0]
            for s, d in zip(wanted.scenes, data, strict=False)
            if s.time == wanted.product.time
        ),
        time,
    )
    return geoseg.segment(
        sensors if len(sensors) > 1 else sensors[0],
        times=[at],
        time_window=recipe.window,
        past_only=method.past_only,
        **options,
    )


def _sensors(scenes: list[Scene], data: list[xr.Dataset]) -> list[xr.Dataset]:
    """A stack for each source and grid. A second view of one instant goes in a stack of its own."""
    stacks: dict[tuple, list[tuple[Scene, xr.Dataset]]] = {}
    views: Counter = Counter()
    for scene, layer in sorted(zip(scenes, data, strict=True), key=lambda pair: pair[0].input.source):
        sensor = scene.input.source, Grid.of(layer)
        views[sensor, scene.time] += 1
        stacks.setdefault((sensor, views[sensor, scene.time]), []).append((scene, layer))
    sensors = []
    for members in stacks.values():
        stack = joined([layer for _, layer in members]).copy()
        names = [name for _, layer in members for name in layer.encoding.get("sources", ())]
        sensors.append(described(stack, stack.sst.attrs, list(dict.fromkeys(names))))
    return sensors
