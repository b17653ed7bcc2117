"""gzip and bzip2 files, expanded into a cache of bounded size."""

import bz2
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from geoseg.errors import GeosegError, unreadable
from geoseg.storage.cache import LARGEST_FILE, cache_slot, claim, make_room

_STEP = 2**22
_UNQUESTIONED = 2**26  # a file may grow this far before its header is asked how large it should be

OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open}
NETCDF_MAGIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def first_bytes(path: Path) -> tuple[bytes, bool]:
    """The start of a file's content, and whether it had to be decompressed."""
    try:
        with path.open("rb") as file:
            start = file.read(16)
        for magic, opener in OPENERS.items():
            if start.startswith(magic):
                with opener(path) as file:
                    return file.read(16), True
    except PermissionError:
        raise GeosegError(f"cannot read {path}: permission denied. Check its permissions.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path.name, error) from None
    return start, False


@contextmanager
def expanded(path: Path, stamp: tuple, declared_size: Callable[[Path], int]) -> Iterator[Path]:
    """The path of a plain copy, made now unless it is still in the cache, where it stays while this is open.

    `declared_size` reads from the beginning of the content how large the whole of it should be.
    """
    with cache_slot("expanded", f"{path}{stamp}") as slot:
        copy, partial = slot / "content", slot / ".partial"
        if not copy.exists():
            with path.open("rb") as file:
                start = file.read(3)
            opener = next(opener for magic, opener in OPENERS.items() if start.startswith(magic))
            with opener(path) as source, partial.open("wb") as target:
                _expand(source, target, path, declared_size)
            make_room(slot, partial.stat().st_size)
            partial.replace(copy)
        mark = claim(slot, uuid4().hex)
    try:
        yield copy
    finally:
        mark.unlink(missing_ok=True)


def _expand(source: IO[bytes], target: IO[bytes], path: Path, declared_size: Callable[[Path], int]) -> None:
    allowed, asked = _UNQUESTIONED, False
    while True:
        try:
            piece = source.read(_STEP)
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(path.name, error) from None
        if not piece:
            return
        target.write(piece)
        if target.tell() > allowed and not asked:
            target.flush()
            declared = declared_size(Path(target.name))
            allowed, asked = (allowed + declared if declared <= LARGEST_FILE else 0), True
        if target.tell() > allowed:
            raise GeosegError(
                f"{path.name} expands past the size in its own header, or past the limit of "
                f"{LARGEST_FILE // 2**30} GiB. If it is not damaged, decompress it yourself."
            )
