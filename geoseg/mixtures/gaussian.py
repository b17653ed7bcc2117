"""A Gaussian mixture fitted by EM (equations 1.1-1.3 and 2.2), on a fine histogram instead of on pixels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

MOST_CLASSES = 64
LEAST_LOG = np.float32(-60)  # of a probability, since subnormal numbers are slow
_MOST_CLASSES_BY_BIC = 10
_BINS = 1024  # of equal count, and as many again of equal width


@dataclass(frozen=True)
class Mixture:
    """Each class's prior probability, mean and variance."""

    weight: Floats
    mean: Floats
    variance: Floats

    def log_density_terms(self) -> tuple[Floats, Floats, Floats]:
        """Each class's m, a and h, in log p(k) p(y | k) = h - (a (y - m))²."""
        height = np.log(np.maximum(self.weight, 1e-300)) - np.log(2 * np.pi * self.variance) / 2
        return self.mean, np.sqrt(0.5 / self.variance), height

    def log_density(self, values: Floats) -> Floats:
        """log p(k) p(y | k) in the precision of `values`, with the classes along a new first axis."""
        mean, scale, height = (
            array.astype(values.dtype).reshape(-1, *[1] * values.ndim) for array in self.log_density_terms()
        )
        result = values - mean
        result *= scale
        result *= result
        return np.subtract(height, result, out=result)

    def refitted(self, count: Floats, first: Floats, second: Floats, floor: float) -> "Mixture":
        """The M step, from each class's sums of 1, y - mean and (y - mean)². An empty class stays put."""
        share = np.maximum(count, 1e-6)
        shift = first / share
        variance = np.where(count > 1e-6, np.maximum(second / share - shift**2, floor), self.variance)
        return Mixture(count / count.sum(), self.mean + shift, variance)

    def take(self, classes: NDArray[np.intp]) -> "Mixture":
        """These classes, in this order."""
        return Mixture(self.weight[classes], self.mean[classes], self.variance[classes])


def normalise(energy: Floats) -> Floats:
    """Turn log weights into probabilities along the first axis, in place; return the log of their sum."""
    top = energy.max(0)
    energy -= top
    np.maximum(energy, LEAST_LOG, out=energy)
    total = np.exp(energy, out=energy).sum(0)
    energy /= total
    return top + np.log(total)


@dataclass(frozen=True)
class Histogram:
    """Sorted values in narrow bins, each with its exact count, mean and variance."""

    count: Floats
    mean: Floats
    variance: Floats
    floor: float
    """The least variance of a class, which stops one from collapsing onto a repeated value."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Summarise one or more finite values."""
        values = np.sort(values, axis=None).astype(np.float64, copy=False)
        ranks = np.linspace(0, values.size - 1, _BINS).astype(int)
        edges = np.r_[values[ranks], np.linspace(values[0], values[-1], _BINS)]
        starts = np.unique(values.searchsorted(edges))
        count = np.diff(starts, append=values.size)
        mean = np.add.reduceat(values, starts) / count
        values -= np.repeat(mean, count)
        variance = np.add.reduceat(np.square(values, out=values), starts) / count
        if mean.size == 1:
            return cls(count.astype(float), mean, variance, 1e-12)
        # Rounded data are known to no better than their step. A few levels are the classes themselves.
        steps = np.diff(mean)
        floor = np.median(steps) ** 2 / 4 if mean.size > 16 else steps.min() ** 2 / 100
        return cls(count.astype(float), mean, variance, float(floor))

    def start(self, classes: int) -> Mixture:
        """The best k-means partition, by dynamic programming. It has no more classes than there are bins."""
        classes = min(classes, self.count.size)
        cuts = np.unique(np.linspace(0, self.count.size, 257).astype(int))
        centred = self.mean - np.average(self.mean, weights=self.count)
        count, total = (np.r_[0, np.cumsum(array)][cuts] for array in (self.count, self.count * centred))
        sizes = count - count[:, None]
        explained = np.where(sizes > 0, (total - total[:, None]) ** 2 / np.maximum(sizes, 1), -np.inf)
        best, choices = explained[0], []
        for _ in range(classes - 1):
            scores = best[:, None] + explained
            choices.append(scores.argmax(0))
            best = scores.max(0)
        ends = [cuts.size - 1]
        for choice in reversed(choices):
            ends.insert(0, choice[ends[0]])
        member = cuts[ends].searchsorted(np.arange(self.count.size), side="right") == np.c_[:classes]
        means = member @ (self.count * self.mean) / (member @ self.count)
        return self._maximise(Mixture(np.ones(classes), means, np.ones(classes)), member)

    def fit(self, classes: int, tolerance: float, iterations: int) -> tuple[Mixture, float, int, bool]:
        """Run EM for the mixture by rising mean, its mean log-likelihood, the steps, and if it settled."""
        mixture, previous, steps, settled = self.start(classes), -np.inf, 0, False
        while steps < iterations and not settled:
            z = mixture.log_density(self.mean) - np.outer(0.5 / mixture.variance, self.variance)
            likelihood = float(normalise(z) @ self.count / self.count.sum())
            mixture, steps = self._maximise(mixture, z), steps + 1
            settled, previous = abs(likelihood - previous) < tolerance, likelihood
        return mixture.take(mixture.mean.argsort()), previous, steps, settled

    def _maximise(self, mixture: Mixture, z: Floats) -> Mixture:
        offset = self.mean - mixture.mean[:, None]
        count, first, second = (
            terms @ self.count for terms in (z, z * offset, z * (offset**2 + self.variance))
        )
        return mixture.refitted(count, first, second, self.floor)


def count_by_bic(samples: Iterable[Floats]) -> int:
    """The number of classes, up to ten, whose plain mixtures have the least BIC over all the samples.

    Examples
    --------
    >>> count_by_bic([np.random.default_rng(0).normal([0, 10, 20], 1, (500, 3))])
    3
    """
    histograms = [Histogram.of(values) for values in samples if values.size]
    scores = np.zeros(_MOST_CLASSES_BY_BIC)
    for classes in range(1, _MOST_CLASSES_BY_BIC + 1):
        for histogram in histograms:
            pixels = histogram.count.sum()
            likelihood = histogram.fit(classes, 0.01 / pixels, 300)[1]
            scores[classes - 1] += (3 * classes - 1) * np.log(pixels) - 2 * pixels * likelihood
    return int(scores.argmin()) + 1
