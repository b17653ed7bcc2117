"""Outputs made from a finished map: other formats, walls, pictures and pages."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

import geoseg
from geoseg.readers.results import open_result
from geoseg.runs.cube import open_day
from geoseg.runs.freshness import in_words
from geoseg.runs.matchups import Pairing
from geoseg.runs.recipe import EddyTracks, Recipe, Walls
from geoseg.runs.series import Extraction
from geoseg.runs.site import LISTING, Limits
from geoseg.runs.state import Output
from geoseg.runs.summary import reason
from geoseg.storage import places
from geoseg.storage.places import Location, inside
from geoseg.writers.geojson import read_geojson, write_geojson

_MATPLOTLIB = threading.Lock()


@dataclass(frozen=True)
class Derivation:
    """An output, the map that it is made from, and the walls, colour scales or points that it needs."""

    output: Output
    main: Output
    walls: Output | None = None
    limits: Limits | None = None
    table: Extraction | Pairing | None = None


def derive_all(
    recipe: Recipe, folder: Location, staging: Location, jobs: list[Derivation]
) -> list[str | None]:
    """Write outputs into `staging`, and return the error of each, if any."""
    errors: list[str | None] = []
    for job in jobs:
        try:
            with places.writing(inside(staging, job.output.path)) as path:
                _derive(recipe, folder, path, job)
            errors.append(None)
        except Exception as error:
            errors.append(reason(error).replace(f"{staging}/", ""))
    return errors


def trace(
    settings: Walls | EddyTracks,
    main: Output,
    previous: Output | None,
    folder: Location,
    path: Location,
    notes: dict,
) -> None:
    """Write a map's walls or eddies, going on from the `previous` ones, and put its rings in `notes`."""
    from geoseg.features.rings import ring_rows

    earlier = read_geojson(inside(folder, previous.path)) if previous else None
    with published_map(folder, main) as result:
        found = settings.tracer()(result.compute(scheduler="synchronous"), previous=earlier, past_only=True)
    # The history says when the map was written, so it would make this file, and all after it, seem changed.
    found.attrs.pop("history", None)
    write_geojson({**found.__geo_interface__, "input": main.notes["input"]}, path)
    notes["rings"] = ring_rows(found.rings)


def _derive(recipe: Recipe, folder: Location, path: Path, job: Derivation) -> None:
    with published_map(folder, job.main) as result:
        if job.output.kind in ("picture", "page"):
            from geoseg.plots.pictures import draw

            walls = read_geojson(inside(folder, job.walls.path)) if job.walls else None
            loaded = result.compute(scheduler="synchronous")
            with _MATPLOTLIB:
                draw(
                    loaded,
                    path,
                    walls=walls,
                    title=_title(recipe, job.main),
                    limits=job.limits,
                    listing=LISTING,
                )
        elif job.table:
            job.table.write(result, path)
        elif job.output.kind == "fronts" and recipe.outputs.fronts:
            found = geoseg.fronts(
                result.compute(scheduler="synchronous"), **recipe.outputs.fronts.model_dump()
            )
            write_geojson({**found.__geo_interface__, "input": job.main.notes["input"]}, path)
        else:
            geoseg.write(
                result, path, format=recipe.outputs.format_of(job.output.kind), scheduler="synchronous"
            )


def _title(recipe: Recipe, main: Output) -> str:
    title, state = recipe.title or recipe.name, main.notes["input"]
    if state == "missing":
        return f"{title}: NO CLEAR INPUT"
    return f"{title}: STALE, {in_words(main.notes)}" if state == "stale" else title


@contextmanager
def published_map(folder: Location, main: Output) -> Iterator[xr.Dataset]:
    """A map in a folder of outputs, lazily."""
    place = inside(folder, main.file)
    if main.kind == "cube":
        yield open_day(place, main.time)
    else:
        with nullcontext(place) if main.kind == "zarr" else places.reading(place) as path:
            yield open_result(str(path))
