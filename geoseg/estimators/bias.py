"""What thermometers say a map is missing: a smooth bias in space and time, kriged from reading less map.

A difference is d = b + u·e + c + n. The bias b is a sum of parts, each with the covariance
v·ρ·exp(-Δt/τ), where ρ is exp(-r²/2ℓ²) in the open sea and goes round land as `waters` says. The map's own
error is its stated deviation u times a unit field e, of which a fixed share is smooth. c is the steady offset
of a platform's own spot, and n is white. The variances are fitted to the differences, under a log-normal
prior. The units are kelvin, kilometres and days.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage, sparse

from geoseg.estimators.multiscale.draws import knot_weights
from geoseg.estimators.waters import Indices, Waters, on_lattice

Floats = NDArray[np.float64]

LOCAL_KM = 30.0
"""The shortest ℓ, unless a map is too wide for its lattice to resolve that."""
LENGTHS = (np.inf, 4, 1)
"""Each ℓ in units of the shortest, in the order of the `Waters`' bumps."""
MOST_DIFFERENCES = 1200

# Each part's ℓ in units of the shortest, its τ, and its prior standard deviation.
_PARTS = np.array(
    [(np.inf, np.inf, 0.5), (np.inf, 1, 0.2), (4, np.inf, 0.2), (4, 1, 0.2), (1, np.inf, 0.15), (1, 1, 0.2)]
)
_SPOT, _WHITE = 0.15, 0.15  # the prior standard deviations of c, and of n beyond what is known of it
_PRIOR_SPREAD = 1.5  # of the logarithm of each variance
_SMOOTH_SHARE = 0.6  # of the variance of e, at the shortest ℓ
_MOST_FITTED, _STEPS = 250, 12
_AT_ONCE = 2048  # nodes
_OUTLYING_SD, _OUTLYING_KELVIN = 4.0, 1.5


class Differences(NamedTuple):
    """Readings less the satellite's values, each a vector, at the pixels in `rows` and `cols`.

    `days` are from the map's time. `deviation` is u, and is zero where a reading was compared with a clear
    pixel of another time. `noise` is the known variance of n, and `platform` is a number.
    """

    values: Floats
    rows: Indices
    cols: Indices
    days: Floats
    deviation: Floats
    noise: Floats
    platform: NDArray[np.intp]

    def take(self, chosen: NDArray | slice) -> "Differences":
        """Some of them."""
        return Differences._make(array[chosen] for array in self)


@dataclass(frozen=True)
class Correction:
    """The posterior of b and of the smooth part z of e, at the nodes of one map's `waters`.

    Attributes
    ----------
    moments : ndarray, (5, node)
        The means of b and z, the variance of b, their covariance, and the variance of z.
    unresolved : float
        The variance of c and of the fitted n: the sea at one spot, about its smooth field.
    shares : ndarray, (3,)
        How the variance of b divides between the uniform, the wide and the local parts.
    """

    waters: Waters
    moments: NDArray[np.float32]
    unresolved: float
    shares: Floats


