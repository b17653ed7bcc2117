"""The sea's motion, fitted to how its texture shifts between scenes, and scenes carried along it.

For two scenes a and b that are Δt apart, and their common gradient g, a flow u leaves the misfit
b(s + u Δt/2) - a(s - u Δt/2) ≈ d + Δt g·δu. Its squares give each patch information on u, and the tree
combines that with a prior of eddies. The fit is repeated from coarse textures to fine ones.
"""

from dataclasses import dataclass

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    FOUR,
    HALF,
    ONE,
    TINY,
    ZERO,
    Field,
    Single,
    Water,
    kernel,
)
from geoseg.estimators.multiscale.pyramid import PATCH_LEVEL, Level, blur, prolong, restrict
from geoseg.estimators.multiscale.settings import Settings
from geoseg.estimators.multiscale.tree import Tree

_SHORTEST, _LONGEST = 0.02, 3.1  # days between two scenes whose textures are worth comparing
_MOST_PAIRS = 14
_ITERATIONS = (3, 2, 1, 1)  # the level of each


@dataclass(frozen=True)
class Flow:
    """Each patch's velocity, in level 0's cells a day along columns and rows, and the days that it lasts."""

    velocity: Field
    persistence: float

    def travel(self, days: float) -> float:
        """The days' worth of the velocity by which the sea is expected to move in `days`."""
        return float(days / np.hypot(1, days / self.persistence))


def textures(cover: Field, value: Field, water: Water) -> list[Field]:
    """From level 1 up, a weight and the field's departure from its surroundings, which offsets spare."""
    sums, found = restrict(np.stack([cover, cover * value]), water), []
    for _ in range(max(_ITERATIONS)):
        weight, mean = sums[0] / (sums[0] + np.float32(0.2)), sums[1] / (sums[0] + TINY)
        around = blur(np.stack([weight, weight * mean]))
        found.append(np.stack([weight, mean - around[1] / (around[0] + TINY)]))
        sums = restrict(sums, np.ones(weight.shape, np.uint8))
    return found


def fitted_flow(
    scenes: list[tuple[float, list[Field]]], levels: list[Level], settings: Settings
) -> Flow | None:
    """The flow about an output's time, or None without evidence.

    `scenes` holds each scene's days after the output and its `textures`, in order of time.
    """
    closure, pairs = settings.closure, []
    for k, (start, first) in enumerate(scenes):
        end, second = next((scene for scene in scenes[k + 1 :] if scene[0] - start > _SHORTEST), (np.inf, []))
        if end - start < _LONGEST:
            weight = 1 / (1 + ((start + end) / 2 / _LONGEST) ** 2) / (end - start + 0.3)
            pairs.append((weight, end - start, first, second))
    pairs = sorted(pairs, key=lambda pair: -pair[0])[:_MOST_PAIRS]
    if not pairs:
        return None
    scales = settings.geometry.scales_km(len(levels))
    prior = (closure.speed / scales[0]) ** 2 * np.exp(-((np.log(scales / closure.eddy_km) / 1.5) ** 2))
    covariances = (prior + 1e-6 * prior.max() + 1e-12)[:, None, None] * np.eye(2)
    flow, at = None, 0
    for number in _ITERATIONS:
        shape, solved = levels[number].shape, max(number, PATCH_LEVEL)
        if flow is None:
            flow = np.zeros((2, *shape), np.float32)
        elif at > number:
            flow = prolong(flow, levels[at].water, shape)
        sums, warped = np.zeros((7, *shape), np.float32), np.empty((2, 2, *shape), np.float32)
        for weight, days, *ends in pairs:
            half = days / 2**number / 2
            warped[...] = 0
            for texture, shift, out in zip(ends, (-half, half), warped, strict=True):
                carry(texture[number - 1][0], texture[number - 1][1], flow, shift, out[0], out[1])
            _normal_equations(warped, flow, np.float32(half), np.float32(weight / pairs[0][0]), sums)
        if solved > number:
            sums = 4 * restrict(sums, levels[number].water)
        misfit = float(sums[5].sum()) + 1e-30
        # Where the textures will not match, as at fronts that change their shape, each pixel says less.
        squares, count = blur(sums[5:])
        mean = np.float32(sums[5].sum() / (sums[6].sum() + TINY))
        raw = sums[:3].copy()
        sums *= ONE / ((squares + mean / 5) / (count + 0.2) + mean / 2 + TINY)
        tree = Tree(sums[:3], covariances[solved:], [level.water for level in levels[solved:]])
        flow, at = tree.mean(sums[3:5]), solved
    assert flow is not None
    # A flow that explains much of the textures' change is a steady one.
    explained = float((raw * np.stack([flow[0] ** 2, 2 * flow[0] * flow[1], flow[1] ** 2])).sum()) / misfit
    # Water stands still by a coast, which also keeps a scene from being carried over a barrier.
    free = np.maximum(1 - np.float32(closure.coast_drag) * levels[PATCH_LEVEL].shore, ZERO)
    return Flow(flow * free, closure.persistence * (1 + 1.5 * explained))


