"""The paper's multiscale tree, with a vector in each cell: the sea at several times, or a velocity.

A cell's vector is that of its parents, interpolated, plus detail w ~ N(0, scale·C). With Λ = (scale·C)⁻¹ and
the information (J, h) that the cell's own subtree holds, G = (Λ + J)⁻¹ and

    up      J′ = Λ G J,   h′ = Λ G h            are shared among the parents
    down    x = G (Λ x_parent + h),   P = G Λ P_parent Λ G + G

Symmetric matrices are stored as maps of their lower triangles, row by row.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import Field, Water, inlined, inner, kernel, scratch
from geoseg.estimators.multiscale.lanes import LANES, each, get, put, read, write
from geoseg.estimators.multiscale.pyramid import distribute, prolong


class _Operators(NamedTuple):
    """One level. All but `water` have their cells along the last axis."""

    water: Water
    inverse: Field  # C⁻¹
    scale: Field
    gain: Field  # G

    def by_prior(self, vectors: Field) -> Field:
        out = np.empty_like(vectors)
        _by_prior(self.inverse, self.scale, vectors, out)
        return out

    def inherited(self, vectors: Field, parent: "_Operators") -> Field:
        return _flat(prolong(parent.maps(vectors), parent.water, self.water.shape))

    def maps(self, vectors: Field) -> Field:
        return vectors.reshape(-1, *self.water.shape)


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
        packed = size * (size + 1) // 2
        J, work = np.zeros((packed, waters[0].size), np.float32), scratch(2 * packed + size, LANES)
        J[[k * (k + 3) // 2 for k in range(size)] if len(precision) == size else slice(None)] = _flat(
            precision
        )
        self._levels: list[_Operators] = []
        inverses, ones = (
            np.linalg.inv(covariances).astype(np.float32),
            np.ones((1, waters[0].size), np.float32),
        )
        parts = work[:packed], work[packed:-size], work[-size:]
        for k, inverse in enumerate(inverses):
            scale = scales[k].reshape(1, -1) if scales else ones[:, : waters[k].size]
            level, message = _Operators(waters[k], inverse, scale, J), np.empty_like(J)
            _marginalise(J, inverse, scale, message, *parts)
            self._levels.append(level)
            if k + 1 < len(waters):
                J = _flat(distribute(level.maps(message), waters[k + 1]))

    def mean(self, information: Field) -> Field:
        """The posterior mean in the finest cells, given their h: (n, rows, columns)."""
        levels, h = self._levels, [_flat(information)]
        for level, parent in pairwise(levels):
            message = level.by_prior(_times(level.gain, h[-1]))
            h.append(_flat(distribute(level.maps(message), parent.water)))
        x = _times(levels[-1].gain, h.pop())
        for level, parent in zip(levels[-2::-1], levels[:0:-1], strict=True):
            x = _times(level.gain, level.by_prior(level.inherited(x, parent)) + h.pop())
        return levels[0].maps(x)

    def variances(self) -> list[tuple[Field, Field]]:
        """The last component's posterior variance at each level, and the part of it that arises there."""
        levels, P = self._levels, self._levels[-1].gain
        size, found = len(levels[0].inverse), [(levels[-1].maps(P)[-1],) * 2]
        work = [scratch(rows, LANES) for rows in (len(P), len(P), size * size, size)]
        for level, parent in zip(levels[-2::-1], levels[:0:-1], strict=True):
            P = level.inherited(P, parent)
            if level is levels[0]:  # the largest level needs only the last row of G Λ
                row = level.by_prior(level.gain[-size:])
                P = (row * _times(P, row)).sum(axis=0) + level.gain[-1]
            else:
                _propagate(P, level.inverse, level.scale, level.gain, *work)
            found.insert(0, (level.maps(P)[-1].copy(), level.maps(level.gain)[-1].copy()))
        return found


def smoothed(precision: Field, information: Field, waters: list[Water], growth: float) -> Field:
    """The mean of one map whose detail has the variance 1 in its cells, and `growth` times more a level."""
    covariances = growth ** np.arange(len(waters), dtype=float)[:, None, None]
    return Tree(precision[None], covariances, waters).mean(information[None])[0]


def _flat(maps: Field) -> Field:
    return maps.reshape(len(maps), -1)


def _times(matrix: Field, vectors: Field) -> Field:
    out = np.empty_like(vectors)
    _by_packed(matrix, vectors, out)
    return out


@inner
def _packed(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j if i > j else (j * (j + 1) >> 1) + i


@kernel
def _by_packed(matrix: Field, vectors: Field, out: Field) -> None:
    size, count = vectors.shape
    for first in range(0, count, LANES):
        for i in range(size):
            total = each(0)
            for j in range(size):
                total = total + read(matrix, _packed(i, j), first) * read(vectors, j, first)
            write(out, i, first, total)


@kernel
def _by_prior(inverse: Field, scale: Field, vectors: Field, out: Field) -> None:
    size, count = vectors.shape
    for first in range(0, count, LANES):
        for i in range(size):
            total = each(0)
            for j in range(size):
                total = total + each(inverse[i, j]) * read(vectors, j, first)
            write(out, i, first, total / read(scale, 0, first))


@kernel
def _marginalise(
    J: Field, inverse: Field, scale: Field, message: Field, own: Field, G: Field, row: Field
) -> None:
    """Turn J into G, and write J′ into `message`."""
    size = len(inverse)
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
                factor, start = get(row, i) * pivot, _packed(i, i) - i
                for j in range(i + 1):
                    put(G, start + j, get(G, start + j) - factor * get(row, j))
            for j in range(size):
                put(G, _packed(j, k), get(row, j) * pivot if j != k else each(0) - pivot)
        for k in range(len(J)):
            put(G, k, each(0) - get(G, k))
            write(J, k, first, get(G, k))
        for j in range(size):  # J′ = J G Λ, column by column
            _gain_by_prior(G, inverse, j, row)
            for i in range(j, size):
                write(message, _packed(i, j), first, weight * _row_by(own, i, row, 0, size))


@kernel
def _propagate(
    P: Field, inverse: Field, scale: Field, gain: Field, G: Field, parent: Field, A: Field, row: Field
) -> None:
    """Turn the parents' covariance into the cells' own."""
    size = len(inverse)
    for first in range(0, P.shape[1], LANES):
        weight = each(1) / read(scale, 0, first)
        for k in range(len(P)):
            put(G, k, read(gain, k, first))
            put(parent, k, read(P, k, first))
        for j in range(size):
            _gain_by_prior(G, inverse, j, row)
            for i in range(size):
                put(A, i * size + j, weight * get(row, i))
        for j in range(size):
            for i in range(size):
                put(row, i, _row_by(parent, i, A, j * size, size))
            for i in range(j, size):
                total = get(G, _packed(i, j))
                for k in range(size):
                    total = total + get(A, i * size + k) * get(row, k)
                write(P, _packed(i, j), first, total)


@inlined
def _gain_by_prior(G: Field, inverse: Field, j: int, out: Field) -> None:
    for i in range(len(out)):
        total = each(0)
        for k in range(len(out)):
            total = total + get(G, _packed(i, k)) * each(inverse[j, k])
        put(out, i, total)


@inlined
def _row_by(matrix: Field, i: int, vectors: Field, start: int, size: int) -> Any:
    total = each(0)
    for k in range(size):
        total = total + get(matrix, _packed(i, k)) * get(vectors, start + k)
    return total
