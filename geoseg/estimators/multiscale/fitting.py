"""Fitting the model's variances to a window's own variogram.

Let D be the step from a cell to the one a lag h away. Then, with a(h) = 2 (1 - exp(-h² / 2 scale²)),

    E D(t)² = Σ variance · a(h) · R(t, t)
    ½ E (D(t) - D(t′))² = Σ variance · a(h) · (½ R(t, t) + ½ R(t′, t′) - R(t, t′))

The second holds for the field itself too, with a = 1. The logarithms of the variances are those most probable
given these moments, and a prior about the default model that ties neighbouring parts together.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from geoseg.compiling import compiled
from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Water
from geoseg.estimators.multiscale.closure import Closure
from geoseg.estimators.multiscale.coast import EAST, SOUTH
from geoseg.estimators.multiscale.model import DAYTIME, PARTS, STEADY, Model
from geoseg.estimators.multiscale.slots import Slots

_FEWEST, _MOST = 1024, 8192  # places sampled
_LEAST_COVER = 0.1
_BARRIER = 8  # cells: a step is not taken over land that is nearer than this
_SAMPLES = 30  # neighbouring samples that are worth one
_STEPS = 6


def fit(slots: Slots, water: Water, R: NDArray[np.float64], default: Model, closure: Closure) -> Model:
    """Fit the slots, between which the model's correlations are `R`."""
    count, days, (rows, columns) = len(default.scales_km), slots.days, slots.value.shape[1:]
    lags = np.r_[2 ** np.arange(count - 1), 0]
    size = int(np.clip(rows * columns / 32, _FEWEST, _MOST))
    least = (4 * _LEAST_COVER / slots.noise).astype(np.float32)
    sums = _moments(slots.precision, slots.value, least, water, *_places(rows, columns, 8 * size), size, lags)

    first, second = np.tril_indices(len(days))
    apart = abs(days[first] - days[second])
    bins = np.where(first == second, 0, 1 + np.round(1.5 * np.log2(1 + apart / 0.02)))
    wide = slots.footprint > 1
    bins += 100 * wide[first] + 100 * wide[second]
    members = bins == np.unique(bins)[:, None]
    shows = (2.0 ** np.arange(1, count + 1) >= slots.footprint[:, None])[
        ..., None
    ]  # no part finer than its footprint
    own = shows * R[np.diag_indices(len(days))][:, None]
    common = (shows[first] & shows[second] & (first != second)[:, None, None]) * R[first, second][:, None]
    in_time = ((own[first] + own[second]) / 2 - common).reshape(len(first), -1)
    sums[:, :-1] *= lags[:-1, None] >= np.maximum(slots.footprint[first], slots.footprint[second])
    sums[:, -1] *= (slots.sensor[first] == slots.sensor[second]) & (first != second)
    pairs, squares, noise = sums @ members.T
    in_space = 2 * (1 - np.exp(-0.5 * (lags[:, None] / 2.0 ** np.arange(count)) ** 2))
    in_space[:, 0], in_space[:, -1], in_space[-1] = 2, 0, 1
    lag, group = np.nonzero(pairs >= 4)
    if not lag.size:
        return default
    pairs, squares, noise = pairs[lag, group], squares[lag, group], noise[lag, group]
    A = (members[group] * sums[0, lag] / pairs[:, None]) @ in_time * in_space[lag].repeat(len(PARTS), axis=1)
    # A moment is uncertain if it has few samples, or if few features of its size fit in the map.
    scenes = ((sums[0] > 0) @ members.T.astype(float))[lag, group]
    extent = np.where(lags > 0, lags / max(rows, columns), 0.5)[lag]
    error = closure.misfit**2 + _SAMPLES / pairs + extent / scenes
    noise /= pairs
    observed = np.log(np.maximum(squares / pairs, 1.05 * noise))

    prior, centre = _prior_covariance(count, closure), np.log(default.variance).ravel()
    logs = centre
    for _ in range(_STEPS):  # Gauss-Newton
        terms = A * np.exp(logs)
        expected = terms.sum(axis=1) + noise
        jacobian = terms / expected[:, None]
        spread = prior @ jacobian.T
        misfit = observed - np.log(expected) + jacobian @ (logs - centre)
        step = centre + spread @ np.linalg.solve(jacobian @ spread + np.diag(error), misfit) - logs
        logs = logs + step / max(1, abs(step).max() / 4)
    return Model(default.scales_km, np.exp(logs).reshape(count, -1))


