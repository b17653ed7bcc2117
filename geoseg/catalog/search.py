"""Finding a product's files by name, place and time, and opening them."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from geoseg.catalog.earthdata import granules
from geoseg.catalog.entries import entry_file, load_entry
from geoseg.catalog.erddap import subsets
from geoseg.catalog.items import Item
from geoseg.catalog.listings import local_files, web_files
from geoseg.errors import GeosegError
from geoseg.grid import checked_box
from geoseg.readers import NothingSelected, open_scene
from geoseg.times import period

_FIRST_SATELLITE_SST = "1978-01-01"


def find_files(name: str | os.PathLike[str], *, bbox: Any = None, time: Any = None) -> list[Item]:
    """List a product's files without downloading any. The arguments are those of `open_catalog`.

    A few may prove to lie just outside the box or the period. A folder on disk is listed whole.

    Examples
    --------
    >>> paths = [item.fetch() for item in find_files("oisst", time="2024-05")]  # doctest: +SKIP
    """
    entry, box = load_entry(name), None if bbox is None else checked_box(bbox)
    if entry.folder:
        return local_files(entry.folder, entry_file(name).absolute().parent)
    if time is None:
        raise GeosegError(
            f"{name} is a whole archive. Give a time, such as 2024-05 or 2024-05-01/2024-05-10."
        )
    start, end = period(time)
    start = max(start, np.datetime64(entry.start or _FIRST_SATELLITE_SST, "ns"))
    end = min(end, np.datetime64("today", "ns") + np.timedelta64(2, "D"))
    if end < start:
        return []
    try:
        if entry.listing:
            items = web_files(entry.listing, (start, end))
        elif entry.erddap:
            items = subsets(entry.erddap, box, (start, end))
        elif entry.earthdata:
            items = granules(entry.earthdata, box, (start, end))
    except GeosegError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError):
        raise GeosegError(
            f"the server of {name} does not answer as {entry.kind} should. Check its address."
        ) from None
    return sorted(items, key=lambda item: (str(item.time), item.name))


def open_catalog(
    name: str | os.PathLike[str], *, bbox: Any = None, time: Any = None, **options: Any
) -> xr.Dataset:
    """Download a product for a box and a period, and open it as a lazy, screened scene.

    Parameters
    ----------
    name : str or Path
        An entry that ``geoseg catalog list`` shows, or the path of a catalog file.
    bbox : (west, south, east, north), optional
        In degrees.
    time : str, datetime, pair or slice
        A period in UTC, such as ``"2024-05-01/2024-05-10"``. Only a folder on disk can do without.
    **options
        ``variable``, ``grid`` and ``min_quality``, as for `geoseg.open_scene`.

    Examples
    --------
    >>> scene = open_catalog("acspo", bbox=(-76, 34, -70, 39), time="2024-05")  # doctest: +SKIP
    """
    entry, items = load_entry(name), find_files(name, bbox=bbox, time=time)
    if not items:
        since = f" Its record starts on {entry.start}." if entry.start else ""
        raise NothingSelected(f"{name} has no files for that box and period.{since} Choose another.")
    # Two at once hides the wait for each request, and is few enough that public servers do not refuse.
    pool = ThreadPoolExecutor(2)
    try:
        paths = list(pool.map(Item.fetch, items))
    finally:
        pool.shutdown(cancel_futures=True)
    options = {"variable": entry.variable, "min_quality": entry.min_quality} | options
    return open_scene(paths, bbox=bbox, time=time, **options)
