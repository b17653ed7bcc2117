"""The pyramid of ever coarser cells, and moving fields between its levels.

Level 0 has cells of 2×2 pixels. Level `PATCH_LEVEL` has patches of 8×8. The top level is one cell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import (
    FOUR,
    HALF,
    QUARTER,
    ZERO,
    Field,
    Water,
    framed,
    halved,
    kernel,
)
from geoseg.estimators.multiscale.coast import EAST, ORPHAN, SOUTH, WET, coarsen, open_water

PATCH_LEVEL = 2
PATCH = 2 << PATCH_LEVEL
"""The side of a patch, in pixels. Blocks start on multiples of it."""
_NOT_KEPT = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class Level:
    """The water at one level.

    Attributes
    ----------
    water : ndarray
        Each cell's bits; see `coast`.
    shore : ndarray
        The smoothed share of land. To save memory, level 0 has none.
    aspect : ndarray
        The width over the height of each row's cells.
    """

    water: Water
    shore: Field
    aspect: Field

    @property
    def shape(self) -> tuple[int, ...]:
        """Its rows and columns, frame included."""
        return self.water.shape


def levels_of(water: Water, aspect: Field, shore: Field | None = None) -> list[Level]:
    """Every level from that of `water` up to a single cell, and at least up to the one above the patches.

    Marks the orphans of `water` in place. `shore` is the first level's, if that is not level 0.
    """
    land = framed(water.shape) if shore is None else shore
    if shore is None:
        np.equal(water[1:-1, 1:-1], 0, out=land[1:-1, 1:-1], casting="unsafe")
    levels = [Level(water, _NOT_KEPT if shore is None else shore, aspect)]
    while water.size > 9 or len(levels) < PATCH_LEVEL + 2:
        land, water = restrict(land, np.ones_like(water)), coarsen(water)
        second = np.minimum(2 * np.arange(len(water)), len(aspect) - 1)
        aspect = HALF * (aspect[second] + aspect[np.maximum(second - 1, 0)])
        levels.append(Level(water, blur(land), aspect))
    return levels


def coarsened(field: Field, levels: list[Level]) -> Field:
    """`restrict` from the first of some levels up to the last."""
    for level in levels[:-1]:
        field = restrict(field, level.water)
    return field


def refined(field: Field, levels: list[Level]) -> Field:
    """Interpolate from the last of some levels down to the first, never through land."""
    for level, coarser in zip(levels[-2::-1], levels[:0:-1], strict=True):
        field = prolong(field, coarser.water, level.shape)
    return field


def spread(patches: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Give each framed cell of level 0 the value of its patch."""
    rows, columns = ((np.arange(n) - 1) // (PATCH // 2) + 1 for n in shape)
    return patches.take(rows, 0).take(columns, 1)


def restrict(field: Field, water: Water) -> Field:
    """A quarter of the sum over each parent's own children."""
    parent = framed((*field.shape[:-2], *halved(field.shape)))
    _restrict(field.reshape(-1, *water.shape), water, parent.reshape(-1, *parent.shape[-2:]))
    return parent


def prolong(parent: Field, water: Water, shape: tuple[int, ...]) -> Field:
    """Interpolate the last two axes with the weights [1, 3, 3, 1] / 4, but never through a closed face."""
    field = framed((*parent.shape[:-2], *shape))
    _prolong(parent.reshape(-1, *water.shape), water, field.reshape(-1, *shape))
    return field


def distribute(field: Field, water: Water) -> Field:
    """The adjoint of `prolong`: each cell is shared among the parents, on `water`, that it draws on."""
    parent = framed((*field.shape[:-2], *water.shape))
    _distribute(field.reshape(-1, *field.shape[-2:]), water, parent.reshape(-1, *water.shape))
    return parent


def enlarge(field: Field, shape: tuple[int, ...]) -> Field:
    """Interpolate a smooth field over any number of levels, without regard to land."""
    if field.shape[-2:] == shape:
        return field
    parent = enlarge(field, halved(shape))
    return prolong(parent, open_water(*parent.shape[-2:]), shape)


def blur(field: Field) -> Field:
    """Smooth the last two axes with [1, 4, 6, 4, 1] / 16. All that lies outside counts as zero."""
    smooth = framed(field.shape)
    _blur(field.reshape(-1, *field.shape[-2:]), smooth.reshape(-1, *field.shape[-2:]))
    return smooth


@kernel
def _restrict(fields: Field, water: Water, parents: Field) -> None:
    row = np.empty(water.shape[1], np.float32)
    for k in range(len(fields)):
        for i in range(parents.shape[1] - 2):
            for j in range(water.shape[1]):
                top, low = fields[k, 2 * i + 1, j], fields[k, 2 * i + 2, j]
                row[j] = (top if water[2 * i + 1, j] & (WET | ORPHAN) == WET else ZERO) + (
                    low if water[2 * i + 2, j] & (WET | ORPHAN) == WET else ZERO
                )
            for j in range(parents.shape[2] - 2):
                parents[k, i + 1, j + 1] = QUARTER * (row[2 * j + 1] + row[2 * j + 2])


@kernel
def _distribute(fields: Field, water: Water, parents: Field) -> None:
    rows, columns = fields.shape[1:]
    row, north = np.zeros(columns + 2, np.float32), np.zeros(columns + 2, np.float32)
    south = np.zeros(columns + 2, np.float32)
    for i in range(water.shape[0] - 2):
        for j in range(water.shape[1] - 2):
            north[2 * j + 1] = north[2 * j + 2] = QUARTER if water[i, j + 1] & SOUTH else ZERO
            south[2 * j + 1] = south[2 * j + 2] = QUARTER if water[i + 1, j + 1] & SOUTH else ZERO
        for k in range(len(fields)):
            f, beyond = fields[k], min(2 * i + 3, rows - 1)
            for j in range(columns):
                top, low = f[2 * i + 1, j], f[2 * i + 2, j]
                row[j] = top + north[j] * (f[2 * i, j] - top) + low + south[j] * (f[beyond, j] - low)
            for j in range(water.shape[1] - 2):
                left, right = row[2 * j + 1], row[2 * j + 2]
                west = (QUARTER if water[i + 1, j] & EAST else ZERO) * (row[2 * j] - left)
                east = (QUARTER if water[i + 1, j + 1] & EAST else ZERO) * (row[2 * j + 3] - right)
                parents[k, i + 1, j + 1] = left + right + west + east


@kernel
def _prolong(parents: Field, water: Water, fields: Field) -> None:
    rows, columns = water.shape[0], water.shape[1] - 2
    wide = np.empty((3, 2 * columns), np.float32)
    for count in range(len(parents) * rows):
        k, i = count // rows, count % rows
        here = wide[i % 3]
        for j in range(columns):
            x, west, east = parents[k, i, j + 1], parents[k, i, j], parents[k, i, j + 2]
            here[2 * j] = x + (QUARTER if water[i, j] & EAST else ZERO) * (west - x)
            here[2 * j + 1] = x + (QUARTER if water[i, j + 1] & EAST else ZERO) * (east - x)
        if i == 0:
            continue
        above, share = wide[(i + 2) % 3], wide[(i + 1) % 3]
        for j in range(columns):
            share[2 * j] = share[2 * j + 1] = QUARTER if water[i - 1, j + 1] & SOUTH else ZERO
        if 0 < 2 * i - 2 < fields.shape[1] - 1:
            for j in range(fields.shape[2] - 2):
                fields[k, 2 * i - 2, j + 1] = above[j] + share[j] * (here[j] - above[j])
        if 2 * i - 1 < fields.shape[1] - 1:
            for j in range(fields.shape[2] - 2):
                fields[k, 2 * i - 1, j + 1] = here[j] + share[j] * (above[j] - here[j])


@kernel
def _blur(fields: Field, smooth: Field) -> None:
    rows, columns = fields.shape[1:]
    row, six, scale = np.zeros(columns + 2, np.float32), np.float32(6), np.float32(1 / 256)
    for k in range(len(fields)):
        f = fields[k]
        for i in range(rows - 2):
            far, beyond = f[max(i - 1, 0)], f[min(i + 3, rows - 1)]
            for j in range(columns):
                row[j + 1] = far[j] + beyond[j] + FOUR * (f[i, j] + f[i + 2, j]) + six * f[i + 1, j]
            for j in range(columns - 2):
                total = row[j] + row[j + 4] + FOUR * (row[j + 1] + row[j + 3]) + six * row[j + 2]
                smooth[k, i + 1, j + 1] = scale * total
