"""What other times and sensors say of this one: their views levelled, moved with the fronts and averaged."""

from dataclasses import dataclass

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, kernel
from geoseg.estimators.multiscale.settings import Parameters
from geoseg.estimators.multiscale.transfer import blur, enlarge, smoothed
from geoseg.estimators.multiscale.view import View

OFFSET_REACH, OFFSET_GROWTH = 0.002, 3.0
"""A patch's weight in an offset's map, and how much more an offset may vary at each doubling of scale."""
FADE, FLOOR, OWN, FEATHER = 1.5, 1e-4, 1e-3, 1.0
MISFIT, MISFIT_REACH, MISFIT_POWER = 0.1, 0.01, 1.0
RECENTRE = 1.0


@dataclass(frozen=True)
class Glimpse:
    """A view as one output time uses it.

    Attributes
    ----------
    days : float
        How much later than the output it was taken.
    own : bool
        Whether it counts as an observation of this time, and not only towards the background.
    primary : bool
        Whether it comes from the sensor that the others are levelled to.
    footprint : float
        The width in pixels that one of its observations averages over, relative to the sharpest sensor.
    """

    view: View
    days: float = 0.0
    own: bool = True
    primary: bool = True
    footprint: float = 1.0


def recency(glimpse: Glimpse, parameters: Parameters) -> float:
    """A view's weight for its age."""
    return float((1 + abs(glimpse.days / parameters.memory) ** 2) ** -FADE + FLOOR)


def offsets(glimpses: list[Glimpse], parameters: Parameters) -> list[Field]:
    """Each view's smooth departure from the rest, in patches: diurnal warming, weather and sensor bias."""
    seen = [np.float32(recency(g, parameters)) * g.view.patches[0] for g in glimpses]
    weight, total = np.zeros((2, *seen[0].shape), np.float32)
    found = [np.zeros_like(weight) for _ in glimpses]
    for sweep in range(2):
        for k, glimpse in enumerate(glimpses):
            cover, value = glimpse.view.patches
            if sweep:
                weight -= seen[k]
                total -= seen[k] * (value - found[k])
            J = np.float32(OFFSET_REACH) * cover * (weight > 1e-5) * weight / (weight + np.float32(0.05))
            found[k] = smoothed(J, J * (value - total / (np.abs(weight) + np.float32(1e-6))), OFFSET_GROWTH)
            weight += seen[k]
            total += seen[k] * (value - found[k])
    return found


def composite(glimpses: list[Glimpse], shifts: list[Field], weights: list[Field]) -> Field:
    """Sums over the views of w, w·y, w·y² and w·|days|, and the age of the newest view, in each cell."""
    shape = glimpses[0].view.weight.shape
    sums = np.zeros((5, *shape), np.float32)
    sums[4] = np.inf
    for glimpse, shift, weight in zip(glimpses, shifts, weights, strict=True):
        view = glimpse.view
        w = view.weight * blur(view.weight) ** np.float32(FEATHER) * enlarge(weight, shape)
        _add(w, view.value, enlarge(shift, shape), np.float32(abs(glimpse.days)), sums)
    return sums


@kernel
def _add(weight: Field, value: Field, shift: Field, age: float, sums: Field) -> None:
    for i in range(weight.shape[0]):
        for j in range(weight.shape[1]):
            w, y = weight[i, j], value[i, j] - shift[i, j]
            sums[0, i, j] += w
            sums[1, i, j] += w * y
            sums[2, i, j] += w * y * y
            sums[3, i, j] += w * age
        for j in range(weight.shape[1]):
            newest = sums[4, i, j]
            sums[4, i, j] = age if (weight[i, j] > 0) & (age < newest) else newest
