"""The tree's last step down: each pixel takes from its observations as much as its detail calls for."""

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import FOUR, ONE, TINY, ZERO, Field, Single, Water, kernel
from geoseg.estimators.multiscale.transfer import blur
from geoseg.status import Status

DETAIL, BINDING = 1.3, np.float32(2.7)
"""A pixel's detail variance per unit of its cell's, and the precision of a pixel whose noise equals it."""
NOISE_MARGIN, HIDDEN = np.float32(1.6), np.float32(0.6)
"""In noise variances: the local misfit that noise alone may show, and the detail that it may hide."""
NOISE_LEFT = np.float32(0.86)
"""The share of an observed pixel's variance that is left after relaxation."""
_USEFUL = np.float32(1e-3)  # of the usual precision: below it, a pixel says nothing of its detail
_FIRMEST = np.float32(1e3)
_OBSERVED, _LAND = int(Status.OBSERVED), int(Status.LAND)


@kernel
def observe(values: Field, given: Field, usual: Field, staleness: Single, J: Field, h: Field) -> None:
    """Add a view in information form."""
    for i in range(J.shape[0]):
        for j in range(J.shape[1]):
            value, variance, fallback = values[i, j], given[i, j], usual[i, j]
            precision = ONE / ((variance if variance == variance else fallback) + staleness + TINY)
            J[i, j] += precision if value == value else ZERO
            h[i, j] += precision * value if value == value else ZERO


def absorb(
    fields: tuple[Field, Field, Field, Field],
    J: Field,
    h: Field,
    wet: Water,
    smoothness: float,
    white: float,
    status: NDArray[np.int8],
) -> None:
    """Bring the observations into the interpolated mean, variance, detail and noise `fields`.

    Turns `h` from information into values, and scales `J` for relaxing. `white` is the share of the noise
    variance that neighbours do not have in common.
    """
    x, variance, detail, noise = fields
    misfit = np.empty((2, *x.shape), np.float32)
    _misfit(x, J, h, noise, misfit)
    shares = np.float32(DETAIL / smoothness), np.float32(white)
    _absorb(x, variance, detail, noise, J, h, blur(misfit), wet, *shares, status)


@kernel
def _misfit(x: Field, J: Field, h: Field, noise: Field, misfit: Field) -> None:
    """Which pixels are observed, and their squared distances from `x` in units of their noise."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            weighed = h[i, j] - J[i, j] * x[i, j]
            seen = J[i, j] * noise[i, j] > _USEFUL
            misfit[0, i, j], misfit[1, i, j] = ONE if seen else ZERO, weighed * weighed / (J[i, j] + TINY)


@kernel
def _absorb(
    x: Field,
    variance: Field,
    detail: Field,
    noise: Field,
    J: Field,
    y: Field,
    misfit: Field,
    wet: Water,
    share: Single,
    white: Single,
    status: NDArray[np.int8],
) -> None:
    typical = np.empty(x.shape[1], np.float32)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            old = status[i, j]
            status[i, j] = _LAND if wet[i, j] == 0 else _OBSERVED if J[i, j] > 0 else old
        for j in range(x.shape[1]):
            usual, own = noise[i, j], ONE / (J[i, j] + TINY)
            y[i, j] *= own
            typical[j] = own if own * _USEFUL < usual else usual
            noise[i, j] = own if J[i, j] > 0 else usual
        for j in range(x.shape[1]):
            precision, residual = J[i, j] / white, y[i, j] - x[i, j]
            # The cells' detail reaches well beyond a front. Where pixels differ only by their noise there is
            # little, and where they differ by far more there is detail too fine for the cells to show.
            q, grain = share * detail[i, j], white * typical[j]
            signal = grain * (misfit[1, i, j] / (white * misfit[0, i, j] + TINY) - NOISE_MARGIN)
            shown = (signal if signal > 0 else ZERO) + HIDDEN * grain
            shown, least = shown if shown < q else q, signal - FOUR * grain
            seen = precision * grain > _USEFUL
            q = (shown if shown > least else least) if seen else q
            a = ONE / (ONE + q * precision)
            x[i, j] += (ONE - a) * residual
            variance[i, j] = (
                a * (a * variance[i, j] + q) * (NOISE_LEFT if seen else ONE) + (ONE - white) * typical[j]
            )
            binds = BINDING * q * precision
            J[i, j] = binds if binds < _FIRMEST else _FIRMEST
