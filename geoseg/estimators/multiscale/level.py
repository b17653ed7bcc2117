"""One level of the way down: it starts from its parent, then alternates between its edges and its field.

Level 0 here is made of cells two pixels wide; `pixels` takes the last step.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale import variance
from geoseg.estimators.multiscale.arrays import TINY, ZERO, Field, framed, kernel
from geoseg.estimators.multiscale.bands import Map, above, in_bands
from geoseg.estimators.multiscale.prior import Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells
from geoseg.estimators.multiscale.relaxation import relax
from geoseg.estimators.multiscale.smoothing import smoothed
from geoseg.estimators.multiscale.steering import gradient, steer, structure
from geoseg.estimators.multiscale.transfer import prolong
from geoseg.estimators.multiscale.water import adopt, inherit

SCHEDULE = ((1, 8), (2, 14), (3, 18), (3, 26))
"""Alternations, and relaxation steps in each, from the finest level up. Higher levels repeat the last."""
PLATE, ROUNDNESS = 0.18, 0.035
"""The weight of curvature beside slope, and the least ratio of a link across a front to one along it."""
PLATE_GROWTH, ROUNDNESS_FALL, SETTLED = 1.35, 0.65, 5
"""Their ratios from each level to the next, up to level SETTLED. Large features run straighter than small."""
STIFFEST, LOOSENING = 8000.0, 0.47
"""The precision of a wholly observed cell at the finest level, and its ratio from each level to the next."""
NUGGET, NUGGET_FALL = 0.03, 0.62
"""The weight of noise against the local squared gradient, and its ratio from each level to the next."""
LEVER = 1.6
"""How far a cell's mean is moved along the gradient, in units of the distance from where it was taken."""
INHERITED = 0.17
"""The weight of the parent's structure tensor."""
ROUND, NOISY = 0.0006, 0.017
"""The shares of the scene's squared gradient, and of its noise variance, that have no direction."""
_WIDE_PINNING = 0.002  # the weight, in the errors, of a unit of precision from a wide footprint
# A child's differences are half its parent's.
_CHILDS_SHARE = np.array([0.25, 0.25, 0.25, 1], np.float32)[:, None, None]
_SHARPENING = 1.2  # a level's mean squared gradient over that which its parent passes on
_SMALLEST_STEERED = 50  # framed cells. A smaller level shows no fronts, so it alternates only once.
_X, _VARIANCE, _DETAIL, _TENSOR = range(4)


@dataclass(frozen=True)
class Level:
    """A solved level, and which of its cells have values that come from their own body of water.

    `fields` stacks the mean, its variance, the variance of the detail and, above the finest level, the
    structure tensor that the children inherit.
    """

    fields: Field
    known: NDArray[np.uint8]

    @property
    def x(self) -> Field:
        """The mean."""
        return self.fields[_X]

    @property
    def variance(self) -> Field:
        """The variance of its error."""
        return self.fields[_VARIANCE]

    @property
    def detail(self) -> Field:
        """The variance that this level adds to its parent."""
        return self.fields[_DETAIL]


def root(cells: Cells, detail: float) -> Level:
    """The top level, whose one cell holds the mean of all the observations."""
    fields = np.zeros((_TENSOR + 4, *cells.value.shape), np.float32)
    if cells.wide and not cells.weight.any():
        cells = cells.wide
    fields[_X], fields[_VARIANCE:_TENSOR] = cells.value, detail
    return Level(fields, (cells.weight > 0).view(np.uint8))


def solve_level(
    number: int, parent: Level, cells: Cells, levels: list[Basin], prior: Prior, each: Map
) -> Level:
    """Solve level `number`, given its own and its parent's water in `levels`."""
    water, coarse = levels[0].water, levels[1].water
    sums = _sums(parent.fields, coarse)
    detail = variance.DETAIL_FALL * sums[_DETAIL] / sums[0] if sums[0] else prior.detail
    energy = _SHARPENING * (sums[_TENSOR] + sums[_TENSOR + 2]) / (sums[_TENSOR + 3] + 1e-30) + 0.01 * detail

    fields, known = (
        np.empty((_TENSOR + 4 * bool(number), *water.shape), np.float32),
        framed(water.shape, np.uint8),
    )
    fields[_VARIANCE] = prolong(parent.variance, coarse, water.shape)
    start = prolong(parent.x, coarse, water.shape)
    inherit(parent.known, water, known)
    for observed in filter(None, (cells, cells.wide)):
        _anchor(observed.weight, observed.value, start, known)
    if adopt(start, fields[_VARIANCE], detail, known, water) and number > 1:
        _guess(start, fields[_VARIANCE], known, detail, prior.trend[number] if prior.trend else ZERO)

    alternations, steps = SCHEDULE[min(number, len(SCHEDULE) - 1)]
    alternations = alternations if water.size > _SMALLEST_STEERED else 1
    problem = _Problem(number, parent, cells, levels, prior, start, energy, detail, alternations, steps)
    in_bands(problem.improve, fields, alternations * (2 * steps + 6) + 4, each)
    return Level(fields, known)


