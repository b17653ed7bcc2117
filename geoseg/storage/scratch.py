"""Folders for unfinished work. One that a killed process leaves is removed by the next that needs its like.

Each holds a lock for as long as it is in use, and the system frees that lock when its holder dies.
"""

import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

try:
    import fcntl
except ImportError:  # Windows, where nothing is swept
    fcntl = None  # type: ignore[assignment]

_MACHINE = sha256(socket.gethostname().encode()).hexdigest()[:8]
_NAME = re.compile(r"\.geoseg-([0-9a-f]{8})-\w+\.(partial|spent)")
_NEW_SECONDS = 10  # in which a folder may not have been locked yet
_FOREIGN_SECONDS = 7 * 86400  # for another machine's, since a shared disk may not show its locks


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder in `parent`, or in the system's temporary one, that is removed when the block ends."""
    parent = parent or Path(tempfile.gettempdir())
    _sweep(parent, int(time.time() / 3600))
    folder = Path(tempfile.mkdtemp(prefix=f".geoseg-{_MACHINE}-", suffix=".partial", dir=parent))
    with _held(folder):
        try:
            yield folder
        finally:
            # After a failure other threads may still be writing. Under a new name they cannot add files.
            with suppress(OSError):
                folder = folder.rename(folder.with_suffix(".spent"))
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _held(folder: Path) -> Iterator[bool]:
    """Lock a folder, and say whether that could be done."""
    descriptor, locked = None, False
    with suppress(OSError):
        if fcntl:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
    try:
        yield locked
    finally:
        if descriptor is not None:
            os.close(descriptor)


@lru_cache(256)
def _sweep(parent: Path, hour: int) -> None:
    """Remove this user's abandoned folders. A process lists `parent`, which may be long, once an hour."""
    with suppress(OSError):
        for found in filter(None, map(_NAME.fullmatch, os.listdir(parent))):  # noqa: PTH208
            folder, grace = parent / found[0], _NEW_SECONDS if found[1] == _MACHINE else _FOREIGN_SECONDS
            with suppress(OSError):
                status = folder.lstat()
                if fcntl and status.st_uid == os.getuid() and time.time() - status.st_mtime > grace:
                    with _held(folder) as abandoned:
                        if abandoned:
                            shutil.rmtree(folder)
