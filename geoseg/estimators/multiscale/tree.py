"""The paper's multiscale tree, with a vector in each cell: the sea at several times, or a velocity.

A cell's vector is that of its parents, interpolated, plus detail w ~ N(0, scale·C). With Λ = (scale·C)⁻¹ and
the information (J, h) that the cell's own subtree holds, G = (Λ + J)⁻¹ and

    up      J′ = Λ G J,   h′ = Λ G h            are shared among the parents
    down    x = G (Λ x_parent + h),   P = G Λ P_parent Λ G + G

Symmetric matrices are stored as maps of their lower triangles, row by row.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import LANES, ONE, Field, Water, kernel
from geoseg.estimators.multiscale.pyramid import distribute, prolong


@dataclass(frozen=True)
class _Operators:
    water: Water
    inverse: Field  # C⁻¹
    scale: Field
    gain: Field  # G

    def by_gain(self, vectors: Field) -> Field:
        return _by_packed(_flat(self.gain), _flat(vectors)).reshape(vectors.shape)

    def by_prior(self, vectors: Field) -> Field:
        return _by_prior(self.inverse, self.scale.ravel(), _flat(vectors)).reshape(vectors.shape)


class Tree:
    """The operators for one pattern of observations. They can be solved with any values.

    Parameters
    ----------
    precision : ndarray
        J in the finest cells: (n, rows, columns) for a diagonal, or else its packed triangle.
    covariances : ndarray
        C for each level, from the finest up: (levels, n, n). The top level's parent is zero.
    waters, scales : list of ndarray
        Each level's water, and its map of the factor on C, which is 1 by default.
    """

    def __init__(
        self,
        precision: Field,
        covariances: NDArray[np.float64],
        waters: list[Water],
        scales: list[Field] | None = None,
    ) -> None:
        size = covariances.shape[-1]
        J = np.zeros((size * (size + 1) // 2, *waters[0].shape), np.float32)
        J[_diagonal(np.arange(size)) if len(precision) == size else slice(None)] = precision
        self._levels: list[_Operators] = []
        for k, inverse in enumerate(np.linalg.inv(covariances).astype(np.float32)):
            scale = scales[k] if scales else np.ones(waters[k].shape, np.float32)
            level = _Operators(waters[k], inverse, scale, np.empty_like(J))
            _marginalise(_flat(J), inverse, scale.ravel(), _flat(level.gain))
            self._levels.append(level)
            if k + 1 < len(waters):
                J = distribute(J, waters[k + 1])

    def mean(self, information: Field) -> Field:
        """The posterior mean in the finest cells, given their h: (n, rows, columns)."""
        levels, own = self._levels, [self._levels[0].by_gain(information)]
        for level, parent in pairwise(levels):
            own.append(parent.by_gain(distribute(level.by_prior(own[-1]), parent.water)))
        x = own.pop()
        for level, parent in zip(levels[-2::-1], levels[:0:-1], strict=True):
            x = own.pop() + level.by_gain(level.by_prior(prolong(x, parent.water, level.water.shape)))
        return x

    def variances(self) -> list[tuple[Field, Field]]:
        """The last component's posterior variance at each level, and the part of it that arises there."""
        levels, P = self._levels, self._levels[-1].gain
        found = [(P[-1], P[-1])]
        for level, parent in zip(levels[-2::-1], levels[:0:-1], strict=True):
            P = prolong(P, parent.water, level.water.shape)
            if level is levels[0]:  # the largest level needs only the last row of G Λ
                row = level.by_prior(level.gain[-len(level.inverse) :])
                P = (_flat(row) * _by_packed(_flat(P), _flat(row))).sum(axis=0).reshape(1, *P.shape[1:])
                P += level.gain[-1]
            else:
                _propagate(_flat(P), level.inverse, level.scale.ravel(), _flat(level.gain))
            found.insert(0, (P[-1].copy(), level.gain[-1].copy()))
        return found


def smoothed(precision: Field, information: Field, waters: list[Water], growth: float) -> Field:
    """The mean of one map whose detail has the variance 1 in its cells, and `growth` times more a level."""
    covariances = growth ** np.arange(len(waters), dtype=float)[:, None, None]
    return Tree(precision[None], covariances, waters).mean(information[None])[0]


def _diagonal(i: NDArray[np.intp]) -> NDArray[np.intp]:
    return i * (i + 3) // 2


def _flat(maps: Field) -> Field:
    return maps.reshape(len(maps), -1)


