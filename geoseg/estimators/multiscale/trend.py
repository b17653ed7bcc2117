"""The sea's cooling towards the poles, which carries on where a scene has no observations."""

import numpy as np

from geoseg.estimators.multiscale.arrays import Field
from geoseg.estimators.multiscale.view import View

STEEPEST = 0.65
"""The most of the zonal mean that is carried on. Currents steepen the trend of any part that is seen."""
PLANETARY = 20.0
"""The degrees of latitude that a map must span. In smaller ones, currents set the large-scale gradient."""


def zonal_mean(latitude: np.ndarray) -> Field:
    """An idealised sea temperature in kelvin above freezing: 27 at the equator, and 0 from 60° on."""
    square = np.sin(np.radians(1.5 * np.minimum(abs(latitude), 60))) ** 2
    return (27 * (1 - (square + square**2) / 2)).astype(np.float32)


def learnt_trend(view: View, profile: Field) -> Field:
    """As much of `profile` as the observed rows show, about its mean over them. A uniform sea shows none."""
    skip = 1 + view.weight.shape[1] // 128
    weight = view.weight[:, ::skip]
    rows, totals = weight.sum(axis=1, dtype=float), (weight * view.value[:, ::skip]).sum(axis=1, dtype=float)
    centred = profile - np.average(profile, weights=rows + 1e-30)
    share = (centred * totals).sum() / ((centred**2 * rows).sum() + 1e-9)
    return (np.clip(share, 0, STEEPEST) * centred).astype(np.float32)
