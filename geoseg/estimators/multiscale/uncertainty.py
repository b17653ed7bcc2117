"""The error variance of a map's cells: the tree's, carried down the last two levels.

At those levels the detail q is what kriging in time has left of the fine parts, and the nearest scene's
precision J reduces it as in any step of the tree: a = 1/(1 + qJ), and P = a²·P_parent + aq. The map's own
gradient then says where, within a patch, the variance lies.
"""

from typing import NamedTuple

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Water, kernel, scratch
from geoseg.estimators.multiscale.bands import above, in_bands
from geoseg.estimators.multiscale.closure import Closure
from geoseg.estimators.multiscale.coast import ORPHAN
from geoseg.estimators.multiscale.diffusion import gradient
from geoseg.estimators.multiscale.pyramid import Level, blur, prolong, restrict
from geoseg.estimators.multiscale.solution import Solution
from geoseg.estimators.multiscale.spatial import Hierarchy
from geoseg.estimators.multiscale.temporal import Matrices, fine_covariance

_REACH = 16  # the rows of cells round a band that its variance depends on
_FLATTEST = 1e-5  # the least mean gradient, over the range of the map


class Factors(NamedTuple):
    """The numbers that the kernels need: q over the fine variance, the map's mean squared gradient, the
    nearest scene's weight and change, and the closure's constants of the same names."""

    finest: np.float32
    barrier: np.float32
    mean_gradient: np.float32
    calm: np.float32
    pixel_detail: np.float32
    neighbours: np.float32
    weight: np.float32
    change: np.float32


def write_errors(
    solution: Solution, C: Matrices, hierarchy: Hierarchy, out: Field, whole: bool
) -> list[tuple[Field, Field]] | None:
    """Write the cells' variance, their pixels' detail, and the error shared with the scene into `out`.

    With `whole`, which takes more memory, returns each level's variance and the part that arises there.
    """
    errors = _Errors(solution, C, hierarchy.levels, hierarchy.closure)
    if whole:
        return errors.write(slice(0, out.shape[1]), out)
    in_bands(errors.write, out, _REACH, hierarchy.each)
    return None


class _Errors:
    """What a solution's variance is made from, and the means to make it for any band of rows."""

    def __init__(self, solution: Solution, C: Matrices, levels: list[Level], closure: Closure) -> None:
        self._solution, self._levels, self._closure = solution, levels, closure
        x, cover, coarse, _, nearest = vars(solution).values()
        water, self._tree = levels[0].water, coarse.tree.variances()
        patches = np.array([np.maximum(self._tree[0][0], ZERO), coarse.scale])
        self._halves = prolong(patches, levels[2].water, levels[1].shape)
        # The fit knows only the water that was seen. If that is little, the rest may well be rougher.
        skip = 1 + len(x) // 128
        unseen = 1 - np.count_nonzero(cover[::skip]) / (np.count_nonzero(water[::skip]) + 1)
        self._halves[0] *= np.float32(1 + closure.unseen_roughness * max(unseen, 0) ** 18)
        finest = C[0, -1, -1] / fine_covariance(C, closure)[-1, -1]
        self._coarser = np.float32(closure.fine_error * (1 - finest))
        weight, change = (nearest.weight, nearest.change) if nearest else (0, 0)
        numbers = vars(closure) | {
            "finest": closure.fine_error * finest,
            "mean_gradient": _seen_squared_gradient(x, water, cover, skip),
            "weight": weight,
            "change": change,
        }
        self._factors = Factors(*(np.float32(numbers[name]) for name in Factors._fields))

    def write(self, rows: slice, out: Field) -> list[tuple[Field, Field]]:
        solution, factors, floor = self._solution, self._factors, self._factors.calm
        x, fine = solution.x[rows], solution.fine_variance[rows].copy()
        water, halves = self._levels[0].water[rows], self._levels[1].water[above(rows)]
        sums, (P, scale) = scratch(3, *x.shape), self._halves[:, above(rows)]
        _squared_gradient(gradient(x, water), water, fine, sums)

        upper = restrict(sums, water)
        wet, total = blur(upper[:2])
        rough = (total / (wet + TINY) / factors.mean_gradient + floor) / (1 + floor)
        P = P * np.sqrt(np.sqrt(rough / (scale + TINY)))
        q = self._coarser * upper[2] / (upper[0] + TINY) * np.sqrt(rough * scale)
        np.multiply(q, factors.barrier, out=q, where=halves >= ORPHAN)
        own = np.zeros_like(x) if solution.nearest is None else solution.nearest.precision[rows]
        message = np.empty_like(x)
        _finest_detail(
            blur(sums[:2]), fine, prolong(scale, halves, x.shape), own, water, factors, out, message
        )

        J = 4 * restrict(message, water)
        a = 1 / (1 + q * (J + factors.neighbours * blur(J)))
        parents = np.array([a * (a * P + q), P + q])
        _last_step(prolong(parents, halves, x.shape), own, blur(message), factors, out, message)
        return [(out[0], message), (parents[0], a * q), *self._tree]