@kernel
def _by_packed(matrix: Field, vectors: Field) -> Field:
    size, count = vectors.shape
    out = np.zeros((size, count), np.float32)
    for first in range(0, count, 8 * LANES):
        last = min(first + 8 * LANES, count)
        for i in range(size):
            total = out[i, first:last]
            for j in range(size):
                entry = matrix[max(i, j) * (max(i, j) + 1) // 2 + min(i, j), first:last]
                v = vectors[j, first:last]
                for n in range(last - first):
                    total[n] += entry[n] * v[n]
    return out


@kernel
def _by_prior(inverse: Field, scale: Field, vectors: Field) -> Field:
    size, count = vectors.shape
    out = np.zeros((size, count), np.float32)
    for i in range(size):
        for j in range(size):
            entry = inverse[i, j]
            for n in range(count):
                out[i, n] += entry * vectors[j, n]
        for n in range(count):
            out[i, n] /= scale[n]
    return out


@kernel
def _marginalise(J: Field, inverse: Field, scale: Field, gain: Field) -> None:
    """Write G into `gain`, and turn J into J′."""
    size = len(inverse)
    work = np.zeros((4, size, size, LANES), np.float32)
    own, prior, G, product = work[0], work[1], work[2], work[3]
    pivot, factor = np.empty((size, LANES), np.float32), np.empty(LANES, np.float32)
    for first in range(0, scale.size, LANES):
        _unpack(J, first, own)
        _local_prior(inverse, scale, first, prior)
        for i in range(size):
            for j in range(i + 1):
                for n in range(LANES):
                    G[i, j, n] = own[i, j, n] + prior[i, j, n]
        for k in range(size):  # the sweep operator, which leaves minus the inverse in the lower triangle
            for j in range(size):
                for n in range(LANES):
                    pivot[j, n] = G[max(j, k), min(j, k), n]
            for i in range(size):
                for n in range(LANES):
                    factor[n] = (-ONE if i == k else pivot[i, n]) / pivot[k, n]
                if i != k:
                    for j in range(i + 1):
                        for n in range(LANES):
                            G[i, j, n] -= factor[n] * pivot[j, n]
                for n in range(LANES):
                    G[max(i, k), min(i, k), n] = factor[n]
        for i in range(size):
            for j in range(i + 1):
                for n in range(LANES):
                    factor[n] = -G[i, j, n]
                for n in range(LANES):
                    G[i, j, n] = G[j, i, n] = factor[n]
        _pack(G, first, gain)
        _product(prior, G, product, size)
        _product(own, product, G, 0)
        _pack(G, first, J)


@kernel
def _propagate(P: Field, inverse: Field, scale: Field, gain: Field) -> None:
    """Turn the parents' covariance into the cells' own."""
    size = len(inverse)
    work = np.zeros((4, size, size, LANES), np.float32)
    for first in range(0, scale.size, LANES):
        _unpack(gain, first, work[0])
        _local_prior(inverse, scale, first, work[1])
        _product(work[0], work[1], work[2], size)
        _unpack(P, first, work[1])
        _product(work[2], work[1], work[3], size)
        _product(work[3], work[2], work[1], 0)
        _pack(work[1], first, P)
    for k in range(len(P)):
        for n in range(scale.size):
            P[k, n] += gain[k, n]


@kernel
def _product(left: Field, right: Field, out: Field, above: int) -> None:
    """left · rightᵀ in each lane, up to `above` places above the diagonal."""
    size, total = len(left), np.empty(LANES, np.float32)
    for i in range(size):
        for j in range(min(i + 1 + above, size)):
            for n in range(LANES):
                total[n] = 0
            for k in range(size):
                for n in range(LANES):
                    total[n] += left[i, k, n] * right[j, k, n]
            for n in range(LANES):
                out[i, j, n] = total[n]


@kernel
def _local_prior(inverse: Field, scale: Field, first: int, out: Field) -> None:
    factor = np.ones(LANES, np.float32)
    part = scale[first : first + LANES]
    for n in range(part.size):
        factor[n] = ONE / part[n]
    for i in range(len(out)):
        for j in range(len(out)):
            entry = inverse[i, j]
            for n in range(LANES):
                out[i, j, n] = entry * factor[n]


@kernel
def _unpack(packed: Field, first: int, out: Field) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            part = packed[max(i, j) * (max(i, j) + 1) // 2 + min(i, j), first : first + LANES]
            for n in range(part.size):
                out[i, j, n] = part[n]


@kernel
def _pack(matrix: Field, first: int, packed: Field) -> None:
    for i in range(len(matrix)):
        for j in range(i + 1):
            part = packed[i * (i + 1) // 2 + j, first : first + LANES]
            for n in range(part.size):
                part[n] = matrix[i, j, n]
