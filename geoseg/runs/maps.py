"""Making maps, on a worker. A map's values depend on its own window, and not on the batch that it is in."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

import geoseg
from geoseg.errors import GeosegError
from geoseg.grid import Box, Grid
from geoseg.observations import covering, regrid
from geoseg.observations.blocks import token_of
from geoseg.observations.screening import described
from geoseg.observations.sensors import sensor_of, shared_grid
from geoseg.observations.series import in_time_order, joined
from geoseg.observations.units import in_units
from geoseg.parallel import NETCDF_LOCK, batches
from geoseg.provenance import inherited
from geoseg.readers.results import open_result
from geoseg.runs import copies
from geoseg.runs.cube import seconds_in
from geoseg.runs.freshness import input_state, survey
from geoseg.runs.inputs import Input
from geoseg.runs.inventory import Scene, grid_digest
from geoseg.runs.plan import Map
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import Output, digest
from geoseg.runs.summary import reason
from geoseg.segmentation import input_span
from geoseg.segmentation.reuse import Shelf, reusing
from geoseg.storage import places
from geoseg.storage.places import Location, inside

MOST_HELD_PIXELS = 2**25  # of one window. A larger one is read block by block.
_SHARED_PIXELS = 2**22  # of the maps that one call makes, so that their scenes are prepared once


class _Layer(NamedTuple):
    """One scene's data. Layers of one `kind`, which starts with the sensor, stack with no change to any."""

    scene: Scene
    data: xr.Dataset
    kind: tuple


def is_large(wanted: Map) -> bool:
    """Whether a map's window is too large to hold in memory."""
    least = wanted.pixels if wanted.grid else 0
    return sum(max(scene.pixels, least) for scene in wanted.scenes or [wanted.nearest]) > MOST_HELD_PIXELS


