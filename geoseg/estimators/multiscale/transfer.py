"""Moving fields between the levels of the pyramid, and smoothing them within one."""

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    FOUR,
    HALF,
    ONE,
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
    """Interpolate to the finer level with the weights [1, 3, 3, 1] / 4, but never through a closed face."""
    field = framed(shape)
    _prolong(parent, water, field)
    return field


def enlarge(field: Field, shape: tuple[int, ...]) -> Field:
    """Interpolate a smooth field over any number of levels, without regard to land."""
    if field.shape == shape:
        return field
    parent = enlarge(field, halved(shape))
    return prolong(parent, open_water(*parent.shape), shape)


def blur(field: Field) -> Field:
    """Smooth the last two axes with [1, 4, 6, 4, 1] / 16. All that lies outside counts as zero."""
    smooth = framed(field.shape)
    _blur(field.reshape(-1, *field.shape[-2:]), smooth.reshape(-1, *field.shape[-2:]))
    return smooth


@kernel
def smoothed(J: Field, h: Field, growth: float) -> Field:
    """The mean of the overlapping quadtree, for maps that vary slowly and need not respect land.

    Detail has the variance 1 at the finest level and `growth` times more at each above, and the root's mean
    is zero.
    """
    levels, q = [], ONE
    while True:
        water = open_water(J.shape[0], J.shape[1])
        a = ONE / (ONE + q * J)
        levels.append((a, q * a * h, water))
        if J.size <= 9:
            break
        both = np.zeros((2, (J.shape[0] + 3) // 2, (J.shape[1] + 3) // 2), np.float32)
        _restrict(FOUR * a * J, water, both[0])
        _restrict(FOUR * a * h, water, both[1])
        J, h, q = both[0], both[1], q * np.float32(growth)
        if J.size > 36:
            wide = np.zeros_like(both)
            _blur(both, wide)
            J, h = HALF * (J + wide[0]), HALF * (h + wide[1])
    _, x, water = levels.pop()
    while levels:
        a, own, finer = levels.pop()
        parent = np.zeros_like(a)
        _prolong(x, water, parent)
        x, water = a * parent + own, finer
    return x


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
def _prolong(parent: Field, water: Water, field: Field) -> None:
    columns = parent.shape[1] - 2
    wide = np.empty((3, 2 * columns), np.float32)
    for i in range(parent.shape[0]):
        here = wide[i % 3]
        for j in range(columns):
            x, west, east = parent[i, j + 1], parent[i, j], parent[i, j + 2]
            here[2 * j] = x + (QUARTER if water[i, j] & EAST else ZERO) * (west - x)
            here[2 * j + 1] = x + (QUARTER if water[i, j + 1] & EAST else ZERO) * (east - x)
        if i == 0:
            continue
        above, share = wide[(i + 2) % 3], wide[(i + 1) % 3]
        for j in range(columns):
            share[2 * j] = share[2 * j + 1] = QUARTER if water[i - 1, j + 1] & SOUTH else ZERO
        if 0 < 2 * i - 2 < field.shape[0] - 1:
            for j in range(field.shape[1] - 2):
                field[2 * i - 2, j + 1] = above[j] + share[j] * (here[j] - above[j])
        if 2 * i - 1 < field.shape[0] - 1:
            for j in range(field.shape[1] - 2):
                field[2 * i - 1, j + 1] = here[j] + share[j] * (above[j] - here[j])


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
