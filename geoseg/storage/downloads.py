"""Remote files, brought whole into the cache."""

import filecmp
import json
import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import requests
from rich import progress
from rich.console import Console

from geoseg.errors import GeosegError
from geoseg.storage.cache import LARGEST_FILE, cache_slot
from geoseg.storage.compression import NETCDF_MAGIC, OPENERS, TIFF_MAGIC
from geoseg.storage.http import TryAgain, get
from geoseg.storage.locations import public

_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_MAGIC = (*NETCDF_MAGIC, *TIFF_MAGIC, *OPENERS)
_one_bar = threading.Lock()


def download(
    url: str, is_whole: Callable[[Path], bool], stamp: str | None = None, name: str | None = None
) -> Path:
    """Return a local copy of a data file.

    Parameters
    ----------
    url : str
        An http or https address.
    is_whole : callable
        Tells whether a file is complete, for a server that states no length.
    stamp : str, optional
        The file's version, as a listing gives it. A copy of the same version is used with no request.
        Without one, the server is asked whether the copy is still current.
    name : str, optional
        What to call the copy, if not as in the URL.
    """
    name = (
        re.sub(r"[^\w.+-]", "_", name or unquote(public(url).rpartition("/")[2])).lstrip(".")[-200:] or "data"
    )
    with cache_slot("downloads", url) as slot:
        copy, record, partial = slot / name, slot / ".record", slot / ".partial"
        known: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            known = json.loads(record.read_text())
            known = known if known.get("size") == copy.stat().st_size else {}
        known = known if copy.exists() else {}
        if stamp and known.get("stamp") == stamp:
            return copy

        def receive(reply: requests.Response) -> dict[str, Any]:
            if reply.status_code == 304:
                return known
            _save(reply, partial, public(url), name)
            if not reply.headers.get("Content-Length", "").isdecimal() and not is_whole(partial):
                raise TryAgain("the file arrived cut short")
            # An unchanged copy keeps its time, so that scenes already opened from it stay valid.
            if not (copy.exists() and filecmp.cmp(copy, partial, shallow=False)):
                partial.replace(copy)
            return {key: reply.headers[key] for key in _VALIDATORS if key in reply.headers}

        # A listing that shows a new version is believed over a date that is only good to the second.
        headers = {ask: known[key] for key, ask in _VALIDATORS.items() if key in known and not stamp}
        known = get(url, receive, {"Accept-Encoding": "identity", **headers})
        record.write_text(json.dumps({**known, "stamp": stamp, "size": copy.stat().st_size}))
    return copy


def _save(reply: requests.Response, partial: Path, origin: str, name: str) -> None:
    length = reply.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() else 0
    room = min(shutil.disk_usage(partial.parent).free, LARGEST_FILE)
    too_large = GeosegError(f"{origin} is over the {room:,} bytes that there is room for. Ask for less.")
    if total > room:
        raise too_large
    with partial.open("wb") as file, _bar(name, total or None) as advance:
        for piece in reply.iter_content(2**20):
            if file.tell() + len(piece) > room:
                raise too_large
            if not file.tell() and len(piece) > 3 and not piece.startswith(_MAGIC):
                raise GeosegError(
                    f"{origin} sent something other than NetCDF or GeoTIFF, such as a login page. "
                    "Check the address, and your login in ~/.netrc."
                )
            advance(file.write(piece))
        if not file.tell():
            raise TryAgain("the reply was empty")
        if total > file.tell() and "Content-Encoding" not in reply.headers:
            raise TryAgain("the connection was cut")


@contextmanager
def _bar(name: str, total: int | None) -> Iterator[Any]:
    """Show progress on a terminal, for one download at a time."""
    shown = sys.stderr.isatty() and _one_bar.acquire(blocking=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
    )
    try:
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, disable=not shown
        ) as bar:
            task = bar.add_task(name[:40], total=total)
            yield lambda size: bar.advance(task, size)
    finally:
        if shown:
            _one_bar.release()
