"""Which outputs a recipe calls for, what each depends on, and which are out of date."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import geoseg
from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.runs.derived import published_map
from geoseg.runs.freshness import input_state
from geoseg.runs.inputs import Span, change_stamp
from geoseg.runs.inventory import Inventory, Scene, grid_digest
from geoseg.runs.losses import Loss, Losses
from geoseg.runs.readings import Corrections, notes_on
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import HIDDEN, Output, State, digest
from geoseg.runs.summary import DAY, utc_text
from geoseg.segmentation import input_span
from geoseg.segmentation.means import dated
from geoseg.storage.locations import expand
from geoseg.storage.urls import is_url, public

_MAIN_FORMATS = ("netcdf", "zarr", "cube")
_MONDAY = 4 * 86400  # 5 January 1970
_LATE_DAYS = 30  # by which a scene may be late, and still find copies of all that its maps need
# Raise a method's revision in a release that changes its maps. Any other is at 1, as all were in 0.1.0.
_REVISIONS = {"multiscale": 2}
_PATHS = {
    "netcdf": "maps/{name}_{time}.nc",
    "zarr": "maps/{name}_{time}.zarr",
    "cube": "{name}.zarr/{time}.zarr",
    "geotiff": "maps/{name}_{time}.tif",
    "ghrsst": "ghrsst/{digits}-GEOSEG-L4_GHRSST-SSTblend-{word}-REG-v02.1-fv01.0.nc",
    "walls": "walls/{name}_{time}.geojson",
    "eddies": "eddies/{name}_{time}.geojson",
    "fronts": "fronts/{name}_{time}.geojson",
    "matchups": "matchups/{name}_{time}.csv",
    "series": "series/{name}_{time}.csv",
    "picture": "pictures/{name}_{time}.png",
    "page": "pages/{name}_{time}.html",
}


@dataclass(frozen=True)
class Map:
    """One output time. Without any `scenes`, the `nearest` one lends its grid to an empty map.

    The scenes that are named in `copied` are read from the run's own copies. `readings` are those that
    correct it. Without a `grid`, its scenes choose one.
    """

    output: Output
    scenes: list[Scene]
    nearest: Scene
    copied: frozenset[str] = frozenset()
    readings: pd.DataFrame | None = field(default=None, compare=False)
    grid: Grid | None = None

    @property
    def pixels(self) -> int:
        """About how many it has."""
        return math.prod(self.grid.shape) if self.grid else self.nearest.pixels


def path_of(recipe: Recipe, kind: str, time: int) -> str:
    """Where an output goes, within the folder of outputs."""
    text = utc_text(time, "%Y%m%dT%H%M%S")
    fields = {"time": text, "digits": text.replace("T", ""), "word": recipe.name.replace("-", "_")}
    path = _PATHS[kind].format(name=recipe.name, **fields)
    return f"{HIDDEN}/{path}" if kind == "netcdf" and kind not in recipe.outputs.maps else path


def main_format(recipe: Recipe) -> str:
    """The format in which maps are computed. Every other output is made from that file."""
    return next((kind for kind in _MAIN_FORMATS if kind in recipe.outputs.maps), "netcdf")


def reach(recipe: Recipe) -> Span:
    """The seconds before and after a map's time from which scenes are used."""
    method, days = recipe.method, recipe.method.averaging.days if recipe.method.averaging else 0
    between = method.chosen.uses_time and (days or recipe.period.every or len(recipe.sources) > 1)
    before, after = input_span(recipe.window, method.past_only, not between, days)
    return before * DAY, after * DAY


def map_times(recipe: Recipe, scenes: list[int], now: float) -> list[int]:
    """The times of the maps, given the rising ones of the scenes.

    Means follow one another from the period's start, or else from a Monday in 1970, so that they stay put as
    scenes come and go. One is made once the scenes' windows reach both its ends.
    """
    period, method = recipe.period, recipe.method
    if period.every or not method.averaging:
        return period.times(scenes, now)
    first, last, origin = np.array([scenes[0], scenes[-1], period.start or _MONDAY], "M8[s]").astype("M8[ns]")
    bounds = method.averaging.tiling(first, last, origin)
    starts, ends, times = (
        instants.astype("M8[s]").astype(np.int64) for instants in (*bounds.T, dated(bounds, method.past_only))
    )
    before, after = (days * DAY for days in input_span(recipe.window, method.past_only, as_given=False))
    reached = (starts + max(after, DAY) >= scenes[0]) & (ends - max(before, DAY) <= scenes[-1])
    earliest, latest = period.bounds(now)
    return times[reached & (starts >= earliest) & (ends <= latest + 1) & (times <= now)].tolist()


