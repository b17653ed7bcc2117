"""One Zarr store that holds all of a recipe's maps in order of time. It grows, and it takes corrections.

Each map is made as a store of one time, in staging, with the chunks that it will have in the cube. To add it
is to copy those chunks, and then write the cube's new metadata. All that is listed in a file beforehand, and
no copy consumes its source, so a change that is cut short is finished by the next run.
"""

import json
import uuid
import warnings
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from geoseg.errors import GeosegError, require
from geoseg.provenance import inherited
from geoseg.readers.zarr import zarr_store
from geoseg.runs.summary import utc_text
from geoseg.storage import places
from geoseg.storage.atomic import replacing
from geoseg.storage.locations import ZARR_MARKS
from geoseg.storage.places import Location, inside
from geoseg.storage.transfers import Absent, together
from geoseg.storage.urls import is_bucket

INPUT_STATES = ("fresh", "stale", "missing")

_PENDING = ".geoseg/cube.json"
_MARK = "geoseg_cube"
_OF_ONE_MAP = ("source", "history", "id", "uuid", "geoseg_input", "geoseg_input_age_days")
_TIMES_IN_A_CHUNK = 2**14
_STORAGE = ("chunks", "compressors", "filters", "serializer", "fill_value")

Step = list[tuple[str | list[str] | None, str]]
"""Files to make, in any order. Each has its source, or its content in base 64 within a list, or None if it
is to be deleted, and then its own path. Paths start from the folder of outputs."""


class Cube:
    """The store at `path` in a folder of outputs."""

    def __init__(self, folder: Location, path: str) -> None:
        self.folder, self.path = folder, path
        self._days: dict[Location, xr.Dataset] = {}
        self._written: dict[str, bytes] = {}

    @cached_property
    def _data(self) -> xr.Dataset | None:
        """The cube, undecoded, with its small variables loaded. None if there is none yet."""
        place = inside(self.folder, self.path)
        if all(places.read(inside(place, mark)) is None for mark in (".zmetadata", "zarr.json")):
            if not places.sizes(place):
                return None
        elif _MARK in (data := _raw(place)).attrs:
            return data
        raise GeosegError(f"{self.path} is not geoseg's cube. Move it away, or give the recipe another name.")

    @cached_property
    def times(self) -> list[int]:
        """The times that it holds, in seconds from 1970."""
        return [] if self._data is None else seconds_in(self._data)

    def holds(self, time: int) -> bool:
        """Whether it has a map for a time."""
        at = bisect_left(self.times, time)
        return self.times[at : at + 1] == [time]

    def moves(self, times: list[int]) -> int:
        """How many of its maps would move, to make room for maps of these times."""
        new = [time for time in times if not self.holds(time)]
        return len(self.times) - bisect_left(self.times, min(new)) if new else 0

    def check(self, staged: Location) -> None:
        """Refuse a map that does not fit the cube, or the first that was checked if there is no cube yet."""
        day = _raw(staged)
        model = self._data if self._data is not None else next(iter(self._days.values()), day)
        if what := _difference(model, day):
            raise GeosegError(
                f"this map differs from the others of {self.path} in its {what}. Undo the change to the "
                "recipe, or for a new cube give it another name, with a region and a grid."
            )
        self._days[staged] = day

    def update(
        self, staged: dict[int, Location], removed: set[int], staging: Location, confirm: Callable[[], None]
    ) -> None:
        """Add or correct some maps, which have been checked, and take some times out."""
        old, before = self._data, self.times
        days = {time: self._days.pop(place) for time, place in staged.items()}
        after = sorted({*before, *days} - removed)
        whole = _joined(old, before, days, after)
        scratch = f"{self._relative(staging)}/cube-{uuid.uuid4().hex}"
        pairs = enumerate(zip(before, [*after, None], strict=False))
        same = next((k for k, (time, new) in pairs if time != new or time in days), len(before))
        steps: list[Step] = []
        if same < len(before):  # the maps that move or change are hidden from readers until all are whole
            short = _files_of(whole.isel(time=slice(same)))
            about = {name: content for name, content in short.items() if _is_metadata(name)}
            steps += reversed(self._small(about))
            self._written = {}
        steps.append(self._chunks(whole, before, after, staged, scratch))
        files = _files_of(whole)
        steps += self._small({k: v for k, v in files.items() if self._written.get(k) != v})
        confirm()
        with replacing(inside(self.folder, _PENDING)) as temporary:
            temporary.write_text(json.dumps({"path": self.path, "new": old is None, "steps": steps}))
        finish_change(self.folder, confirm, interrupted=False)
        places.clear(inside(self.folder, scratch))
        self._data, self.times, self._written = whole, after, files

    def _relative(self, place: Location) -> str:
        return str(place).removeprefix(str(self.folder)).strip("/")

    def _small(self, files: dict[str, bytes]) -> list[Step]:
        """Some of the cube's small files. Values come first, then what describes them."""
        steps = [Step(), Step(), Step()]
        for name, content in files.items():
            rank = _is_metadata(name) + (name in ZARR_MARKS)
            steps[rank].append(([b64encode(content).decode()], f"{self.path}/{name}"))
        return steps

    def _chunks(
        self,
        whole: xr.Dataset,
        before: list[int],
        after: list[int],
        staged: dict[int, Location],
        scratch: str,
    ) -> Step:
        """The chunks of the new maps and of those that move. Zarr leaves out one that holds no value."""
        was, step = {time: index for index, time in enumerate(before)}, Step()

        def set_aside(key: str) -> str | None:
            with suppress(Absent, FileNotFoundError):
                places.duplicate(
                    inside(self.folder, f"{self.path}/{key}"), inside(self.folder, f"{scratch}/{key}")
                )
                return f"{scratch}/{key}"
            return None

        for index, time in enumerate([*after, *[None] * (len(before) - len(after))]):
            sources: list[str | None]
            if time is None:
                sources = [None for _ in _keys(whole, index)]
            elif time in staged:
                held, day = places.sizes(staged[time]), self._relative(staged[time])
                sources = [f"{day}/{key}" if key in held else None for key in _keys(whole, 0)]
            elif was[time] != index:
                sources = _each(self.folder, set_aside, _keys(whole, was[time]))
            else:
                continue
            pairs = zip(sources, _keys(whole, index), strict=True)
            step += [(source, f"{self.path}/{key}") for source, key in pairs if source or index < len(before)]
        return step


