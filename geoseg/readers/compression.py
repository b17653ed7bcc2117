"""gzip and bzip2 files, expanded into a cache of bounded size."""

import bz2
import gzip
import zlib
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import IO, Any

from geoseg.errors import GeosegError
from geoseg.observations.screening import unreadable
from geoseg.readers.cache import cache_slot
from geoseg.readers.limits import LARGEST_EXPANSION

CACHED_BYTES = 2**33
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


def expanded(path: Path, stamp: tuple) -> Path:
    """The path of a plain copy, made now unless it is still in the cache."""
    with cache_slot("expanded", f"{path}{stamp}") as slot:
        copy, partial = slot / "content", slot / ".partial"
        if not copy.exists():
            with path.open("rb") as file:
                start = file.read(3)
            opener = next(opener for magic, opener in OPENERS.items() if start.startswith(magic))
            with opener(path) as source, partial.open("wb") as target:
                _expand(source, target, path)
            _make_room(slot.parent, partial.stat().st_size)
            partial.replace(copy)
        copy.touch()
    return copy


def _expand(source: IO[bytes], target: IO[bytes], path: Path) -> None:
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
            declared = _declared_size(Path(target.name))
            allowed, asked = (allowed + declared if declared <= LARGEST_EXPANSION else 0), True
        if target.tell() > allowed:
            raise GeosegError(
                f"{path.name} expands past the size in its own header, or past the limit of "
                f"{LARGEST_EXPANSION // 2**30} GiB. If it is not damaged, decompress it yourself."
            )


def _declared_size(start: Path) -> int:
    """The size that the beginning of a file promises for the whole of it."""
    with start.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"\x89HDF"):  # the superblock's end-of-file address, which moved between its versions
        at = {0: 40, 1: 44}.get(head[8], 28)
        return int.from_bytes(head[at : at + 8], "little")
    if head.startswith(b"CDF"):
        import netCDF4

        from geoseg.readers.netcdf import NETCDF4_PYTHON_LOCK, classic_size

        with suppress(OSError), NETCDF4_PYTHON_LOCK, netCDF4.Dataset(start) as file:
            return classic_size(file)
        return 0
    import numpy as np
    import rasterio

    with suppress(OSError), rasterio.open(start, driver="GTiff") as file:
        return 2 * prod(file.shape) * sum(np.dtype(kind).itemsize for kind in file.dtypes)
    # The directory is still to come, and the header says where: later in a BigTIFF.
    return int.from_bytes(
        head[8:16] if b"+" in head[2:4] else head[4:8], "little" if head[:1] == b"I" else "big"
    )


def _make_room(folder: Path, needed: int) -> None:
    """Remove the copies that were used longest ago. They are expanded again if they are wanted."""
    copies = []
    for copy in folder.glob("*/content"):
        with suppress(OSError):
            copies.append((copy.stat().st_mtime, copy.stat().st_size, copy))
    for rank, (_, size, copy) in enumerate(sorted(copies, reverse=True)):
        needed += size
        if needed > CACHED_BYTES and rank >= 4:  # the newest may be about to be opened
            with suppress(OSError):
                copy.unlink()