def carry(precision: Field, value: Field, flow: Field | None, days: float, J: Field, h: Field) -> None:
    """Add to (J, h) what a scene shows `days` down the `flow` from each cell."""
    if flow is None or not days:
        _add(precision, value, J, h)
    else:
        _add_carried(precision, value, flow, np.float32(days), J, h)


@kernel
def _add(precision: Field, value: Field, J: Field, h: Field) -> None:
    for i in range(J.shape[0]):
        for j in range(J.shape[1]):
            J[i, j] += precision[i, j]
            h[i, j] += precision[i, j] * value[i, j]


@kernel
def _add_carried(precision: Field, value: Field, flow: Field, days: Single, J: Field, h: Field) -> None:
    rows, columns = J.shape
    W, V, width, one = precision.ravel(), value.ravel(), np.uint32(columns), np.uint32(1)
    bottom, right = np.float32(rows - 2), np.float32(columns - 2)
    w, y = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for i in range(1, rows - 1):
        for j in range(columns):
            down = min(max(np.float32(i) + days * flow[1, i, j], ONE), bottom)
            across = min(max(np.float32(np.int32(j)) + days * flow[0, i, j], ONE), right)
            row, column = np.int32(down), np.int32(across)
            down, across = down - np.float32(row), across - np.float32(column)
            k = np.uint32(row * columns + column)
            m = np.uint32(k + width)
            n, o = np.uint32(k + one), np.uint32(m + one)
            a, b = (ONE - down) * (ONE - across) * W[k], (ONE - down) * across * W[n]
            c, d = down * (ONE - across) * W[m], down * across * W[o]
            total = a + b + c + d
            # A sliver of a clear cell would otherwise count as a view of the gap beside it.
            kept = min(max(FOUR * total / (max(max(W[k], W[n]), max(W[m], W[o])) + TINY) - HALF, ZERO), ONE)
            w[j], y[j] = kept * total, kept * (a * V[k] + b * V[n] + c * V[m] + d * V[o])
        for j in range(columns - 2):
            J[i, j + 1] += w[j + 1]
            h[i, j + 1] += y[j + 1]


@kernel
def _normal_equations(warped: Field, flow: Field, half: Single, weight: Single, sums: Field) -> None:
    """Add a pair's J (xx, xy, yy) and h (x, y) on the flow, its squared misfit, and its weight."""
    rows, columns = flow.shape[1:]
    both, mean, change = (
        np.empty((rows, columns), np.float32),
        np.empty((rows, columns), np.float32),
        warped[0, 1],
    )
    terms = np.zeros((4, columns), np.float32)
    for i in range(rows):
        for j in range(columns):
            a, b = (
                warped[0, 1, i, j] / (warped[0, 0, i, j] + TINY),
                warped[1, 1, i, j] / (warped[1, 0, i, j] + TINY),
            )
            both[i, j], mean[i, j] = warped[0, 0, i, j] * warped[1, 0, i, j], a + b
            change[i, j] = b - a
    slight = np.float32(1e-3)
    for i in range(rows - 2):
        for j in range(columns - 2):
            here = mean[i + 1, j + 1]
            west, east, north, south = both[i + 1, j], both[i + 1, j + 2], both[i, j + 1], both[i + 2, j + 1]
            x = (
                half
                * (west * (here - mean[i + 1, j]) + east * (mean[i + 1, j + 2] - here))
                / (west + east + slight)
            )
            y = (
                half
                * (north * (here - mean[i, j + 1]) + south * (mean[i + 2, j + 1] - here))
                / (north + south + slight)
            )
            terms[0, j], terms[1, j] = x, y
        for j in range(columns - 2):
            moved = terms[0, j] * flow[0, i + 1, j + 1] + terms[1, j] * flow[1, i + 1, j + 1]
            terms[2, j], terms[3, j] = moved - change[i + 1, j + 1], change[i + 1, j + 1]
        for k, (a, b) in enumerate(((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (3, 3))):
            for j in range(columns - 2):
                sums[k, i + 1, j + 1] += weight * both[i + 1, j + 1] * terms[a, j] * terms[b, j]
        for j in range(columns):
            sums[6, i + 1, j] += weight * both[i + 1, j]
