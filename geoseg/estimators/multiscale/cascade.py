"""The way down: each level starts from its parent, then alternates between its edges and its field.

Level 0 here is made of cells two pixels wide; `pixels` takes the last step.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import ONE, TINY, Field, framed, kernel
from geoseg.estimators.multiscale.bands import Map, above, in_bands
from geoseg.estimators.multiscale.pyramid import Basin, Cells, gather
from geoseg.estimators.multiscale.relaxation import relax
from geoseg.estimators.multiscale.steering import gradient, steer, structure
from geoseg.estimators.multiscale.transfer import blur, prolong
from geoseg.estimators.multiscale.water import adopt, inherit, open_water

SCHEDULE = ((1, 8), (2, 14), (3, 18), (3, 26))
"""Alternations, and relaxation steps in each, from the finest level up. Higher levels repeat the last."""
PLATE = 0.3
"""The weight of curvature beside slope. The same at each level, it gives the ocean's k⁻³ spectrum."""
STIFFEST, LOOSENING = 1500.0, 0.45
"""The precision of a fully observed cell at the finest level, and its ratio from each level to the next."""
NUGGET, NUGGET_FALL = 0.02, 0.5
"""The weight of noise against the local squared gradient, and its ratio from each level to the next."""
LEVER = 1.6
"""How far a cell's mean is moved along the gradient, in units of the distance from where it was taken."""
INHERITED = 0.12
"""The weight of the parent's structure tensor."""
ROUND, NOISY = 0.002, 0.02
"""The share of the scene's squared gradient, and of its noise variance, that has no direction."""

SLOPE_ERROR, DETAIL_ERROR, SCENE_ERROR = 0.25, 0.45, 0.025
"""A level's unseen variance, per unit of local squared gradient, of local detail and of the scene's detail."""
DETAIL_FALL, DETAIL_MEMORY = 0.3, 0.13
"""The expected ratio of a level's detail to its parent's, and the weight of that expectation."""
NOISE_KEPT, HALF_KEPT = 0.33, 8.0
PINNING = 60.0
"""How quickly a cell's observations cancel its parent's variance."""
ERROR_GROWTH, SLOPE_GROWTH = 0.95, 1.15


@dataclass(frozen=True)
class Prior:
    """What is assumed of a field before it is seen.

    Attributes
    ----------
    noise : list of ndarray
        The variance of a pixel's noise, at each level.
    detail : float
        The expected variance that the finest level adds to its parent.
    guide : list of ndarray, optional
        At each level, a field whose fronts this one follows.
    """

    noise: list[Field]
    typical_noise: float
    detail: float
    smoothness: float
    guide: list[Field] | None = None
    reversion: float = 0.0
    noisy: bool = True


@dataclass(frozen=True)
class Level:
    """A level's mean and variance, the variance of its detail, and what its children are steered by."""

    x: Field
    variance: Field
    detail: Field
    tensor: Field
    known: NDArray[np.uint8]


def descend(cells: Cells, levels: list[Basin], prior: Prior, each: Map) -> list[Level]:
    """Solve every level, and return them from the finest up."""
    observed = gather(cells, levels)
    top, detail = observed[-1], np.float32(prior.detail / DETAIL_FALL ** (len(levels) - 1))
    seed = np.full(top.value.shape, detail)
    found = [
        Level(top.value, seed, seed, np.zeros((4, *seed.shape), np.float32), (top.weight > 0).view(np.uint8))
    ]
    for number in reversed(range(len(levels) - 1)):
        found.append(_level(number, found[-1], observed[number], levels[number : number + 2], prior, each))
    return found[::-1]


def _level(number: int, parent: Level, cells: Cells, levels: list[Basin], prior: Prior, each: Map) -> Level:
    water, coarse = levels[0].water, levels[1].water
    shape = water.shape
    x, variance, known = (
        prolong(parent.x, coarse, shape),
        prolong(parent.variance, coarse, shape),
        framed(shape, np.uint8),
    )
    wet = coarse > 0
    detail = DETAIL_FALL * float((parent.detail * wet).sum()) / max(np.count_nonzero(wet), 1) or prior.detail
    inherit(parent.known, water, known)
    _anchor(cells.weight, cells.value, x, known)
    if adopt(x, variance, detail, known, water) and number:
        # Water that no observation reaches, such as a clouded lake, can only be guessed from its surroundings.
        adopt(x, variance, 4 * detail, known.copy(), open_water(*shape))

    sums = parent.tensor.sum(axis=(1, 2), dtype=float)
    energy = 0.3 * (sums[0] + sums[2]) / (sums[3] + 1e-30) + 0.01 * detail
    alternations, steps = SCHEDULE[min(number, len(SCHEDULE) - 1)]
    outputs = [np.empty(shape, np.float32) for _ in range(3)] + [
        np.empty((4 if number else 0, *shape), np.float32)
    ]
    improve = partial(_improve, number, parent, cells, levels, prior, x, variance, energy, detail)
    in_bands(improve, outputs[: 4 if number else 3], alternations * (2 * steps + 6) + 4, each)
    return Level(*outputs, known)  # type: ignore[call-arg]


