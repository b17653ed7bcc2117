"""The same few operations on a place on disk or in a bucket, for code that publishes to either."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from geoseg.storage import buckets
from geoseg.storage.locations import ZARR_MARKS
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.transfers import Absent, together
from geoseg.storage.urls import below, is_bucket

Location = str | Path
"""A path, or the URL of an object or a folder in a bucket."""


def inside(folder: Location, name: str) -> Location:
    """The place of something in a folder."""
    return below(str(folder), name) if is_bucket(folder) else Path(folder, name)


def read(place: Location) -> bytes | None:
    """A small file's content, or None if there is no such file."""
    try:
        return buckets.read(str(place)).content if is_bucket(place) else Path(place).read_bytes()
    except (Absent, FileNotFoundError):
        return None


def sizes(folder: Location) -> dict[str, int]:
    """Every file below a folder, by its path from there, with its size."""
    if is_bucket(folder):
        return {each.name: each.size or 0 for each in buckets.listing(str(folder), deep=True)}
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def remove(place: Location) -> None:
    """Delete a file, if it is there."""
    if is_bucket(place):
        buckets.delete(str(place))
    else:
        Path(place).unlink(missing_ok=True)


def remove_all(folder: Location, names: Iterable[str]) -> None:
    """Delete some files of a folder."""
    list((together if is_bucket(folder) else map)(lambda name: remove(inside(folder, name)), names))


def clear(folder: Location) -> None:
    """Delete a folder with all that it holds. A store stops looking like one before it loses a chunk."""
    if is_bucket(folder):
        for names in reversed(_marks_last(list(sizes(folder)))):
            remove_all(folder, names)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def copy(source: Location, target: Location) -> None:
    """Copy a file, within a bucket or on disk."""
    if is_bucket(source):
        buckets.copy(str(source), str(target))
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def duplicate(source: Location, target: Location) -> None:
    """As `copy`, but in one step, and on disk only by a second name for the same bytes."""
    if is_bucket(source):
        copy(source, target)
        return
    spare = Path(f"{source}.link")
    spare.unlink(missing_ok=True)
    try:
        os.link(source, spare)
    except PermissionError:  # a file system without links
        shutil.copyfile(source, spare)
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    spare.replace(target)
    spare.unlink(missing_ok=True)  # a rename does nothing if both are one file already


def upload(local: Path, url: str) -> None:
    """Copy a file, or all the files of a folder, into a bucket."""
    if local.is_dir():
        for names in _marks_last(list(sizes(local))):
            together(lambda name: buckets.put(below(url, name), local / name), names)
    else:
        buckets.put(url, local)


def replace_store(finished: str, target: str) -> None:
    """Copy a Zarr store over another in a bucket, which cannot rename.

    The files by which a reader knows a store are deleted first and written last. So it finds the old store,
    the new one or none, and never a mixture.
    """
    names = list(sizes(finished))
    clear(target)
    for some in _marks_last(names):
        together(lambda name: duplicate(below(finished, name), below(target, name)), some)


def _marks_last(names: list[str]) -> list[list[str]]:
    """The order in which a store's files are written: its marks come after all that they lead to."""
    marks = sorted((name for name in names if name in ZARR_MARKS), key=lambda name: name == ".zgroup")
    return [[name for name in names if name not in marks], *([mark] for mark in marks)]


@contextmanager
def writing(place: Location) -> Iterator[Path]:
    """A path to write a file or a store to. For a bucket it is a temporary one, which is then uploaded."""
    if not is_bucket(place):
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        yield Path(place)
        return
    with scratch_folder() as folder:
        yield (local := Path(folder, str(place).rpartition("/")[2]))
        upload(local, str(place))


@contextmanager
def reading(place: Location) -> Iterator[Path]:
    """A path to read a file from. For a bucket it is a temporary copy."""
    if not is_bucket(place):
        yield Path(place)
        return
    with scratch_folder() as folder:
        (local := Path(folder, str(place).rpartition("/")[2])).write_bytes(buckets.read(str(place)).content)
        yield local
