"""The error variance of a map's cells: the tree's, carried down the last two levels.

At those levels the detail q is what kriging in time has left of the fine parts, and the nearest scene's
precision J reduces it as in any step of the tree: a = 1/(1 + qJ), and P = a²·P_parent + aq. The map's own
gradient then says where, within a patch, the variance lies.
"""

from typing import NamedTuple

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Water, framed, kernel
from geoseg.estimators.multiscale.closure import Closure
from geoseg.estimators.multiscale.coast import ORPHAN
from geoseg.estimators.multiscale.diffusion import gradient
from geoseg.estimators.multiscale.pyramid import Level, blur, prolong, restrict
from geoseg.estimators.multiscale.solution import Solution
from geoseg.estimators.multiscale.temporal import Matrices, fine_covariance

_FLATTEST = 1e-6  # the least mean squared gradient, over the greatest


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


def errors(
    solution: Solution, C: Matrices, levels: list[Level], closure: Closure, out: Field
) -> list[tuple[Field, Field]]:
    """Write the cells' variance, their pixels' detail, and the error shared with the scene into `out`.

    Returns, for every level, the variance and the part of it that arises there.
    """
    x, cover, coarse, fine, nearest = vars(solution).values()
    water, halves, tree = levels[0].water, levels[1].water, coarse.tree.variances()
    sums = framed((3, *x.shape))
    _squared_gradient(gradient(x, water), water, fine, sums)
    sample = np.s_[:: 1 + len(x) // 128]
    # A few lone pixels may show no gradient at all, although the map between them has one.
    seen = (sums[1][sample] * cover[sample]).sum() / (cover[sample].sum() + TINY)
    mean = np.float32(max(seen, _FLATTEST * sums[1].max())) + TINY
    floor = np.float32(closure.calm)
    finest = np.float32(C[0, -1, -1] / fine_covariance(C, closure)[-1, -1])

    upper = restrict(sums, water)
    wet, total = blur(upper[:2])
    rough = (total / (wet + TINY) / mean + floor) / (1 + floor)
    P, scale = prolong(np.array([np.maximum(tree[0][0], ZERO), coarse.scale]), levels[2].water, halves.shape)
    P *= np.sqrt(np.sqrt(rough / (scale + TINY)))
    # The fit knows only the water that was seen. If that is little, the rest may well be rougher.
    unseen = 1 - np.count_nonzero(cover[sample]) / (np.count_nonzero(water[sample]) + 1)
    P *= np.float32(1 + closure.unseen_roughness * max(unseen, 0) ** 18)
    q = np.float32(closure.fine_error * (1 - finest)) * upper[2] / (upper[0] + TINY) * np.sqrt(rough * scale)
    np.multiply(q, np.float32(closure.barrier), out=q, where=halves >= ORPHAN)
    own = np.zeros_like(x) if nearest is None else nearest.precision
    message = np.empty_like(x)
    weight, change = (nearest.weight, nearest.change) if nearest else (0, 0)
    numbers = [
        closure.fine_error * finest,
        closure.barrier,
        mean,
        floor,
        closure.pixel_detail,
        closure.neighbours,
    ]
    factors = Factors(*np.array([*numbers, weight, change], np.float32))
    _finest_detail(blur(sums[:2]), fine, prolong(scale, halves, x.shape), own, water, factors, out, message)

    J = 4 * restrict(message, water)
    a = 1 / (1 + q * (J + np.float32(closure.neighbours) * blur(J)))
    parents = np.array([a * (a * P + q), P + q])
    _last_step(prolong(parents, halves, x.shape), own, blur(message), factors, out, message)
    return [(out[0], message), (parents[0], a * q), *tree]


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
