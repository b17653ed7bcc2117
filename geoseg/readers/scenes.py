"""Any number of files, as one screened and lazy scene."""

from pathlib import Path
from typing import Any

import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import checked_box
from geoseg.observations import screen
from geoseg.readers.formats import container_of
from geoseg.readers.granules import open_granule
from geoseg.readers.selection import NothingSelected, Selection
from geoseg.readers.times import period
from geoseg.storage.locations import Paths, expand

__all__ = ["NothingSelected", "Selection", "open_scene"]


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
