"""The paper's multiscale tree, with a vector in each cell: the sea at several times, or a velocity.

A cell's vector is that of its parents, interpolated, plus detail w ~ N(0, scale·C). With Λ = (scale·C)⁻¹ and
the information (J, h) that the cell's own subtree holds, G = (Λ + J)⁻¹ and

    up      J′ = Λ G J,   h′ = Λ G h            are shared among the parents
    down    x = G (Λ x_parent + h),   P = G Λ P_parent Λ G + G

Symmetric matrices are stored as maps of their lower triangles, row by row.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import Field, Water, inlined, kernel
from geoseg.estimators.multiscale.lanes import LANES, each, get, put, read, write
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
        return _by_prior(self.inverse, _flat(self.scale[None]), _flat(vectors)).reshape(vectors.shape)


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
        J[np.cumsum(np.arange(1, size + 1)) - 1 if len(precision) == size else slice(None)] = precision
        self._levels: list[_Operators] = []
        for k, inverse in enumerate(np.linalg.inv(covariances).astype(np.float32)):
            scale = scales[k] if scales else np.ones(waters[k].shape, np.float32)
            level = _Operators(waters[k], inverse, scale, J)
            J = np.empty_like(J)
            _marginalise(_flat(level.gain), inverse, _flat(scale[None]), _flat(J))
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
                _propagate(_flat(P), level.inverse, _flat(level.scale[None]), _flat(level.gain))
            found.insert(0, (P[-1].copy(), level.gain[-1].copy()))
        return found


def smoothed(precision: Field, information: Field, waters: list[Water], growth: float) -> Field:
    """The mean of one map whose detail has the variance 1 in its cells, and `growth` times more a level."""
    covariances = growth ** np.arange(len(waters), dtype=float)[:, None, None]
    return Tree(precision[None], covariances, waters).mean(information[None])[0]


def _flat(maps: Field) -> Field:
    return maps.reshape(len(maps), -1)


@kernel
def _packed(i: int, j: int) -> int:
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@kernel
def _by_packed(matrix: Field, vectors: Field) -> Field:
    size, count = vectors.shape
    out = np.empty((size, count), np.float32)
    for first in range(0, count, LANES):
        for i in range(size):
            total = each(0)
            for j in range(size):
                total = total + read(matrix, _packed(i, j), first) * read(vectors, j, first)
            write(out, i, first, total)
    return out


@kernel
def _by_prior(inverse: Field, scale: Field, vectors: Field) -> Field:
    size, count = vectors.shape
    out = np.empty((size, count), np.float32)
    for first in range(0, count, LANES):
        for i in range(size):
            total = each(0)
            for j in range(size):
                total = total + each(inverse[i, j]) * read(vectors, j, first)
            write(out, i, first, total / read(scale, 0, first))
    return out


@kernel
def _marginalise(J: Field, inverse: Field, scale: Field, message: Field) -> None:
    """Turn J into G, and write J′ into `message`."""
    size = len(inverse)
    own, G = np.empty((len(J), LANES), np.float32), np.empty((len(J), LANES), np.float32)
    row = np.empty((size, LANES), np.float32)
    for first in range(0, J.shape[1], LANES):
        weight = each(1) / read(scale, 0, first)
        for i in range(size):
            for j in range(i + 1):
                put(own, _packed(i, j), read(J, _packed(i, j), first))
                put(G, _packed(i, j), get(own, _packed(i, j)) + weight * each(inverse[i, j]))
        for k in range(size):  # the sweep operator, which leaves minus the inverse
            for j in range(size):
                put(row, j, get(G, _packed(j, k)))
            pivot = each(1) / get(row, k)
            for i in range(size):
                factor, start = get(row, i) * pivot, _packed(i, 0)
                for j in range(i + 1):
                    put(G, start + j, get(G, start + j) - factor * get(row, j))
            for j in range(size):
                put(G, _packed(j, k), get(row, j) * pivot if j != k else each(0) - pivot)
        for k in range(len(J)):
            put(G, k, each(0) - get(G, k))
            write(J, k, first, get(G, k))
        for j in range(size):  # J′ = J G Λ, column by column
            _gain_by_prior(G, inverse[j], row)
            for i in range(j, size):
                write(message, _packed(i, j), first, weight * _row_by(own, i, row))


@kernel
def _propagate(P: Field, inverse: Field, scale: Field, gain: Field) -> None:
    """Turn the parents' covariance into the cells' own."""
    size = len(inverse)
    G, parent = np.empty((len(P), LANES), np.float32), np.empty((len(P), LANES), np.float32)
    A, row = np.empty((size * size, LANES), np.float32), np.empty((size, LANES), np.float32)
    for first in range(0, P.shape[1], LANES):
        weight = each(1) / read(scale, 0, first)
        for k in range(len(P)):
            put(G, k, read(gain, k, first))
            put(parent, k, read(P, k, first))
        for j in range(size):
            _gain_by_prior(G, inverse[j], row)
            for i in range(size):
                put(A, i * size + j, weight * get(row, i))
        for j in range(size):
            for i in range(size):
                put(row, i, _row_by(parent, i, A[j * size : (j + 1) * size]))
            for i in range(j, size):
                total = get(G, _packed(i, j))
                for k in range(size):
                    total = total + get(A, i * size + k) * get(row, k)
                write(P, _packed(i, j), first, total)


@inlined
def _gain_by_prior(G: Field, column: Field, out: Field) -> None:
    for i in range(len(out)):
        total = each(0)
        for k in range(len(out)):
            total = total + get(G, _packed(i, k)) * each(column[k])
        put(out, i, total)


@inlined
def _row_by(matrix: Field, i: int, vector: Field) -> Any:
    total = each(0)
    for k in range(len(vector)):
        total = total + get(matrix, _packed(i, k)) * get(vector, k)
    return total
