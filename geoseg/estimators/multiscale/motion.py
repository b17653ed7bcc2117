"""How fast the fronts move, from how the water at each place warms or cools between views."""

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Single, kernel
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.smoothing import smoothed
from geoseg.estimators.multiscale.steering import gradient
from geoseg.estimators.multiscale.transfer import blur
from geoseg.estimators.multiscale.water import open_water

PERSISTENCE = 14.0
"""The days for which a front is expected to keep its speed."""
SPAN = 0.008
"""Days²: views whose times vary less than this say little about speed."""
FRONT, STILLNESS = 2.2, 0.03
"""The gradient, over the scene's mean, that shows its motion, and the weight of standing still beside it."""
PATIENCE = 0.8
"""The power of a view's recency that weighs it in the trend."""
_FASTEST = 4.0  # patches a day


def travel(days: float) -> float:
    """The days' worth of its present motion by which a front is expected to move in `days`."""
    return float(days / np.hypot(1, days / PERSISTENCE))


def mean_slopes(glimpses: list[Glimpse], memory: float) -> tuple[Field, Field]:
    """The gradient of the views' mean in patches, and its size in units of its mean."""
    sums = _moments(glimpses, None, memory)
    seen, mean = np.minimum(sums[0] * np.float32(1e3), ONE), sums[3] / (sums[0] + TINY)
    middle, firm = np.float32((seen * mean).sum() / (seen.sum() + TINY)), np.float32(30) * seen
    slopes = gradient(smoothed(firm, firm * (mean - middle), 4), open_water(*seen.shape))
    size = np.hypot(slopes[0], slopes[1])
    return slopes, size / (np.float32((seen * size).sum() / (seen.sum() + TINY)) + TINY)


def velocity(
    glimpses: list[Glimpse], shifts: list[Field], slopes: Field, steepness: Field, land: Field, memory: float
) -> Field:
    """Patches a day along columns and rows.

    A front that sweeps past changes the water by its whole contrast, however sharp it is and however far it
    goes. So its speed is the sum of the warming across it over the sum of the gradient.
    """
    sums = _moments(glimpses, shifts, memory)
    t, tt, y, ty = sums[1:] / (sums[0] + TINY)
    span = np.maximum(tt - t * t, ZERO)
    warming = (ty - t * y) / (span + np.float32(SPAN / 100))
    size = np.hypot(slopes[0], slopes[1])
    trust = span / (span + np.float32(SPAN)) * steepness**2 / (steepness**2 + np.float32(FRONT**2))
    push = -trust * warming / (size + TINY)
    parts = blur(blur(np.stack([push * slopes[0], push * slopes[1], trust * size])))
    still = np.float32(STILLNESS * FRONT * size.sum() / (steepness.sum() + TINY)) + TINY
    # Water stands still by a coast, which also keeps a view from being carried over a barrier.
    return np.clip(parts[:2] * (np.maximum(1 - 4 * land, ZERO) / (parts[2] + still)), -_FASTEST, _FASTEST)


def _moments(glimpses: list[Glimpse], shifts: list[Field] | None, memory: float) -> Field:
    """Each patch's sums over the sharp views of w·(1, t, t², y, t·y)."""
    sums = np.zeros((5, *glimpses[0].view.patches.shape[1:]), np.float32)
    none = sums[0].copy()
    for k, glimpse in enumerate(glimpses):
        if not glimpse.wide:
            weight, days = np.float32(glimpse.recency(memory, PATIENCE)), np.float32(travel(glimpse.days))
            _add(glimpse.view.patches, shifts[k] if shifts else none, weight, days, sums)
    return sums


@kernel
def _add(patches: Field, shift: Field, weight: Single, t: Single, sums: Field) -> None:
    for i in range(shift.shape[0]):
        for j in range(shift.shape[1]):
            w, y = weight * patches[0, i, j] ** 3, patches[1, i, j] - shift[i, j]
            for k, term in enumerate((ONE, t, t * t, y, t * y)):
                sums[k, i, j] += w * term
