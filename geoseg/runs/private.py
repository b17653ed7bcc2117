"""Where a run keeps what it holds of its inputs. Users publish the folder of outputs, so it is not in there.

All that it holds can be lost without harm to the outputs: a run then reads its inputs again.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from geoseg.errors import GeosegError
from geoseg.runs import copies
from geoseg.storage import buckets, places
from geoseg.storage.atomic import replacing
from geoseg.storage.cache import cache_place
from geoseg.storage.places import Location, inside
from geoseg.storage.transfers import Refused
from geoseg.storage.urls import is_bucket, public

_NOTE = "README.txt"
_TEXT = b"geoseg keeps copies of a recipe's recent input scenes here. Do not publish them.\n"
_FORMER = ".geoseg/scenes"


def private_folder(folder: Location, chosen: Location | None, dry_run: bool) -> Location:
    """``.NAME.geoseg`` beside the outputs; or a folder of its own in the `chosen` place or else the cache."""
    if chosen and f"{chosen}/".replace(os.sep, "/").startswith(f"{folder}/".replace(os.sep, "/")):
        raise GeosegError(f"outputs.private is within {public(str(folder))}. Choose a place outside it.")
    if not chosen and (beside := _beside(folder)):
        with suppress(OSError, Refused):
            return _opened(beside, folder, dry_run)
    private: Location = cache_place("runs", public(str(folder)))
    if chosen:  # which other recipes, and the user's own files, may share
        private = inside(chosen, f"geoseg-{Path(private).name}")
    try:
        return _opened(private, folder, dry_run)
    except OSError as error:
        raise GeosegError(
            f"cannot keep copies of scenes in {private}: {error.strerror}. Name a folder in outputs.private."
        ) from None


def _beside(folder: Location) -> Location | None:
    """A whole bucket has no neighbour, and that of a whole disk is on another, which may not last."""
    if is_bucket(folder):
        parent, _, name = str(folder).rpartition("/")
        return f"{parent}/.{name}.geoseg" if parent.count("/") > 1 else None
    real = Path(folder).resolve()
    return None if os.path.ismount(real) else real.with_name(f".{real.name}.geoseg")


def _opened(private: Location, folder: Location, dry_run: bool) -> Location:
    if dry_run:
        return private
    if is_bucket(private):
        if places.read(note := inside(private, _NOTE)) is None:
            buckets.put(str(note), _TEXT)
        buckets.abandon_uploads(str(inside(private, copies.FOLDER)))
    else:
        Path(private).parent.mkdir(parents=True, exist_ok=True)
        # A web server is shut out even if it serves the folder above. A cluster's group is not.
        Path(private).mkdir(0o770, exist_ok=True)
        Path(private, _NOTE).write_bytes(_TEXT)
    _take_over(inside(folder, _FORMER), inside(private, copies.FOLDER))
    return private


def _take_over(former: Location, present: Location) -> None:
    """Move the copies that earlier versions kept among the outputs."""
    for name in (names := places.sizes(former)):
        if "/" not in name:
            with places.reading(inside(former, name)) as old, replacing(inside(present, name)) as new:
                shutil.copyfile(old, new)
    if names or not is_bucket(former):
        places.clear(former)
