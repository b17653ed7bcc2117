"""From what a user types (paths, folders, patterns, URLs) to files of a known format."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

from geoseg.addresses import is_url, public
from geoseg.errors import GeosegError
from geoseg.readers.compression import NETCDF_MAGIC, TIFF_MAGIC, first_bytes
from geoseg.readers.containers import Container, stamp_of
from geoseg.readers.netcdf import NetCDF
from geoseg.readers.zarr import MARKS, Zarr

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_DATA = re.compile(r"[^.].*\.((nc[34]?|cdf|h5|tiff?)(\.gz|\.bz2)?|zarr)", re.IGNORECASE)
_SIDECAR = re.compile(r".*\.(aux\.xml|ovr|md5|sha\d*|tfw|prj|xml|part|partial)", re.IGNORECASE)
_PICTURE = re.compile(r".*\.(nii(\.gz)?|png)", re.IGNORECASE)
_MISTAKES = {
    b"\x0e\x03\x13\x01": "HDF4",
    b"<": "a web page",
    b"version https": "a Git LFS pointer",
    b"PK": "a zip",
}


def expand(paths: Paths) -> list[str]:
    """Each file once, as an absolute path or a URL."""
    items: Any = [paths] if isinstance(paths, str | os.PathLike) else paths
    if hasattr(items, "dims") or not isinstance(items, Iterable):
        raise GeosegError(
            f"expected paths, not a {type(paths).__name__}. Pass xarray data straight to segment."
        )
    found: dict[str, str] = {}
    for item in map(os.fspath, items):
        for path in [item] if is_url(item) else _matches(item):
            found.setdefault(path if is_url(path) else os.path.realpath(path), path)
    if not found:
        raise GeosegError("no input was given. Name at least one file.")
    return list(found.values())


def _matches(item: str) -> list[str]:
    path = Path(item).expanduser().absolute()
    if os.path.exists(path):  # noqa: PTH110  (unlike pathlib, it never raises)
        matches = [path]
    elif glob.has_magic(item):
        # A folder that exists is meant as it is written, even with brackets in its name.
        root = next(folder for folder in path.parents if os.path.isdir(folder))  # noqa: PTH112
        names = sorted(glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
        matches = [root / name for name in names if not _SIDECAR.fullmatch(name)]
        if not matches:
            raise GeosegError(f"no file matches {item}. Check the pattern.")
    else:
        raise GeosegError(f"{item} does not exist. Check the path.")
    files = [str(file) for match in matches for file in _files_in(match)]
    if not files:
        raise GeosegError(f"{item} holds no NetCDF, GeoTIFF or Zarr files. Name the files themselves.")
    return files


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir() or _is_store(path):
        return [path]
    try:
        children = [child for child in sorted(path.iterdir()) if not child.name.startswith(".")]
    except OSError as error:
        raise GeosegError(f"cannot list {path}: {error.strerror}. Check its permissions.") from None
    wanted = (
        child for child in children if is_data(child.name) or (child.is_dir() and not child.is_symlink())
    )
    return [file for child in wanted for file in _files_in(child)]


def is_data(name: str) -> bool:
    """Whether a name found in a folder or a listing is that of a data file."""
    return bool(_DATA.fullmatch(name))


def _is_store(path: Path) -> bool:
    return any((path / mark).exists() for mark in MARKS)


def container_of(source: str) -> Container | None:
    """Recognise a file by its first bytes, downloading it if need be. A plain image gives None."""
    origin = source
    if is_url(source):
        from geoseg.readers.downloads import download

        if public(source).rstrip("/").endswith(".zarr"):
            raise GeosegError(
                f"{public(source)} is a remote store. Open it with xarray and pass that to segment."
            )
        source, origin = str(download(source)), public(source)
    path = Path(source)
    if path.is_dir():
        return Zarr(source, origin, (uuid4().hex,))  # no one file tells whether a store has changed
    if _PICTURE.fullmatch(path.name):
        return None
    if not path.is_file():
        raise GeosegError(f"{origin} is not a regular file. Save the data to a file first.")
    start, compressed = first_bytes(path)
    if start.startswith(NETCDF_MAGIC):
        return NetCDF(source, origin, stamp_of(source), compressed)
    if start.startswith(TIFF_MAGIC):
        from geoseg.readers.geotiff import GeoTIFF

        tiff = GeoTIFF(source, origin, stamp_of(source), compressed)
        return tiff if tiff.is_located() else None
    if not start:
        raise GeosegError(f"{Path(origin).name} is empty. Fetch it again.")
    kind = next((f"{kind}, " for magic, kind in _MISTAKES.items() if start.lstrip().startswith(magic)), "")
    raise GeosegError(
        f"{Path(origin).name} is {kind}not NetCDF, GeoTIFF or Zarr. Fetch it in one of those formats."
    )
