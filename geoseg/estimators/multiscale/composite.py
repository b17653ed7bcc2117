"""Several views levelled, carried to one time with the fronts, and averaged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Single, kernel
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.motion import travel
from geoseg.estimators.multiscale.transfer import enlarge

_NEGLIGIBLE = np.float32(0.01)  # of the weight so far: a fainter view is not worth carrying


@dataclass(frozen=True)
class Composite:
    """In each cell, the views' total weight, their mean, and their variance about it."""

    weight: Field
    value: Field
    spread: Field


Part = tuple[Glimpse, Field, float, Field]
"""A view, its cells' weights, its own weight, and its offset in patches."""


def composite(parts: list[Part], wet: NDArray[np.bool_], flow: Field | None) -> Composite:
    """Average views over the `wet` cells. `flow` is in cells a day, along columns and rows."""
    shape = wet.shape
    sums = np.zeros((3, *shape), np.float32)
    flow = np.zeros((2, 1, shape[1]), np.float32) if flow is None else flow
    for glimpse, cells, weight, offset in parts:
        days = np.float32(travel(glimpse.days))
        _add(cells, glimpse.view.value, enlarge(offset, shape), np.float32(weight), flow, days, sums)
    sums[1:] /= sums[0] + TINY
    return Composite(sums[0] * wet, sums[1], np.maximum(sums[2] - sums[1] ** 2, ZERO))


def ages(glimpses: list[Glimpse], shape: tuple[int, ...]) -> Field:
    """The days from each cell to its nearest clear view at another time, or NaN if it has none."""
    age = np.full(shape, np.nan, np.float32)
    for glimpse in sorted(glimpses, key=lambda g: -abs(g.days)):
        if glimpse.days or glimpse is not glimpses[0]:
            _stamp(glimpse.view.weight, np.float32(abs(glimpse.days)), age)
    return age


@kernel
def _stamp(weight: Field, days: Single, age: Field) -> None:
    for i in range(age.shape[0]):
        for j in range(age.shape[1]):
            older = age[i, j]
            age[i, j] = days if weight[i, j] > 0 else older


@kernel
def _add(
    cells: Field, value: Field, offset: Field, weight: Single, flow: Field, days: Single, sums: Field
) -> None:
    rows, columns = cells.shape
    W, V, slight = cells.ravel(), value.ravel(), np.float32(0.25)
    bottom, right = np.float32(rows - 2), np.float32(columns - 2)
    w, y = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for i in range(1, rows - 1):
        at = min(i, flow.shape[1] - 1)
        for j in range(columns):
            w[j], y[j] = cells[i, j], value[i, j]
        for j in range(1, columns - 1):
            dx, dy = days * flow[0, at, j], days * flow[1, at, j]
            if abs(dx) + abs(dy) < slight or weight < _NEGLIGIBLE * sums[0, i, j]:
                continue
            down, across = min(max(np.float32(i) + dy, ONE), bottom), min(max(np.float32(j) + dx, ONE), right)
            row, column = np.uint64(down), np.uint64(across)
            down, across = down - np.float32(row), across - np.float32(column)
            k = row * np.uint64(columns) + column
            m, n, one = k + np.uint64(columns), k + np.uint64(1), np.uint64(1)
            a, b = (ONE - down) * (ONE - across) * W[k], (ONE - down) * across * W[n]
            c, d = down * (ONE - across) * W[m], down * across * W[m + one]
            w[j] = a + b + c + d
            y[j] = (a * V[k] + b * V[n] + c * V[m] + d * V[m + one]) / (w[j] + TINY)
        for j in range(columns):
            w[j], y[j] = weight * w[j], y[j] - offset[i, j]
        for j in range(columns):
            sums[0, i, j] += w[j]
            sums[1, i, j] += w[j] * y[j]
            sums[2, i, j] += w[j] * y[j] * y[j]