def needed_span(recipe: Recipe, now: float) -> Span:
    """The times of all the scenes that any map may use."""
    (first, last), (before, after) = recipe.period.bounds(now), reach(recipe)
    return first - before, last + after


def copies_from(recipe: Recipe, inventory: Inventory, now: float) -> float:
    """The time from which the run keeps copies of scenes, for the maps that are still likely to change."""
    newest = min(inventory.scenes[-1].time, now) if inventory.scenes else -math.inf
    return newest - sum(reach(recipe)) - _LATE_DAYS * DAY


@dataclass
class Plan:
    """What is to be done about the maps of a period.

    Attributes
    ----------
    paths : list of str
        Where each map is, or will be, in order of time.
    wanted : list of Map
        Those to make.
    held : list of int
        The times of those that are out of date, but would lose a scene if they were made again.
    remakeable : list of int
        The times of those that an earlier estimator made, and that can be made again with all their scenes.
    withdrawn : list of int
        The times that were called for only by scenes which the user has given up.
    losses : dict
        The scenes that maps hold and the inputs do not, by id.
    """

    paths: list[str] = field(default_factory=list)
    wanted: list[Map] = field(default_factory=list)
    held: list[int] = field(default_factory=list)
    remakeable: list[int] = field(default_factory=list)
    withdrawn: list[int] = field(default_factory=list)
    losses: dict[str, Loss] = field(default_factory=dict)


def planned(
    recipe: Recipe,
    inventory: Inventory,
    losses: Losses,
    now: float,
    base: Path,
    remake: bool,
    grid: Grid | None,
) -> Plan:
    """Compare the maps that a recipe calls for with those that there are.

    A map keeps every scene that it has, unless that is corrected or the user gives it up. If one has gone,
    the map is made again with the run's copy of it or, failing that, not at all. One that an earlier
    estimator made is out of date only with `remake`.
    """
    scenes, (before, after), kind = inventory.scenes, reach(recipe), main_format(recipe)
    times, ids = [scene.time for scene in scenes], [scene.id for scene in scenes]
    state, settings, plan = inventory.state, _settings(recipe), Plan()
    earlier, (start, end) = earlier_maps(recipe, state), recipe.period.bounds(now)
    corrections = Corrections.of(recipe, base, inventory, (before, after))
    layout = grid and grid_digest(grid)
    called = set(map_times(recipe, times, now) if scenes else ())
    for time in sorted({*called, *(time for time in earlier if start <= time <= end)}):
        first, last = bisect_left(times, time - before), bisect_right(times, time + after)
        used, named, lost = scenes[first:last], " ".join(ids[first:last]), []
        old = earlier.get(time)
        if old and old.notes["scenes"] != named:
            lost = [
                each
                for each in losses.of(old.notes["scenes"].split())
                if -before <= each.scene.time - time <= after
            ]
            given_up = (each.scene.time for each in lost if losses.given_up(each))
            if time not in called and any(time in recipe.period.times([at], now) for at in given_up):
                plan.withdrawn.append(time)
                continue
            lost = [each for each in lost if not losses.given_up(each)]
            plan.losses |= {each.scene.id: each for each in lost if each.scene.clear}
            used = sorted([*used, *(each.scene for each in lost)], key=lambda scene: (scene.time, scene.id))
            named = " ".join(scene.id for scene in used)
        if time not in called:
            continue
        ages = [abs(scene.time - time) / DAY for scene in used if scene.clear]
        notes: dict[str, Any] = {
            "settings": settings,
            "estimator": _estimator(recipe),
            "scenes": named,
            "grid": layout,
            "input": "missing" if not ages else "stale" if min(ages) > recipe.stale_after_days else "fresh",
            "age_days": round(min(ages), 3) if ages else None,
        }
        readings = corrections.near(time) if corrections else None
        if readings is not None:
            notes |= notes_on(readings)
        path = path_of(recipe, kind, time)
        would_lose = any(each.scene.clear and not each.usable for each in lost)
        if remakeable := bool(old and has_earlier_estimator(old, recipe) and not would_lose):
            plan.remakeable.append(time)
        if _is_current(state.outputs.get(path), notes, recipe, corrections) and not (remake and remakeable):
            plan.paths.append(path)
        elif old and would_lose:
            plan.paths.append(old.path)
            plan.held.append(time)
        elif not old and _has_other_sources(Output(path, kind, time, "", {}), used, state):
            plan.paths.append(path)
            plan.held.append(time)
        else:
            empty = {each.scene for each in lost if not each.usable}
            output = Output(path, kind, time, digest(notes, geoseg.__version__), notes)
            plan.paths.append(path)
            plan.wanted.append(
                Map(
                    output,
                    [each for each in used if each not in empty],
                    scenes[max(first - 1, 0)],
                    readings=readings,
                    grid=grid,
                )
            )
    return plan


