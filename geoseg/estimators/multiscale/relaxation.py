"""A fixed number of Chebyshev steps on ``(J + membrane·L + plate·L²) x = J·y``.

There are no dot products, so a cell's answer depends only on the cells within two a step of it, and a tile
with that halo gives what the whole scene would.
"""

from functools import cache

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, TWO, Field, Single, inlined, kernel, scratch

_STRIP = 1024  # cells that a step takes at once, at the least


def relax(x: Field, J: Field, y: Field, links: Field, membrane: float, plate: float, steps: int) -> None:
    """Improve `x` in place.

    `links` joins each cell to its east and south and, if it has four maps, to its south-east and south-west.
    """
    # The frame has no links, so the rows can be laid end to end, and narrow levels still fill the vectors.
    flat, width, J = links.reshape(len(links), -1), x.shape[1], J.ravel()
    sides = flat[:2], flat[2:] if len(links) > 2 else None
    weights, strip = (np.float32(membrane), np.float32(plate)), max(min(_STRIP, x.size), 2 * width + 2)
    scale, change = scratch(x.size), np.zeros(x.size, np.float32)
    _row_scale(J, *sides, width, *weights, change, scale)  # the first step has no momentum to read
    Lx = np.zeros(steps * (strip + 2 * width + 2), np.float32)
    _sweep(x.reshape(-1), J, y.ravel(), *sides, width, scale, *weights, _recurrence(steps), change, Lx)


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
def _row_scale(
    J: Field,
    links: Field,
    slant: Field | None,
    w: int,
    membrane: Single,
    plate: Single,
    degree: Field,
    scale: Field,
) -> None:
    """The inverse of each row's Gershgorin bound, which puts the spectrum in (0, 1]. `degree` starts as 0."""
    for k in range(w + 1, J.size - w - 1):
        total = abs(links[0, k]) + abs(links[0, k - 1]) + abs(links[1, k]) + abs(links[1, k - w])
        if slant is not None:
            total += abs(slant[0, k]) + abs(slant[0, k - w - 1]) + abs(slant[1, k]) + abs(slant[1, k - w + 1])
        degree[k] = total
    for k in range(w + 1, J.size - w - 1):
        around = abs(links[0, k]) * degree[k + 1] + abs(links[0, k - 1]) * degree[k - 1]
        around += abs(links[1, k]) * degree[k + w] + abs(links[1, k - w]) * degree[k - w]
        if slant is not None:
            around += abs(slant[0, k]) * degree[k + w + 1] + abs(slant[0, k - w - 1]) * degree[k - w - 1]
            around += abs(slant[1, k]) * degree[k + w - 1] + abs(slant[1, k - w + 1]) * degree[k - w + 1]
        own = degree[k]
        scale[k] = ONE / (J[k] + TWO * (membrane * own + plate * (own * own + around)) + TINY)


@inlined
def _laplacian(links: Field, slant: Field | None, w: int, k: int, x: Field, n: int) -> Single:
    """L times a field, in cell k. The field's value there is `x[n]`."""
    here = x[n]
    total = links[0, k] * (here - x[n + 1]) + links[0, k - 1] * (here - x[n - 1])
    total += links[1, k] * (here - x[n + w]) + links[1, k - w] * (here - x[n - w])
    if slant is not None:
        falling = slant[0, k] * (here - x[n + w + 1]) + slant[0, k - w - 1] * (here - x[n - w - 1])
        total += falling + slant[1, k] * (here - x[n + w - 1]) + slant[1, k - w + 1] * (here - x[n - w + 1])
    return total


@kernel
def _sweep(
    x: Field,
    J: Field,
    y: Field,
    links: Field,
    slant: Field | None,
    width: int,
    scale: Field,
    membrane: Single,
    plate: Single,
    steps: Field,
    d: Field,
    Lx: Field,
) -> None:
    """Run all the steps in one pass, each a strip behind the last, so that their cells stay in cache.

    For each step, `Lx` holds a strip and the two reaches before it. It moves the cells one reach behind.
    """
    reach = width + 1
    start, stop, strip = reach, x.size - reach, Lx.size // len(steps) - 2 * reach
    strips = (stop - start + reach) // strip + 1
    for front in range(strips + len(steps) - 1):
        for step in range(max(front - strips + 1, 0), min(front + 1, len(steps))):
            first, own = start + (front - step) * strip, step * (strip + 2 * reach)
            momentum, gain, shift = steps[step, 0], steps[step, 1], own + 2 * reach - first
            for j in range(2 * reach):
                Lx[own + j] = Lx[own + strip + j]
            for k in range(first, min(first + strip, stop)):
                Lx[k + shift] = _laplacian(links, slant, width, k, x, k)
            for k in range(max(first - reach, start), min(first - reach + strip, stop)):
                LLx = _laplacian(links, slant, width, k, Lx, k + shift)
                residual = J[k] * (y[k] - x[k]) - membrane * Lx[k + shift] - plate * LLx
                d[k] = momentum * d[k] + gain * scale[k] * residual
                x[k] += d[k]
