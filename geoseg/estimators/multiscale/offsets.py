"""The smooth differences between views: diurnal warming, weather and the biases of sensors."""

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, Field, kernel
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.transfer import smoothed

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
    sums, found = np.zeros((2, *calm.shape), np.float32), []
    for glimpse in glimpses:
        reach, weight = REACH, glimpse.recency(memory, PATIENCE)
        if glimpse.level:
            # A coarse sensor is there to show change under cloud, so only its broad bias may be taken away.
            reach, weight = SENSOR_REACH, 0.0
        constants = np.float32([reach, weight, OVERLAP, GROWTH])
        found.append(_level(glimpse.view.patches, calm, constants, sums))
    return found


def reference(glimpses: list[Glimpse], shifts: list[Field], memory: float) -> Field:
    """The offset of the primary sensor at this time, interpolated from its views."""
    weights = np.float32([g.recency(memory) * g.primary for g in glimpses])
    if not weights.any():
        return shifts[0]
    return sum(weight * shift for weight, shift in zip(weights / weights.sum(), shifts, strict=True))  # type: ignore[return-value]


@kernel
def _level(patches: Field, calm: Field, constants: Field, sums: Field) -> Field:
    reach, weight, overlap, growth = constants[0], constants[1], constants[2], constants[3]
    J, h = np.empty_like(calm), np.empty_like(calm)
    for i in range(calm.shape[0]):
        for j in range(calm.shape[1]):
            others = sums[0, i, j]
            J[i, j] = reach * calm[i, j] * patches[0, i, j] ** 2 * others / (others + overlap)
            h[i, j] = J[i, j] * (patches[1, i, j] - sums[1, i, j] / (others + TINY))
    offset = smoothed(J, h, growth)
    for i in range(calm.shape[0]):
        for j in range(calm.shape[1]):
            w = weight * patches[0, i, j] ** 2
            sums[0, i, j] += w
            sums[1, i, j] += w * (patches[1, i, j] - offset[i, j])
    return offset
