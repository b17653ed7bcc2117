"""The cheapest path along a front, and its refinement onto the steepest slope in the map's own pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.compiling import compiled
from geoseg.tracing.chart import ChartedMap
from geoseg.tracing.lines import evenly_spaced, lengths_along, onward, right_normals, smoothed
from geoseg.tracing.stencils import Field, Points, interpolate, sample

STEPS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
SHORTEST = 100.0  # km
FAINTEST_SLOPE = 0.006  # K/km: a weaker front is not worth following
REACH = 15.0  # km that a point may move, or one and a half pixels if that is more
WEAKEST_END = 0.2  # of the step across the stronger parts of the wall
PASSES = (1, 4)  # of smoothing along the north wall and along the noisier south wall
BREADTH = (0.02, 0.06)  # of each wall's breadth, its contrast over its slope
SPACINGS = (5.0, 12.0)  # km between points, which is a pixel if that is within these
LARGEST_ERROR = 100.0  # km
TRANSECT = (-120.0, -40.0, -20.0, 0.0, 20.0, 40.0, 120.0)  # km


@compiled()
def _rise(heap: NDArray, place: NDArray, cost: NDArray, slot: int | np.int64, node: int) -> None:
    while slot and cost[heap[(slot - 1) // 2]] > cost[node]:
        heap[slot] = heap[(slot - 1) // 2]
        place[heap[slot]] = slot
        slot = (slot - 1) // 2
    heap[slot], place[node] = node, slot


@compiled(error_model="numpy")
def cheapest_path(slope_y: Field, slope_x: Field, ease: Field, toll: Field) -> Points:
    """Dijkstra's search with free ends. Returns the (row, column) of each cell on the path.

    A step costs its length over `ease` plus the slope that rises to its right. Cells with NaN ease are
    closed, as the border must be. A path pays `toll` at its first cell and is paid it at its last, so with a
    toll that grows downstream it runs as far as the front is worth following. It cannot end at a NaN toll.
    """
    nx, count = ease.shape[1], ease.size
    gy, gx, easy, fee = slope_y.ravel(), slope_x.ravel(), ease.ravel(), toll.ravel()
    cost = np.empty(count)
    parent, place, heap = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    size, highest = np.int64(0), -np.inf
    for node in range(count):
        cost[node], parent[node], place[node] = np.inf if easy[node] == easy[node] else -np.inf, -1, -1
        if fee[node] < cost[node]:
            cost[node], highest = fee[node], max(highest, fee[node])
            _rise(heap, place, cost, size, node)
            size += 1
    best, last = 0.0, -1
    while size and highest - cost[heap[0]] > best:
        node, hole = heap[0], np.int64(0)
        size -= 1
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
            if cost[other] <= cost[node]:
                continue
            length = 1.4142135 if di and dj else 1.0
            across = ((gx[node] + gx[other]) * di - (gy[node] + gy[other]) * dj) / length
            total = cost[node] + 2 * length / (easy[node] + easy[other] + max(across, 0.0))
            if total < cost[other]:
                if place[other] < 0:
                    place[other] = size
                    size += 1
                cost[other], parent[other] = total, node
                _rise(heap, place, cost, place[other], other)
    while last >= 0:
        count -= 1
        heap[count], last = last, parent[last]
    path = np.empty((len(heap) - count, 2))
    for k in range(len(path)):
        path[k, 0], path[k, 1] = divmod(heap[count + k], nx)
    return path


@dataclass(frozen=True)
class WallLine:
    """A wall on the chart, from upstream to downstream, with each point's error (km) and slope (K/km)."""

    points: Points
    error: NDArray
    observed: NDArray[np.bool_]
    slope: NDArray
    contrast: float
    uncertainty: float  # the uncertainty, K, of its better-known parts