def _has_other_sources(output: Output, scenes: list[Scene], state: State) -> bool:
    """Whether a map that has no record, as when the state was deleted, names a file that has gone."""
    if output.kind == "cube" or not state.exists(output.path, afresh=False):
        return False
    try:
        with published_map(state.folder, output) as found:
            names = set(str(found.attrs.get("source", "none")).split(", ")) - {"none"}
    except (GeosegError, OSError):
        return False
    present = [scene.input.name for scene in scenes if scene.input]
    return not all(any(name in each for each in present) for name in names)


def earlier_maps(recipe: Recipe, state: State) -> dict[int, Output]:
    """The record of each time's map, in the present main format or else in an earlier one."""
    start, found = f"{recipe.name}_", {}
    for output in (*state.doubtful.values(), *state.outputs.values()):
        if "scenes" in output.notes:
            if output.path == path_of(recipe, main_format(recipe), output.time):
                found[output.time] = output
            elif output.path.rpartition("/")[2].startswith(start) or output.file == f"{recipe.name}.zarr":
                found.setdefault(output.time, output)
    return found


def _estimator(recipe: Recipe) -> str:
    name = recipe.method.chosen.name
    return f"{name} {_REVISIONS.get(name, 1)}"


def has_earlier_estimator(made: Output, recipe: Recipe) -> bool:
    """Whether a map was made by another estimator than a new one would be. 0.1.0 recorded none."""
    return made.notes.get("estimator", f"{recipe.method.name} 1") != _estimator(recipe)


def _settings(recipe: Recipe) -> str:
    """A digest of what decides the maps, but for their scenes. A key that a later version adds counts only
    where it is set, so that an upgrade alone makes nothing again."""
    method, outputs = recipe.method, recipe.outputs
    always = {"name", "preset", "past_only", "parameters"}
    version = {"zarr_version": 3} if outputs.format_of(main_format(recipe)) == "zarr3" else {}
    chosen = method.model_dump(exclude={"time_window"}, exclude_defaults=True)
    if method.background:
        chosen["background"] = [
            public(at) if is_url(at) else change_stamp(at) for at in expand(method.background)
        ]
    return digest(
        method.model_dump(include=always) | chosen,
        [
            source.model_dump(include={"variable", "min_quality"}) | dict(source.stated)
            for source in recipe.sources
        ],
        recipe.window,
        recipe.region,
        recipe.resolution,
        outputs.model_dump(include={"compact", "attributes"}) | version,
    )


def _is_current(
    made: Output | None, notes: dict[str, Any], recipe: Recipe, corrections: Corrections | None
) -> bool:
    return (
        made is not None
        and all(made.notes.get(key) == notes[key] for key in ("settings", "scenes"))
        # A map is made again only to go onto the grid that the others share.
        and (not notes["grid"] or made.notes.get("grid", notes["grid"]) == notes["grid"])
        and (
            made.notes.get("insitu") == notes.get("insitu")
            or (corrections is not None and corrections.have_expired(made.notes, notes))
        )
        and made.notes["input"] == input_state(notes["input"], made.notes, recipe.stale_after_days)
    )


def derived(recipe: Recipe, kind: str, main: Output, *more: Any) -> Output:
    """An output that is made from the map `main` and from whatever `more` stands for."""
    return Output(path_of(recipe, kind, main.time), kind, main.time, digest(main.key, *more), {})
