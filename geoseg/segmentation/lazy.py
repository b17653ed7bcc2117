"""The two passes as a dask graph over power-of-two blocks. Building it reads no pixels."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from geoseg.estimators.multiscale import Block, Context, Summary, View
from geoseg.segmentation.rereading import again
from geoseg.segmentation.schedule import Moment
from geoseg.segmentation.sensors import Layout, Sensor
from geoseg.segmentation.tiles import LEARNT, Area, Job, areas, has_errors, position, within

BLOCK = 1024
_FEW_BLOCKS = 4  # in a scene that may as well wait in memory for its second pass


@dataclass(frozen=True)
class _Mosaic:
    """How to read one scene from the blocks that a task is handed."""

    places: list[Area]
    present: list[bool]
    flips: tuple[slice, slice]
    provisional: bool

    def read(self, pieces: list[list[NDArray]], rows: slice, columns: slice) -> Block:
        parts = iter(pieces)
        maps = (self._stitched(next(parts), (rows, columns)) if present else None for present in self.present)
        return Block(*maps, self.provisional)  # type: ignore[arg-type, call-arg]

    def _stitched(self, pieces: list[NDArray], area: Area) -> NDArray:
        whole = np.empty([s.stop - s.start for s in area], pieces[0].dtype)
        for piece, place in zip(pieces, self.places, strict=True):
            rows, columns = (
                slice(max(a.start, p.start), min(a.stop, p.stop)) for a, p in zip(area, place, strict=True)
            )
            if rows.start < rows.stop and columns.start < columns.stop:
                pixels = np.asarray(piece).reshape(piece.shape[-2:])[self.flips]
                whole[within((rows, columns), area)] = pixels[within((rows, columns), place)]
        return whole


@dataclass
class _Graph:
    job: Job
    layout: Layout
    block: int
    token: str
    tasks: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.areas = list(areas(self.job.whole, (self.block, self.block)))
        sizes = ([min(self.block, n - k) for k in range(0, n, self.block)] for n in self.job.sheet.shape)
        self.chunks = tuple(tuple(along[flip]) for along, flip in zip(sizes, self.layout.flips, strict=True))

    @property
    def job_key(self) -> str:
        """The job is sent once, as a task of its own.

        As a second input of every other task it also keeps dask from fusing them, which would hold a scene's
        summary in memory while it is solved.
        """
        return f"geoseg-job-{self.token}"

    def cut(self, array: Any) -> Any:
        """An input in blocks that start where the estimator's rows and columns do."""
        chunks = (1,) * (array.ndim - 2) + self.chunks
        return (
            array.rechunk(chunks) if isinstance(array, da.Array) else da.from_array(array, chunks, name=False)
        )

    def number(self, area: Area) -> tuple[int, ...]:
        """The position of a block in the data's own orientation."""
        along = zip(area, self.chunks, self.layout.flips, strict=True)
        return tuple(range(len(chunks))[flip][s.start // self.block] for s, chunks, flip in along)

    def reading(
        self, arrays: list[Any], index: tuple[int, ...], provisional: bool, area: Area
    ) -> tuple[Any, list]:
        """A mosaic of the blocks that touch an area, and their keys."""
        (height, width), block, places, numbers = self.job.sheet.shape, self.block, [], []
        rows = range(area[0].start // block * block, area[0].stop, block)
        for top, turn, left in product(rows, (-width, 0, width), range(0, width, block)):
            place = slice(top, min(top + block, height)), slice(left, min(left + block, width))
            if left + turn < area[1].stop and place[1].stop + turn > area[1].start:
                places.append((place[0], slice(left + turn, place[1].stop + turn)))
                numbers.append(self.number(place))
        keys = [[(a.name, *position(a, index), *n) for n in numbers] for a in arrays if a is not None]
        return _Mosaic(places, [a is not None for a in arrays], self.layout.flips, provisional), keys

    def reread(self, array: Any, sensor: int, moments: list[Moment], lead: tuple[int, ...]) -> Any:
        """An input for the second pass, each of whose scenes is read again once its context is solved."""
        if array is None or array.shape[-3] == 1 < len(moments):  # one mask for all times
            return array
        gates: dict[tuple[int, ...], Any] = {}
        for index in np.ndindex(lead):
            gate, moment = (f"geoseg-solved-{self.token}", *index), moments[index[-1]]
            self.tasks[gate] = (bool, (f"geoseg-context-{self.token}", *index))
            for k, step in self.job.pixel_sources(moment) or [moment.surface]:
                for area in self.areas if k == sensor else ():
                    gates.setdefault((*position(array, (*index[:-1], step)), *self.number(area)), gate)
        copy = again(array, gates)
        if copy is not array:  # in the contexts' own layer, since layers may not form a cycle
            self.tasks.update(copy.dask)
        return copy

    def view(self, sensor: Sensor, arrays: list[Any], name: tuple[int, ...]) -> Any:
        """The key of a scene's view. `name` is the sensor's number, then the scene's index."""
        key = (f"geoseg-view-{self.token}", *name)
        if key not in self.tasks:
            parts = [(f"geoseg-summary-{self.token}", *name, k) for k in range(len(self.areas))]
            for part, area in zip(parts, self.areas, strict=True):
                mosaic, keys = self.reading(
                    arrays, name[1:], sensor.provisional, self.job.widened(area, 0, 2)
                )
                self.tasks[part] = (partial(_summarise, mosaic, area, has_errors(sensor)), self.job_key, keys)
            self.tasks[key] = (partial(_prepare, self.areas), self.job_key, parts)
        return key


def in_graph(
    job: Job, layout: Layout, sensors: list[Sensor], moments: list[Moment], block: int
) -> dict[str, da.Array]:
    """The result's arrays, on the layout's axes."""
    lead = (*sensors[0].arrays[0].shape[:-3], len(moments))
    graph = _Graph(job, layout, block, "")
    first = [[None if a is None else graph.cut(a) for a in sensor.arrays] for sensor in sensors]
    inputs = [a for arrays in first for a in arrays if a is not None]
    graph.token = token = tokenize(
        job, moments, [s.provisional for s in sensors], [a.name for a in inputs], layout.flips
    )
    graph.tasks[graph.job_key] = (partial(replace, job),)
    second = first
    if len(graph.areas) > _FEW_BLOCKS:
        second = [[graph.reread(a, k, moments, lead) for a in arrays] for k, arrays in enumerate(first)]

    for index in np.ndindex(lead):
        other, moment = index[:-1], moments[index[-1]]
        sources = [moment.surface, *((use.sensor, use.step) for use in moment.uses)]
        views = [graph.view(sensors[k], first[k], (k, *other, step)) for k, step in sources]
        context = (f"geoseg-context-{token}", *index)
        graph.tasks[context] = (partial(_solve, moment), graph.job_key, views)
        graph.tasks[(f"geoseg-learnt-{token}", *index, 0)] = (
            partial(_learnt, len(lead)),
            graph.job_key,
            context,
        )
        own = job.pixel_sources(moment)
        for area in graph.areas:
            wide, number = job.widened(area), graph.number(area)
            readings = [
                graph.reading(second[k], (*other, t), sensors[k].provisional, wide)
                for k, t in own or sources[:1]
            ]
            task = partial(_refine, [mosaic for mosaic, _ in readings], bool(own), area, len(lead))
            graph.tasks[(f"geoseg-block-{token}", *index, *number)] = (
                task,
                graph.job_key,
                context,
                [keys for _, keys in readings],
            )

    shared = HighLevelGraph.from_collections(f"geoseg-block-{token}", graph.tasks, inputs)
    ones = tuple((1,) * size for size in lead)
    blocks = da.Array(
        shared, f"geoseg-block-{token}", ones + graph.chunks, meta=np.empty((0,) * (len(lead) + 2), object)
    )
    arrays = {
        name: blocks.map_blocks(
            getitem, name, meta=np.empty((0,) * blocks.ndim, kind), token=f"geoseg-{name}"
        )
        for name, kind in job.outputs.items()
    }
    learnt: dict[Any, Any] = {
        (f"geoseg-values-{token}", *i, 0): (f"geoseg-learnt-{token}", *i, 0) for i in np.ndindex(lead)
    }
    values = HighLevelGraph.from_collections(f"geoseg-values-{token}", learnt, [blocks])  # type: ignore[list-item]
    table = da.Array(values, f"geoseg-values-{token}", (*ones, (len(LEARNT),)), np.float32)
    return arrays | {name: table[..., k] for k, name in enumerate(LEARNT)}


def _summarise(mosaic: _Mosaic, area: Area, errors: bool, job: Job, pieces: list[list[NDArray]]) -> Summary:
    return job.summarise(partial(mosaic.read, pieces), area, errors)


def _prepare(places: list[Area], job: Job, parts: list[Summary]) -> View:
    summary = Summary.blank(job.sheet.shape, parts[0].variance is not None)
    for part, place in zip(parts, places, strict=True):
        summary.paste(part, *place)
    return job.prepare(summary)


def _solve(moment: Moment, job: Job, views: list[View]) -> Context:
    return job.solve(moment, views[0], views[1:])


def _learnt(axes: int, job: Job, context: Context) -> NDArray:
    return job.learnt(context)[(None,) * axes]


def _refine(
    mosaics: list[_Mosaic], own: bool, area: Area, axes: int, job: Job, context: Context, pieces: list[Any]
) -> dict[str, NDArray]:
    readers: list[Any] = [partial(mosaic.read, part) for mosaic, part in zip(mosaics, pieces, strict=True)]
    out: dict[str, NDArray] = {
        name: np.empty([s.stop - s.start for s in area], kind) for name, kind in job.outputs.items()
    }
    job.refine(
        readers[0], readers if own else [], context, area, {n: a[mosaics[0].flips] for n, a in out.items()}
    )
    return {name: array[(None,) * axes] for name, array in out.items()}