def fitted_variances(data: Differences, waters: Waters) -> Floats:
    """The most probable variances of the parts, of c and of n, by Fisher scoring in their logarithms."""
    data = data.take(slice(None, None, 1 + (len(data.values) - 1) // _MOST_FITTED or 1))
    kernels, known = _kernels(data, waters)
    prior = 2 * np.log([*_PARTS[:, 2], _SPOT, _WHITE])
    logs = prior.copy()
    for _ in range(_STEPS if data.values.size else 0):
        scaled = np.exp(logs)[:, None, None] * kernels
        inverse = linalg.inv(scaled.sum(0) + known)
        weights, products = inverse @ data.values, inverse @ scaled
        slope = ((scaled @ weights) @ weights - np.trace(products, axis1=1, axis2=2)) / 2
        curvature = np.einsum("aij,bji->ab", products, products, optimize=True) / 2
        curvature += np.eye(logs.size) / _PRIOR_SPREAD**2
        step = np.linalg.solve(curvature, slope - (logs - prior) / _PRIOR_SPREAD**2)
        logs += step / max(np.abs(step).max(), 1)
    return np.exp(logs)


def covariance(data: Differences, variances: Floats, waters: Waters) -> Floats:
    """The covariance of the differences."""
    kernels, known = _kernels(data, waters)
    return np.tensordot(variances, kernels, 1) + known


def correction(data: Differences, waters: Waters) -> Correction:
    """Krige the differences to the nodes of a map's waters, at the map's time.

    One that is far from what all the others predict for it, as a pixel of leaked cloud is, is left out.
    """
    variances = fitted_variances(data, waters)
    inverse = np.linalg.inv(covariance(data, variances, waters))
    precision = np.diag(inverse)
    misfit = np.abs(inverse @ data.values) / precision
    if (outlying := (misfit > _OUTLYING_KELVIN) & (misfit * precision**0.5 > _OUTLYING_SD)).any():
        data = data.take(~outlying)
        variances = fitted_variances(data, waters)
        inverse = np.linalg.inv(covariance(data, variances, waters))
    parts = variances[: len(_PARTS)]
    fading = parts[:, None] * np.exp(-np.abs(data.days) / _PARTS[:, 1:2])
    by_length = [fading[_PARTS[:, 0] == length].sum(0) for length in LENGTHS]
    read = [bumps.T.toarray() for bumps in waters.bumps_at(data.rows, data.cols)]
    # With the inverse as L Lᵀ, a covariance k with the data gives the mean (k L)(Lᵀ d), and explains |k L|².
    # L is applied to the bumps, which are fewer than the nodes.
    root = np.linalg.cholesky((inverse + inverse.T) / 2)
    of_bias = np.concatenate([bumps * share for bumps, share in zip(read, by_length, strict=True)]) @ root
    of_error = (read[-1] * (_SMOOTH_SHARE * data.deviation)) @ root
    of_bias, of_error, whitened = (
        each.astype(np.float32) for each in (of_bias, of_error, data.values @ root)
    )
    every, local = (
        bumps.astype(np.float32) for bumps in (sparse.hstack(waters.bumps, "csr"), waters.bumps[-1])
    )
    moments = np.empty((5, every.shape[0]), np.float32)
    for start in range(0, moments.shape[1], _AT_ONCE):
        nodes = slice(start, start + _AT_ONCE)
        bias, error = every[nodes] @ of_bias, local[nodes] @ of_error
        spreads = parts.sum() - np.vecdot(bias, bias), -np.vecdot(bias, error), 1 - np.vecdot(error, error)
        moments[:, nodes] = bias @ whitened, error @ whitened, *spreads
    shares = np.array([parts[_PARTS[:, 0] == length].sum() for length in LENGTHS])
    shares[0] -= np.average((of_bias[: len(read[0])] ** 2).sum(1), weights=waters.bumps[0].sum(0))
    shares = shares.clip(0) / shares.clip(0).sum()
    return Correction(waters, moments, float(variances[len(_PARTS) :].sum()), shares)


def corrected(
    found: Correction, rows: Indices, cols: Indices, deviation: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """What to add to some pixels, their new deviation, and the factor by which their old errors shrink.

    `rows` and `cols` broadcast to the pixels' indices, and `deviation` is u.
    """
    bias, error, bias_variance, both, error_variance = found.waters.between(found.moments, rows, cols)
    variance = (
        bias_variance + deviation * (2 * both + deviation * error_variance) + np.float32(found.unresolved)
    )
    total = np.sqrt(variance)
    return (
        bias + deviation * error,
        total,
        np.minimum(np.sqrt(error_variance), total / np.maximum(deviation, 1e-9)),
    )


def unit_error(
    found: Correction, rows: Indices, cols: Indices, cells: float, days: float, keys: tuple[int, ...]
) -> NDArray:
    """A draw of unit variance with the bias's scales. The shortest ℓ is `cells` long on the lattice."""
    shape = found.waters.vertices
    noise = np.zeros((2, *shape))
    for knot, weight in knot_weights(days).items():
        noise += weight * np.random.default_rng([*keys, knot % 2**32]).standard_normal(noise.shape)
    fields = [np.full(shape, np.random.default_rng([*keys, 2**32]).standard_normal())]  # most of it is steady
    for white, length in zip(noise, (4, 1), strict=True):
        # Wrapping keeps the variance level, whatever the width of the lattice.
        spike = np.zeros(shape)
        spike[0, 0] = 1
        smooth, kernel = (
            ndimage.gaussian_filter(v, length * cells / 2**0.5, mode="wrap") for v in (white, spike)
        )
        fields.append(smooth / np.sqrt((kernel**2).sum()))
    at = map(on_lattice, (rows.ravel(), cols.ravel()), found.waters.shape, shape)
    return _between(np.tensordot(found.shares**0.5, fields, 1).astype(np.float32), *at)


def _kernels(data: Differences, waters: Waters) -> tuple[Floats, Floats]:
    """The correlations whose variances are fitted, as (part, n, n), and the covariance that is known."""
    correlations = [(bumps @ bumps.T).toarray() for bumps in waters.bumps_at(data.rows, data.cols)]
    lags = np.abs(data.days[:, None] - data.days)
    near = correlations[-1]
    spot = (data.platform[:, None] == data.platform) * near
    parts = [correlations[LENGTHS.index(length)] * np.exp(-lags / memory) for length, memory, _ in _PARTS]
    own = data.noise + (1 - _SMOOTH_SHARE) * data.deviation**2
    known = _SMOOTH_SHARE * np.outer(data.deviation, data.deviation) * near + np.diag(own)
    return np.array([*parts, spot, np.eye(len(lags))]), known


def _between(lattice: NDArray, rows: Floats, cols: Floats) -> NDArray:
    """Bilinear interpolation over the last two axes."""
    for axis, at in ((-2, rows), (-1, cols)):
        low = np.minimum(at.astype(int), max(lattice.shape[axis] - 2, 0))
        below, above = (lattice.take(index, axis, mode="clip") for index in (low, low + 1))
        lattice = below + (above - below) * (at - low).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
    return lattice
