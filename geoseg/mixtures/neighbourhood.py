"""EM with a prior from a pixel's neighbours, and from its ancestors in a Haar pyramid (equations 2.3-2.6)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from geoseg.compiling import compiled
from geoseg.errors import GeosegError
from geoseg.mixtures.gaussian import LEAST_LOG, Floats, Histogram, Mixture, normalise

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


def _clique(z: Floats, rows: slice, weight: float, centre: bool) -> Floats:
    """`weight` times the sum over each pixel's neighbours in some rows: eight in an image, six in a volume.

    `z` has its classes first, and an inert row above and below. With `centre` the pixel itself counts too.
    """
    planes = z.reshape(*z.shape[:2], *(1, 1, *z.shape[2:])[-2:])
    weight, own, diagonal = np.array([weight, centre, z.ndim == 3], np.float32)
    total = _neighbour_sums(planes, np.arange(z.shape[1])[rows], weight, own, diagonal)
    return total.reshape(*total.shape[:2], *z.shape[2:])


@compiled(fastmath=True)
def _neighbour_sums(z: Floats, rows: NDArray[np.intp], weight: float, own: float, diagonal: float) -> Floats:
    classes, _, depth, width = z.shape
    total, beside = np.empty((classes, rows.size, depth, width), np.float32), np.zeros(width + 2, np.float32)
    for k in range(classes):
        for r, row in enumerate(rows):
            for d in range(depth):
                above, here, below, out = z[k, row, d], z[k, row + 1, d], z[k, row + 2, d], total[k, r, d]
                for i in range(width):
                    beside[i + 1] = here[i] + diagonal * (above[i] + below[i])
                for i in range(width):
                    out[i] = weight * (above[i] + below[i] + own * here[i] + beside[i] + beside[i + 2])
                for other in (d - 1, d + 1):
                    for i in range(width if 0 <= other < depth else 0):
                        out[i] += weight * z[k, row + 1, other, i]
    return total


def _sweep(
    y: Floats, valid: NDArray[np.bool_], z: Floats, mixture: Mixture, prior: Floats | None, settings: Settings
) -> tuple[Floats, float]:
    """Apply equation 2.6 to even rows, then odd ones.

    Return the criterion U, after four sums for each class: the M step's three, and that of its prior.
    """
    classes = len(z)
    sums, criterion = np.zeros((4, classes)), 0.0
    terms = np.array([*mixture.log_density_terms(), np.log(mixture.weight)], np.float32)
    for parity in (0, 1):
        for rows in _strips(y, classes, parity, 2):
            own, values, known = z[:, 1:-1][:, rows], y[rows].ravel(), valid[rows].ravel()
            pull = _clique(z, rows, settings.neighbour_weight, centre=False)
            context = pull if prior is None else pull + prior[:, rows.start // 2 :][:, : own.shape[1]]
            odds, top = _odds(values, context.reshape(classes, -1), terms)
            total, pairs = _accumulate(values, known, pull.reshape(classes, -1), terms[0], odds, sums)
            own[...] = odds[0].reshape(own.shape)
            top += np.log(total, out=total)
            # Each pair of neighbours appears twice in the evidence, and once in U.
            criterion += float(top @ known.astype(np.float32)) - pairs / 2
    return sums, criterion


@compiled(fastmath={"contract"})
def _exp(x: np.float32) -> np.float32:
    """eˣ within 10⁻⁵ for x from -60 to 0, as the 64th power of a series. The library's does not vectorise."""
    x, value = x * np.float32(1 / 64), np.float32(1)
    for n in range(7, 0, -1):
        value = np.float32(1) + value * (x * np.float32(1 / n))
    for _ in range(6):
        value *= value
    return value


@compiled(fastmath=True)
def _odds(y: Floats, context: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """Posterior and prior odds as (2, class, pixel), each over its largest; and the first largest's log.

    `terms` has the rows of `Mixture.log_density_terms`, then log p(k).
    """
    classes, size = context.shape
    energy, top = np.empty((2, classes, size), np.float32), np.empty((2, size), np.float32)
    for k in range(classes):
        mean, scale, height, log_odds = terms[0, k], terms[1, k], terms[2, k], terms[3, k]
        for i in range(size):
            offset = (y[i] - mean) * scale
            energy[0, k, i] = height - offset * offset + context[k, i]
            energy[1, k, i] = log_odds + context[k, i]
    for part in range(2):
        largest = top[part]
        for k in range(classes):
            line = energy[part, k]
            for i in range(size):
                largest[i] = max(largest[i], line[i]) if k else line[i]
        for k in range(classes):
            line = energy[part, k]
            for i in range(size):
                line[i] = _exp(max(line[i] - largest[i], LEAST_LOG))
    return energy, top[0]


@compiled(fastmath=True, error_model="numpy")
def _accumulate(
    y: Floats, known: NDArray[np.bool_], pull: Floats, means: Floats, odds: Floats, sums: Floats
) -> tuple[Floats, float]:
    """Turn the posterior's odds into probabilities in place, and add to the `sums` of `_sweep`.

    Return what those odds summed to at each pixel, and the sum of the probabilities times `pull`.
    """
    classes, size = pull.shape
    total, scale = np.zeros((2, size), np.float32), np.empty((2, size), np.float32)
    for part in range(2):
        for k in range(classes):
            for i in range(size):
                total[part, i] += odds[part, k, i]
        for i in range(size):
            scale[part, i] = np.float32(known[i]) / total[part, i]
    pairs = np.float64(0)
    for k in range(classes):
        count = first = second = expected = pulled = np.float32(0)
        shares, priors, mean = odds[0, k], odds[1, k], means[k]
        for i in range(size):
            shares[i] *= scale[0, i]
        for i in range(size):
            share, offset = shares[i], y[i] - mean
            count, first, second = count + share, first + share * offset, second + share * offset * offset
            expected, pulled = expected + priors[i] * scale[1, i], pulled + share * pull[k, i]
        for row, value in enumerate((count, first, second, expected)):
            sums[row, k] += value
        pairs += pulled
    return total[0], pairs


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
        terms.append(_clique(z, slice(0, len(coarse)), weight, centre=True))
    parents, grandparents = terms
    return _doubled(parents + _doubled(grandparents, parents.shape[1:], 1), y.shape, 2)