@dataclass(frozen=True)
class MapMaker:
    """Writes consecutive maps into `staging`. Each comes back with notes on what was seen, or as its error.

    `private` has the copies of scenes, and `reduced`, if given, the reduced scenes.
    """

    recipe: Recipe
    units: Any
    private: Location
    reduced: Path | None
    staging: Location

    def batch(self, maps: list[Map]) -> list[Output | str]:
        """Make some maps in this thread."""
        window, outcomes = _Window(self), list[Output | str]()
        # Maps can be made together only if none would then use a scene beyond its own window.
        within, _ = input_span(self.recipe.window, False, as_given=False)
        shared = within == self.recipe.window and not any(map(is_large, maps))
        for some in batches(maps, 1, _SHARED_PIXELS // maps[0].pixels if shared else 1):
            outcomes += self._attempt(some, window, "synchronous")
        return outcomes

    def in_turn(self, maps: list[Map]) -> Iterator[tuple[list[Map], list[Output | str]]]:
        """Make one map after another, each on all of dask's workers."""
        window = _Window(self)
        return (([each], self._attempt([each], window, None)) for each in maps)

    def _attempt(self, maps: list[Map], window: "_Window", scheduler: Any) -> list[Output | str]:
        try:
            return [
                _written(self.recipe, wanted.output, result, self.staging, scheduler)
                for wanted, result in _results(self.recipe, maps, window)
            ]
        except Exception as error:
            if len(maps) > 1:
                return [self._attempt([each], window, scheduler)[0] for each in maps]
            return [reason(error).replace(f"{self.staging}/", "")]


def _written(
    recipe: Recipe, planned: Output, result: xr.Dataset, staging: Location, scheduler: Any
) -> Output:
    with places.writing(inside(staging, planned.path)) as path:
        return _written_to(path, recipe, planned, result, scheduler)


def _written_to(path: Path, recipe: Recipe, planned: Output, result: xr.Dataset, scheduler: Any) -> Output:
    notes, days, format = planned.notes, recipe.stale_after_days, recipe.outputs.format_of(planned.kind)
    about = {"geoseg_input": notes["input"], "geoseg_input_age_days": notes["age_days"]}
    attributes, compact = about | recipe.outputs.attributes, recipe.outputs.compact
    geoseg.write(result, path, format=format, attributes=attributes, compact=compact, scheduler=scheduler)
    # A lazy map is computed only as it is written, so what it saw is known only from its file.
    notes = notes | survey(open_result(str(path)) if result.chunks else result, days)
    if (state := input_state(notes["input"], notes, days)) == notes["input"]:
        return planned._replace(notes=notes)
    _amend(path, {"geoseg_input": state})
    return planned._replace(key=digest(planned.key, state), notes=notes | {"input": state})


def _amend(path: Path, attributes: dict[str, str]) -> None:
    """Change attributes of a map that has been written."""
    if path.suffix == ".zarr":
        import zarr

        zarr.open_group(path, mode="r+").attrs.update(attributes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(path)
    else:
        with NETCDF_LOCK, netCDF4.Dataset(path, "a") as file:
            file.setncatts(attributes)


class _Window:
    """The scenes round the current maps. Those that the next ones share are not read again."""

    def __init__(self, maker: MapMaker) -> None:
        self.maker, self.loaded = maker, True
        self.files: dict[Input, xr.Dataset] = {}
        self.layers: dict[str, _Layer] = {}

    def move_to(self, maps: list[Map]) -> None:
        scenes = {scene.id: scene for each in maps for scene in each.scenes or [each.nearest]}
        load, inputs = not any(map(is_large, maps)), {scene.input for scene in scenes.values()}
        self.files = {file: data for file, data in self.files.items() if file in inputs}
        self.layers = {
            key: layer for key, layer in self.layers.items() if key in scenes and load == self.loaded
        }
        self.loaded, copied = load, frozenset[str]().union(*(each.copied for each in maps))
        for key, scene in scenes.items():
            if key not in self.layers:
                self.layers[key] = self._layer(scene, self._read(scene, scene.copy in copied))

    def _read(self, scene: Scene, copied: bool) -> xr.Dataset:
        file, copy = scene.input, inside(self.maker.private, f"{copies.FOLDER}/{scene.copy}")
        if file is None or file.remote:
            return copies.open_copy(copy, self.loaded)
        if copied:
            with suppress(GeosegError):  # the file itself will do
                return copies.open_copy(copy, self.loaded).assign_attrs(source=Path(file.name).name)
        if file not in self.files:
            self.files[file] = file.open()
        data = self.files[file]
        if scene.time not in (times := seconds_in(data)):
            raise GeosegError(f"{file.name} changed during the run. Run again.")
        data = data.isel(time=[times.index(scene.time)]) if len(times) > 1 else data
        return data.compute(scheduler="synchronous") if self.loaded else data

    def _layer(self, scene: Scene, data: xr.Dataset) -> _Layer:
        sensor, grid = (scene.source, sensor_of(data)), Grid.of(data)
        data = data if self.maker.units is None else in_units(data, self.maker.units)
        fields = data.data_vars.variables
        traits = [*map(fields["sst"].attrs.get, ("units", "footprint_km")), fields["sea"].attrs["origin"]]
        traits += sorted((str(name), v.dims, v.dtype.str) for name, v in fields.items())
        return _Layer(scene, data, (sensor, repr(traits), grid.mapping, grid.ys.tobytes(), grid.xs.tobytes()))

    def shelf(self, scenes: list[Scene], grid: Grid | None) -> Shelf | None:
        """A reduced scene depends on the scenes of its instant, and on the kinds of those round it."""
        if self.maker.reduced is None:
            return None
        company = token_of(
            grid and grid_digest(grid), *(part for kind in self.kinds(scenes) for part in kind)
        )
        instants = groupby(scenes, lambda scene: scene.time)
        return Shelf(self.maker.reduced, {at: digest(company, [s.id for s in some]) for at, some in instants})

    def kinds(self, scenes: list[Scene]) -> dict[tuple, list[_Layer]]:
        """Layers by kind. A second view of one instant counts as another kind."""
        stacks: dict[tuple, list[_Layer]] = {}
        views: Counter = Counter()
        for layer in (self.layers[scene.id] for scene in scenes):
            views[layer.kind, layer.scene.time] += 1
            stacks.setdefault((*layer.kind, views[layer.kind, layer.scene.time]), []).append(layer)
        return dict(sorted(stacks.items()))


def _results(recipe: Recipe, maps: list[Map], window: _Window) -> Iterator[tuple[Map, xr.Dataset]]:
    window.move_to(maps)

    def company(each: Map) -> Any:
        """Maps are made together if they have the same kinds of scene, and keep the same that have gone."""
        gone = [scene for scene in each.scenes if scene.input is None]
        return (list(window.kinds(each.scenes)), gone) if each.scenes else each.output.time

    for _, members in groupby(maps, company):
        group = list(members)
        grid = group[0].grid
        scenes = sorted(
            {scene.id: scene for each in group for scene in each.scenes}.values(),
            key=lambda scene: (scene.time, scene.id),
        )
        sensors = groupby(window.kinds(scenes).items(), lambda item: item[0][0])
        stacks = [
            _series([_stacked(layers) for _, layers in kinds], grid, recipe.region) for _, kinds in sensors
        ]
        # A scene's own time may have a fraction of a second.
        exact = {
            scene.time: window.layers[scene.id].data.variables["time"].values[0] for scene in reversed(scenes)
        }
        times = [exact.get(each.output.time, np.datetime64(each.output.time * 10**9, "ns")) for each in group]
        if not stacks:
            blank = window.layers[group[0].nearest.id].data[["sst", "sea"]].assign_coords(time=times)
            stacks = [blank.assign(sst=xr.full_like(blank.sst, np.nan))]
        with reusing(window.shelf(scenes, grid)):
            result = _segmented(recipe, stacks, grid, times, [each.readings for each in group])
        for step, each in enumerate(group):
            inputs = [window.layers[scene.id].data.attrs for scene in each.scenes]
            source = ", ".join(dict.fromkeys(attrs["source"] for attrs in inputs)) or "none"
            credit = inherited([*inputs, result.encoding.get("background", {})])
            yield each, result.isel(time=slice(step, step + 1)).assign_attrs(credit, source=source)


def _stacked(layers: list[_Layer]) -> xr.Dataset:
    stack = joined([layer.data for layer in layers]).copy()
    return described(stack, dict(layers[0].data.sst.attrs), [])


def _series(stacks: list[xr.Dataset], grid: Grid | None, region: Box | None) -> xr.Dataset:
    """One sensor's stacks as `open_scene` would join its files: on `grid`, or one that covers them all."""
    if len(stacks) == 1:
        return stacks[0]
    grid = Grid.of(stacks[0]) if len(set(map(Grid.of, stacks))) == 1 else covering(stacks, grid, region)
    series = in_time_order(joined([regrid(stack, grid) for stack in stacks]))
    return described(series, series.sst.attrs, [])


def _segmented(
    recipe: Recipe, stacks: list[xr.Dataset], grid: Grid | None, times: list[np.datetime64], readings: list
) -> xr.Dataset:
    method = recipe.method
    options: dict[str, Any] = {"method": method.name, "preset": method.preset, **method.keywords}
    if len(stacks) > 1 or (grid and grid != Grid.of(stacks[0])):
        options["grid"] = grid or shared_grid(stacks, recipe.region)
    if method.background:
        options["background"] = method.background
    if method.chosen.uses_time:
        options |= {"times": times, "time_window": recipe.window, "past_only": method.past_only}
        options["mean_over"] = method.mean_over
    if method.insitu:
        from geoseg.segmentation.insitu import Sound

        shared = pd.concat(readings)
        options["insitu"] = Sound(
            shared[~shared.index.duplicated() & (shared["rejected"] == "")].sort_index()
        )
    return geoseg.segment(stacks if len(stacks) > 1 else stacks[0], **options)
