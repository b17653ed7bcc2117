"""The grid that a recipe's maps share: the one that `segment` would choose for all their scenes.

The state remembers what each sensor has covered, so the grid never shrinks as scenes leave the period.
"""

from contextlib import suppress
from dataclasses import asdict, replace
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.observations import covering
from geoseg.observations.extents import grid_extent
from geoseg.observations.sensors import COARSER, room_for, sensor_of, shared_grid
from geoseg.runs import copies
from geoseg.runs.inventory import Inventory, Scene
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import State, digest
from geoseg.storage.places import inside

_BEYOND_THE_CUBE = (
    "some scenes reach beyond the cube's grid, and only their part within it is used. Take them away, or "
    "give the recipe a region and another name."
)


def settle_grid(recipe: Recipe, inventory: Inventory, afresh: bool) -> Grid | None:
    """The grid of all the maps. None if the recipe gives it, or each is to have that of its own window.

    That is so of scenes with no place on the Earth, and of those that lie too far apart to share a grid.
    With `afresh`, the scenes that have gone are forgotten. A cube's grid never changes.
    """
    if recipe.grid:
        return None
    state, key = inventory.state, digest(inventory.origins, recipe.region)
    known, region = state.fact("grid") or {}, digest(recipe.region)
    fixed = _has_cube(recipe, state)
    if known.get("key") != key or (afresh and not fixed):
        kept = known["grid"] if fixed and known.get("region") == region else None
        known = {"key": key, "met": [], "sensors": {}, "grid": kept}
    if known.get("apart"):
        return None
    grid = known["grid"] and _grid(known["grid"])
    layouts = {f"{scene.source} {scene.layout or scene.pixels}": scene for scene in inventory.scenes}
    new = {name: _opened(layouts[name], inventory) for name in sorted(layouts.keys() - known["met"])}
    if not (scenes := [scene for scene in new.values() if scene]):
        return grid
    try:
        sensors = _with_scenes(known["sensors"], scenes, recipe)
        chosen = shared_grid([_stand_in(sensor) for _, sensor in sorted(sensors.items())], recipe.region)
        largest = max(sensor["largest"] for sensor in sensors.values())
        apart = not recipe.region and prod(chosen.shape) > room_for(largest)
    except GeosegError:
        apart = True
    if grid and fixed:
        if not recipe.region and (apart or _is_wider(chosen, grid)):
            inventory.summary.fail(f"{recipe.name}.zarr", _BEYOND_THE_CUBE)
            return grid
        chosen, apart = grid, False
    if apart:
        state.settle("grid", {"key": key, "apart": True})
        return None
    if not grid or (
        chosen != grid and (COARSER * chosen.pixel_km < grid.pixel_km or _is_wider(chosen, grid))
    ):
        grid = chosen
    met = sorted(name for name in layouts if new.get(name, True))
    state.settle("grid", {"key": key, "region": region, "met": met, "sensors": sensors, "grid": _plain(grid)})
    return grid


def _opened(scene: Scene, inventory: Inventory) -> tuple[str, xr.Dataset] | None:
    """A scene with its sensor's name, lazily, unless a server would have to be asked for it."""
    with suppress(GeosegError):
        if scene.input and not scene.input.remote:
            data = scene.input.open()
        else:
            data = copies.open_copy(inside(inventory.private, f"{copies.FOLDER}/{scene.copy}"))
        days = data.sst.attrs.get("composite_days", 0)
        frame = {"grid": _plain(Grid.of(data)), "days": days, "label": data.attrs.get("source", "one scene")}
        return f"{scene.source} {sensor_of(data)}", _stand_in(frame)
    return None


def _with_scenes(sensors: dict[str, Any], scenes: list[tuple[str, xr.Dataset]], recipe: Recipe) -> dict:
    """What each sensor covers, once it has some more scenes."""
    sensors = dict(sensors)
    for name in dict.fromkeys(name for name, _ in scenes):
        old, own = sensors.get(name), [scene for sensor, scene in scenes if sensor == name]
        largest = max(old["largest"] if old else 0, *(scene.sst.size for scene in own))
        own = [_stand_in(old), *own] if old else own
        grids = set(map(Grid.of, own))
        sensors[name] = {
            "grid": _plain(covering(own, None, recipe.region) if len(grids) > 1 else grids.pop()),
            "days": float(own[0].sst.attrs["composite_days"]),
            "label": own[0].attrs["source"],
            "largest": largest,
        }
    return sensors


def _has_cube(recipe: Recipe, state: State) -> bool:
    return "cube" in recipe.outputs.maps and any(
        output.file == f"{recipe.name}.zarr" for output in state.outputs.values()
    )


def _is_wider(new: Grid, old: Grid) -> bool:
    """Whether a grid is higher or wider than another, by more than rounding to whole cells."""
    if new == old:
        return False
    after, before = grid_extent(new), grid_extent(old)
    west, south, east, north = np.subtract(after.box, before.box)
    return bool(([north - south, east - west] > 2 * np.maximum(after.resolution, before.resolution)).any())


def _stand_in(sensor: dict[str, Any]) -> xr.Dataset:
    """A scene that has a grid and no pixels."""
    grid = _grid(sensor["grid"])
    sst = (
        (grid.y, grid.x),
        np.broadcast_to(np.float32(np.nan), grid.shape),
        {"composite_days": sensor["days"]},
    )
    return xr.Dataset({"sst": sst}, grid.coords(), {"source": sensor["label"]})


def _plain(grid: Grid) -> dict[str, Any]:
    return asdict(grid) | {"ys": grid.ys.tolist(), "xs": grid.xs.tolist()}


def _grid(plain: dict[str, Any]) -> Grid:
    return replace(Grid(**plain), ys=np.array(plain["ys"]), xs=np.array(plain["xs"]))