def _improve(
    number: int,
    parent: Level,
    cells: Cells,
    levels: list[Basin],
    prior: Prior,
    start: Field,
    variance: Field,
    energy: float,
    scene_detail: float,
    rows: slice,
) -> tuple[Field, ...]:
    basin, coarse = levels[0], levels[1].water[above(rows)]
    water, weight, noise, x = (
        basin.water[rows],
        cells.weight[rows],
        prior.noise[number][rows],
        start[rows].copy(),
    )
    shares = np.float32(INHERITED) * np.float32([0.25, 0.25, 0.25, 1])
    inherited = [
        prolong(s * t[above(rows)], coarse, x.shape) for s, t in zip(shares, parent.tensor, strict=True)
    ]
    floor = ROUND + NOISY * 2.0**number * prior.typical_noise / energy
    stiffness = [LOOSENING**-number / STIFFEST, NUGGET * NUGGET_FALL**number, 0.03 * energy]
    J = np.empty_like(x)
    alternations, steps = SCHEDULE[min(number, len(SCHEDULE) - 1)]
    for _ in range(alternations):
        slopes = gradient(x, water)
        steering = slopes if prior.guide is None else gradient(x + prior.guide[number][rows], water)
        tensor = structure(steering, weight, water)
        for own, parents in zip(tensor, inherited, strict=True):
            own += parents
        links, local = steer(tensor, basin.shore[rows], basin.aspect[rows], water, energy, floor)
        value = cells.value[rows]
        if cells.centre is not None:
            slopes *= cells.centre[:, rows]
            value = value - np.float32(LEVER) * (slopes[0] + slopes[1])
        _precision(weight, noise, local, np.float32(stiffness), J)
        if prior.reversion:
            pull = np.float32(prior.reversion)
            value = value * J / (J + pull)
            J += pull
        relax(x, J, value, links, prior.smoothness, prior.smoothness * PLATE, steps)

    seen = np.empty((2, *x.shape), np.float32)
    _surprise(weight, x, start[rows], seen)
    detail, variance = prolong(parent.detail[above(rows)], coarse, x.shape), variance[rows].copy()
    g = ERROR_GROWTH**number
    constants = [
        DETAIL_FALL,
        DETAIL_MEMORY,
        g * SLOPE_ERROR,
        g * DETAIL_ERROR,
        g * SCENE_ERROR * scene_detail,
        PINNING,
    ]
    _variance(
        weight, J, blur(seen), local, noise, np.float32([*constants, prior.noisy * NOISE_KEPT * 0.25 ** (number + 1), HALF_KEPT]), detail, variance
    )
    return x, variance, detail, tensor


@kernel
def _anchor(weight: Field, value: Field, x: Field, known: NDArray[np.uint8]) -> None:
    """An observed cell that has nothing from its parent starts from its own observations."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            fresh = (weight[i, j] > 0) & (known[i, j] == 0)
            own, inherited = value[i, j], x[i, j]
            x[i, j] = own if fresh else inherited
            known[i, j] |= fresh


@kernel
def _precision(weight: Field, noise: Field, local: Field, constants: Field, J: Field) -> None:
    """Observations bind more tightly where the field varies by more than their noise."""
    loosest, nugget, least = constants[0], constants[1], constants[2]
    for i in range(J.shape[0]):
        for j in range(J.shape[1]):
            signal = local[i, j] + least
            J[i, j] = weight[i, j] * signal / (loosest * signal + nugget * noise[i, j] + TINY)


@kernel
def _surprise(weight: Field, x: Field, start: Field, seen: Field) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            w = weight[i, j] * weight[i, j]
            seen[0, i, j], seen[1, i, j] = w, w * (x[i, j] - start[i, j]) ** 2


@kernel
def _variance(
    weight: Field, J: Field, seen: Field, local: Field, noise: Field, constants: Field, detail: Field, variance: Field
) -> None:
    """Learn the detail from how far observed cells moved from their parents, and add what stays unseen."""
    fall, memory, of_slope, of_detail = constants[0], constants[1], constants[2], constants[3]
    least, pinning, averaging = constants[4], constants[5], constants[6]
    for i in range(weight.shape[0]):
        for j in range(weight.shape[1]):
            detail[i, j] = (seen[1, i, j] + memory * fall * detail[i, j]) / (seen[0, i, j] + memory)
        for j in range(weight.shape[1]):
            w = weight[i, j]
            q = of_slope * local[i, j] + of_detail * detail[i, j] + least
            a = ONE / (ONE + pinning * w)
            variance[i, j] = a * (a * variance[i, j] + q) + (ONE - a) * averaging * noise[i, j] / (w + a) * J[i, j] / (J[i, j] + constants[7])
