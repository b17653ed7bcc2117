"""A recipe's input files: finding them, and telling cheaply whether they have changed."""

import glob
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Box
from geoseg.readers import expand, open_scene
from geoseg.runs.recipe import Recipe, Synthetic
from geoseg.runs.state import digest
from geoseg.runs.summary import Summary, iso
from geoseg.writers import write

if TYPE_CHECKING:
    from geoseg.catalog import Item

Span = tuple[float, float]


@dataclass(frozen=True)
class Reading:
    """How one source's files are opened."""

    variable: str | None
    min_quality: int | None
    bbox: Box | None
    grid: float | None
    stated: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Input:
    """A file of source number `source`. Its `stamp` changes when its content may have, or else is None."""

    source: int
    name: str
    stamp: str | None
    reading: Reading
    remote: "Item | None" = None

    def open(self) -> xr.Dataset:
        """The file as a lazy scene, downloaded first if need be."""
        options = vars(self.reading) | dict(self.reading.stated)
        del options["stated"]
        return open_scene(self.remote.fetch() if self.remote else self.name, **options)


def listed(
    recipe: Recipe, number: int, span: Span, base: Path, scratch: Path, summary: Summary
) -> Iterator[Input]:
    """The files of one source. Relative paths start from `base`, and no output is an input."""
    source = recipe.sources[number]
    reading = Reading(source.variable, source.min_quality, recipe.region, recipe.resolution, source.stated)
    places = [_from(base, path) for path in source.path]
    ours = tuple(f"{Path(summary.folder, kind)}{os.sep}" for kind in ("maps", "ghrsst"))
    if source.synthetic:
        places = [str(_generated(source.synthetic, scratch))]
    for place in places or [str(source.catalog)]:
        try:
            if source.catalog:
                files = _from_catalog(number, place, reading, span, base)
            else:
                files = [Input(number, path, _stamp(path), reading) for path in expand(place)]
            if source.dates and "%" not in source.dates and max(len(files), len(places)) > 1:
                raise GeosegError("files come and go, so only a pattern such as '%d%m%Y' can date several.")
        except GeosegError as error:
            summary.fail(place, error)
        else:
            yield from (file for file in files if not file.name.startswith(ours))


def _from_catalog(number: int, name: str, reading: Reading, span: Span, base: Path) -> list[Input]:
    from geoseg.catalog import find_files, load_entry

    name = str(base / Path(name).expanduser()) if name.lower().endswith((".yaml", ".yml")) else name
    entry = load_entry(name)
    if not (entry.folder or math.isfinite(span[0])):
        raise GeosegError("this is a whole archive. Give the recipe's period a start, or last_days.")
    unset = [key for key in ("variable", "min_quality") if getattr(reading, key) is None]
    reading = replace(reading, **{key: getattr(entry, key) for key in unset})
    time = tuple(iso(end) if math.isfinite(end) else None for end in span)
    return [
        Input(number, item.url, _stamp(item.url), reading)
        if entry.folder
        else Input(number, f"{Path(name).stem}: {item.name}", item.stamp, reading, item)
        for item in find_files(name, bbox=reading.bbox, time=time)
    ]


def _generated(wanted: Synthetic, folder: Path) -> Path:
    """Write any of the generated scenes that are not there, a file for each day, and return their folder."""
    from geoseg.synthetic import meander

    home = folder / f"synthetic-{digest(wanted.model_dump())[:8]}"
    paths = [home / f"synthetic_day{day + 1:03}.nc" for day in range(wanted.days)]
    if absent := [day for day, path in enumerate(paths) if not path.exists()]:
        scenes = meander(**wanted.model_dump())[["sst"]]
        for day in absent:
            write(scenes.isel(time=[day]), paths[day])
    return home


def _from(base: Path, path: str) -> str:
    """Brackets in the name of the recipe's own folder are not part of a pattern."""
    whole = base / Path(path).expanduser()
    literal = os.path.exists(whole) or not glob.has_magic(path)  # noqa: PTH110
    return os.path.normpath(whole if literal else Path(glob.escape(str(base))) / Path(path).expanduser())


def _stamp(path: str) -> str:
    """The time of the last change cannot be set back, as that of the last modification can."""
    try:
        stats = [os.stat(path)]  # noqa: PTH116  (pathlib is several times slower)
        if store := S_ISDIR(stats[0].st_mode):
            stats = [file.stat() for file in sorted(Path(path).rglob("*"))]
    except OSError:
        return "unreadable"
    stamp = " ".join(f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for stat in stats)
    return digest(stamp) if store else stamp
