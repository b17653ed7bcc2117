"""Finding cloud that the product's own flags missed.

Cloud is a small cold patch with a sharp rim. The cold side of a front, a filament and upwelling all drain
into a larger body of cold water or lie against the coast, and a ring is larger and has gentler sides.
"""

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import Field, Water, kernel
from geoseg.estimators.multiscale.water import EAST, SOUTH

COARSEST_KM = 12.0
"""In larger pixels a ring has as sharp a rim as a cloud, and the product is no infrared image."""
GAP_RIM, LAND_RIM = 1.0, 4.0
"""How much of a patch's rim must be warm water for each part that is a gap, and each that is land."""
_MOST_CELLS = 1500


def suspects(weight: Field, value: Field, water: Water, contrast: float, radius: float) -> NDArray[np.uint8]:
    """Mark the cells of enclosed cold patches, and their fringes. `radius` is in cells."""
    marks = np.zeros(water.shape, np.uint8)
    most = int(np.clip(np.pi * radius**2, 1, _MOST_CELLS))
    rim = np.float32([GAP_RIM, LAND_RIM])
    # A rim that falls inside a cell shows as two steps of half its height.
    _mark(np.where(weight > 0, value, np.float32(np.nan)), water, np.float32(contrast / 2), most, rim, marks)
    return marks


@kernel
def _mark(v: Field, water: Water, step: float, most: int, rim: Field, marks: NDArray[np.uint8]) -> None:
    rows, columns = v.shape
    visitor, queue = np.zeros(v.size, np.int32), np.empty(9 * most + 16, np.int64)
    seeds, trial = np.empty(columns, np.uint8), 0
    for i in range(rows - 2):
        for j in range(columns - 2):
            x, a, b, c, d = v[i + 1, j + 1], v[i + 1, j], v[i + 1, j + 2], v[i, j + 1], v[i + 2, j + 1]
            lowest = not ((a < x) | (b < x) | (c < x) | (d < x))
            high = x + step
            near = (a > high) | (b > high) | (c > high) | (d > high)
            a, b = v[max(i - 1, 0), j + 1], v[min(i + 3, rows - 1), j + 1]
            seeds[j] = lowest & (near | (a > high + step) | (b > high + step))
        for j in range(columns - 2):
            if seeds[j] and not marks[i + 1, j + 1]:
                trial += 1
                queue[0] = (i + 1) * columns + j + 1
                _flood(
                    v.ravel(), water.ravel(), columns, step, most, rim, visitor, trial, queue, marks.ravel()
                )


@kernel
def _flood(
    v: Field,
    water: Water,
    width: int,
    step: float,
    most: int,
    rim: Field,
    visitor: NDArray[np.int32],
    trial: int,
    queue: NDArray[np.int64],
    marks: NDArray[np.uint8],
) -> None:
    """Spread from `queue[0]` wherever the way is not steeply up, and mark the patch if that encloses it."""
    visitor[queue[0]] = trial
    head, tail = 0, 1
    while head < tail:
        if tail > most:
            return
        k, head = queue[head], head + 1
        for move, face in ((1, EAST), (-1, EAST), (width, SOUTH), (-width, SOUTH)):
            if water[min(k, k + move)] & face and visitor[k + move] != trial and v[k + move] < v[k] + step:
                visitor[k + move], queue[tail], tail = trial, k + move, tail + 1

    warm, against, rise = 0, 0.0, 0.0
    for k in queue[:tail]:
        for move, face in ((1, EAST), (-1, EAST), (width, SOUTH), (-width, SOUTH)):
            n = k + move
            if not water[min(k, n)] & face:
                outside = n < width or n >= v.size - width or (n + 1) % width < 2
                against += rim[0] if outside else rim[1]
            elif v[n] != v[n]:
                against += rim[0]
            elif visitor[n] != trial:
                farther = v[n + move] if water[min(n, n + move)] & face else v[n]
                warm, rise = warm + 1, rise + (farther if farther > v[n] else v[n]) - v[k]
    if warm < against or rise < 1.5 * step * warm and tail > 1:
        return

    # The fringe is the ring round the patch, and two more while the water still warms steeply outwards.
    head = 0
    for ring in range(3):
        for k in queue[head:tail]:
            head += 1
            for move, face in ((1, EAST), (-1, EAST), (width, SOUTH), (-width, SOUTH)):
                n = k + move
                if water[min(k, n)] & face and visitor[n] != trial and v[n] > v[k] and tail < queue.size:
                    rising = water[min(n, n + move)] & face and v[n + move] > v[n] + step / 2
                    if ring == 0 or rising:
                        visitor[n], queue[tail], tail = trial, n, tail + 1
    for k in queue[:tail]:
        marks[k] = 1
