"""The edge function s given the field, and the links that it leaves to the field in turn.

With the gradient in units of the edge threshold, the paper's a/b is its square, and s = a/(a + b).
`steps` holds that threshold as a difference between columns and between rows, for each row.
"""

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    HALF,
    ONE,
    QUARTER,
    TINY,
    TWO,
    ZERO,
    Field,
    Water,
    framed,
    kernel,
)
from geoseg.estimators.multiscale.coast import EAST, SOUTH
from geoseg.estimators.multiscale.diffusion import gradient
from geoseg.estimators.multiscale.scenes import ReducedScene
from geoseg.estimators.multiscale.settings import Settings

_FLAT_VARIANCE = np.float32(0.05**2)  # 1/b: the variance of s where the field is flat and known
_WEAKEST = np.float32(0.02)
OVER_MEAN, OVER_NOISE, OVER_TWIST = 3.5, 1.2, 1.8
"""The learnt threshold's least multiples of the mean slope, the noise and the cells' twist."""


def edge_threshold(x: Field, cover: Field, scene: ReducedScene, settings: Settings) -> float:
    """The gradient, in the field's units a kilometre, at which s is one half: as given, or else learnt."""
    geometry, given = settings.geometry, settings.parameters.edge_threshold
    if given:
        return given * (geometry.kelvin or 1)
    return _learnt_step(x, cover, scene) / float(np.sqrt(geometry.dx * geometry.dy).mean())


def _learnt_step(x: Field, cover: Field, scene: ReducedScene) -> float:
    """A step between pixels: several times the mean where `x` was ever seen, and clear of the noise."""
    skip = max(round(np.sqrt(x.size) / 64), 1)
    a, b, c, d = (np.s_[i : i - 1 or None : skip, j : j - 1 or None : skip] for i in (0, 1) for j in (0, 1))
    y, full = scene.value, 4 / scene.white_noise
    trust = ((cover[a] > 0) + np.float32(0.01)) * (scene.water[a] & (EAST | SOUTH) == EAST | SOUTH)
    slope = np.sqrt((x[b] - x[a]) ** 2 + (x[c] - x[a]) ** 2)
    mean = float((trust * slope).sum()) / (float(trust.sum()) + 1e-30) / 2
    # Regridding leaves noise smooth from pixel to pixel, but it still twists the cells.
    whole = np.all([scene.precisions[scene.cover[corner]] > full / 4 for corner in (a, b, c, d)], axis=0)
    twist = np.sqrt(abs(y[a] - y[b] - y[c] + y[d])[whole]).sum() / (np.count_nonzero(whole) + 1)
    # Keep well clear of the noise where the strongest fronts allow it.
    steep = slope[trust > 0.5]
    strongest = float(np.partition(steep, rank := int(0.995 * steep.size))[rank]) / 2 if steep.size else 0.0
    noise = scene.measured_noise**0.5
    over_noise = min(max(0.78 * strongest, OVER_NOISE * noise), 4 * OVER_NOISE * noise)
    return max(OVER_MEAN * mean, over_noise, OVER_TWIST * float(twist) ** 2)


def edge_links(x: Field, water: Water, steps: Field) -> Field:
    """Links of strength (1 - s)² between neighbouring pixels."""
    links = np.zeros((4, *x.shape), np.float32)
    _weaken(x, water, steps, links)
    return links


def edges(x: Field, variance: Field, detail: Field, water: Water, steps: Field) -> tuple[Field, Field]:
    """The mean and the variance of s."""
    edge, spread = framed(x.shape), framed(x.shape)
    # A one-sided difference has twice the noise, which would draw fronts along every coast.
    _edges(gradient(x, water, at_coast=HALF), variance, detail, water, steps, edge, spread)
    return edge, spread


@kernel
def _weaken(x: Field, water: Water, steps: Field, links: Field) -> None:
    for i in range(x.shape[0] - 1):
        for axis, face in enumerate((EAST, SOUTH)):
            scale, other = ONE / steps[axis, i], x[i + axis, 1 - axis :]
            for j in range(x.shape[1] - 1):
                jump = scale * (other[j] - x[i, j])
                smooth = ONE / (ONE + jump * jump)
                links[axis, i, j] = (smooth * smooth + _WEAKEST) * (ONE if water[i, j] & face else ZERO)


@kernel
def _edges(
    slopes: Field, variance: Field, detail: Field, water: Water, steps: Field, edge: Field, spread: Field
) -> None:
    a, eighth = slopes[0], HALF * QUARTER
    for i in range(a.shape[0]):
        across, down = ONE / steps[0, i], ONE / steps[1, i]
        for j in range(a.shape[1]):
            a[i, j] = (across * a[i, j]) ** 2 + (down * slopes[1, i, j]) ** 2
    for i in range(a.shape[0] - 2):
        # The smoothness of s: each pixel shares its evidence with the neighbours that it is open to.
        for j in range(a.shape[1] - 2):
            here = a[i + 1, j + 1]
            edge[i + 1, j + 1] = here + eighth * (
                (ONE if water[i + 1, j + 1] & EAST else ZERO) * (a[i + 1, j + 2] - here)
                + (ONE if water[i + 1, j] & EAST else ZERO) * (a[i + 1, j] - here)
                + (ONE if water[i + 1, j + 1] & SOUTH else ZERO) * (a[i + 2, j + 1] - here)
                + (ONE if water[i, j + 1] & SOUTH else ZERO) * (a[i, j + 1] - here)
            )
        scale = ONE / (steps[0, i + 1] * steps[1, i + 1])
        for j in range(a.shape[1]):
            # Deep in a gap errors are smooth, so the gradient's error levels off at a few times the detail.
            evidence, P, q = edge[i + 1, j], variance[i + 1, j], detail[i + 1, j]
            unseen = scale * P * q / (eighth * P + TWO * q + TINY)
            flat = ONE / (ONE + evidence)
            # s lies between its values at a gradient one deviation smaller and one larger.
            both, apart = evidence + unseen, TWO * np.sqrt(evidence * unseen)
            low = both - apart if evidence > unseen else ZERO
            carried = HALF * (both + apart - low) / ((ONE + low) * (ONE + both + apart))
            edge[i + 1, j], spread[i + 1, j] = evidence * flat, _FLAT_VARIANCE * flat + carried * carried
