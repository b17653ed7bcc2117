"""The two passes over arrays in memory, on every core, writing straight into the result."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale import Block, View
from geoseg.parallel import threads
from geoseg.segmentation.schedule import Moment
from geoseg.segmentation.sensors import Layout, Sensor
from geoseg.segmentation.tiles import LEARNT, Job, Reader, has_errors, position

_LARGE = 2**19  # pixels in a map whose tiles, and not the maps, are shared among the threads
_SMALL = 2**16  # pixels in a map whose work is mostly Python, which threads only slow


def in_memory(job: Job, layout: Layout, sensors: list[Sensor], moments: list[Moment]) -> dict[str, NDArray]:
    """The result's arrays, on the layout's axes."""
    lead = (*sensors[0].arrays[0].shape[:-3], len(moments))
    out: dict[str, NDArray] = {
        name: np.empty((*lead, *job.sheet.shape), kind) for name, kind in job.outputs.items()
    }
    learnt = np.empty((*lead, len(LEARNT)), np.float32)
    needed = sorted(
        {m.surface for m in moments} | {(use.sensor, use.step) for m in moments for use in m.uses}
    )
    scenes = [(other, source) for other in np.ndindex(lead[:-1]) for source in needed]

    def reader(other: tuple[int, ...], source: tuple[int, int]) -> Reader:
        sensor, index = sensors[source[0]], (*other, source[1])
        maps = (None if a is None else np.asarray(a[position(a, index)])[layout.flips] for a in sensor.arrays)
        return partial(_cut, Block(*maps, sensor.provisional))  # type: ignore[arg-type, call-arg]

    def view(scene: tuple[tuple[int, ...], tuple[int, int]]) -> View:
        return job.prepare(job.summarise(reader(*scene), job.whole, has_errors(sensors[scene[1][0]]), tiles))

    def output(index: tuple[int, ...]) -> None:
        other, moment = index[:-1], moments[index[-1]]
        used = [views[other, (use.sensor, use.step)] for use in moment.uses]
        context = job.solve(moment, views[other, moment.surface], used, tiles)
        own = [reader(other, source) for source in job.pixel_sources(moment)]
        parts = {name: array[index][layout.flips] for name, array in out.items()}
        job.refine(reader(other, moment.surface), own, context, job.whole, parts, tiles)
        learnt[index] = job.learnt(context)

    pixels = job.sheet.shape[0] * job.sheet.shape[1]
    large = pixels >= _LARGE
    with threads(large or (len(scenes) > 1 and pixels > _SMALL)) as each:
        maps, tiles = (map, each) if large else (each, map)
        views = dict(zip(scenes, maps(view, scenes), strict=True))
        list(maps(output, np.ndindex(lead)))
    return out | {name: learnt[..., k] for k, name in enumerate(LEARNT)}


def _cut(block: Block, rows: slice, columns: slice) -> Block:
    width = block.values.shape[1]
    inside = columns.start >= 0 and columns.stop <= width
    return block.cut(rows, columns if inside else np.arange(columns.start, columns.stop) % width)
