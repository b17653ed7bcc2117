"""The way down, from the root to the finest cells."""

from dataclasses import dataclass

import numpy as np

from geoseg.estimators.multiscale import variance
from geoseg.estimators.multiscale.arrays import Field
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.level import Level, root, solve_level
from geoseg.estimators.multiscale.prior import Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells, basins, gather, thinned
from geoseg.estimators.multiscale.water import ORPHAN

PIVOT, SHIFTS = 2, ((5, 3),)
"""Where the coarse cells' borders happen to fall changes a large gap's fill. So the levels from PIVOT up are
solved again on grids that are shifted by these rows and columns, and the answers are averaged."""


@dataclass(frozen=True)
class Solution:
    """The finest level, and the mean at every level from there up."""

    finest: Level
    means: list[Field]


def descend(cells: Cells, levels: list[Basin], prior: Prior, each: Map, shifted: bool = False) -> Solution:
    """Solve every level, and with `shifted` the coarse ones more than once."""
    observed = gather(cells, levels)
    if not (shifted and len(levels) > PIVOT + 2):
        return _down(0, observed, levels, prior, each)

    def upper(shift: tuple[int, int] | None) -> Solution:
        if shift is None:
            return _down(PIVOT, observed[PIVOT:], levels[PIVOT:], prior, map)
        return _down(PIVOT, *_shifted(observed[PIVOT], levels[PIVOT], prior, shift), map)

    solved = list(each(upper, (None, *SHIFTS)))
    for down, across in SHIFTS:
        solved[0].finest.fields[...] += solved.pop(1).finest.fields[:, down:, across:]
    solved[0].finest.fields[...] /= 1 + len(SHIFTS)
    del observed[PIVOT:]
    return _down(0, observed, levels, prior, each, solved)


def _down(
    first: int,
    observed: list[Cells],
    levels: list[Basin],
    prior: Prior,
    each: Map,
    begun: list[Solution] | None = None,
) -> Solution:
    """Solve the levels of `observed`, the finest being `first`, from the root or a solution `begun`.

    Both lists are emptied on the way, so that a large scene holds no level longer than it is needed.
    """
    if begun:
        level, means = begun[0].finest, begun.pop().means[1:]
    else:
        level, means = (
            root(observed.pop(), prior.detail / variance.DETAIL_FALL ** (first + len(levels) - 1)),
            [],
        )
    for k in reversed(range(len(observed))):
        means.insert(0, level.x.copy())
        level = solve_level(first + k, level, observed.pop(), levels[k : k + 2], prior, each)
    return Solution(level, [level.x, *means])


def _shifted(
    cells: Cells, basin: Basin, prior: Prior, shift: tuple[int, int]
) -> tuple[list[Cells], list[Basin], Prior]:
    """The pivot's cells with dry rows and columns before them, and the levels above those."""

    def moved(field: np.ndarray) -> np.ndarray:
        wider = np.zeros((*field.shape[:-2], *np.add(basin.water.shape, shift)), field.dtype)
        wider[..., shift[0] :, shift[1] :] = field
        return wider

    aspect = basin.aspect[np.maximum(np.arange(-shift[0], len(basin.aspect)), 0)]
    levels = basins(moved(basin.water & ~np.uint8(ORPHAN)), aspect, moved(basin.shore))

    def maps(fields: list[Field]) -> list[Field]:
        rows, columns = (
            np.clip(np.arange(-s, n), 1, n - 2) for s, n in zip(shift, basin.water.shape, strict=True)
        )
        whole = np.broadcast_to(fields[PIVOT], basin.water.shape)
        return [*fields[:PIVOT], *thinned(whole.take(rows, 0).take(columns, 1), len(levels))]

    prior = prior.mapped(maps)
    return gather(cells.mapped(moved), levels), levels, prior
