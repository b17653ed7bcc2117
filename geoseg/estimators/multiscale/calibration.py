"""Checking the error bars on the scene itself, under its own clouds moved aside."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from geoseg.estimators.multiscale.arrays import Field
from geoseg.estimators.multiscale.cascade import descend
from geoseg.estimators.multiscale.prior import Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells, basins
from geoseg.estimators.multiscale.transfer import enlarge
from geoseg.estimators.multiscale.water import EAST, ORPHAN, SOUTH

COVERAGE = 0.951
"""The share of hidden cells that two deviations are made to cover. A pixel's own noise adds a little."""
DOUBT = 32.0
"""The number of separate gaps at which the trial is believed half way."""
SAMPLE = 256
"""The side, in cells, of the part of a large scene that is tried."""
_SHIFT = (0.23, 0.31)

Blend = Callable[[Field, tuple[slice, slice]], Field]
"""Turns a cascade's variance in part of the scene into the variance that is reported there."""


def variance_factor(cells: Cells, levels: list[Basin], prior: Prior, blend: Blend) -> float:
    """How many times too small the variance in gaps is."""
    part: tuple[slice, slice] = np.s_[:, :]
    whole = cells.weight.size
    if cells.weight.size > (SAMPLE + 2) ** 2:
        part, cells, levels, prior = _sample(cells, levels, prior)
    weight = cells.weight
    gaps = (weight == 0) & (levels[0].water > 0)
    hidden = np.roll(gaps, [round(s * n) for s, n in zip(_SHIFT, gaps.shape, strict=True)], (0, 1)) & (
        weight > 0.2
    )
    count = np.count_nonzero(hidden)
    if not 0 < count < np.count_nonzero(weight):
        return 1.0
    trial = descend(replace(cells, weight=weight * ~hidden), levels, prior, map).finest
    # A hidden cell is covered when its squared error is under 4·(factor·variance + its own noise).
    excess = (
        np.square(trial.x[hidden] - cells.value[hidden])
        - enlarge(prior.noise[1], weight.shape)[hidden] / weight[hidden]
    )
    needed = excess / (4 * blend(trial.variance, part)[hidden])
    rank = int(COVERAGE * (count - 1))
    outline = np.count_nonzero(hidden[1:] != hidden[:-1]) + np.count_nonzero(hidden[:, 1:] != hidden[:, :-1])
    # A sample speaks less surely for a much larger scene, whose seas differ.
    pieces = outline**2 / (16 * count) * (weight.size / whole) ** 0.5
    return float(np.clip(np.partition(needed, rank)[rank], 0.01, 30) ** (pieces / (pieces + DOUBT)))


def _sample(
    cells: Cells, levels: list[Basin], prior: Prior
) -> tuple[tuple[slice, slice], Cells, list[Basin], Prior]:
    """The window with the most of both observations and gaps. It lies over whole cells of every level."""
    step, (rows, columns) = 8, cells.weight.shape
    seen, wet = cells.weight[1:-1:step, 1:-1:step] > 0, levels[0].water[1:-1:step, 1:-1:step] > 0
    starts = [np.arange(0, n, SAMPLE // step) for n in seen.shape]
    clear, sea = (np.add.reduceat(np.add.reduceat(a, starts[0], 0, int), starts[1], 1) for a in (seen, wet))
    top, left = (SAMPLE * int(k) for k in np.unravel_index((clear * (sea - clear)).argmax(), clear.shape))
    part = np.s_[top : min(top + SAMPLE + 2, rows), left : min(left + SAMPLE + 2, columns)]

    water = np.pad(levels[0].water[part][1:-1, 1:-1] & ~np.uint8(ORPHAN), 1)
    water[:, -2] &= ~np.uint8(EAST)
    water[-2] &= ~np.uint8(SOUTH)
    inner = basins(water, levels[0].aspect[part[0]])

    def cut(field: Field, level: int) -> Field:
        height, width = inner[level].water.shape
        return field[top >> level :, left >> level if field.shape[1] > 1 else 0 :][:height, :width].copy()

    cells = cells.mapped(lambda field: cut(field, 0) * (water > 0))
    return (
        part,
        cells,
        inner,
        prior.mapped(lambda maps: [cut(m, k) for k, m in enumerate(maps[: len(inner)])]),
    )
