"""What is in each input. A file is read when it is new or changed, and its scenes are known by content."""

import hashlib
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.observations.blocks import token_of
from geoseg.parallel import Workers, batches
from geoseg.readers import NothingSelected, is_output
from geoseg.runs import copies
from geoseg.runs.cube import seconds_in
from geoseg.runs.inputs import Input, Span, change_stamp
from geoseg.runs.state import SceneRecord, State, digest, label_of
from geoseg.runs.summary import Summary, reason
from geoseg.storage import places
from geoseg.storage.atomic import put_in_place
from geoseg.storage.places import Location
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.transfers import Refused, Unavailable
from geoseg.storage.urls import host_of, is_bucket

# For each time of a file: [time, digest, clear pixels, pixels, units, layout], or just [time] if it has not
# been needed. Earlier states lack the last one or two. One of geoseg's own outputs has the single row [].
Contents = list[list[Any]]

_AT_ONCE = 2**22  # pixels
_MOST_STEPS = 64  # at once, each with its copy open
_COPIED_BYTES = 2**33  # of local scenes, before compression, that a run copies only to read them sooner
_MOST_UNAVAILABLE = 2  # files in a row, after which a server is taken to be down


class Scene(NamedTuple):
    """One time of one input, in `units` if they are known. Its `input` is None if it has gone.

    `layout` is a digest of its grid, if that is known.
    """

    time: int
    digest: str
    clear: int
    pixels: int
    source: int
    input: Input | None
    units: tuple[Any, ...] = ()
    layout: str = ""

    @property
    def id(self) -> str:
        """The same for a copy of the file, and different for a correction."""
        return f"{self.time}/{self.source}/{self.digest}"

    @property
    def copy(self) -> str:
        """The name of the run's own copy of it."""
        return copies.name_of(self.time, self.digest)


class _Job(NamedTuple):
    """A file to read. If `known` has the digests of some of its times, it is read only to copy those."""

    file: Input
    known: dict[int, str] | None = None
    before: frozenset[str] = frozenset()  # the copies that it need not make
    room: float = 0  # the bytes of a local file's scenes that may be copied as they are examined


class _Fault(NamedTuple):
    text: str
    kind: type | None = None