def is_changing(folder: Location) -> bool:
    """Whether a change to a cube has been begun and not finished."""
    return places.read(inside(folder, _PENDING)) is not None


def finish_change(folder: Location, confirm: Callable[[], None], interrupted: bool = True) -> None:
    """Make the copies of a change that has been begun, unless its cube has since been deleted."""
    if (text := places.read(inside(folder, _PENDING))) is None:
        return
    change = json.loads(text)

    def make(pair: tuple[Any, str]) -> None:
        confirm()
        source, target = pair
        if isinstance(source, list):
            with replacing(inside(folder, target)) as temporary:
                temporary.write_bytes(b64decode(source[0]))
        elif source:
            places.duplicate(inside(folder, source), inside(folder, target))
        else:
            places.remove(inside(folder, target))

    marks = (inside(folder, f"{change['path']}/{mark}") for mark in ZARR_MARKS)
    if change["new"] or any(places.read(mark) is not None for mark in marks):
        if interrupted and not is_bucket(folder):
            for litter in list(Path(folder, change["path"]).rglob(".geoseg-*")):
                places.clear(litter)
        for step in change["steps"]:
            _each(folder, make, step)
    places.remove(inside(folder, _PENDING))


def open_day(place: Location, time: int) -> xr.Dataset:
    """One map of a cube, as it was before it went in."""
    data = xr.open_zarr(zarr_store(place), chunks=None, decode_coords="all", decode_timedelta=False)
    day = data.isel(time=[seconds_in(data).index(time)]).chunk(1024)
    day.attrs = {
        key: value for key, value in day.attrs.items() if key != _MARK and "time_coverage" not in key
    }
    return day.drop_vars("input").assign_attrs(geoseg_input=INPUT_STATES[int(day["input"].values[0])])


def seconds_in(data: xr.Dataset) -> list[int]:
    """The times of a scene or a map, as a run counts them."""
    times = data.variables["time"].values
    return (times.astype("M8[s]") if times.dtype.kind == "M" else np.floor(times)).astype(np.int64).tolist()


def _each(folder: Location, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return list((together if is_bucket(folder) else map)(function, items))


def _is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].startswith((".z", "zarr.json"))


def _is_map(variable: xr.Variable) -> bool:
    return "time" in variable.dims and variable.ndim > 2


