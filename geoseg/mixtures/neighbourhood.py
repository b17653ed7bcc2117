"""EM with a prior from a pixel's neighbours, and from its ancestors in a Haar pyramid (equations 2.3-2.6)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.mixtures.gaussian import Floats, Histogram, Mixture, normalise

METHODS = ("mem", "nem", "gmm")
_STRIP = 2**16  # values worked on at once, few enough to stay in cache


@dataclass(frozen=True)
class Settings:
    """How to fit. `geoseg.classify` describes each field."""

    method: str = "mem"
    neighbour_weight: float = 0.7
    parent_weight: float = 0.03
    grandparent_weight: float = 0.01
    refit_weights: str = "conditional"
    tolerance: float = 1e-4
    iterations: int = 200

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise GeosegError(f"there is no method {self.method!r}. Choose one of {', '.join(METHODS)}.")
        if self.refit_weights not in ("conditional", "mean"):
            raise GeosegError(f"refit_weights={self.refit_weights!r} is neither 'conditional' nor 'mean'.")
        for name in ("neighbour_weight", "parent_weight", "grandparent_weight", "tolerance"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) <= 100):
                raise GeosegError(f"{name}={value!r} is impossible. Give a number from 0 to 100.")
        if not (isinstance(self.iterations, Integral) and self.iterations > 0):
            raise GeosegError(
                f"iterations={self.iterations!r} is impossible. Give a whole number above zero."
            )


@dataclass(frozen=True)
class Fit:
    """Labels (-1 where there is no value), probabilities (class first, NaN there) and their mixture."""

    label: NDArray[np.int8]
    probability: Floats
    mixture: Mixture
    iterations: int
    converged: bool


def fit(image: Floats, classes: int, settings: Settings) -> Fit:
    """Classify a signal, image or volume, in which NaN marks the pixels to leave out.

    Classes are numbered by rising mean. If there are fewer distinct values than classes, the last
    classes are empty: they have no weight, and repeat the mean and variance of the one before.

    Examples
    --------
    >>> fit(np.array([[1.0, 1.1, 5.0, np.nan]]), 2, Settings()).label
    array([[ 0,  0,  1, -1]], dtype=int8)
    """
    valid = np.isfinite(image)
    values = image[valid]
    if not values.size:
        nothing = Mixture(np.zeros(classes), np.full(classes, np.nan), np.full(classes, np.nan))
        unknown = np.full((classes, *image.shape), np.nan, np.float32)
        return Fit(np.full(image.shape, -1, np.int8), unknown, nothing, 0, True)
    # Standard units keep float32 accurate whatever the data's offset and scale.
    centre = float(np.median(values[:: values.size // 1000 + 1]))
    unit = max(float(values.max()) - centre, centre - float(values.min())) or 1.0
    y = np.ascontiguousarray(np.where(valid, (image - centre) / unit, 0), np.float32)
    histogram = Histogram.of(y[valid])
    if settings.method == "gmm":
        mixture, _, steps, settled = histogram.fit(classes, settings.tolerance, settings.iterations)
    else:
        mixture = histogram.start(classes)

    found = mixture.mean.size
    # Inert rows above and below give every row two neighbours.
    z = np.zeros((found, len(y) + 2, *y.shape[1:]), np.float32)
    _posterior(y, valid, mixture, z[:, 1:-1])
    if settings.method != "gmm":
        prior = _ancestors_prior(y, valid, found, settings) if settings.method == "mem" else None
        previous, steps, settled, odds = -np.inf, 0, False, mixture.weight
        while steps < settings.iterations and not settled:
            sums, criterion = _sweep(y, valid, z, replace(mixture, weight=odds), prior, settings)
            mixture, steps = mixture.refitted(sums[0], sums[1], sums[2], histogram.floor), steps + 1
            # Neighbours already favour a common class. Favouring it again through p(k) lets it swallow
            # the rest, so p(k) is instead set for the whole prior to predict each class's share.
            odds = odds * sums[0] / sums[3] if settings.refit_weights == "conditional" else sums[0]
            odds = np.maximum(odds / odds.sum(), 1e-12)
            settled, previous = abs(criterion - previous) < settings.tolerance * values.size, criterion

    order = np.pad(mixture.mean.argsort(), (0, classes - found), "edge")
    mixture, probability = mixture.take(order), z[order, 1:-1]
    mixture.weight[found:] = probability[found:] = 0
    label, best = valid.astype(np.int8) - np.int8(1), probability[0].copy()
    for k in range(1, found):  # quicker than an argmax across planes
        np.maximum(label, (probability[k] > best) * np.int8(k + 1) - np.int8(1), out=label)
        np.maximum(best, probability[k], out=best)
    if values.size < image.size:
        np.copyto(probability, np.nan, where=~valid)
    mixture = Mixture(mixture.weight, mixture.mean * unit + centre, mixture.variance * unit**2)
    return Fit(label, probability, mixture, steps, settled)


def _strips(y: Floats, classes: int, first: int = 0, step: int = 1) -> Iterator[slice]:
    height = step * max(_STRIP // (classes * y[0].size), 1)
    return (slice(top, min(top + height, len(y)), step) for top in range(first, len(y), height))


def _posterior(y: Floats, valid: NDArray[np.bool_], mixture: Mixture, out: Floats) -> None:
    """Equation 2.2, and zero where there is no value."""
    for rows in _strips(y, len(out)):
        z = mixture.log_density(y[rows])
        normalise(z)
        np.multiply(z, valid[rows], out=out[:, rows])


def _clique(z: Floats, rows: slice) -> Floats:
    """Sum over each pixel of some rows and its neighbours: eight in an image, six in a volume.

    `z` has its classes first, and an inert row above and below.
    """
    above, own, below = (z[:, rows.start + shift : rows.stop + shift : rows.step] for shift in range(3))
    total = above + own + below
    source = total.copy() if z.ndim == 3 else own
    for axis in range(2, z.ndim):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        total[before] += source[after]
        total[after] += source[before]
    return total


def _sweep(
    y: Floats, valid: NDArray[np.bool_], z: Floats, mixture: Mixture, prior: Floats | None, settings: Settings
) -> tuple[Floats, float]:
    """Apply equation 2.6 to even rows, then odd ones.

    Return the criterion U, after four sums for each class: the M step's three, and that of its prior.
    """
    classes = len(z)
    sums, criterion = np.zeros((4, classes)), 0.0
    means, log_odds = (array.astype(np.float32)[:, None] for array in (mixture.mean, np.log(mixture.weight)))
    for parity in (0, 1):
        for rows in _strips(y, classes, parity, 2):
            own, values, known = z[:, 1:-1][:, rows], y[rows].reshape(-1), valid[rows].reshape(-1)
            pull = _clique(z, rows)
            pull -= own
            pull *= float(settings.neighbour_weight)
            context = pull if prior is None else pull + prior[:, rows.start // 2 :][:, : own.shape[1]]
            context = context.reshape(classes, -1)
            share = mixture.log_density(values)
            share += context
            evidence = normalise(share)
            share *= known
            own[...] = share.reshape(own.shape)
            # Each pair of neighbours appears twice in the evidence, and once in U.
            criterion += (evidence * known).sum(dtype=float) - float(np.vdot(share, pull)) / 2
            context += log_odds
            normalise(context)
            context *= known
            offset = values - means
            moment = share * offset
            sums += share.sum(1), moment.sum(1), np.vecdot(moment, offset), context.sum(1)
    return sums, criterion


def _halved(array: Floats) -> Floats:
    """Sums over blocks of two along every axis; an odd last pixel stands alone."""
    for axis in range(array.ndim):
        lead = (slice(None),) * axis
        array, odd = array[(*lead, slice(0, None, 2))].copy(), array[(*lead, slice(1, None, 2))]
        array[(*lead, slice(odd.shape[axis]))] += odd
    return array


def _doubled(z: Floats, shape: tuple[int, ...], first_axis: int) -> Floats:
    for axis in range(first_axis, z.ndim):
        z = z.repeat(2, axis)[(slice(None),) * axis + (slice(shape[axis - 1]),)]
    return z


def _ancestors_prior(y: Floats, valid: NDArray[np.bool_], classes: int, settings: Settings) -> Floats:
    """The parents' and grandparents' terms of equation 2.6, with one row for each two of the image.

    Each coarse image has its own plain mixture, whose classes match the others' in order of mean.
    """
    total, count, terms = y, valid.astype(np.float32), []
    for weight in (settings.parent_weight, settings.grandparent_weight):
        total, count = _halved(total), _halved(count)
        coarse, known = total / np.maximum(count, 1), count > 0
        mixture = Histogram.of(coarse[known]).fit(classes, settings.tolerance, settings.iterations)[0]
        z = np.zeros((classes, len(coarse) + 2, *coarse.shape[1:]), np.float32)
        if mixture.mean.size == classes:  # a scale that cannot tell the classes apart has no say
            _posterior(coarse, known, mixture, z[:, 1:-1])
        terms.append(_clique(z, slice(0, len(coarse))) * float(weight))
    parents, grandparents = terms
    return _doubled(parents + _doubled(grandparents, parents.shape[1:], 1), y.shape, 2)
