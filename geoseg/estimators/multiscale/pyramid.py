"""The way up: observations gathered into ever coarser cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    HALF,
    ONE,
    QUARTER,
    TINY,
    ZERO,
    Field,
    Single,
    Water,
    framed,
    kernel,
)
from geoseg.estimators.multiscale.transfer import blur, enlarge, restrict
from geoseg.estimators.multiscale.water import ORPHAN, coarsen

CROWDING = 0.025
"""The weight at which a cell counts half. Neighbours say much the same, so a lone pixel is worth more."""
NOT_KEPT = np.zeros((0, 0), np.float32)
"""Stands for a smooth map of the finest level, which is interpolated band by band to save memory."""
_FIRMEST = np.float32(50)  # a wide footprint's errors are mostly shared with its neighbours


@dataclass(frozen=True)
class Basin:
    """The water at one level: its faces, its smoothed share of land, and each row's width over height."""

    water: Water
    shore: Field
    aspect: Field


@dataclass(frozen=True)
class Cells:
    """The observations at one level.

    Attributes
    ----------
    weight, value : ndarray
        How well each cell is observed, from 0 to 1, and the mean of what is.
    centre : ndarray, optional
        Where in the cell that mean was taken, in cells from its middle along columns and rows.
    wide : Cells, optional
        Observations with wide footprints. Their weight is a precision, which adds up over the cells that a
        footprint covers, so they shape the field only at larger scales.
    """

    weight: Field
    value: Field
    centre: Field | None = None
    wide: "Cells | None" = None

    def mapped(self, change: Callable[[Field], Field]) -> "Cells":
        """The same observations with every array cut or moved."""
        centre = None if self.centre is None else change(self.centre)
        return Cells(change(self.weight), change(self.value), centre, self.wide and self.wide.mapped(change))

    def less(self, field: Field) -> "Cells":
        """The observations' departures from a field."""
        return replace(self, value=self.value - field, wide=self.wide and self.wide.less(field))


def basins(water: Water, aspect: Field, given: Field | None = None) -> list[Basin]:
    """Every level, from that of `water` up to a single cell. Marks the orphans of `water` in place.

    `given` is the first level's shore, if that is not the finest level.
    """
    land = framed(water.shape) if given is None else given
    if given is None:
        np.equal(water[1:-1, 1:-1], 0, out=land[1:-1, 1:-1], casting="unsafe")
    waters, shores = [water], [NOT_KEPT if given is None else given]
    while waters[-1].size > 9:
        land = restrict(land, np.ones_like(waters[-1]))
        shores.append(blur(land))
        waters.append(coarsen(waters[-1]))
    return list(map(Basin, waters, shores, row_levels(aspect, len(waters))))


def row_levels(rows: Field, count: int) -> list[Field]:
    """A value for each framed row, at `count` levels."""
    found = [rows]
    for _ in range(count - 1):
        second = np.minimum(2 * np.arange((len(rows) + 3) // 2), len(rows) - 1)
        found.append(rows := HALF * (rows[second] + rows[np.maximum(second - 1, 0)]))
    return found


def gather(cells: Cells, levels: list[Basin]) -> list[Cells]:
    """The observations at every level, from `cells` up."""
    found = [cells]
    for basin, coarser in pairwise(levels):
        fine, sums = found[-1], framed((4, *coarser.water.shape))
        centre = np.zeros((2, 1, basin.water.shape[1]), np.float32) if fine.centre is None else fine.centre
        _gather(fine.weight, fine.value, centre, basin.water, np.float32(CROWDING), sums)
        if wide := fine.wide:
            precision, total = (
                restrict(4 * part, basin.water) for part in (wide.weight, wide.weight * wide.value)
            )
            wide = Cells(np.minimum(precision, _FIRMEST), total / (precision + TINY))
        found.append(Cells(sums[0], sums[1], sums[2:], wide))
    return found


def every_level(patches: Field, levels: list[Basin]) -> list[Field]:
    """A smooth map of patches at every level but the finest."""
    second = [enlarge(patches, basin.water.shape) for basin in levels[1:2]]
    return [NOT_KEPT, *second, *thinned(patches, len(levels) - 2)]


def thinned(smooth: Field, count: int) -> list[Field]:
    """A smooth map, and a sample of it at each level above, `count` in all."""
    maps = []
    for _ in range(count):
        maps.append(smooth)
        rows, columns = (np.minimum(2 * np.arange((n + 3) // 2), n - 2) for n in smooth.shape)
        smooth = smooth.take(rows, 0).take(columns, 1)
    return maps


@kernel
def _gather(
    weight: Field, value: Field, centre: Field, water: Water, crowding: Single, parent: Field
) -> None:
    columns = weight.shape[1]
    w, sums = np.empty(columns, np.float32), np.empty((4, columns), np.float32)
    for i in range(parent.shape[1] - 2):
        sums[:] = 0
        for half in range(2):
            row, shift = 2 * i + 1 + half, QUARTER if half else -QUARTER
            at = min(row, centre.shape[1] - 1)
            for j in range(columns):
                share = weight[row, j] * (ONE + crowding) / (weight[row, j] + crowding)
                w[j] = share * (ZERO if water[row, j] & ORPHAN else ONE)
            for j in range(columns):
                sums[0, j] += w[j]
                sums[1, j] += w[j] * value[row, j]
                sums[2, j] += w[j] * HALF * centre[0, at, j]
                sums[3, j] += w[j] * (HALF * centre[1, at, j] + shift)
        for j in range(parent.shape[2] - 2):
            left, right = sums[0, 2 * j + 1], sums[0, 2 * j + 2]
            parent[0, i + 1, j + 1], w[j] = QUARTER * (left + right), ONE / (left + right + TINY)
            sums[2, 2 * j + 1] += QUARTER * (right - left)
        for k in range(1, 4):
            for j in range(parent.shape[2] - 2):
                parent[k, i + 1, j + 1] = w[j] * (sums[k, 2 * j + 1] + sums[k, 2 * j + 2])
