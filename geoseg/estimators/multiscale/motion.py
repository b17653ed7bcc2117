"""The sea's motion, fitted to how its texture shifts between scenes, and scenes carried along it.

For two scenes a and b that are Δt apart, and their common gradient g, a flow u leaves the misfit
b(s + u Δt/2) - a(s - u Δt/2) ≈ d + Δt g·δu. Its squares give each patch information on u, and the tree
combines that with a prior of eddies. The fit is repeated from coarse textures to fine ones.
"""

from dataclasses import dataclass

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    HALF,
    ONE,
    TINY,
    ZERO,
    Cover,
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
        found.append(np.stack([weight, (mean - around[1] / (around[0] + TINY)) * (weight > 0)]))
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
    pairs.sort(key=lambda pair: -pair[0])
    # A pair's weight falls to nothing as it leaves the list, so that the flow changes smoothly with time.
    cut = pairs[_MOST_PAIRS][0] if len(pairs) > _MOST_PAIRS else 0.0
    pairs = [(weight - cut, *rest) for weight, *rest in pairs if weight > cut]  # type: ignore[misc]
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
        for weight, days, first, second in pairs:
            half, before, after = np.float32(days / 2**number / 2), first[number - 1], second[number - 1]
            if at:
                _interpolate(before, flow, -half, warped[0])
                _interpolate(after, flow, half, warped[1])
                before, after = warped
            _normal_equations(before, after, flow, half, np.float32(weight / pairs[0][0]), sums)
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


@kernel
def carry(
    cover: Cover, precisions: Field, value: Field, flow: Field, days: Single, J: Field, y: Field
) -> None:
    """Write into (J, y) what a scene, whose J is ``precisions[cover]``, shows `days` down the `flow`.

    That is its nearest cell, which blurs neither the sea nor the edge of a gap.
    """
    rows, columns = J.shape
    W, V, source = cover.ravel(), value.ravel(), np.empty(columns, np.uint32)
    J[0] = J[-1] = y[0] = y[-1] = 0
    for i in range(1, rows - 1):
        for j in range(columns):
            row = min(max(np.int32(i) + np.int32(np.rint(days * flow[1, i, j])), 1), rows - 2)
            column = min(max(np.int32(j) + np.int32(np.rint(days * flow[0, i, j])), 1), columns - 2)
            source[j] = row * columns + column
        for j in range(columns):
            k = source[j]
            J[i, j], y[i, j] = precisions[W[k]], V[k]
        J[i, 0] = J[i, -1] = 0


@kernel
def _interpolate(texture: Field, flow: Field, days: Single, out: Field) -> None:
    """`carry` for a texture, whose shifts of less than a cell matter: its value is interpolated."""
    rows, columns = flow.shape[1:]
    W, V, width, one = texture[0].ravel(), texture[1].ravel(), np.uint64(columns), np.uint64(1)
    corner, nearest = np.empty(columns, np.uint32), np.empty(columns, np.uint32)
    down, across = np.empty(columns, np.float32), np.empty(columns, np.float32)
    bottom, right = np.float32(rows - 1.01), np.float32(columns - 1.01)
    for i in range(rows):
        for j in range(columns):
            y = min(max(np.float32(i) + days * flow[1, i, j], ZERO), bottom)
            x = min(max(np.float32(np.int32(j)) + days * flow[0, i, j], ZERO), right)
            down[j], across[j] = y - np.floor(y), x - np.floor(x)
            corner[j] = np.int32(y) * columns + np.int32(x)
            nearest[j] = np.int32(y + HALF) * columns + np.int32(x + HALF)
        for j in range(columns):
            k = np.uint64(corner[j])
            top = V[k] + across[j] * (V[k + one] - V[k])
            low = V[k + width] + across[j] * (V[k + width + one] - V[k + width])
            out[0, i, j], out[1, i, j] = W[nearest[j]], top + down[j] * (low - top)


@kernel
def _normal_equations(
    first: Field, second: Field, flow: Field, half: Single, weight: Single, sums: Field
) -> None:
    """Add a pair's J (xx, xy, yy) and h (x, y) on the flow, its squared misfit, and its weight.

    `first` and `second` are their textures, carried `half` the interval back and forth.
    """
    rows, columns = flow.shape[1:]
    both, total = np.empty((rows, columns), np.float32), np.empty((rows, columns), np.float32)
    for i in range(rows):
        for j in range(columns):
            both[i, j], total[i, j] = first[0, i, j] * second[0, i, j], first[1, i, j] + second[1, i, j]
    terms, slight = np.zeros((4, columns), np.float32), np.float32(1e-3)
    for i in range(rows - 2):
        for axis in range(2):
            before, after = both[i + 1 - axis, axis:], both[i + 1 + axis, 2 - axis :]
            low, here, high = total[i + 1 - axis, axis:], total[i + 1, 1:], total[i + 1 + axis, 2 - axis :]
            for j in range(columns - 2):
                slope = before[j] * (here[j] - low[j]) + after[j] * (high[j] - here[j])
                terms[axis, j] = half * slope / (before[j] + after[j] + slight)
        for j in range(columns - 2):
            terms[3, j] = second[1, i + 1, j + 1] - first[1, i + 1, j + 1]
        for j in range(columns - 2):
            moved = terms[0, j] * flow[0, i + 1, j + 1] + terms[1, j] * flow[1, i + 1, j + 1]
            terms[2, j] = moved - terms[3, j]
        for k, (a, b) in enumerate(((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (3, 3))):
            for j in range(columns - 2):
                sums[k, i + 1, j + 1] += weight * both[i + 1, j + 1] * terms[a, j] * terms[b, j]
        for j in range(columns):
            sums[6, i + 1, j] += weight * both[i + 1, j]
