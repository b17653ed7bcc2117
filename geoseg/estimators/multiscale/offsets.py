"""The smooth differences between views: diurnal warming, weather and the biases of sensors."""

from dataclasses import dataclass

import numpy as np

from geoseg.estimators.multiscale.arrays import Field
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.motion import mean_slopes
from geoseg.estimators.multiscale.smoothing import smoothed

REACH, SENSOR_REACH, GROWTH = 0.03, 0.002, 3.0
"""A patch's weight in a view's offset and in a coarse sensor's bias, and their growth with each level."""
FRONT_DOUBT = 0.5
"""How much less a patch says of the offset for each unit of the scene's mean squared gradient in it."""
PATIENCE, OVERLAP = 0.17, 0.15
"""The power of a view's recency that weighs it as a yardstick, and the sum of weights that counts half."""
_ENOUGH, _DOUBT = (
    4.0,
    0.1,
)  # patches of overlap: to level a view, and at which its mean offset is believed half


@dataclass(frozen=True)
class Levelling:
    """In patches: each view's offset, the gradient that the views share, and its size over its mean."""

    shifts: list[Field]
    slopes: Field
    steepness: Field


def level(glimpses: list[Glimpse], memory: float) -> Levelling:
    """Find each view's offset in turn, against those already levelled. Fronts count for less.

    The primary sensor's view of this very time has none. Failing one, its views have none on average.
    """
    slopes, steepness = mean_slopes(glimpses, memory)
    calm = (1 / (1 + FRONT_DOUBT * steepness**2)).astype(np.float32)
    others, total = np.zeros_like(calm), np.zeros_like(calm)
    found: list[Field] = [others.copy()] * len(glimpses)
    waiting = list(range(len(glimpses)))
    while waiting:
        # A view that overlaps none of those levelled so far waits for one that bridges them.
        met = others > 0
        k = next(
            (k for k in waiting if np.sum(glimpses[k].view.patches[0], where=met) >= _ENOUGH), waiting[0]
        )
        waiting.remove(k)
        reach, weight = REACH, glimpses[k].recency(memory, PATIENCE)
        if glimpses[k].wide:
            # A coarse sensor is there to show change under cloud, so only its broad bias may be taken away.
            reach, weight = SENSOR_REACH, 0.0
        cover, value = glimpses[k].view.patches[0] ** 2, glimpses[k].view.patches[1]
        shared = calm * cover / (others + np.float32(OVERLAP))
        J, h = shared * others, shared * (value * others - total)
        mean = h.sum() / (J.sum() + np.float32(_DOUBT))
        found[k] = mean + smoothed(np.float32(reach) * J, np.float32(reach) * (h - mean * J), GROWTH)
        others += np.float32(weight) * cover
        total += np.float32(weight) * cover * (value - found[k])
    weights = np.array([g.recency(memory) * g.primary for g in glimpses], np.float32)
    if weights.any() and (glimpses[0].days or not (glimpses[0].primary and glimpses[0].own)):
        middle = np.tensordot(weights / weights.sum(), found, 1).astype(np.float32)
        found = [shift - middle for shift in found]
    return Levelling(found, slopes, steepness)
