"""Paths, folders, patterns and URLs: what they name, and how they may be shown."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from geoseg.errors import GeosegError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

ZARR_MARKS = (".zgroup", ".zmetadata", "zarr.json")
_DATA = re.compile(r"[^.].*\.((nc[34]?|cdf|h5|tiff?)(\.gz|\.bz2)?|zarr)", re.IGNORECASE)
_SIDECAR = re.compile(r".*\.(aux\.(xml|json)|ovr|md5|sha\d*|tfw|prj|xml|part|partial)", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


def is_url(source: str) -> bool:
    """Whether this names a place on a network rather than on disk."""
    return bool(_URL.match(source))


def public(source: str) -> str:
    """A URL without its login, and without its query, which may hold a key. A path is left as it is."""
    if not is_url(source):
        return source
    # An unescaped password may hold ? or #, so those end the address only where they start a query.
    return re.sub(r"^(\w+://).*@", r"\1", re.split(r"[?#](?![^/]*@)|\?(?=[^/]*=)", source)[0])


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
    if not path.is_dir() or is_store(path):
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


def is_store(path: Path) -> bool:
    """Whether a folder is a Zarr store."""
    return any((path / mark).exists() for mark in ZARR_MARKS)
