"""The stages of a run. Workers write into a staging folder, and only this process publishes."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from geoseg.errors import GeosegError
from geoseg.parallel import Workers, batches
from geoseg.runs.derived import Derivation, derive_all, trace
from geoseg.runs.maps import MapMaker, is_large
from geoseg.runs.matchups import pairings, settings_of
from geoseg.runs.plan import Map, derived, reach
from geoseg.runs.recipe import Recipe
from geoseg.runs.reduced import discarding, reduced_folder
from geoseg.runs.series import Extraction
from geoseg.runs.site import colour_limits
from geoseg.runs.state import Output, State
from geoseg.runs.summary import Summary, log, reason
from geoseg.storage import places
from geoseg.storage.places import Location, inside
from geoseg.storage.urls import is_bucket

_BATCH_PIXELS = 2**25  # about the most work that a crash can lose in one slot
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


@dataclass
class Stages:
    """Brings each kind of output up to date. In a dry run, it only notes what it would make."""

    recipe: Recipe
    state: State
    workers: Workers
    summary: Summary
    progress: Progress
    _for_cube: list[Output] = field(default_factory=list)

    def maps(self, maps: list[Map], units: Any, private: Location) -> None:
        """Small maps are shared among the workers. A large one is itself split, unless there are enough
        of them to give each of a cluster's slots its own, or the cluster has no folder to gather it in."""
        workers, state = self.workers, self.state
        if self.summary.dry_run or not maps:
            self._made([each.output for each in maps])
            return
        with reduced_folder(self.recipe, maps, private, bool(workers.client)) as reduced:
            maker = MapMaker(self.recipe, units, private, reduced, state.staging)
            ended: Iterable[tuple[list[Map], Any]]
            if any(map(is_large, maps)) and not (
                workers.client and (len(maps) >= workers.slots or is_bucket(state.folder))
            ):
                ended = maker.in_turn(maps)
            else:
                most = _BATCH_PIXELS // max(each.pixels for each in maps)
                ended = workers.each(maker.batch, batches(maps, workers.slots, min(most, 32)))
            self._collect("maps", maps, discarding(ended, maps, reach(self.recipe), reduced))

    def tracks(self, kind: str, mains: list[Output]) -> None:
        """Trace walls or eddies in order of time. A change spreads forwards while it changes the files."""
        settings, outputs = getattr(self.recipe.outputs, kind), self.state.outputs
        if settings is None or not mains:
            return
        earlier = (p for p in outputs.values() if p.kind == kind and p.time < mains[0].time)
        previous, options = (
            max(earlier, key=lambda output: output.time, default=None),
            settings.model_dump(),
        )
        for main in self.progress.track(mains, description=kind):
            output = derived(self.recipe, kind, main, options, previous and previous.notes["content"])
            old, staged = outputs.get(output.path), inside(self.state.staging, output.path)
            notes: dict[str, Any] = {}
            if self._is_current(output):
                pass
            elif self.summary.dry_run:
                self._made([output._replace(notes=old.notes if old else {"content": ""})])
            elif error := _attempt(
                partial(trace, settings, main, previous, self.state.folder, staged, notes)
            ):
                self._fail(output, error)
            else:
                content = hashlib.sha256(places.read(staged) or b"").hexdigest()[:20]
                output = output._replace(notes={"content": content, **notes})
                if old and old.notes["content"] == content:
                    self.state.publish([output], moved=False)
                    self.summary.up_to_date += 1
                else:
                    self._made([output])
            previous = outputs.get(output.path, previous)

    def others(self, mains: list[Output], extraction: Extraction | None) -> None:
        """Further formats, fronts, series, pictures and pages."""
        recipe, wanted, jobs = self.recipe, self.recipe.outputs, []
        drawings = ["picture"] * wanted.pictures + ["page"] * wanted.pages
        scales = colour_limits(recipe, self.state.outputs.values()) if drawings else {}
        for main in mains:
            for kind in dict.fromkeys(wanted.maps):
                if kind != main.kind:
                    version = [3] * (wanted.format_of(kind) == "zarr3")
                    jobs.append(Derivation(derived(recipe, kind, main, *version), main))
            if wanted.fronts:
                jobs.append(Derivation(derived(recipe, "fronts", main, wanted.fronts.model_dump()), main))
            if extraction:
                table = derived(recipe, "series", main, extraction.key)._replace(
                    notes={"places": extraction.key}
                )
                jobs.append(Derivation(table, main, table=extraction))
            walls = (
                self.state.outputs.get(derived(recipe, wanted.tracked[0], main).path)
                if wanted.tracked
                else None
            )
            limits = scales.get(main.time)
            looks = recipe.title, walls and walls.notes["content"], *([limits] if limits else [])
            jobs += [
                Derivation(derived(recipe, kind, main, *looks), main, walls, limits) for kind in drawings
            ]
        self._derive("others", jobs)

    def matchups(self, mains: list[Output], base: Path) -> None:
        """Each map beside its readings. If those cannot be read, the rest of the run goes on."""
        jobs, notes = [], {"readings": settings_of(self.recipe)}
        try:
            for main, pairing in pairings(self.recipe, base, mains):
                table = derived(self.recipe, "matchups", main, pairing.key, notes)._replace(notes=notes)
                jobs.append(Derivation(table, main, table=pairing))
        except GeosegError as error:
            self.summary.fail("outputs.matchup", error)
        if jobs:
            self._derive("matchups", jobs)

    def _derive(self, title: str, jobs: list[Derivation]) -> None:
        jobs = [job for job in jobs if not self._is_current(job.output)]
        derive = partial(derive_all, self.recipe, self.state.folder, self.state.staging)
        self._collect(title, jobs, self.workers.each(derive, batches(jobs, self.workers.slots, 8)))

    def _is_current(self, output: Output) -> bool:
        made = self.state.outputs.get(output.path)
        current = made is not None and made.key == output.key
        self.summary.up_to_date += current
        return current

    def _collect(
        self, title: str, jobs: Sequence[Map | Derivation], ended: Iterable[tuple[Any, Any]]
    ) -> None:
        if self.summary.dry_run or not jobs:
            self._made([job.output for job in jobs])
            return
        task = self.progress.add_task(title, total=len(jobs))
        for batch, outcome in ended:
            # Each job gives its error, its output if that has gained notes, or None.
            ends = [reason(outcome)] * len(batch) if isinstance(outcome, BaseException) else outcome
            pairs = list(zip(batch, ends, strict=True))
            made = [end or job.output for job, end in pairs if not isinstance(end, str)]
            self._made([output for output in made if output.kind != "cube"])
            self._into_cube([output for output in made if output.kind == "cube"])
            for job, end in pairs:
                if isinstance(end, str):
                    self._fail(job.output, end)
            self.progress.advance(task, len(batch))
        self._into_cube([], last=True)

    def _into_cube(self, days: list[Output], last: bool = False) -> None:
        """Maps that go before others wait until they are as many as those that must move for them. So filling
        in the past takes time in proportion to the maps that are made."""
        for day in days:
            if error := _attempt(
                partial(self.state.cube(day.file).check, inside(self.state.staging, day.path))
            ):
                self._fail(day, error)
            else:
                self._for_cube.append(day)
        waiting = self._for_cube
        if waiting and (
            last or self.state.cube(waiting[0].file).moves([day.time for day in waiting]) <= len(waiting)
        ):
            self._for_cube = []
            self._made(waiting)

    def _made(self, outputs: list[Output]) -> None:
        if self.summary.dry_run:
            self.state.outputs.update((output.path, output) for output in outputs)
        elif outputs:
            self.state.publish(outputs)
        for output in outputs:
            self.summary.made.append(output.path)
            log.info("made %s", output.path)

    def _fail(self, output: Output, error: str) -> None:
        if any(words in error for words in _NO_ROOM):  # every later output would fail too
            raise GeosegError(
                f"{self.state.folder} is full. Free some space and run again: finished work is kept."
            )
        self.summary.fail(output.path, error)


def _attempt(work: Callable[[], None]) -> str | None:
    try:
        work()
    except Exception as error:
        return reason(error)
    return None
