"""A fixed number of Chebyshev steps on ``(J + membrane·L + plate·L²) x = J·y``.

There are no dot products, so a cell's answer depends only on the cells within two a step of it, and a tile
with that halo gives what the whole scene would.
"""

from functools import cache

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, TWO, Field, Single, kernel

_STRIP = 1024  # cells that a step takes at once, at the least


def relax(x: Field, J: Field, y: Field, links: Field, membrane: float, plate: float, steps: int) -> None:
    """Improve `x` in place. `links` joins each cell to its east, south, south-east and south-west."""
    # The frame has no links, so the rows can be laid end to end, and narrow levels still fill the vectors.
    flat, width = links.reshape(4, -1), x.shape[1]
    weights = np.float32(membrane), np.float32(plate)
    scale, change = _row_scale(J.ravel(), flat, width, *weights), np.zeros(x.size, np.float32)
    _sweep(x.reshape(-1), J.ravel(), y.ravel(), flat, width, scale, *weights, _recurrence(steps), change)


@cache
def _recurrence(steps: int) -> Field:
    """Momentum and gain of each step, aimed at the spectrum from 0.5 / steps² to 1."""
    low = 0.5 / steps**2
    centre, radius = (1 + low) / 2, (1 - low) / 2
    rho, table = radius / centre, [(0.0, 1 / centre)]
    for _ in range(steps - 1):
        last, rho = rho, 1 / (2 * centre / radius - rho)
        table.append((last * rho, 2 * rho / radius))
    return np.array(table, np.float32)


@kernel
def _row_scale(J: Field, links: Field, width: int, membrane: Single, plate: Single) -> Field:
    """The inverse of each row's Gershgorin bound, which puts the spectrum in (0, 1]."""
    degree, scale = np.zeros(J.size, np.float32), np.zeros(J.size, np.float32)
    w, one = np.uint64(width), np.uint64(1)
    e, s, se, sw = links[0], links[1], links[2], links[3]
    for k in range(w + one, np.uint64(J.size - width - 1)):
        straight = abs(e[k]) + abs(e[k - one]) + abs(s[k]) + abs(s[k - w])
        degree[k] = straight + abs(se[k]) + abs(se[k - w - one]) + abs(sw[k]) + abs(sw[k - w + one])
    for k in range(w + one, np.uint64(J.size - width - 1)):
        around = (
            abs(e[k]) * degree[k + one]
            + abs(e[k - one]) * degree[k - one]
            + abs(s[k]) * degree[k + w]
            + abs(s[k - w]) * degree[k - w]
            + abs(se[k]) * degree[k + w + one]
            + abs(se[k - w - one]) * degree[k - w - one]
            + abs(sw[k]) * degree[k + w - one]
            + abs(sw[k - w + one]) * degree[k - w + one]
        )
        scale[k] = ONE / (J[k] + TWO * (membrane * degree[k] + plate * (degree[k] ** 2 + around)) + TINY)
    return scale


@kernel
def _laplacian(links: Field, width: int, first: int, x: Field, at: int, out: Field) -> None:
    """L times a field, for the cells from `first` on. The field's value in that cell is `x[at]`."""
    w, one = np.uint64(width), np.uint64(1)
    e, s, se, sw = links[0], links[1], links[2], links[3]
    for j in range(np.uint64(out.size)):
        k, n = np.uint64(first) + j, np.uint64(at) + j
        here = x[n]
        out[j] = (
            e[k] * (here - x[n + one])
            + e[k - one] * (here - x[n - one])
            + s[k] * (here - x[n + w])
            + s[k - w] * (here - x[n - w])
        ) + (
            se[k] * (here - x[n + w + one])
            + se[k - w - one] * (here - x[n - w - one])
            + sw[k] * (here - x[n + w - one])
            + sw[k - w + one] * (here - x[n - w + one])
        )


@kernel
def _sweep(
    x: Field,
    J: Field,
    y: Field,
    links: Field,
    width: int,
    scale: Field,
    membrane: Single,
    plate: Single,
    steps: Field,
    d: Field,
) -> None:
    """Run all the steps in one pass, each a strip behind the last, so that their cells stay in cache."""
    reach = width + 1
    start, stop, strip = reach, x.size - reach, max(min(_STRIP, x.size), 2 * reach)
    strips = (stop - start + reach) // strip + 1
    # For each step, Lx in a strip and in the two reaches before it. It moves the cells one reach behind.
    Lx, LLx = np.zeros((len(steps), strip + 2 * reach), np.float32), np.zeros(strip, np.float32)
    for front in range(strips + len(steps) - 1):
        for k in range(max(front - strips + 1, 0), min(front + 1, len(steps))):
            first, own = start + (front - k) * strip, Lx[k]
            count = min(max(stop - first, 0), strip)
            tail = own[strip:]
            for j in range(2 * reach):
                own[j] = tail[j]
            _laplacian(links, width, first, x, first, own[2 * reach : 2 * reach + count])
            low, high = max(first - reach, start), min(first - reach + strip, stop)
            at = low - first + 2 * reach
            _laplacian(links, width, low, own, at, LLx[: max(high - low, 0)])
            momentum, gain = steps[k, 0], steps[k, 1]
            for j in range(np.uint64(max(high - low, 0))):
                n = np.uint64(low) + j
                residual = J[n] * (y[n] - x[n]) - membrane * own[np.uint64(at) + j] - plate * LLx[j]
                change = momentum * d[n] + gain * scale[n] * residual
                d[n] = change
                x[n] += change