def _seen_squared_gradient(x: Field, water: Water, cover: Field, skip: int) -> float:
    """Its mean where the map was seen, in one row of every `skip`."""
    rows = (np.arange(skip, len(x) - 1, skip)[:, None] + (-1, 0, 1)).ravel()
    squares = np.square(gradient(x[rows], water[rows])[:, 1::3]).sum(axis=0)
    seen = cover[rows[1::3]]
    # A few lone pixels may show no gradient at all, although the map between them has one.
    least = (_FLATTEST * float(x.max() - x.min())) ** 2
    return max(float((squares * seen).sum()) / (float(seen.sum()) + 1e-30), least) + 1e-30


@kernel
def _squared_gradient(slopes: Field, water: Water, fine: Field, sums: Field) -> None:
    """Over the wet cells: one, the squared gradient, and `fine`."""
    for i in range(water.shape[0]):
        for j in range(water.shape[1]):
            wet, gx, gy = ONE if water[i, j] else ZERO, slopes[0, i, j], slopes[1, i, j]
            sums[0, i, j], sums[1, i, j], sums[2, i, j] = wet, gx * gx + gy * gy, wet * fine[i, j]


@kernel
def _finest_detail(
    sums: Field,
    fine: Field,
    scale: Field,
    J: Field,
    water: Water,
    factors: Factors,
    out: Field,
    message: Field,
) -> None:
    """Each cell's q, its pixels' detail, and what its observations say of its parent."""
    share, orphan, mean, floor = factors.finest, factors.barrier, factors.mean_gradient, factors.calm
    of_gradient = factors.pixel_detail
    for i in range(water.shape[0]):
        for j in range(water.shape[1]):
            local = sums[1, i, j] / (sums[0, i, j] + TINY)
            rough = (local / mean + floor) / (ONE + floor)
            q = share * fine[i, j] * np.sqrt(rough * scale[i, j]) * (orphan if water[i, j] & ORPHAN else ONE)
            out[0, i, j], out[1, i, j] = q, of_gradient * (local + floor * q)
            message[i, j] = J[i, j] / (ONE + q * J[i, j])


@kernel
def _last_step(
    parents: Field,
    J: Field,
    around: Field,
    factors: Factors,
    out: Field,
    fresh: Field,
) -> None:
    """From the parents' variance with and without the nearest scene. It cannot remove its change."""
    near, weight, change = factors.neighbours, factors.weight, factors.change
    for i in range(J.shape[0]):
        for j in range(J.shape[1]):
            q = out[0, i, j]
            a = ONE / (ONE + q * (J[i, j] + near * around[i, j]))
            P = a * (a * parents[0, i, j] + q)
            removed = max(parents[1, i, j] + q - P, ZERO)
            out[0, i, j], fresh[i, j] = P, a * q
            out[2, i, j] = removed - weight * max(removed - change, ZERO)