@dataclass(frozen=True)
class _Problem:
    """A level as it starts, with the scene's mean squared gradient and detail variance there."""

    number: int
    parent: Level
    cells: Cells
    levels: list[Basin]
    prior: Prior
    start: Field
    energy: float
    detail: float
    alternations: int
    steps: int

    def improve(self, rows: slice, out: Field) -> None:
        """Solve some rows into `out`, which holds their parents' variance."""
        number, prior, cells, (basin, coarse), x = self.number, self.prior, self.cells, self.levels, out[_X]
        water, weight, wide = basin.water[rows], cells.weight[rows], cells.wide

        def below(fields: Field) -> Field:
            return prolong(
                np.ascontiguousarray(fields[..., above(rows), :]), coarse.water[above(rows)], x.shape
            )

        inherited = below(self.parent.fields[_DETAIL:])
        x[...], out[_DETAIL] = self.start[rows], inherited[0]
        noise = prior.noise[number][rows] if number else below(prior.noise[1])
        shore = basin.shore[rows] if number else below(coarse.shore)
        doubt = noise if prior.disagreement is None else noise + prior.disagreement[number][rows]
        floor = ROUND + NOISY * 2.0**number * prior.typical_noise / self.energy
        loosest, nugget = LOOSENING**-number / STIFFEST, NUGGET * NUGGET_FALL**number
        constants = np.array([loosest, nugget, 0.03 * self.energy, prior.reversion, LEVER], np.float32)
        centre = (
            np.zeros((2, 1, x.shape[1]), np.float32) if cells.centre is None else cells.centre[:, rows].copy()
        )
        rank = min(number, SETTLED)
        plate, roundness = PLATE * PLATE_GROWTH**rank, ROUNDNESS * ROUNDNESS_FALL**rank
        J, y = np.empty_like(x), np.empty_like(x)
        for _ in range(self.alternations):
            slopes = gradient(x, water)
            steering = gradient(x + prior.guide[number][rows], water) if prior.guide else slopes
            tensor = structure(steering, weight, water)
            tensor += inherited[1:]
            links, local = steer(tensor, shore, basin.aspect[rows], water, self.energy, floor, roundness)
            _bind(weight, cells.value[rows], centre, slopes, doubt, local, constants, J, y)
            if wide:
                J += wide.weight[rows]
                y += (wide.value[rows] - y) * wide.weight[rows] / (J + TINY)
            if prior.trend:
                x -= prior.trend[number][rows]
                y -= prior.trend[number][rows]
            relax(x, J, y, links, prior.smoothness, prior.smoothness * plate, self.steps)
            if prior.trend:
                x += prior.trend[number][rows]
        if wide:
            weight = weight + wide.weight[rows] * np.float32(_WIDE_PINNING)
        moved = x - self.start[rows]
        variance.update(
            number, weight, J, moved, local, noise, (self.energy, self.detail), out[_DETAIL], out[_VARIANCE]
        )
        if number:
            np.multiply(tensor, np.float32(INHERITED) * _CHILDS_SHARE, out=out[_TENSOR:])


def _guess(
    x: Field, doubt: Field, known: NDArray[np.uint8], detail: float, trend: Field | np.float32
) -> None:
    """Water that no observation reaches, such as a clouded lake, can only be guessed across the land."""
    if known.any():
        firm, middle, unknown = np.float32(10) * known, (x - trend)[known > 0].mean() + trend, known == 0
        np.copyto(x, smoothed(firm, firm * (x - middle), 4) + middle, where=unknown)
        doubt += np.float32(4 * detail) * unknown


@kernel
def _sums(fields: Field, water: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The count of wet cells, then the sums over them of the fields from the detail on."""
    sums = np.zeros(len(fields))
    for i in range(1, water.shape[0] - 1, 1 + water.shape[0] // 128):
        for j in range(water.shape[1]):
            if water[i, j]:
                sums[0] += 1
                for k in range(_DETAIL, len(fields)):
                    sums[k] += fields[k, i, j]
    return sums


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
def _bind(
    weight: Field,
    value: Field,
    centre: Field,
    slopes: Field,
    noise: Field,
    local: Field,
    constants: Field,
    J: Field,
    y: Field,
) -> None:
    """Each cell's precision and value. Observations bind more where the field outdoes their noise."""
    loosest, nugget, least, reversion, lever = (
        constants[0],
        constants[1],
        constants[2],
        constants[3],
        constants[4],
    )
    for i in range(J.shape[0]):
        at = min(i, centre.shape[1] - 1)
        for j in range(J.shape[1]):
            signal = local[i, j] + least
            J[i, j] = weight[i, j] * signal / (loosest * signal + nugget * noise[i, j] + TINY) + reversion
        for j in range(J.shape[1]):
            middle = value[i, j] - lever * (
                slopes[0, i, j] * centre[0, at, j] + slopes[1, i, j] * centre[1, at, j]
            )
            y[i, j] = middle - middle * reversion / (J[i, j] + TINY)
