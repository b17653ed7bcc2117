"""A fixed number of Chebyshev steps on ``(J + membrane·L + plate·L²) x = J·y``.

There are no dot products, so a cell's answer depends only on the cells within two a step of it, and a tile
with that halo gives what the whole scene would.
"""

from functools import cache

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, TWO, Field, framed, kernel


def relax(x: Field, J: Field, y: Field, links: Field, membrane: float, plate: float, steps: int) -> None:
    """Improve `x` in place. `links` joins each cell to its east, south, south-east and south-west."""
    weights = np.float32(membrane), np.float32(plate)
    scale = framed(x.shape)
    _row_scale(J, links, *weights, framed(x.shape), scale)
    _sweep(x, J, y, links, scale, *weights, _recurrence(steps), np.zeros_like(x))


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
def _row_scale(J: Field, links: Field, membrane: float, plate: float, degree: Field, scale: Field) -> None:
    """The inverse of each row's Gershgorin bound, which puts the spectrum in (0, 1]."""
    e, s, se, sw = links[0], links[1], links[2], links[3]
    for i in range(J.shape[0] - 2):
        for j in range(J.shape[1] - 2):
            degree[i + 1, j + 1] = (
                abs(e[i + 1, j + 1]) + abs(e[i + 1, j]) + abs(s[i + 1, j + 1]) + abs(s[i, j + 1])
            ) + (abs(se[i + 1, j + 1]) + abs(se[i, j]) + abs(sw[i + 1, j + 1]) + abs(sw[i, j + 2]))
    for i in range(J.shape[0] - 2):
        for j in range(J.shape[1] - 2):
            d = degree[i + 1, j + 1]
            around = (
                abs(e[i + 1, j + 1]) * degree[i + 1, j + 2]
                + abs(e[i + 1, j]) * degree[i + 1, j]
                + abs(s[i + 1, j + 1]) * degree[i + 2, j + 1]
                + abs(s[i, j + 1]) * degree[i, j + 1]
                + abs(se[i + 1, j + 1]) * degree[i + 2, j + 2]
                + abs(se[i, j]) * degree[i, j]
                + abs(sw[i + 1, j + 1]) * degree[i + 2, j]
                + abs(sw[i, j + 2]) * degree[i, j + 2]
            )
            scale[i + 1, j + 1] = ONE / (
                J[i + 1, j + 1] + TWO * (membrane * d + plate * (d * d + around)) + TINY
            )


@kernel
def _laplacian(links: Field, i: int, above: Field, here: Field, below: Field, out: Field) -> None:
    """Row `i` + 1 of L times the three rows around it."""
    for j in range(here.size - 2):
        x = here[j + 1]
        out[j + 1] = (
            links[0, i + 1, j + 1] * (x - here[j + 2])
            + links[0, i + 1, j] * (x - here[j])
            + links[1, i + 1, j + 1] * (x - below[j + 1])
            + links[1, i, j + 1] * (x - above[j + 1])
        ) + (
            links[2, i + 1, j + 1] * (x - below[j + 2])
            + links[2, i, j] * (x - above[j])
            + links[3, i + 1, j + 1] * (x - below[j])
            + links[3, i, j + 2] * (x - above[j + 2])
        )


@kernel
def _sweep(
    x: Field,
    J: Field,
    y: Field,
    links: Field,
    scale: Field,
    membrane: float,
    plate: float,
    steps: Field,
    d: Field,
) -> None:
    """Run all the steps in one pass, each two rows behind the last, so that the rows in use stay in cache."""
    rows, columns = x.shape[0] - 2, x.shape[1] - 2
    Lx = np.zeros((len(steps), 3, columns + 2), np.float32)
    LLx = np.zeros(columns + 2, np.float32)
    for front in range(rows + 2 * len(steps) - 1):
        for k in range(max(0, (front - rows + 1) // 2), min(len(steps), front // 2 + 1)):
            i = front - 2 * k
            if i < rows:
                _laplacian(links, i, x[i], x[i + 1], x[i + 2], Lx[k, (i + 1) % 3])
            if i == 0:
                continue
            here = Lx[k, i % 3]
            _laplacian(links, i - 1, Lx[k, (i + 2) % 3], here, Lx[k, (i + 1) % 3], LLx)
            momentum, gain = steps[k, 0], steps[k, 1]
            for j in range(columns + 2):
                residual = J[i, j] * (y[i, j] - x[i, j]) - membrane * here[j] - plate * LLx[j]
                change = momentum * d[i, j] + gain * scale[i, j] * residual
                d[i, j] = change
                x[i, j] += change
