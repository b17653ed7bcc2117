"""Moving fields between the levels of the pyramid, and smoothing them within one."""

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    FOUR,
    QUARTER,
    ZERO,
    Field,
    Water,
    framed,
    halved,
    kernel,
)
from geoseg.estimators.multiscale.water import EAST, ORPHAN, SOUTH, WET, open_water


def restrict(field: Field, water: Water) -> Field:
    """A quarter of the sum over each parent's own children."""
    parent = framed(halved(field.shape))
    _restrict(field, water, parent)
    return parent


def prolong(parent: Field, water: Water, shape: tuple[int, ...]) -> Field:
    """Interpolate the last two axes with the weights [1, 3, 3, 1] / 4, but never through a closed face."""
    field = framed((*parent.shape[:-2], *shape))
    _prolong(parent.reshape(-1, *water.shape), water, field.reshape(-1, *shape))
    return field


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
def _restrict(field: Field, water: Water, parent: Field) -> None:
    row = np.empty(field.shape[1], np.float32)
    for i in range(parent.shape[0] - 2):
        for j in range(field.shape[1]):
            top, low = field[2 * i + 1, j], field[2 * i + 2, j]
            row[j] = (top if water[2 * i + 1, j] & (WET | ORPHAN) == WET else ZERO) + (
                low if water[2 * i + 2, j] & (WET | ORPHAN) == WET else ZERO
            )
        for j in range(parent.shape[1] - 2):
            parent[i + 1, j + 1] = QUARTER * (row[2 * j + 1] + row[2 * j + 2])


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
