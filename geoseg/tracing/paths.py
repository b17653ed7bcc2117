"""The cheapest path along a front, and where each cell lies in relation to a path."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from geoseg.tracing.stencils import Field, Points

STEPS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))


@njit(cache=True, nogil=True, error_model="numpy")
def _rise(heap: NDArray, place: NDArray, cost: NDArray, slot: int, node: int) -> None:
    while slot and cost[heap[(slot - 1) // 2]] > cost[node]:
        heap[slot] = heap[(slot - 1) // 2]
        place[heap[slot]] = slot
        slot = (slot - 1) // 2
    heap[slot], place[node] = node, slot


@njit(cache=True, nogil=True, error_model="numpy")
def cheapest_path(slope_y: Field, slope_x: Field, ease: Field, toll: Field) -> Points:
    """Dijkstra's search with free ends. Returns the (row, column) of each cell on the path.

    A step costs its length over ``ease`` plus the slope that rises to its right. Cells with NaN ease are
    closed, as the border must be. A path pays `toll` at its first cell and is paid it at its last, so with a
    toll that grows downstream it runs as far as the front is worth following.
    """
    nx = ease.shape[1]
    gy, gx, open_, fee = slope_y.ravel(), slope_x.ravel(), ease.ravel(), toll.ravel()
    cost = fee.astype(np.float64)
    parent, place = np.full(cost.size, -1, np.int64), np.full(cost.size, -1, np.int64)
    heap = np.empty(cost.size, np.int64)
    # Open cells wait in the order of their toll, and enter the heap only once a path has lowered their cost.
    waiting = np.flatnonzero(open_ == open_)
    waiting = waiting[np.argsort(fee[waiting])]
    size = turn = 0
    best, last = 0.0, -1
    while size or turn < len(waiting):
        if turn < len(waiting) and (size == 0 or fee[waiting[turn]] < cost[heap[0]]):
            node = waiting[turn]
            turn += 1
            if parent[node] >= 0:
                continue
        else:
            node = heap[0]
            size -= 1
            hole = 0
            while 2 * hole + 1 < size:
                child = 2 * hole + 1
                child += child + 1 < size and cost[heap[child + 1]] < cost[heap[child]]
                heap[hole] = heap[child]
                place[heap[hole]] = hole
                hole = child
            _rise(heap, place, cost, hole, heap[size])
        if fee[node] - cost[node] > best:
            best, last = fee[node] - cost[node], node
        for di, dj in STEPS:
            other = node + di * nx + dj
            if cost[other] <= cost[node] or open_[other] != open_[other]:
                continue
            length = 1.4142135 if di and dj else 1.0
            across = ((gx[node] + gx[other]) * di - (gy[node] + gy[other]) * dj) / length
            total = cost[node] + 2 * length / (open_[node] + open_[other] + max(across, 0.0))
            if total < cost[other]:
                if parent[other] < 0:
                    place[other] = size
                    size += 1
                cost[other], parent[other] = total, node
                _rise(heap, place, cost, place[other], other)
    path = np.empty((cost.size, 2))
    count = 0
    while last >= 0:
        path[count, 0], path[count, 1] = last // nx, last % nx
        count, last = count + 1, parent[last]
    return path[:count][::-1].copy()


@njit(cache=True, nogil=True, error_model="numpy")
def nearest_on_line(line: Points, normals: Points, ny: int, nx: int) -> tuple[NDArray, Field, Field, Field]:
    """For each cell: the nearest point of a dense line, the distance to its right, and that distance's slopes.

    Two sweeps hand each cell's nearest point on to its neighbours (Danielsson's vector distance transform).
    """
    nearest = np.zeros((ny + 2, nx + 2), np.int64)
    squared = np.full((ny + 2, nx + 2), np.inf)
    for k in range(len(line)):
        i, j = min(max(round(line[k, 0]), 0), ny - 1), min(max(round(line[k, 1]), 0), nx - 1)
        gap = (i - line[k, 0]) ** 2 + (j - line[k, 1]) ** 2
        if gap < squared[i + 1, j + 1]:
            nearest[i + 1, j + 1], squared[i + 1, j + 1] = k, gap
    for way in (1, -1):
        for i in range(ny) if way > 0 else range(ny - 1, -1, -1):
            for j in range(nx) if way > 0 else range(nx - 1, -1, -1):
                for di, dj in STEPS[4:]:
                    k = nearest[i + 1 + way * di, j + 1 + way * dj]
                    gap = (i - line[k, 0]) ** 2 + (j - line[k, 1]) ** 2
                    if gap < squared[i + 1, j + 1]:
                        nearest[i + 1, j + 1], squared[i + 1, j + 1] = k, gap
    distance = np.empty((ny, nx), np.float32)
    away_y, away_x = np.empty_like(distance), np.empty_like(distance)
    for i in range(ny):
        for j in range(nx):
            k = nearest[i + 1, j + 1]
            dy, dx = i - line[k, 0], j - line[k, 1]
            signed = np.copysign(np.sqrt(dy * dy + dx * dx) + 1e-6, dy * normals[k, 0] + dx * normals[k, 1])
            distance[i, j], away_y[i, j], away_x[i, j] = signed, dy / signed, dx / signed
    return nearest[1:-1, 1:-1], distance, away_y, away_x


def lengths_along(line: NDArray) -> NDArray:
    """The distance of each point from the first, along the line."""
    steps = line[1:] - line[:-1]
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def evenly_spaced(line: NDArray, step: float) -> Points:
    """The same line with points about `step` apart."""
    along = lengths_along(line)
    at = np.linspace(0, along[-1], max(int(along[-1] / step), 2) + 1)
    return np.column_stack([np.interp(at, along, line[:, 0]), np.interp(at, along, line[:, 1])])


def smoothed(values: NDArray, passes: int) -> NDArray:
    """Blur along the first axis with [1, 2, 1] / 4, keeping the ends in place."""
    values = values.copy()
    for _ in range(passes):
        values[1:-1] = 0.25 * (values[:-2] + values[2:]) + 0.5 * values[1:-1]
    return values


def right_normals(line: NDArray) -> Points:
    """Unit vectors to the right of a line of (row, column), on a map whose rows count northward."""
    padded = np.concatenate([line[:1], line, line[-1:]])
    tangent = padded[2:] - padded[:-2]
    return tangent[:, ::-1] * (-1, 1) / (np.hypot(tangent[:, :1], tangent[:, 1:]) + 1e-12)
