"""Files with dates in their names, in web folders, in buckets or on disk."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from geoseg.catalog.entries import Folder, Listing
from geoseg.catalog.items import Item
from geoseg.errors import GeosegError
from geoseg.grid import Box
from geoseg.readers.containers import stamp_of
from geoseg.storage import buckets, http
from geoseg.storage.locations import expand
from geoseg.storage.transfers import Absent, together
from geoseg.storage.urls import Listed, below, is_bucket, public
from geoseg.times import Period, time_in_name

_LONGEST_DELAY = np.timedelta64(45, "D")  # after which a folder that is absent is no longer still to come


def dated_files(listing: Listing, box: Box | None, span: Period) -> list[Item]:
    """The files of each day that a period touches."""
    first, last = (end.astype("M8[D]") for end in span)
    folders, absent = list(dict.fromkeys(_folder(listing, day) for day in pd.date_range(first, last))), []

    def held(folder: str) -> list[Item]:
        try:
            return _items(folder, listing.pattern)
        except Absent as error:  # a month that has not begun, or a gap in the record
            absent.append(error)
            return []

    each = together if is_bucket(listing.url) else map
    items = {item.name: item for found in (held(folders[0]), *each(held, folders[1:])) for item in found}
    if len(absent) == len(folders) and np.datetime64("today") - first > _LONGEST_DELAY:
        cause = str(absent[0]).partition(" Check the address")[0]
        raise Absent(f"{cause} The record may not reach {first}, or the data may have moved. Check both.")
    replaced = (listing.provisional or "", "")
    return [
        item
        for name, item in items.items()
        if item.time is not None and first <= item.time.astype("M8[D]") <= last
        if name == name.replace(*replaced) or name.replace(*replaced) not in items
    ]


def check(listing: Listing, day: np.datetime64) -> str:
    """List the folder of one day."""
    folder = _folder(listing, pd.Timestamp(day))
    if not (items := _items(folder, listing.pattern)):
        raise Absent(
            f"{public(folder)} has no file like {listing.pattern}. Check the address and the pattern."
        )
    return f"lists {len(items)} files in {public(folder)}, such as {items[0].name}"


def _folder(listing: Listing, day: pd.Timestamp) -> str:
    return listing.url.format(
        year=day.year, month=f"{day.month:02}", day=f"{day.day:02}", doy=f"{day.day_of_year:03}"
    )


def _items(folder: str, pattern: str) -> list[Item]:
    """In a bucket, the folders below are searched too, as the same request finds them."""
    if is_bucket(folder):
        found = [
            Listed(below(folder, each.name), each.version) for each in buckets.listing(folder, deep=True)
        ]
        links = {url.rpartition("/")[2]: url for url in found}
    else:
        links = http.links(folder)
    return [
        Item(name, str(url), time_in_name(name), url.stamp)
        for name, url in links.items()
        if fnmatchcase(name, pattern)
    ]


def local_files(folder: Folder, base: Path) -> list[Item]:
    """Every data file under a folder, whose path is taken from `base` if it is relative."""
    path = os.path.expandvars(folder.path)
    if unset := re.search(r"\$\{?(\w+)", path):
        raise GeosegError(
            f"the folder {folder.path} needs {unset[1]}. Set it to the folder that holds your files."
        )
    root = base / Path(path).expanduser()
    if not root.is_dir():
        raise GeosegError(f"{root} is not a folder. Mend the path in the catalog entry.")
    paths = [path for path in expand(root) if fnmatchcase(Path(path).name, folder.pattern or "*")]
    return [Item(Path(path).name, path, None, str(stamp_of(path))) for path in paths]
