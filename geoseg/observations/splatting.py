"""The gridding kernel: each source pixel adds itself to the cells under its footprint."""

import numpy as np
from numba import float64, types
from numpy.typing import NDArray

from geoseg.compiling import compiled

_COVER, _PRECISION, _VALUE, _DELAY = range(4)


@compiled()
def _move(
    rows: NDArray, cols: NDArray, j: int, i: int, dj: int, di: int, period: float
) -> tuple[float, float]:
    """The move in cells from pixel (j, i) to (j + dj, i + di), NaN if either is missing."""
    if j < 0 or i < 0 or j + dj >= rows.shape[0] or i + di >= rows.shape[1]:
        return np.nan, np.nan
    across = cols[j + dj, i + di] - cols[j, i]
    if abs(across) > period / 2:
        across -= np.sign(across) * period
    return rows[j + dj, i + di] - rows[j, i], across


@compiled()
def _uneven_step(
    rows: NDArray, cols: NDArray, j: int, i: int, dj: int, di: int, period: float
) -> tuple[float, float]:
    """A pixel's length at an edge, or between overlapping scans, where the steadier side is taken."""
    r0, c0 = _move(rows, cols, j - dj, i - di, dj, di, period)
    r1, c1 = _move(rows, cols, j, i, dj, di, period)
    if np.isnan(r1 + c1):
        return (0.0, 0.0) if np.isnan(r0 + c0) else (r0, c0)
    r, c = _move(rows, cols, j - 2 * dj, i - 2 * di, dj, di, period)
    behind = abs(r - r0) + abs(c - c0)
    r, c = _move(rows, cols, j + dj, i + di, dj, di, period)
    return (r0, c0) if behind < np.inf and not abs(r - r1) + abs(c - c1) < behind else (r1, c1)


@compiled()
def _even_step(r0: float, c0: float, r1: float, c1: float) -> tuple[float, float]:
    """The mean of the moves on a pixel's two sides, or NaN unless they agree."""
    if abs(r1 - r0) + abs(c1 - c0) < 0.2 * (abs(r1) + abs(c1)):
        return (r0 + r1) / 2, (c0 + c1) / 2
    return np.nan, np.nan


_INDICES, _LAYER = float64[:, ::1], types.Array(float64, 2, "A", readonly=True)


@compiled(
    (_INDICES, _INDICES, float64, _LAYER, _LAYER, _LAYER, float64[:, :, ::1]),
    error_model="numpy",
)
def splat(
    rows: NDArray,
    cols: NDArray,
    period: float,
    value: NDArray,
    precision: NDArray,
    delay: NDArray,
    sums: NDArray,
) -> None:
    """Accumulate pixels at fractional cell indices into `sums`, of shape (ny, nx, 4).

    The four sums are of the shares, and of their products with precision, precision × value and
    precision × delay.

    A pixel smaller than a cell is shared among cells by area. A larger one has the tent that reaches its
    neighbours, which is bilinear interpolation. Either way its shares are counted in whole pixels.
    `period` is the number of columns round the globe.
    """
    ny, nx = sums.shape[:2]
    last_line, last_pixel = rows.shape[0] - 1, rows.shape[1] - 1
    wraps = abs(period - nx) < 0.5
    for j in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            r, c = rows[j, i], cols[j, i]
            if np.isnan(value[j, i] + r + c):
                continue
            # Indices are clamped, so that an edge has one side of length zero and counts as uneven.
            up, low, west, east = max(j - 1, 0), min(j + 1, last_line), max(i - 1, 0), min(i + 1, last_pixel)
            rj, cj = _even_step(r - rows[up, i], c - cols[up, i], rows[low, i] - r, cols[low, i] - c)
            ri, ci = _even_step(r - rows[j, west], c - cols[j, west], rows[j, east] - r, cols[j, east] - c)
            if np.isnan(rj):
                rj, cj = _uneven_step(rows, cols, j, i, 1, 0, period)
            if np.isnan(ri):
                ri, ci = _uneven_step(rows, cols, j, i, 0, 1, period)
            tall, wide = max(abs(rj), abs(ri), 1e-3), max(abs(cj), abs(ci), 1e-3)
            area = rj * ci - ri * cj
            small = max(tall, wide) < 1 or abs(area) < 0.1 * tall * wide
            if small:
                tall, wide = min(tall, 1.0) / 2, min(wide, 1.0) / 2
                down, across = tall + 0.5, wide + 0.5
            else:
                down, across = abs(rj) + abs(ri), abs(cj) + abs(ci)
            left, right = int(np.ceil(c - across)), int(np.floor(c + across))
            if not wraps:
                left, right = max(left, 0), min(right, nx - 1)
            for y in range(max(int(np.ceil(r - down)), 0), min(int(np.floor(r + down)), ny - 1) + 1):
                for x in range(left, right + 1):
                    dy, dx = y - r, x - c
                    if small:
                        share = min((down - abs(dy)) / (2 * tall), 1.0) * min(
                            (across - abs(dx)) / (2 * wide), 1.0
                        )
                    else:
                        u, v = (dy * ci - dx * ri) / area, (dx * rj - dy * cj) / area
                        share = max(1 - abs(u), 0.0) * max(1 - abs(v), 0.0)
                    column, weight = x if 0 <= x < nx else x % nx, share * precision[j, i]
                    sums[y, column, _COVER] += share
                    sums[y, column, _PRECISION] += weight
                    sums[y, column, _VALUE] += weight * value[j, i]
                    sums[y, column, _DELAY] += weight * delay[j, i]