@dataclass
class Inventory:
    """What the inputs hold, and what the run has copies of.

    Attributes
    ----------
    private : Path or str
        The folder that has the copies.
    origins : list of str
        A digest of where each source points.
    scenes : list of Scene
        Those that can be read, in order of time.
    contents : dict
        Of each file that was listed, by its key: how it was read and what it holds, or None if it failed.
    """

    state: State
    private: Location
    workers: Workers
    summary: Summary
    origins: list[str]
    scenes: list[Scene] = field(default_factory=list)
    contents: dict[str, list[tuple[str, Contents]] | None] = field(default_factory=dict)
    copies: dict[str, int] = field(default_factory=dict)
    _halted: set[str] = field(default_factory=set)

    def take(self, inputs: list[Input], span: Span) -> None:
        """Examine the inputs that the state does not know. A bad one is named in the summary and left out."""
        known, found, jobs, began = self.state.inputs(), {}, [], time.time()
        self.copies = copies.held_in(self.private)
        for file in inputs:
            stamp, contents = known.get((file.reading.key, file.key), (None, []))
            complete = all(len(row) != 1 or not span[0] <= row[0] <= span[1] for row in contents)
            if stamp is not None and complete and self._is_unchanged(file, stamp):
                found[file] = contents
            elif self.summary.dry_run and file.remote and file.remote.time is not None:  # that time must do
                found[file] = [[int(file.remote.time.astype("M8[s]").astype(int)), digest(file.name), 1, 1]]
            else:
                before = frozenset(copies.name_of(*row[:2]) for row in contents if len(row) > 1)
                jobs.append(_Job(file, None, before if file.remote else frozenset()))
        room = self._room() / len(jobs) if jobs else 0
        for read in self._examined([job._replace(room=room) for job in jobs], span):
            self.state.remember(
                ((f.reading.key, f.key, f.stamp or f"read at {began}", rows) for f, rows in read.items()),
                (
                    SceneRecord._make(
                        (*row[:2], f.key, f.reading.key, label_of(f.name), self.origins[f.source], *row[2:4])
                    )
                    for f, rows in read.items()
                    for row in rows
                    if len(row) > 1
                ),
            )
            found.update(read)
        if jobs:
            self.copies = copies.held_in(self.private)
        self.contents = dict.fromkeys(file.key for file in inputs)
        for file, contents in found.items():
            self.contents[file.key] = [*(self.contents[file.key] or ()), (file.reading.key, contents)]
        self.summary.left_out = sorted(label_of(file.name) for file in found if found[file] == [[]])
        # Of two copies, the first by name is used. The order never depends on which was read first.
        scenes = {
            (row[0], row[1]): Scene(
                row[0], row[1], row[2], row[3], file.source, file, tuple(row[4:5]), *row[5:]
            )
            for file in reversed(inputs)
            for row in found.get(file, ())
            if len(row) > 1 and span[0] <= row[0] <= span[1]
        }
        self.scenes = sorted(scenes.values(), key=lambda scene: (scene.time, scene.id))

    def keep(self, scenes: Iterable[Scene]) -> None:
        """Copy whichever of some scenes the run has no copy of."""
        wanted: dict[Input, dict[int, str]] = {}
        for scene in sorted(scenes, key=lambda scene: scene[:2]):
            if scene.input and scene.copy not in self.copies:
                wanted.setdefault(scene.input, {})[scene.time] = scene.digest
        if wanted:
            list(self._examined([_Job(file, known) for file, known in wanted.items()], (0, 0)))
            self.copies = copies.held_in(self.private)

    def discard_copies(self, before: float, spared: set[str]) -> None:
        """Delete the copies of earlier scenes, but for some that are named."""
        old = [name for name, at in self.copies.items() if at < before and name not in spared]
        places.remove_all(places.inside(self.private, copies.FOLDER), old)

    def _room(self) -> float:
        if self.summary.dry_run or is_bucket(self.private):
            return 0
        return min(_COPIED_BYTES, shutil.disk_usage(self.private).free / 8)

    def _is_unchanged(self, file: Input, stamp: str) -> bool:
        if file.stamp:
            return stamp == file.stamp
        fresh_after = file.remote.fresh_after if file.remote else None
        if fresh_after is not None and (stamp == "settled" or stamp.startswith("read at ")):
            return stamp == "settled" or float(stamp.removeprefix("read at ")) >= fresh_after
        return self.summary.dry_run

    def _examined(self, jobs: list[_Job], span: Span) -> Iterator[dict[Input, Contents]]:
        """Read files on the workers. A server is asked for one at a time, and for none once it refuses."""
        servers: dict[str, list[_Job]] = {}
        for job in jobs:
            servers.setdefault(host_of(job.file.remote.url) if job.file.remote else "", []).append(job)
        examine = partial(_examine_all, span, None if self.summary.dry_run else self.private)
        for host, some in servers.items():
            remote, unasked, unavailable = some[0].file.remote, len(some), 0
            serial = remote is not None and not is_bucket(remote.url)
            lots = batches(some, self.workers.slots, 1 if serial else 8 if remote else 32)
            wanted = (lot for lot in lots if host not in self._halted)
            for lot, outcomes in self.workers.each(examine, wanted, 1 if serial else None):
                if isinstance(outcomes, BaseException):
                    outcomes = [_Fault(reason(outcomes))] * len(lot)
                read, unasked = {}, unasked - len(outcomes)
                for job, outcome in zip(lot, outcomes, strict=False):
                    if not isinstance(outcome, _Fault):
                        read[job.file], unavailable = outcome, 0
                        continue
                    self.summary.fail(job.file.name, outcome.text)
                    unavailable += outcome.kind is Unavailable
                    if host and (outcome.kind is Refused or unavailable >= _MOST_UNAVAILABLE):
                        self._halted.add(host)
                yield read
            if unasked:
                self.summary.fail(host, f"{unasked} more files were not asked for, after that answer.")


def _examine_all(span: Span, folder: Location | None, jobs: list[_Job]) -> list[Contents | _Fault]:
    outcomes: list[Contents | _Fault] = []
    shelf = folder and places.inside(folder, copies.FOLDER)
    with ExitStack() as stack:

        @cache
        def home() -> Path:
            """Where the copies of all the jobs are written, before they are moved to the shelf."""
            if local := None if is_bucket(str(shelf)) else Path(str(shelf)):
                local.mkdir(parents=True, exist_ok=True)
            return stack.enter_context(scratch_folder(local))

        for job in jobs:
            try:
                outcomes.append(_examine(job, span, shelf, home))
            except NothingSelected:  # a pass over another sea
                outcomes.append([])
            except (Refused, Unavailable) as error:
                outcomes.append(_Fault(reason(error), type(error)))
                if isinstance(error, Refused):
                    break
            except Exception as error:
                outcomes.append([[]] if _is_ours(job.file) else _Fault(reason(error)))
    return outcomes


