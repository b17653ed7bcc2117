"""Recognising the format of a file."""

import re
from pathlib import Path
from uuid import uuid4

from geoseg.errors import GeosegError
from geoseg.readers.containers import Container, stamp_of
from geoseg.readers.netcdf import NetCDF
from geoseg.readers.zarr import Zarr
from geoseg.storage.compression import NETCDF_MAGIC, TIFF_MAGIC, first_bytes
from geoseg.storage.downloads import download
from geoseg.storage.locations import is_url, public

_PICTURE = re.compile(r".*\.(nii(\.gz)?|png)", re.IGNORECASE)
_MISTAKES = {
    b"\x0e\x03\x13\x01": "HDF4",
    b"<": "a web page",
    b"version https": "a Git LFS pointer",
    b"PK": "a zip",
}


def container_of(source: str) -> Container | None:
    """Recognise a file by its first bytes, downloading it if need be. A plain image gives None."""
    origin = source
    if is_url(source):
        if public(source).rstrip("/").endswith(".zarr"):
            raise GeosegError(
                f"{public(source)} is a remote store. Open it with xarray and pass that to segment."
            )
        source, origin = str(local_copy(source)), public(source)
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


def local_copy(url: str, stamp: str | None = None, name: str | None = None) -> Path:
    """A remote data file, downloaded unless the cache holds this version of it."""
    return download(url, _is_whole, stamp, name)


def _is_whole(path: Path) -> bool:
    """With no stated length, a cut connection looks like the end, so ask the file's own header."""
    try:
        if container := container_of(str(path)):
            container.header()
    except GeosegError:
        return False
    return True
