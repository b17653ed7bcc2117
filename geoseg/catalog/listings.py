"""Files with dates in their names, in web folders or on disk."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import numpy as np
import pandas as pd

from geoseg.catalog.entries import Folder, Listing
from geoseg.catalog.items import Item
from geoseg.errors import GeosegError
from geoseg.readers.containers import stamp_of
from geoseg.storage.http import Absent, body, get
from geoseg.storage.locations import expand, public
from geoseg.times import Period, time_in_name

# A link, and the rest of its row, where servers put the file's date and size.
_ROW = re.compile(
    r"""<a\s[^>]{0,999}?href=["']?([^"'\s>]+)[^>]{0,999}>[^<]*</a>((?:(?!<a\s|<tr|\n).)*)""", re.IGNORECASE
)


def web_files(listing: Listing, span: Period) -> list[Item]:
    """The files of each day that a period touches."""
    first, last = (end.astype("M8[D]") for end in span)
    days = pd.date_range(first, last)
    folders = {
        listing.url.format(
            year=day.year, month=f"{day.month:02}", day=f"{day.day:02}", doy=f"{day.day_of_year:03}"
        ): 0
        for day in days
    }
    items: dict[str, Item] = {}
    absent = []
    for folder in folders:
        try:
            items |= {item.name: item for item in _rows(folder + "/", listing.pattern)}
        except Absent as error:  # a month that has not begun, or a gap in the record
            absent.append(error)
    if absent and len(absent) == len(folders) and np.datetime64("today") - first > np.timedelta64(45, "D"):
        raise absent[0]
    replaced = (listing.provisional or "", "")
    return [
        item
        for name, item in items.items()
        if item.time is not None and first <= item.time.astype("M8[D]") <= last
        if name == name.replace(*replaced) or name.replace(*replaced) not in items
    ]


def _rows(folder: str, pattern: str) -> Iterator[Item]:
    page, base = get(folder, lambda reply: (body(reply).decode(errors="replace"), reply.url))
    if not re.search(r"<(a|ul|pre|table)\b", page, re.IGNORECASE):
        raise GeosegError(f"{public(folder)} is not a list of files. Check the address in the catalog entry.")
    for link, rest in _ROW.findall(page):
        url = urljoin(base, unescape(link))
        name = unquote(urlsplit(url).path.rpartition("/")[2])
        if fnmatchcase(name, pattern) and urlsplit(url)[:2] == urlsplit(base)[:2]:
            stamp = " ".join(unescape(re.sub(r"<[^>]*>", " ", rest)).split())
            yield Item(name, url, time_in_name(name), stamp if re.search(r"\d\d:\d\d", stamp) else None)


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
