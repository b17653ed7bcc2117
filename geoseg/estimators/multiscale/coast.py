"""Which cells hold water and which of them touch, at every level of the pyramid.

A coarse cell that straddles a barrier stands for one side only. Its children on the other side are orphans:
they give it nothing and take nothing from it, so that no level carries heat through land.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import Field, Water, framed, halved, inner, kernel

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
    water = np.zeros(wet.shape, np.uint8)
    _connect(wet.ravel(), wet.shape[1], water.ravel())
    return water


@lru_cache(32)
def open_water(rows: int, columns: int) -> Water:
    """A framed level without land. It is shared, so it must not be changed."""
    wet = np.zeros((rows, columns), np.uint8)
    wet[1:-1, 1:-1] = WET
    return connect(wet)


def coarsen(water: Water) -> Water:
    """The next level's water. Marks the orphans of `water` in place."""
    parent = framed(halved(water.shape), np.uint8)
    _mark_orphans(water, _LARGEST, parent)
    _join(water, parent, np.zeros(water.shape[1], np.uint8))
    return parent


def adopt(fields: Field, known: NDArray[np.uint8], water: Water) -> int:
    """Spread a stack of `fields` from the known cells to all the water that they reach, nearest first.

    Marks those cells known, and returns the number of wet cells that were not reached.
    """
    waiting = (water & WET > known).ravel().nonzero()[0]
    if not waiting.size:
        return 0
    flat = fields.reshape(len(fields), -1), known.ravel(), water.ravel()
    return waiting.size - _adopt(*flat, water.shape[1], waiting)


@kernel
def _connect(wet: NDArray[np.uint8], width: int, water: Water) -> None:
    for k in range(len(wet) - width):
        water[k] = wet[k] | (wet[k] & wet[k + 1]) * EAST | (wet[k] & wet[k + width]) * SOUTH


@kernel
def _mark_orphans(water: Water, largest: NDArray[np.uint8], parent: Water) -> None:
    for i in range(parent.shape[0] - 2):
        for j in range(parent.shape[1] - 2):
            a, b = water[2 * i + 1, 2 * j + 1], water[2 * i + 1, 2 * j + 2]
            c, d = water[2 * i + 2, 2 * j + 1], water[2 * i + 2, 2 * j + 2]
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
def _join(water: Water, parent: Water, row: Water) -> None:
    """A coarse face is open where a fine face between two cells with parents is."""
    rows, columns = water.shape
    for i in range(parent.shape[0] - 2):
        top, low, below = 2 * i + 1, 2 * i + 2, min(2 * i + 3, rows - 1)
        for j in range(columns - 1):
            a, c = water[top, j], water[low, j]
            east = (a & ~((a | water[top, j + 1]) >> 2)) | (c & ~((c | water[low, j + 1]) >> 2))
            row[j] = ((a | c) & WET) | (east & EAST) | (c & ~((c | water[below, j]) >> 1) & SOUTH)
        for j in range(parent.shape[1] - 2):
            parent[i + 1, j + 1] = row[2 * j + 1] & (WET | SOUTH) | row[2 * j + 2]


@kernel
def _adopt(values: Field, state: NDArray[np.uint8], bits: Water, width: int, queue: NDArray[np.intp]) -> int:
    """`queue` starts as all the wet cells that are not known. Returns how many of them were reached."""
    head, tail, queued = 0, 0, 2
    for n in range(len(queue)):
        k = queue[n]
        for way in range(4):
            if state[neighbour(bits, width, k, way)] == 1 and state[k] == 0:
                state[k], queue[tail], tail = queued, k, tail + 1
    while head < tail:
        k, count = queue[head], 0
        head += 1
        for way in range(4):
            n = neighbour(bits, width, k, way)
            if state[n] == 1:
                count += 1
                for field in range(len(values)):
                    mean = values[field, k] if count > 1 else values[field, n]
                    values[field, k] = mean + (values[field, n] - mean) / count
            elif state[n] == 0:
                state[n], queue[tail], tail = queued, n, tail + 1
        state[k] = 1
    return tail


@inner
def neighbour(water: Water, width: int, k: int, way: int) -> int:
    """The cell east, west, south or north of the flat index k, or k itself if the face between is closed."""
    step, face = (1, EAST) if way < 2 else (width, SOUTH)
    if way & 1:
        return k - step if water[k - step] & face else k
    return k + step if water[k] & face else k
