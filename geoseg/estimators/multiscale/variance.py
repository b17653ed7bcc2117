"""A level's error variance: its parent's where nothing is observed, and the detail that stays unseen.

The detail is learnt where the sea is clear, from how far cells moved from their parents.
"""

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, Field, Single, kernel
from geoseg.estimators.multiscale.transfer import blur

DETAIL_FALL, DETAIL_MEMORY = 0.3, 0.085
"""The expected ratio of a level's detail variance to its parent's, and the weight of that expectation."""
OF_SLOPE, OF_DETAIL, OF_SCENE = 0.2, 0.1, 0.035
"""Unseen variance per unit of the local squared gradient, the local detail and the scene's mean detail."""
SLOPE_GROWTH, DETAIL_GROWTH = 0.97, 0.73
"""The ratio of those shares from each level to the next."""
PINNING = 60.0
"""How quickly a cell's observations cancel its parent's variance."""
NOISE_KEPT, HALF_KEPT = 0.1, 6.0
"""The share of a cell's noise that reaches its children, and the precision at which half of that does."""
_CALM = np.float32(0.02)


def update(
    number: int,
    weight: Field,
    J: Field,
    moved: Field,
    local: Field,
    noise: Field,
    scene: tuple[float, float],
    detail: Field,
    variance: Field,
) -> None:
    """Turn the parent's `detail` and `variance`, interpolated to level `number`, into that level's own.

    `local` is each cell's squared gradient, and `scene` the mean of that and of the detail.
    """
    seen = np.empty((2, *moved.shape), np.float32)
    _surprise(weight, moved, seen)
    _update(
        weight,
        J,
        blur(seen),
        local,
        noise,
        np.float32(scene[0]),
        np.float32(scene[1]),
        _constants(number),
        detail,
        variance,
    )


def _constants(number: int) -> Field:
    slope, detail = OF_SLOPE * SLOPE_GROWTH**number, DETAIL_GROWTH**number
    shares = slope, detail * OF_DETAIL, detail * OF_SCENE, NOISE_KEPT / 4 ** (number + 1)
    return np.array([*shares, DETAIL_FALL, DETAIL_MEMORY, PINNING, HALF_KEPT], np.float32)


@kernel
def _surprise(weight: Field, moved: Field, seen: Field) -> None:
    for i in range(moved.shape[0]):
        for j in range(moved.shape[1]):
            w = weight[i, j] * weight[i, j]
            seen[0, i, j], seen[1, i, j] = w, w * moved[i, j] * moved[i, j]


@kernel
def _update(
    weight: Field,
    J: Field,
    seen: Field,
    local: Field,
    noise: Field,
    energy: Single,
    scene_detail: Single,
    constants: Field,
    detail: Field,
    variance: Field,
) -> None:
    of_slope, of_detail, least, of_noise = (
        constants[0],
        constants[1],
        constants[2] * scene_detail,
        constants[3],
    )
    fall, memory, pinning, half = constants[4], constants[5], constants[6], constants[7]
    for i in range(weight.shape[0]):
        for j in range(weight.shape[1]):
            detail[i, j] = (seen[1, i, j] + memory * fall * detail[i, j]) / (seen[0, i, j] + memory)
        for j in range(weight.shape[1]):
            w = weight[i, j]
            # A front is further off than its slope alone suggests, since its place is in doubt too.
            steep = local[i, j] * np.sqrt(np.sqrt(local[i, j] / energy + _CALM))
            q = of_slope * steep + of_detail * detail[i, j] + least
            a = ONE / (ONE + pinning * w)
            kept = (ONE - a) * J[i, j] / ((w + a) * (J[i, j] + half))
            variance[i, j] = a * (a * variance[i, j] + q) + kept * of_noise * noise[i, j]