def _is_ours(file: Input) -> bool:
    with suppress(GeosegError):
        return not (file.remote or file.reading.variable) and is_output(file.name)
    return False


def _examine(job: _Job, span: Span, shelf: Location | None, home: Callable[[], Path]) -> Contents:
    """Read every pixel that will be used, so that damage shows here and not in the maps round it.

    The scenes are copied onto any `shelf` on the way, so that the file is opened only once. Those of
    a local file are not, if they would take more than its room.
    """
    file, scene = job.file, job.file.open()
    if scene.encoding.get("geoseg_output"):
        return [[]]
    if "time" not in scene.dims:
        raise GeosegError("it has no date. Put one in its name, such as 20240501T12, or state `dates`.")
    if scene.variables["time"].dtype.kind != "M":
        raise GeosegError("its dates are not all real ones. State `dates`, or use `geoseg segment`.")
    grid, times = Grid.of(scene), seconds_in(scene)
    order, pixels = ("time", grid.y, grid.x), grid.shape[0] * grid.shape[1]
    if any(v.dims != order[-v.ndim :] for v in scene.data_vars.variables.values()):
        scene = scene.transpose(*order)
    attrs = scene.variables["sst"].attrs
    common = digest(attrs, grid.mapping).encode() + grid.ys.tobytes() + grid.xs.tobytes()
    wanted = [k for k, at in enumerate(times) if (at in job.known if job.known else span[0] <= at <= span[1])]
    contents: Contents = [[at] for at in times]
    copying = file.remote or job.known or scene.nbytes * len(wanted) <= job.room * len(times)
    count = min(max(_AT_ONCE // pixels, 1), _MOST_STEPS)
    for steps in (wanted[start : start + count] for start in range(0, len(wanted), count)):
        hashes, clear = [hashlib.sha256(common) for _ in steps], Counter[int]()
        with ExitStack() as stack:
            writers = []
            if shelf and copying:
                for layer, step in enumerate(steps):
                    one = scene if len(times) == 1 else scene.isel(time=[step])
                    writers.append(stack.enter_context(closing(copies.Writer(one, home() / str(layer)))))
            for layer, fields in _bands(scene if len(times) == 1 else scene.isel(time=steps)):
                clear[layer] += int(np.isfinite(fields["sst"]).sum())
                for values in fields.values():
                    hashes[layer].update(np.ascontiguousarray(values).view(np.uint8).data)
                if writers:
                    writers[layer].add(fields)
            for layer, step in enumerate(steps):
                content = job.known[times[step]] if job.known else hashes[layer].hexdigest()[:16]
                contents[step] += [content, clear[layer], pixels, attrs.get("units"), grid_digest(grid)]
                if shelf and writers and (name := copies.name_of(times[step], content)) not in job.before:
                    if job.known and not file.remote and change_stamp(file.name) != file.stamp:
                        raise GeosegError("it changed during the run. Run again.")
                    writers[layer].finish()
                    put_in_place(writers[layer].path, places.inside(shelf, name))
    return contents


def grid_digest(grid: Grid) -> str:
    """What the state knows a grid by."""
    return token_of(grid.y, grid.x, grid.mapping, grid.ys.tobytes(), grid.xs.tobytes())[:12]


def _bands(scene: xr.Dataset) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """The fields of each time, with its number, a band of rows after another."""
    sst, names = scene.variables["sst"], sorted(map(str, scene.data_vars))
    y = sst.dims[1]
    tops = np.cumsum((0, *sst.chunksizes.get(y, [scene.sizes[y]]))).tolist()
    for rows in pairwise(tops):
        band = scene if len(tops) == 2 else scene.isel({y: slice(*rows)})
        arrays = (band.variables[name].data for name in names)
        # The graph of a whole band has nothing to cull, and optimising it takes longer than a small read.
        computed = dask.compute(
            *arrays, scheduler="synchronous", optimize_graph=len(tops) > 2, traverse=False
        )
        fields = dict(zip(names, computed, strict=True))
        for layer in range(scene.sizes["time"]):
            yield (
                layer,
                {name: values[layer] if values.ndim == 3 else values for name, values in fields.items()},
            )
