"""What is in each input. A file is read when it is new or changed, and its scenes are known by content."""

import hashlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.parallel import Workers, batches
from geoseg.readers import NothingSelected
from geoseg.runs.inputs import Input, Reading, Span
from geoseg.runs.state import State, digest
from geoseg.runs.summary import Summary, reason

# For each time of a file: [time, digest, clear pixels, pixels], or just [time] if it has not been needed.
Contents = list[list[Any]]

MOST_DOWNLOADS = 4  # at once: a cluster must not overwhelm a public server
_AT_ONCE = 2**22  # pixels


class Scene(NamedTuple):
    """One time of one input."""

    time: int
    digest: str
    clear: int
    pixels: int
    input: Input

    @property
    def id(self) -> str:
        """The same for a copy of the scene, and different for a correction."""
        return f"{self.time}/{self.input.source}/{self.digest}"


@dataclass
class Inventory:
    """The scenes that can be read, in order of time, and the ids of those that could be but now cannot."""

    scenes: list[Scene] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)


def take_inventory(
    inputs: list[Input], span: Span, state: State, workers: Workers, summary: Summary
) -> Inventory:
    """Examine the inputs that the state does not know. A bad one is named in the summary and left out."""
    known, found, unknown = state.inputs(), {}, []
    inventory, prefix = Inventory(), cache(_prefix)
    for file in inputs:
        stamp, contents = known.get(prefix(file.reading) + file.name, (None, []))
        complete = all(len(row) > 1 or not span[0] <= row[0] <= span[1] for row in contents)
        if complete and stamp == (file.stamp or "") and (file.stamp or summary.dry_run):
            found[file] = contents
        elif file.remote and summary.dry_run:  # the listing's time must do
            time = int(np.array(file.remote.time or 0).astype("M8[s]").astype(np.int64))
            found[file] = [[time, digest(file.name), 1, 1]]
        else:
            unknown.append(file)
    most = MOST_DOWNLOADS if any(file.remote for file in unknown) else None
    for files, outcomes in workers.each(partial(_examine_all, span), batches(unknown, workers.slots), most):
        read = {}
        for number, file in enumerate(files):
            outcome = reason(outcomes) if isinstance(outcomes, BaseException) else outcomes[number]
            if isinstance(outcome, str):
                summary.fail(file.name, outcome)
                _, before = known.get(prefix(file.reading) + file.name, (None, []))
                inventory.unreadable.update(scene.id for scene in _scenes(file, before, span))
            else:
                read[file] = outcome
        state.remember(
            (prefix(file.reading) + file.name, file.stamp or "", rows) for file, rows in read.items()
        )
        found.update(read)
    # Of two copies, the first by name is used. The order never depends on which was read first.
    scenes = {
        scene.id: scene for file in reversed(inputs) for scene in _scenes(file, found.get(file, []), span)
    }
    inventory.scenes = sorted(scenes.values(), key=lambda scene: (scene.time, scene.id))
    return inventory


def seconds_of(scene: xr.Dataset) -> list[int]:
    """A scene's times, as a run counts them."""
    return scene["time"].values.astype("M8[s]").astype(np.int64).tolist()


def _prefix(reading: Reading) -> str:
    return digest(astuple(reading)[:-1] + reading.stated)[:8] + " "


def _scenes(file: Input, contents: Contents, span: Span) -> Iterator[Scene]:
    return (Scene(*row, file) for row in contents if len(row) > 1 and span[0] <= row[0] <= span[1])  # type: ignore[call-arg]


def _examine_all(span: Span, files: list[Input]) -> list[Contents | str]:
    outcomes: list[Contents | str] = []
    for file in files:
        try:
            outcomes.append(_examine(file, span))
        except NothingSelected:  # a pass over another sea
            outcomes.append([])
        except Exception as error:
            outcomes.append(reason(error))
    return outcomes


def _examine(file: Input, span: Span) -> Contents:
    """Read every pixel that will be used, so that damage shows here and not in the maps round it."""
    scene = file.open()
    if "time" not in scene.dims:
        raise GeosegError("it has no date. Put one in its name, such as 20240501T12.")
    grid, times = Grid.of(scene), seconds_of(scene)
    scene, pixels = scene.transpose("time", grid.y, grid.x), grid.shape[0] * grid.shape[1]
    common = digest(scene.sst.attrs, grid.mapping).encode() + grid.ys.tobytes() + grid.xs.tobytes()
    wanted = [step for step, time in enumerate(times) if span[0] <= time <= span[1]]
    contents: Contents = [[time] for time in times]
    tops = np.cumsum((0, *scene.sst.chunksizes.get(grid.y, grid.shape[:1]))).tolist()
    count = max(_AT_ONCE // pixels, 1)
    for start in range(0, len(wanted), count):
        steps = wanted[start : start + count]
        hashes, clear = [hashlib.sha256(common) for _ in steps], np.zeros(len(steps), int)
        for rows in pairwise(tops):
            band = scene if len(times) == 1 else scene.isel(time=steps)
            band = (band if len(tops) == 2 else band.isel({grid.y: slice(*rows)})).compute(
                scheduler="synchronous"
            )
            clear += np.isfinite(band.sst.values).sum(axis=(1, 2))
            for name in sorted(map(str, band.data_vars)):
                values = band.variables[name].values
                for layer, hasher in enumerate(hashes):
                    hasher.update((values[layer] if values.ndim == 3 else values).tobytes())
        for step, hasher, seen in zip(steps, hashes, clear.tolist(), strict=True):
            contents[step] += [hasher.hexdigest()[:16], seen, pixels]
    return contents