def settle(view: ChartedMap, path: Points, sign: int) -> WallLine | None:
    """The front along a path, whose warm side is to the right if `sign` is 1; None if it is too short."""
    chart = view.chart
    if sign > 0 and len(path) > 3:
        path = _strong_part(view, path)
    path = path[_first_inside(view.coarse, path) : len(path) - _first_inside(view.coarse, path[::-1].copy())]
    if len(path) < 4 or (lengths_along(path)[-1] + 2) * chart.cell < SHORTEST:
        return None
    path = np.concatenate([onward(path[::-1], 1), path, onward(path, 1)])
    line = evenly_spaced(smoothed(path, 2), min(max(chart.pixel, SPACINGS[0]), SPACINGS[1]) / chart.cell)
    normals = right_normals(smoothed(line, 4)) * (sign / chart.cell)
    reach = max(REACH, 1.5 * chart.pixel)
    pixels = chart.pixels(line)
    rises = _rises(view.estimate, pixels, chart.pixels(line + normals) - pixels, reach / 5)
    moves = _peaks(smoothed(rises, PASSES[sign < 0]), reach / 5)
    line = smoothed(line + normals * smoothed(moves, 1)[:, :1], 1)
    slope = moves[:, 1]

    uncertainty, clear = view.quality(line)
    steps = _mean_steps(view.coarse, line, normals)
    # An even slope is no front, so the north wall must stand out from the sea on one side or the other.
    background = np.fmax(np.fmin(steps[0], steps[-1]), 0) if sign > 0 else 0
    contrast = float(np.nansum(steps[1:-1]) - background)
    at_sea = np.isfinite(uncertainty)
    kept = slice(at_sea.argmax(), len(at_sea) - at_sea[::-1].argmax())
    if at_sea.sum() < 4:
        return None
    # A front is moved by an error in temperature, and is placed less surely the broader it is.
    error = np.hypot(np.hypot(uncertainty, BREADTH[sign < 0] * contrast) / (slope + 1e-6), 0.15 * chart.pixel)
    observed = clear & (slope > FAINTEST_SLOPE)
    doubt = float(np.sort(uncertainty)[at_sea.sum() // 4])
    return WallLine(
        line[kept], np.fmin(error, LARGEST_ERROR)[kept], observed[kept], slope[kept], contrast, doubt
    )


def _strong_part(view: ChartedMap, path: Points) -> Points:
    """Drop ends on which the path has left the wall for the sea's texture.

    The test is the step over 60 km, which a fill under cloud keeps although it flattens the slope.
    """
    across = right_normals(smoothed(path, 4)) * (30 / view.chart.cell)
    warm, middle, cold = sample(view.coarse, np.array([path + across, path, path - across]))
    step = np.fmax(np.fmax(warm, middle) - np.fmin(cold, middle), 0)
    enough = WEAKEST_END * np.sort(step)[3 * len(step) // 4] + 1e-9
    merit = np.concatenate([[0], np.minimum(step / enough - 1, 1).cumsum()])
    stop = (merit - np.minimum.accumulate(merit)).argmax()
    return path[merit[: stop + 1].argmin() : stop]


@compiled()
def _first_inside(field: Field, path: Points) -> int:
    """Where a path comes in from the sea's edge, along which it may have crept before it met the front."""
    first = 0
    for k in range(len(path)):
        gaps = [0, 0]
        for reach in range(2):
            for dy, dx in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                far = 1.6 + 1.6 * reach
                gaps[reach] += np.isnan(interpolate(field, path[k, 0] + far * dy, path[k, 1] + far * dx))
        if gaps[0]:
            first = k
        elif not gaps[1]:
            break
    return first


@compiled(error_model="numpy")
def _rises(field: Field, points: Points, directions: Points, step: float) -> Points:
    """The slope at eleven places, `step` km apart, across each point. `directions` are in pixels per km."""
    rises, profile = np.empty((len(points), 11)), np.empty(13)
    for k in range(len(points)):
        for n in range(13):
            offset = (n - 6) * step
            profile[n] = interpolate(
                field, points[k, 0] + offset * directions[k, 0], points[k, 1] + offset * directions[k, 1]
            )
        for n in range(11):
            rise = (profile[n + 2] - profile[n]) / (2 * step)
            rises[k, n] = rise if rise > 0 else 0
    return rises


@compiled(error_model="numpy")
def _peaks(rises: Points, step: float) -> Points:
    """The offset and height of each row's peak: its centre, which noise moves less than it does its top."""
    peaks = np.empty((len(rises), 2))
    for k in range(len(rises)):
        total, offset, height = 1e-20, 0.0, 0.0
        for n in range(11):
            weight = (rises[k, n] * (1 - 0.012 * (n - 5) ** 2)) ** 6
            total, offset, height = total + weight, offset + weight * (n - 5), height + weight * rises[k, n]
        peaks[k, 0], peaks[k, 1] = step * offset / total, height / total
    return peaks


@compiled(error_model="numpy")
def _mean_steps(field: Field, line: Points, normals: Points) -> NDArray:
    """The mean rise from each place on the `TRANSECT` to the next; NaN if it is never in the scene."""
    totals, counts = np.zeros(len(TRANSECT) - 1), np.zeros(len(TRANSECT) - 1)
    for k in range(0, len(line), 3):
        before = np.nan
        for n, offset in enumerate(TRANSECT):
            value = interpolate(
                field, line[k, 0] + offset * normals[k, 0], line[k, 1] + offset * normals[k, 1]
            )
            if np.isfinite(value - before):
                totals[n - 1] += value - before
                counts[n - 1] += 1
            before = value
    for n in range(len(totals)):
        totals[n] /= counts[n]
    return totals
