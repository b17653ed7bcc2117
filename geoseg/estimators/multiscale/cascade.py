"""The way down, from the root to the finest cells."""

import numpy as np

from geoseg.estimators.multiscale import variance
from geoseg.estimators.multiscale.arrays import Field
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.level import Level, Prior, root, solve_level
from geoseg.estimators.multiscale.pyramid import Basin, Cells, basins, gather, thinned
from geoseg.estimators.multiscale.water import ORPHAN

PIVOT, SHIFTS = 2, ((5, 3),)
"""Where the coarse cells' borders happen to fall changes a large gap's fill. So the levels from PIVOT up are
solved again on grids that are shifted by these rows and columns, and the answers are averaged."""


def descend(cells: Cells, levels: list[Basin], prior: Prior, each: Map, shifted: bool = False) -> list[Level]:
    """Solve every level, and return them from the finest up."""
    observed = gather(cells, levels)
    pivot = PIVOT if shifted and len(levels) > PIVOT + 2 else 0

    def upper(shift: tuple[int, int] | None) -> list[Level]:
        if shift is None:
            return _from_root(pivot, observed[pivot:], levels[pivot:], prior, map if pivot else each)
        return _from_root(pivot, *_shifted(observed[pivot], levels[pivot], prior, shift), map)

    if not pivot:
        return upper(None)
    found, *others = each(upper, (None, *SHIFTS))
    for other, (down, across) in zip(others, SHIFTS, strict=True):
        found[0].fields[...] += other[0].fields[:, down:, across:]
    found[0].fields[...] /= 1 + len(SHIFTS)
    for number in reversed(range(pivot)):
        found.insert(
            0, solve_level(number, found[0], observed[number], levels[number : number + 2], prior, each)
        )
    return found


def _from_root(
    first: int, observed: list[Cells], levels: list[Basin], prior: Prior, each: Map
) -> list[Level]:
    """Solve `levels`, the finest of which is level `first`."""
    found = [root(observed[-1], prior.detail / variance.DETAIL_FALL ** (first + len(levels) - 1))]
    for k in reversed(range(len(levels) - 1)):
        found.insert(0, solve_level(first + k, found[0], observed[k], levels[k : k + 2], prior, each))
    return found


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
