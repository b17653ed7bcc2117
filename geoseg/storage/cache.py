"""Where downloads, parts of remote files and expanded copies are kept."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from geoseg.errors import GeosegError

LARGEST_FILE = 2**35  # bytes, of a download or an expanded copy
CACHED_BYTES = 2**33  # of expanded copies, and as much again of parts


def cache_folder() -> Path:
    """``$GEOSEG_CACHE``, or else the system's usual place."""
    return Path(os.environ.get("GEOSEG_CACHE") or user_cache_path("geoseg")).expanduser().absolute()


def cache_place(kind: str, key: str) -> Path:
    """The folder for one item, whose name does not show the key."""
    return cache_folder() / kind / sha256(os.fsencode(key)).hexdigest()[:24]


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Make a folder in the cache, and explain a failure to write there."""
    try:
        place.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise GeosegError(
            f"cannot write to {place.parent} ({error.strerror}). Set GEOSEG_CACHE to a folder with room."
        ) from None


@contextmanager
def cache_slot(kind: str, key: str) -> Iterator[Path]:
    """A folder for one item, locked against other threads and processes. A partial file is removed."""
    slot = cache_place(kind, key)
    with writing_to(slot), FileLock(slot / ".lock"):
        try:
            yield slot
        finally:
            (slot / ".partial").unlink(missing_ok=True)


def make_room(files: Iterable[Path], needed: int = 0, spared: Path | None = None) -> None:
    """Remove the oldest of some files that can be had again, until the rest fit. One folder may be spared."""
    found = []
    for file in files:
        with suppress(OSError):
            status = file.stat()
            found.append((status.st_mtime, status.st_size, file))
    for rank, (_, size, file) in enumerate(sorted(found, reverse=True)):
        needed += size
        if needed > CACHED_BYTES and rank >= 4 and file.parent != spared:  # the newest may be about to open
            with suppress(OSError):
                file.unlink()
