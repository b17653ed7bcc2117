"""Which reduced scenes a run keeps, and for how long: only those that maps soon to be made will use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from geoseg.runs.inputs import Span
from geoseg.runs.plan import Map
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import digest
from geoseg.segmentation.reuse import edition
from geoseg.storage import places
from geoseg.storage.places import Location
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.urls import is_bucket

FOLDER = "reduced"
_FEWEST_PIXELS = 2**19  # of a scene. Smaller maps are made many to a call, which reduces each scene once.


@contextmanager
def reduced_folder(
    recipe: Recipe, maps: list[Map], private: Location, cluster: bool
) -> Iterator[Path | None]:
    """The folder for the reduced scenes of some maps, or None if none are to be kept.

    With a background a scene is reduced twice over, in ways that depend on more than the scene.
    """
    large = any(each.pixels >= _FEWEST_PIXELS for each in maps)
    if not (large and recipe.window) or recipe.method.background or (is_bucket(private) and cluster):
        yield None
    elif is_bucket(private):
        with scratch_folder() as folder:
            yield folder
    else:
        folder = Path(private, FOLDER, digest(edition(), maps[0].output.notes["settings"]))
        for other in set(folder.parent.glob("*")) - {folder}:
            places.clear(other)
        yield folder


def discarding(
    ended: Iterable[tuple[list[Map], Any]], maps: list[Map], reach: Span, folder: Path | None
) -> Iterator[tuple[list[Map], Any]]:
    """Pass on batches of `maps` as they end, deleting the reduced scenes that no later one needs.

    Those are left that the maps round the last will need, when the next scene comes.
    """
    (before, after), unmade = reach, dict.fromkeys(each.output.time for each in maps)
    last = maps[-1].output.time
    for batch, outcome in ended:
        yield batch, outcome
        for each in batch:
            unmade.pop(each.output.time, None)
        first = min(next(iter(unmade), last), last - after) - before
        for path in folder.glob("*_*") if folder else ():
            with suppress(OSError, ValueError):
                if not first <= int(path.name.partition("_")[0]) <= last + after:
                    path.unlink()
