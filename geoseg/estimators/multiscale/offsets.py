"""The smooth differences between views: diurnal warming, weather and the biases of sensors."""

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, Field
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.smoothing import smoothed

REACH, SENSOR_REACH, GROWTH = 0.03, 0.002, 3.0
"""A patch's weight in a view's offset and in a coarse sensor's bias, and their growth with each doubling of scale."""
FRONT_DOUBT = 0.5
"""How much less a patch says of the offset for each unit of the scene's mean squared gradient in it."""
PATIENCE, OVERLAP = 0.3, 0.15
"""The power of a view's recency that weighs it as a yardstick, and the sum of weights that counts half."""


def offsets(glimpses: list[Glimpse], steepness: Field, memory: float) -> list[Field]:
    """Each view's offset in patches from the first, found in turn against those already levelled.

    `steepness` is the gradient in units of its mean. At a front, views differ because it moves.
    """
    calm = ONE / (ONE + np.float32(FRONT_DOUBT) * steepness**2)
    others, total, found = np.zeros_like(calm), np.zeros_like(calm), []
    for glimpse in glimpses:
        reach, weight = REACH, glimpse.recency(memory, PATIENCE)
        if glimpse.level:
            # A coarse sensor is there to show change under cloud, so only its broad bias may be taken away.
            reach, weight = SENSOR_REACH, 0.0
        cover, value = glimpse.view.patches[0] ** 2, glimpse.view.patches[1]
        shared = np.float32(reach) * calm * cover / (others + np.float32(OVERLAP))
        found.append(smoothed(shared * others, shared * (value * others - total), GROWTH))
        others += np.float32(weight) * cover
        total += np.float32(weight) * cover * (value - found[-1])
    return found


def reference(glimpses: list[Glimpse], shifts: list[Field], memory: float) -> Field:
    """The offset of the primary sensor at this time, interpolated from its views."""
    weights = np.float32([g.recency(memory) * g.primary for g in glimpses])
    if not weights.any():
        return shifts[0]
    return sum(weight * shift for weight, shift in zip(weights / weights.sum(), shifts, strict=True))  # type: ignore[return-value]
