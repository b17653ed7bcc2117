"""Which outputs a recipe calls for, what each depends on, and which are out of date."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

import geoseg
from geoseg.runs.freshness import input_state
from geoseg.runs.inputs import Span
from geoseg.runs.inventory import Inventory, Scene
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import HIDDEN, Output, State, digest
from geoseg.runs.summary import DAY, iso
from geoseg.segmentation import input_span

_PATHS = {
    "netcdf": "maps/{name}_{time}.nc",
    "zarr": "maps/{name}_{time}.zarr",
    "geotiff": "maps/{name}_{time}.tif",
    "ghrsst": "ghrsst/{digits}-GEOSEG-L4_GHRSST-SSTblend-{word}-REG-v02.1-fv01.0.nc",
    "walls": "walls/{name}_{time}.geojson",
    "fronts": "fronts/{name}_{time}.geojson",
    "picture": "pictures/{name}_{time}.png",
    "page": "pages/{name}_{time}.html",
}


@dataclass(frozen=True)
class Map:
    """One output time. Without any `scenes`, the `nearest` one lends its grid to an empty map."""

    output: Output
    scenes: list[Scene]
    nearest: Scene


def path_of(recipe: Recipe, kind: str, time: int) -> str:
    """Where an output goes, within the folder of outputs."""
    text = iso(time, "%Y%m%dT%H%M%S")
    fields = {"time": text, "digits": text.replace("T", ""), "word": recipe.name.replace("-", "_")}
    path = _PATHS[kind].format(name=recipe.name, **fields)
    return f"{HIDDEN}/{path}" if kind == "netcdf" and kind not in recipe.outputs.maps else path


def main_format(recipe: Recipe) -> str:
    """The format in which maps are computed. Every other output is made from that file."""
    return "zarr" if "zarr" in recipe.outputs.maps and "netcdf" not in recipe.outputs.maps else "netcdf"


def reach(recipe: Recipe) -> Span:
    """The seconds before and after a map's time from which scenes are used."""
    between = recipe.method.chosen.uses_time and (recipe.period.every or len(recipe.sources) > 1)
    before, after = input_span(recipe.window, recipe.method.past_only, as_given=not between)
    return before * DAY, after * DAY


def needed_span(recipe: Recipe, now: float) -> Span:
    """The times of all the scenes that any map may use."""
    (first, last), (before, after) = recipe.period.bounds(now), reach(recipe)
    return first - before, last + after


def planned_maps(recipe: Recipe, inventory: Inventory, now: float) -> list[Map]:
    """Every map of the period, in order of time."""
    scenes, (before, after), kind = inventory.scenes, reach(recipe), main_format(recipe)
    times, ids, maps = [scene.time for scene in scenes], [scene.id for scene in scenes], []
    settings = digest(
        recipe.method.model_dump(exclude={"time_window"}),
        [
            source.model_dump(include={"variable", "min_quality"}) | dict(source.stated)
            for source in recipe.sources
        ],
        recipe.window,
        recipe.region,
        recipe.resolution,
        recipe.outputs.model_dump(include={"compact", "attributes"}),
    )
    for time in recipe.period.times(times, now) if scenes else ():
        first, last = bisect_left(times, time - before), bisect_right(times, time + after)
        used = scenes[first:last]
        ages = [abs(scene.time - time) / DAY for scene in used if scene.clear]
        notes: dict[str, Any] = {
            "settings": settings,
            "scenes": " ".join(ids[first:last]),
            "input": "missing" if not ages else "stale" if min(ages) > recipe.stale_after_days else "fresh",
            "age_days": round(min(ages), 3) if ages else None,
        }
        output = Output(path_of(recipe, kind, time), kind, time, digest(notes, geoseg.__version__), notes)
        maps.append(Map(output, used, scenes[max(first - 1, 0)]))
    return maps


def outdated(maps: list[Map], inventory: Inventory, state: State, stale_after_days: float) -> list[Map]:
    """The maps to make.

    A map is not made worse for the loss of a scene that has become unreadable, or that has been cleared
    away with everything before it, as the oldest files of a daily job are. If all its scenes have gone
    so, even new settings leave it alone.
    """
    oldest = {str(scene.input.source): scene.time for scene in reversed(inventory.scenes)}

    def excused(scene: str) -> bool:
        time, source, _ = scene.split("/")
        return scene in inventory.unreadable or int(time) < oldest.get(source, math.inf)

    def is_current(wanted: Output) -> bool:
        made = state.outputs.get(wanted.path)
        if made is None or "settings" not in made.notes:
            return False
        same = made.notes["settings"] == wanted.notes["settings"]
        if made.notes["scenes"] == wanted.notes["scenes"]:
            return same and made.notes["input"] == input_state(
                wanted.notes["input"], made.notes, stale_after_days
            )
        then, now = (set(output.notes["scenes"].split()) for output in (made, wanted))
        return (same or not now) and now <= then and all(map(excused, then - now))

    return [each for each in maps if not is_current(each.output)]


def derived(recipe: Recipe, kind: str, main: Output, *more: Any) -> Output:
    """An output that is made from the map `main` and from whatever `more` stands for."""
    return Output(path_of(recipe, kind, main.time), kind, main.time, digest(main.key, *more), {})
