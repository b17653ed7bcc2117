"""A recipe's input files: finding them, and telling cheaply whether they have changed."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Box, Grid
from geoseg.readers import expand, open_scene
from geoseg.runs.recipe import Recipe, Source, Synthetic
from geoseg.runs.state import digest
from geoseg.runs.summary import Summary
from geoseg.writers import write


@dataclass(frozen=True)
class Reading:
    """How one source's files are opened."""

    variable: str | None
    min_quality: int | None
    bbox: Box | None
    resolution: float | None

    @classmethod
    def of(cls, source: Source, recipe: Recipe) -> "Reading":
        return cls(source.variable, source.min_quality, recipe.region, recipe.grid and recipe.grid.resolution)

    @property
    def grid(self) -> Grid | None:
        return Grid.regular(self.bbox, self.resolution) if self.bbox and self.resolution else None


@dataclass(frozen=True)
class Input:
    """A file of source number `source`. Its `stamp` changes whenever its content may have."""

    source: int
    name: str
    stamp: str
    reading: Reading
    granule: Any = field(default=None, compare=False)

    def open(self) -> xr.Dataset:
        """The file as a lazy scene, downloaded first if it comes from a catalog."""
        how = self.reading
        return open_scene(
            self.name, variable=how.variable, bbox=how.bbox, grid=how.grid, min_quality=how.min_quality
        )


def listed(recipe: Recipe, number: int, base: Path, scratch: Path, summary: Summary) -> Iterator[Input]:
    """The files of one source. Relative paths start from `base`, and no output is an input."""
    source = recipe.sources[number]
    reading = Reading.of(source, recipe)
    places = [_from(base, path) for path in source.path]
    ours = tuple(os.path.join(summary.folder, kind, "") for kind in ("maps", "ghrsst"))  # noqa: PTH118
    if source.synthetic:
        places = [str(_generated(source.synthetic, scratch))]
    for place in places:
        try:
            paths = expand(place)
        except GeosegError as error:
            summary.fail(place, error)
            continue
        yield from (Input(number, path, _stamp(path), reading) for path in paths if not path.startswith(ours))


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
        files = sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)]
        stats = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    except OSError:
        return "unreadable"
    return digest(stats)
