"""Which cells hold water and which of them touch, at every level of the pyramid.

A coarse cell that straddles a barrier stands for one side only. Its children on the other side are orphans:
they give it nothing and take nothing from it, so that no level carries heat through land.
"""

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import Field, Water, framed, halved, kernel

WET, EAST, SOUTH, ORPHAN = 1, 2, 4, 8
"""A cell's bits: it holds water; is open to the next column; to the next row; has no parent of its own."""


def _largest_bodies() -> NDArray[np.uint8]:
    """For each state of a 2×2 cell (four wet bits, then four inner faces), its largest connected children."""
    faces = (0b0011, 0b1100, 0b0101, 0b1010)
    table = np.zeros(256, np.uint8)
    for state in range(256):
        bodies = [1 << child for child in range(4) if state >> child & 1]
        for bit, pair in enumerate(faces):
            if state >> 4 + bit & 1:
                bodies = [sum(b for b in bodies if b & pair), *(b for b in bodies if not b & pair)]
        table[state] = max(bodies, key=int.bit_count, default=0)
    return table


_LARGEST = _largest_bodies()


def connect(wet: NDArray[np.uint8]) -> Water:
    """Open the faces between the wet pixels of a framed mask of zeros and ones."""
    water = wet.copy()
    water[:, :-1] += (wet[:, :-1] & wet[:, 1:]) * np.uint8(EAST)
    water[:-1] += (wet[:-1] & wet[1:]) * np.uint8(SOUTH)
    return water


def open_water(rows: int, columns: int) -> Water:
    """A framed level without land."""
    water = np.zeros((rows, columns), np.uint8)
    water[1:-1, 1:-1] = WET | EAST | SOUTH
    water[1:-1, -2] -= EAST
    water[-2, 1:-1] -= SOUTH
    return water


def coarsen(water: Water) -> Water:
    """The next level's water. Marks the orphans of `water` in place."""
    parent = framed(halved(water.shape), np.uint8)
    _mark_orphans(water, _LARGEST, parent)
    _join(water, parent)
    return parent


@kernel
def _mark_orphans(water: Water, largest: NDArray[np.uint8], parent: Water) -> None:
    for i in range(parent.shape[0] - 2):
        top, low = water[2 * i + 1], water[2 * i + 2]
        for j in range(parent.shape[1] - 2):
            a, b, c, d = top[2 * j + 1], top[2 * j + 2], low[2 * j + 1], low[2 * j + 2]
            if a & b & c == WET | EAST | SOUTH:
                continue
            wet = (a & WET) | (b & WET) << 1 | (c & WET) << 2 | (d & WET) << 3
            lost = (
                wet ^ largest[wet | (a & EAST) << 3 | (c & EAST) << 4 | (a & SOUTH) << 4 | (b & SOUTH) << 5]
            )
            if lost:
                for child in range(4):
                    water[2 * i + 1 + (child >> 1), 2 * j + 1 + (child & 1)] |= (lost >> child & 1) * ORPHAN


@kernel
def _join(water: Water, parent: Water) -> None:
    """A coarse face is open where a fine face between two cells with parents is."""
    rows, columns = water.shape
    for i in range(parent.shape[0] - 2):
        top, low, below = water[2 * i + 1], water[2 * i + 2], water[min(2 * i + 3, rows - 1)]
        for j in range(parent.shape[1] - 2):
            a, b, c, d = top[2 * j + 1], top[2 * j + 2], low[2 * j + 1], low[2 * j + 2]
            beyond = min(2 * j + 3, columns - 1)
            east = (b & ~((b | top[beyond]) >> 2)) | (d & ~((d | low[beyond]) >> 2))
            south = (c & ~((c | below[2 * j + 1]) >> 1)) | (d & ~((d | below[2 * j + 2]) >> 1))
            parent[i + 1, j + 1] = ((a | b | c | d) & WET) | (east & EAST) | (south & SOUTH)


@kernel
def inherit(known: NDArray[np.uint8], water: Water, child_known: NDArray[np.uint8]) -> None:
    """A child's interpolated value is known to come from its own water if its own parent's is."""
    for i in range(water.shape[0] - 2):
        for j in range(known.shape[1] - 2):
            child_known[i + 1, 2 * j + 1] = child_known[i + 1, 2 * j + 2] = known[i // 2 + 1, j + 1]
        for j in range(water.shape[1]):
            child_known[i + 1, j] &= water[i + 1, j] & ~(water[i + 1, j] >> 3)


@kernel
def adopt(fields: Field, known: NDArray[np.uint8], water: Water) -> int:
    """Spread a stack of `fields` from the known cells to all the water that they reach, nearest first.

    Marks those cells known, and returns the number of wet cells that were not reached.
    """
    width = water.shape[1]
    values, state, bits = fields.reshape(len(fields), -1), known.ravel(), water.ravel()
    waiting = 0
    for k in range(bits.size):
        waiting += bits[k] & WET & ~state[k]
    if not waiting:
        return 0
    queue, head, tail, queued = np.empty(waiting, np.int64), 0, 0, 2
    for k in range(width, bits.size - width):
        if bits[k] & WET & ~state[k] and (
            (bits[k] & EAST and state[k + 1] == 1)
            or (bits[k - 1] & EAST and state[k - 1] == 1)
            or (bits[k] & SOUTH and state[k + width] == 1)
            or (bits[k - width] & SOUTH and state[k - width] == 1)
        ):
            state[k], queue[tail], tail = queued, k, tail + 1
    while head < tail:
        k, count = queue[head], 0
        head += 1
        for step, face in ((1, EAST), (-1, EAST), (width, SOUTH), (-width, SOUTH)):
            if bits[min(k, k + step)] & face:
                if state[k + step] == 1:
                    count += 1
                    for field in range(len(values)):
                        mean = values[field, k] if count > 1 else values[field, k + step]
                        values[field, k] = mean + (values[field, k + step] - mean) / count
                elif state[k + step] == 0:
                    state[k + step], queue[tail], tail = queued, k + step, tail + 1
        state[k] = 1
    return waiting - tail
