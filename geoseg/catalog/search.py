"""Finding a product's files by name, place and time, and opening them."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geoseg.catalog import copernicus, earthdata, erddap, insitu, listings
from geoseg.catalog.entries import Entry, entry_file, load_entry
from geoseg.catalog.items import Item
from geoseg.errors import GeosegError, GeosegWarning
from geoseg.grid import Box, checked_box
from geoseg.readers import NothingSelected, open_scene
from geoseg.storage.transfers import Refused, TransferError, Unavailable, without_retries
from geoseg.storage.urls import host_of, public
from geoseg.times import DAY, EARLIEST, LATEST, Period, iso, period

_FIRST_SATELLITE_SST = "1978-01-01"
_USUAL_DELAY = 2 * DAY  # by which a record may stop short of a period with nothing said


class Service(NamedTuple):
    """A kind of server: how it is searched, how it is tried with one request, and whether it has readings."""

    search: Callable[[Any, Box | None, Period], list[Item]]
    check: Callable[[Any, np.datetime64], str]
    in_situ: bool = False


SEARCHES = {
    "listing": Service(listings.dated_files, listings.check),
    "erddap": Service(erddap.subsets, lambda service, _: erddap.check(service, service.variables[0])),
    "earthdata": Service(earthdata.granules, lambda service, _: earthdata.check(service)),
    "copernicus": Service(copernicus.subsets, lambda service, _: copernicus.check(service)),
    "tabledap": Service(insitu.tables, lambda service, _: erddap.check(service, service.temperature), True),
    "iquam": Service(insitu.monthly_files, lambda service, _: insitu.check_iquam(service), True),
}


def find_files(name: str | os.PathLike[str], *, bbox: Any = None, time: Any = None) -> list[Item]:
    """List a product's files without downloading any. The arguments are those of `open_catalog`.

    A few may prove to lie just outside the box or the period. A folder on disk is listed whole. There is a
    warning if the record stops short of the period.

    Examples
    --------
    >>> paths = [item.fetch() for item in find_files("oisst", time="2024-05")]  # doctest: +SKIP
    """
    entry, items = load_entry(name), search(name, bbox, time)
    times = [item.time for item in items if item.time is not None]
    if times and not is_in_situ(entry):
        start, end = period(time)
        early = start != EARLIEST and min(times) > start + _USUAL_DELAY
        if early or (end != LATEST and max(times) < min(end, np.datetime64("now")) - _USUAL_DELAY):
            warnings.warn(
                f"{name} has only {iso(min(times), 'D')} to {iso(max(times), 'D')} of the period.",
                GeosegWarning,
                stacklevel=2,
            )
    return items


def search(name: str | os.PathLike[str], bbox: Any, time: Any) -> list[Item]:
    """The files at the first of an entry's servers that has any. Only if none has is the first waited for."""
    entry, box = load_entry(name), None if bbox is None else checked_box(bbox)
    if entry.folder:
        return listings.local_files(entry.folder, entry_file(name).absolute().parent)
    if time is None:
        raise GeosegError(
            f"{name} is a whole archive. Give a time, such as 2024-05 or 2024-05-01/2024-05-10."
        )
    start, end = period(time)
    start = max(start, np.datetime64(entry.start or _FIRST_SATELLITE_SST, "ns"))
    end = min(end, np.datetime64("today", "ns") + 2 * DAY)
    if end < start:
        return []
    servers = entry.servers

    def at(server: Any) -> list[Item]:
        with _understood(name, entry):
            items = SEARCHES[entry.kind].search(server, box, (start, end))
        if hasattr(server, "dataset"):  # a file has one name, whichever mirror it comes from
            items = [replace(i, name=i.name.replace(server.dataset, servers[0].dataset)) for i in items]
        return sorted(items, key=lambda item: (str(item.time), item.name))

    if len(servers) == 1:
        return at(servers[0])
    faults: dict[int, TransferError] = {}
    for number, server in enumerate(servers):
        refusing = {_host(servers[k]) for k, fault in faults.items() if isinstance(fault, Refused)}
        try:
            with without_retries():
                if _host(server) not in refusing and (items := at(server)):
                    return items
        except TransferError as error:
            faults[number] = error
    if isinstance(faults.get(0), Unavailable):
        return at(servers[0])
    if 0 in faults:
        raise faults[0]
    return []


def _host(server: Any) -> str:
    return host_of(getattr(server, "url", None) or getattr(server, "server", ""))


def is_in_situ(entry: Entry) -> bool:
    """Whether an entry holds readings at points, and not scenes."""
    return entry.kind in SEARCHES and SEARCHES[entry.kind].in_situ


def check_entry(name: str | os.PathLike[str]) -> Iterator[tuple[str, bool, str]]:
    """Send each of an entry's servers one small request. Yield its address, whether all is well, and why."""
    entry = load_entry(name)
    day = np.datetime64(entry.start, "ns") if entry.start else np.datetime64("today", "ns") - _USUAL_DELAY
    for server in entry.servers:
        place = " ".join(
            public(getattr(server, key))
            for key in ("path", "url", "server", "dataset")
            if hasattr(server, key)
        )
        try:
            with without_retries(), _understood(name, entry):
                told = (
                    f"has {len(search(name, None, None))} files"
                    if entry.folder
                    else SEARCHES[entry.kind].check(server, day)
                )
            outcome = place, True, told
        except GeosegError as error:
            outcome = place, False, str(error)
        yield outcome


@contextmanager
def _understood(name: object, entry: Entry) -> Iterator[None]:
    try:
        yield
    except GeosegError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError):
        raise TransferError(
            f"the server of {name} does not answer as {entry.kind} should. Check its address."
        ) from None


def open_catalog(name: str | os.PathLike[str], *, bbox: Any = None, time: Any = None, **options: Any) -> Any:
    """Open a product for a box and a period, as a lazy, screened scene.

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

    Returns
    -------
    Dataset or DataFrame
        As from `geoseg.open_scene`. An entry of readings, such as ``ndbc``, gives a table of ``time``,
        ``lat``, ``lon``, ``temp`` (°C) and ``platform``.

    Examples
    --------
    >>> scene = open_catalog("acspo", bbox=(-76, 34, -70, 39), time="2024-05")  # doctest: +SKIP
    """
    entry, items = load_entry(name), wanted_files(name, bbox, time)
    if is_in_situ(entry):
        for option in options:
            raise GeosegError(f"{name} holds readings, to which {option} does not apply. Leave it out.")
        return insitu.read_readings([item.fetch() for item in items])
    options = {"variable": entry.variable, "min_quality": entry.min_quality} | options
    return open_scene([item.source() for item in items], bbox=bbox, time=time, **options)


def wanted_files(name: str | os.PathLike[str], bbox: Any, time: Any) -> list[Item]:
    """As `find_files`, but to find none is an error."""
    if items := find_files(name, bbox=bbox, time=time):
        return items
    since = f" Its record starts on {start}." if (start := load_entry(name).start) else ""
    raise NothingSelected(f"{name} has no files for that box and period.{since} Choose another.")
