"""The two passes over the tiles of a map, whoever holds its pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators import multiscale
from geoseg.estimators.multiscale import (
    HALO,
    Block,
    Context,
    Glimpse,
    Parameters,
    Sheet,
    Summary,
    View,
    Window,
)
from geoseg.estimators.multiscale.bands import Map
from geoseg.parallel import reuse_freed_memory
from geoseg.segmentation.schedule import Moment
from geoseg.segmentation.sensors import Sensor

TILE = (256, 512)
"""Rows and columns that a kernel works on at once. Their arrays fit in the cache."""

Area = tuple[slice, slice]
Reader = Callable[[slice, slice], Block]
"""Gives a scene's pixels in some rows and columns. On a global grid the columns may run past either side."""


def areas(whole: Area, size: Sequence[int]) -> Iterator[Area]:
    """Cut an area into pieces of `size`, row by row."""
    cuts = (
        [slice(k, min(k + n, s.stop)) for k in range(s.start, s.stop, n)]
        for s, n in zip(whole, size, strict=True)
    )
    return product(*cuts)


def within(area: Area, outer: Area) -> Area:
    """Where `area` lies in an array that holds `outer`."""
    rows, columns = (slice(a.start - o.start, a.stop - o.start) for a, o in zip(area, outer, strict=True))
    return rows, columns


@dataclass(frozen=True)
class Job:
    """All that the tasks share. It holds no pixels."""

    sheet: Sheet
    parameters: Parameters
    footprints: tuple[float, ...]
    tile: tuple[int, int]
    outputs: dict[str, type]

    @property
    def whole(self) -> Area:
        """The area of a map."""
        return slice(0, self.sheet.shape[0]), slice(0, self.sheet.shape[1])

    def widened(self, area: Area, before: int = HALO, after: int = HALO) -> Area:
        """An area with its halo, as far as the map goes."""
        (rows, columns), (height, width), beyond = area, self.sheet.shape, min(self.sheet.margin, HALO)
        return (
            slice(max(rows.start - before, 0), min(rows.stop + after, height)),
            slice(max(columns.start - before, -beyond), min(columns.stop + after, width + beyond)),
        )

    def summarise(self, read: Reader, area: Area, errors: bool, each: Map = map) -> Summary:
        """The first pass over an area."""
        reuse_freed_memory()
        summary = Summary.blank((area[0].stop - area[0].start, area[1].stop - area[1].start), errors)

        def one(tile: Area) -> None:
            part = multiscale.summarise(read(*self.widened(tile, 0, 2)), self.sheet.origin)
            summary.paste(part, *within(tile, area))

        list(each(one, areas(area, self.tile)))
        return summary

    def prepare(self, summary: Summary) -> View:
        """A scene's view, from its whole summary."""
        return multiscale.prepare(summary, self.sheet, self.parameters)

    def solve(self, moment: Moment, surface: View, views: Sequence[View], each: Map = map) -> Context:
        """An output's context, from the views of its surface and of its scenes."""
        glimpses = [
            Glimpse(view, use.days, use.own, use.sensor == 0, self.footprints[use.sensor])
            for use, view in zip(moment.uses, views, strict=True)
        ]
        return multiscale.solve(surface, glimpses, self.sheet, self.parameters, each)

    def pixel_sources(self, moment: Moment) -> list[tuple[int, int]]:
        """The scenes whose pixels the second pass reads as observations."""
        return [(u.sensor, u.step) for u in moment.uses if u.own and self.footprints[u.sensor] == 1]

    def refine(
        self,
        surface: Reader,
        own: list[Reader],
        context: Context,
        area: Area,
        out: dict[str, NDArray],
        each: Map = map,
    ) -> None:
        """The second pass over an area, into arrays of its size. The first `own` scene is the surface."""

        def one(tile: Area) -> None:
            wide = self.widened(tile)
            blocks = [read(*wide) for read in own]
            window = Window(wide[0].start, wide[1].start, within(tile, wide))
            parts = {name: array[within(tile, area)] for name, array in out.items()}
            multiscale.refine(
                blocks[0] if blocks else surface(*wide), blocks, context, self.sheet, window, parts
            )

        list(each(one, areas(area, self.tile)))

    def learnt(self, context: Context) -> NDArray[np.float32]:
        """The values of `LEARNT`."""
        values = [context.edge_threshold / (self.sheet.kelvin or 1), context.white_noise**0.5]
        return np.full(2, np.nan, np.float32) if context.empty else np.array(values, np.float32)


LEARNT = ("edge_threshold", "white_noise")


def position(array: Any, index: tuple[int, ...]) -> tuple[int, ...]:
    """The index of a map in one of a sensor's arrays, which may hold one map for many."""
    return tuple(k if size > 1 else 0 for k, size in zip(index, array.shape, strict=False))


def has_errors(sensor: Sensor) -> bool:
    """Whether a sensor gives the errors of its observations."""
    return sensor.arrays[-1] is not None
