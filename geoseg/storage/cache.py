"""Where downloads and expanded copies are kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from geoseg.errors import GeosegError

LARGEST_FILE = 2**35  # bytes, of a download or an expanded copy


def cache_folder() -> Path:
    """``$GEOSEG_CACHE``, or else the system's usual place."""
    return Path(os.environ.get("GEOSEG_CACHE") or user_cache_path("geoseg")).expanduser().absolute()


@contextmanager
def cache_slot(kind: str, key: str) -> Iterator[Path]:
    """A folder for one item, locked against other threads and processes. A partial file is removed."""
    slot = cache_folder() / kind / sha256(os.fsencode(key)).hexdigest()[:24]
    try:
        slot.mkdir(parents=True, exist_ok=True)
        with FileLock(slot / ".lock"):
            try:
                yield slot
            finally:
                (slot / ".partial").unlink(missing_ok=True)
    except OSError as error:
        raise GeosegError(
            f"cannot write to {slot.parent} ({error.strerror}). Set GEOSEG_CACHE to a folder with room."
        ) from None
