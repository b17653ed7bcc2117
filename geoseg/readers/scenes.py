"""Any number of files, as one screened and lazy scene."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import even, unwrapped
from geoseg.errors import GeosegError
from geoseg.grid import Box, Grid, checked_box
from geoseg.observations import covering, regrid, screen
from geoseg.observations.extents import Extent, grid_extent, swath_extent
from geoseg.observations.screening import described
from geoseg.observations.series import in_time_order, joined
from geoseg.observations.swaths import is_swath, may_hide_cloud
from geoseg.provenance import inherited
from geoseg.readers.formats import container_of
from geoseg.readers.granules import Granule, open_granule
from geoseg.readers.stacks import gridded_scene, swath_scene
from geoseg.readers.windows import Subset, window, within
from geoseg.storage.locations import Paths, expand
from geoseg.times import Period, period, time_in_name


def open_scene(
    paths: Paths,
    *,
    variable: str | None = None,
    bbox: Any = None,
    time: Any = None,
    grid: Any = None,
    min_quality: int | None = None,
) -> xr.Dataset:
    """Open satellite files as one lazy, screened scene.

    Only headers and coordinates are read now, so damage to the pixels shows when they are computed.

    Parameters
    ----------
    paths : str, Path or a list of them
        Files, folders, glob patterns or URLs: NetCDF, GeoTIFF (either may be in gzip or bzip2) or Zarr.
    variable : str, optional
        The field to read. By default, the file's one sea temperature.
    bbox : (west, south, east, north), optional
        Degrees, in either longitude convention. A west beyond the east crosses the date line.
    time : str, datetime, pair or slice, optional
        A period in UTC, such as ``"2024-05"`` or ``"2024-05-01/2024-05-10"``, both ends included.
    grid : float, Grid or xarray data, optional
        A resolution in degrees, or the grid to put the scene on. By default files keep their own grid, and
        swaths and files on differing grids get a regular one that is as fine as their pixels.
    min_quality : int, default 4
        The lowest quality to keep, on GHRSST's scale from 0 to 5.

    Returns
    -------
    Dataset
        ``sst`` in the earliest file's units, bias-corrected and NaN where unusable, and ``sea``. Also
        ``ice``, ``observation_error`` (one standard deviation) and ``pixel_time`` if the files give them.

    Examples
    --------
    >>> scene = open_scene("passes/*.nc", bbox=(-76, 34, -70, 39), time="2024-05")  # doctest: +SKIP
    """
    box, span = None if bbox is None else checked_box(bbox), None if time is None else period(time)
    sources, selection = expand(paths), Selection(box, span)
    for source in sources:
        if selection.is_far(source):
            continue
        if (container := container_of(source)) is None:
            return _picture(sources, source, variable, bbox, time, grid)
        selection.add(*open_granule(container, variable, min_quality))
    return selection.scene(grid)


def _picture(sources: list[str], source: str, *options: Any) -> xr.Dataset:
    from geoseg.readers.images import open_image

    if len(sources) > 1 or any(option is not None for option in options):
        raise GeosegError(
            f"{Path(source).name} is a plain image, with no place or time. Open it alone, with no options."
        )
    image = open_image(source)
    image.encoding["source"] = source
    return screen(image)


_GHRSST_NAME = re.compile(r"\d{14}-.*_GHRSST-")
_LONGEST_GHRSST = np.timedelta64(32, "D")


class NothingSelected(GeosegError):
    """The files are sound, but none has a pixel in the box and the period."""


class Selection:
    """The granules that reach into a box and a period, grouped by their grids."""

    def __init__(self, box: Box | None, span: Period | None) -> None:
        self.box, self.span = box, span
        self.groups: list[tuple[list[Granule], xr.Dataset, Extent | None]] = []
        self._places: dict[Grid, tuple[int, Subset] | None] = {}
        self._times: list[np.datetime64] = []
        self._missed: list[tuple[str, Extent]] = []

    def is_far(self, source: str) -> bool:
        """Whether a GHRSST name shows, with no need to open the file, that it is outside the period."""
        name = Path(source).name
        if not (self.span and _GHRSST_NAME.match(name)) or (time := time_in_name(name)) is None:
            return False
        far = time + _LONGEST_GHRSST < self.span[0] or time - _LONGEST_GHRSST > self.span[1]
        self._times += [time] * bool(far)
        return bool(far)

    def add(self, granule: Granule, frame: xr.Dataset) -> None:
        """Keep the part of a granule that is wanted, if there is one."""
        label, grid = granule.container.label, granule.window.grid
        if self.span:
            if granule.times is None:
                raise GeosegError(f"{label} has no date, so --time cannot select from it. Leave --time out.")
            self._times += [granule.times.min(), granule.times.max()]
            granule = granule.during((granule.times >= self.span[0]) & (granule.times <= self.span[1]))
            if not granule.steps.size:
                return
        if granule.positions:
            self._add_swath(granule, frame)
            return
        if self.box and not grid.georeferenced:
            raise GeosegError(
                f"{label} has no longitudes and latitudes to match with --bbox. Leave --bbox out."
            )
        if grid not in self._places:
            self._places[grid] = self._place(window(grid, self.box), frame)
            if self._places[grid] is None:
                self._missed.append((label, grid_extent(grid)))
        if place := self._places[grid]:
            self.groups[place[0]][0].append(replace(granule, window=granule.window.part(place[1])))

    def _place(self, cut: Subset | None, frame: xr.Dataset) -> tuple[int, Subset] | None:
        if cut is None:
            return None
        for number, (members, _, extent) in enumerate(self.groups):
            if extent is None and (aligned := cut.aligned(members[0].window.grid)):
                return number, aligned
        self.groups.append(([], frame, None))
        return len(self.groups) - 1, cut

    def _add_swath(self, granule: Granule, frame: xr.Dataset) -> None:
        lon, lat = granule.lonlat()
        if not is_swath(granule.rules, granule.traits) and (plain := _as_rectilinear(granule, lon, lat)):
            self.add(plain, xr.Dataset(coords=plain.window.grid.coords()))
            return
        if (extent := swath_extent(lon, lat)) is None:
            raise GeosegError(
                f"{granule.container.label} has no valid longitudes and latitudes. Leave it out."
            )
        if self.box:
            inside = within(lon, lat, self.box)
            if not inside.any():
                self._missed.append((granule.container.label, extent))
                return
            if not may_hide_cloud(granule.rules, granule.traits):  # that search needs the whole swath
                hits = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
                rows, cols = (slice(max(hit[0] - 8, 0), hit[-1] + 9) for hit in hits)
                whole = granule.window
                granule = replace(
                    granule, window=Subset(whole.grid.window(rows, cols), whole.rows[rows], whole.cols[cols])
                )
        self.groups.append(([granule], frame, extent))

    def scene(self, grid: Any) -> xr.Dataset:
        """Everything that was kept, on one grid and in order of time."""
        granules = [granule for members, _, _ in self.groups for granule in members]
        if not granules:
            raise NothingSelected(self._why_empty())
        for granule in granules if len(granules) > 1 else ():
            if granule.times is None:
                raise GeosegError(
                    f"{granule.container.label} has no date, so it cannot be stacked with other files. "
                    "Put one in its name, such as 20240501T12, or open it alone."
                )
        scenes = [
            swath_scene(members[0], extent) if extent else gridded_scene(members, frame)
            for members, frame, extent in sorted(
                self.groups, key=lambda group: min(g.start for g in group[0])
            )
        ]
        if grid is not None or len(scenes) > 1 or granules[0].positions:
            target = covering(scenes, grid, self.box)
            scenes = [regrid(scene, target) for scene in scenes]
        scene = in_time_order(joined(scenes)) if granules[0].times is not None else scenes[0].isel(time=0)
        ordered = sorted(granules, key=lambda granule: granule.start)
        scene.attrs |= inherited(granule.traits for granule in ordered)
        return described(scene, scene.sst.attrs, [granule.container.origin for granule in ordered])

    def _why_empty(self) -> str:
        if self._missed and self.box:
            label, extent = self._missed[0]
            asked, held = (",".join(f"{side:.6g}" for side in box) for box in (self.box, extent.box))
            others = ", and the other files too" * (len(self._missed) > 1)
            return (
                f"the box {asked} misses {label}, which covers {held} (W,S,E,N){others}. "
                "Choose one that holds a pixel's centre."
            )
        first, last = (np.datetime_as_string(pick(self._times), "m") for pick in (min, max))
        return (
            f"nothing falls in that period: the input runs from {first} to {last}. Choose a time within that."
        )


def _as_rectilinear(granule: Granule, lon: NDArray, lat: NDArray) -> Granule | None:
    """The same file as a plain grid, if its 2-D positions only repeat two axes."""
    time, y, x = granule.axes
    deep, tall, wide = granule.storage
    for east, north, axes, storage in (
        (lon, lat, (y, x), (tall, wide)),
        (lon.T, lat.T, (x, y), (wide, tall)),
    ):
        if np.abs(east - east[:1]).max() < 1e-4 and np.abs(north - north[:, :1]).max() < 1e-4:
            ys, xs = even(north[:, 0].astype(float)), even(unwrapped(east[0].astype(float)))
            whole = Subset.whole(Grid("lat", "lon", ys, xs, geographic=True))
            return replace(granule, axes=(time, *axes), storage=(deep, *storage), window=whole, positions={})
    return None