def _raw(place: Location) -> xr.Dataset:
    """A store as it is stored, with what can go into a cube: the maps, and what describes them."""
    group = require("zarr", "zarr").open_group(store := zarr_store(place), mode="r")
    version = group.metadata.zarr_format
    data = xr.open_zarr(store, chunks=None, decode_cf=False, consolidated=True, zarr_format=version)
    described = {data["time"].attrs.get("bounds"), *(n for n, v in data.variables.items() if _is_map(v))}
    dims = {dim for name in described if name for dim in data[name].dims}
    data = data.drop_vars([name for name, v in data.variables.items() if not dims.issuperset(v.dims)])
    _each(place, lambda variable: variable.load(), [v for v in data.variables.values() if not _is_map(v)])
    if _MARK not in data.attrs and "geoseg_input" in data.attrs:
        meanings = {"flag_values": list(range(len(INPUT_STATES))), "flag_meanings": " ".join(INPUT_STATES)}
        state = np.array([INPUT_STATES.index(data.attrs["geoseg_input"])], np.int8)
        data["input"] = "time", state, {"long_name": "state of the map's input", **meanings}
    data.encoding["version"] = version
    return data


def _difference(model: xr.Dataset, day: xr.Dataset) -> str | None:
    """What keeps a map out of a cube. A field of floats may be in one and not the other."""
    if model.encoding["version"] != day.encoding["version"]:
        return "version of Zarr"
    for name in sorted({*map(str, model.variables), *map(str, day.variables)}):
        one, other = model.variables.get(name), day.variables.get(name)
        if one is None or other is None:
            if (model if other is None else day).variables[name].dtype.kind != "f":
                return f"variables ({name})"
        elif {**one.sizes, "time": 1} != {**other.sizes, "time": 1} or not (
            "time" in one.dims or np.array_equal(one, other)
        ):
            return "grid" if one.dims != ("realization",) else "draws"
        elif (one.dtype, one.attrs.get("units")) != (other.dtype, other.attrs.get("units")):
            return f"units or type ({name})"
    return None


def _joined(
    old: xr.Dataset | None, before: list[int], days: dict[int, xr.Dataset], after: list[int]
) -> xr.Dataset:
    """The cube as it is to be, but for the values of its maps."""
    parts = [*([] if old is None else [old]), *(days[time] for time in sorted(days))]
    rows = {time: row for row, time in enumerate([*before, *sorted(days)])}
    order, variables = [rows[time] for time in after], {}
    for name in dict.fromkeys(name for part in parts for name in part.variables):
        model = next(part.variables[name] for part in parts if name in part.variables)
        encoding, values = (
            {key: model.encoding[key] for key in _STORAGE if key in model.encoding},
            model.data if not _is_map(model) else None,
        )
        if _is_map(model):
            values = da.empty(
                tuple((dict(model.sizes) | {"time": len(after)}).values()), dtype=model.dtype, chunks=-1
            )
        elif "time" in model.dims:
            axis = model.get_axis_num("time")
            series = (
                part[name].values
                if name in part
                else np.full([part.sizes[dim] for dim in model.dims], np.nan, model.dtype)
                for part in parts
            )
            values = np.concatenate(list(series), axis).take(order, axis)
            encoding["chunks"] = tuple((dict(model.sizes) | {"time": _TIMES_IN_A_CHUNK}).values())
        variables[name] = xr.Variable(model.dims, values, model.attrs, encoding)
    attrs = parts[-1].attrs | inherited(part.attrs for part in parts) | {_MARK: 1}
    attrs = {
        key: value for key, value in attrs.items() if key not in _OF_ONE_MAP and "time_coverage" not in key
    }
    attrs |= (
        {"time_coverage_start": utc_text(after[0]), "time_coverage_end": utc_text(after[-1])} if after else {}
    )
    whole = xr.Dataset(variables, attrs=attrs)
    whole.encoding["version"] = parts[0].encoding["version"]
    return whole


def _files_of(whole: xr.Dataset) -> dict[str, bytes]:
    """All the files of a store but the chunks of its maps."""
    files: dict[str, Any] = {}
    layout = whole.copy()
    for variable in layout.variables.values():
        variable.encoding["_FillValue"] = variable.attrs.pop("_FillValue", None)
    options = {"zarr_format": whole.encoding["version"], "safe_chunks": False, "write_empty_chunks": True}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        layout.to_zarr(
            require("zarr", "zarr").storage.MemoryStore(files), compute=False, consolidated=True, **options
        )
    return {name: content.to_bytes() for name, content in files.items()}


def _keys(whole: xr.Dataset, index: int) -> list[str]:
    """The names of the chunks of one time's maps, as each version of Zarr has them by default."""
    keys = []
    for name, variable in whole.variables.items():
        if _is_map(variable):
            counts = zip(variable.dims, variable.shape, variable.encoding["chunks"], strict=True)
            for at in product(
                *([index] if dim == "time" else range(-(-n // step)) for dim, n, step in counts)
            ):
                numbers = list(map(str, at))
                keys.append(
                    f"{name}/"
                    + (".".join(numbers) if whole.encoding["version"] == 2 else "/".join(["c", *numbers]))
                )
    return keys