def _prior_covariance(count: int, closure: Closure) -> NDArray[np.float64]:
    """Of the logarithms: by scale, for all change together, for each memory, and for each part alone."""
    near = closure.scale_correlation ** abs(np.subtract.outer(*[np.arange(count)] * 2))
    changing = np.arange(len(PARTS)) != STEADY
    change = np.multiply.outer(changing, changing)
    own = np.eye(len(PARTS))
    own[DAYTIME, DAYTIME] = 4
    everywhere = closure.change_freedom**2 * change + closure.part_freedom**2 * own
    by_scale = closure.scale_freedom**2 + closure.part_freedom**2 * change + closure.part_freedom**2 * own
    return (near[:, None, :, None] * by_scale[:, None] + everywhere[:, None]).reshape(count * len(PARTS), -1)


@lru_cache(8)
def _places(rows: int, columns: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Cells spread evenly over a framed level, however many of the first are taken."""
    turns = np.arange(count)[:, None] * np.array([0.7548776662, 0.5698402910]) % 1
    return 1 + (turns[:, 0] * (rows - 2)).astype(np.int64), 1 + (turns[:, 1] * (columns - 2)).astype(np.int64)


@compiled(error_model="numpy", fastmath={"contract", "nsz", "reassoc"})
def _moments(
    precision: Field,
    value: Field,
    least: Field,
    water: Water,
    down: NDArray[np.int64],
    across: NDArray[np.int64],
    size: int,
    lags: NDArray[np.int64],
) -> NDArray[np.float64]:
    """For each lag and pair of slots: the samples' count, and their sums of the moment and of its noise.

    The sample is the first `size` of the given cells that were ever observed. A lag of 0 takes no step, and
    a slot's cells count if their precision exceeds its `least`.
    """
    slots, rows, columns = value.shape
    chosen, found = np.empty(size, np.int64), 0
    for n in range(down.size):
        seen = ZERO
        for t in range(slots):
            seen += precision[t, down[n], across[n]]
        if seen > 0 and found < size:
            chosen[found], found = down[n] * columns + across[n], found + 1
        if found == size:
            break
    sums = np.zeros((3, lags.size, slots * (slots + 1) // 2))
    J, y, faces = precision.reshape(slots, -1), value.reshape(slots, -1), water.ravel()
    here, there = np.empty((2, slots, found), np.float32), np.empty(found, np.int64)
    seen_, step, noise = (
        np.empty((slots, found), np.float32),
        np.empty((slots, found), np.float32),
        np.empty((slots, found), np.float32),
    )
    for t in range(slots):
        for n in range(found):
            here[0, t, n], here[1, t, n] = J[t, chosen[n]], y[t, chosen[n]]
    for k in range(lags.size):
        for n in range(found):
            i, j = chosen[n] // columns + lags[k] * (n % 2), chosen[n] % columns + lags[k] * (1 - n % 2)
            there[n] = i * columns + j if i < rows and j < columns else 0
            stride, face = (1, EAST) if n % 2 == 0 else (columns, SOUTH)
            for walked in range(min(lags[k], _BARRIER) if there[n] else 0):
                there[n] *= faces[chosen[n] + walked * stride] & face != 0
        stepped = ONE if lags[k] else ZERO
        for t in range(slots):
            for n in range(found):
                a, b = here[0, t, n], J[t, np.uint64(there[n])]
                both = (a > least[t]) & (b > least[t])
                seen_[t, n] = ONE if both else ZERO
                step[t, n] = stepped * y[t, np.uint64(there[n])] - here[1, t, n]
                noise[t, n] = ONE / (a + TINY) + stepped / (b + TINY) if both else ZERO
        for t in range(slots):
            for u in range(t + 1):
                count, squares, noises, other = ZERO, ZERO, ZERO, ONE if u < t else ZERO
                for n in range(found):
                    both_, difference = seen_[t, n] * seen_[u, n], step[t, n] - other * step[u, n]
                    count += both_
                    squares += both_ * difference * difference
                    noises += both_ * (noise[t, n] + noise[u, n])
                pair = t * (t + 1) // 2 + u
                sums[0, k, pair], sums[1, k, pair], sums[2, k, pair] = (
                    count,
                    squares / (1 + other),
                    noises / 2,
                )
    return sums
