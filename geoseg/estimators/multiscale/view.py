"""One scene made ready for use at any time: its noise learnt, its cloud found and its cells weighed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale import clouds
from geoseg.estimators.multiscale.arrays import TINY, Field, Water
from geoseg.estimators.multiscale.settings import Parameters, Sheet
from geoseg.estimators.multiscale.smoothing import smoothed
from geoseg.estimators.multiscale.summary import Summary
from geoseg.estimators.multiscale.transfer import blur, enlarge, restrict

DETAIL_PER_KM = 0.0015
"""The variance, in K², that the open ocean is expected to gain over a kilometre before any of it is seen."""
DRIFT_PER_DAY = 0.1
"""The variance, in K², by which a place's temperature is expected to change in a day."""
_ROOT_MEAN = 0.82218  # of √|z| for a standard normal z
_NOISE_REACH = 0.004  # one cell's weight in the map of noise, which then averages over some 30 pixels
_GRAIN_DOUBT = 2.0  # a given variance up to this many times the measured one is taken to be all white
_USELESS = 1000.0  # times the typical variance


@dataclass(frozen=True)
class View:
    """A scene in framed cells two pixels wide, and in patches of eight.

    Attributes
    ----------
    suspect : ndarray, optional
        The cells that hold unflagged cloud, whose weight is zero. None where cloud is not looked for.
    noise : ndarray
        The variance of a pixel's noise in each patch, given or learnt.
    grain : float
        The variance of the noise that shows from pixel to pixel, which a given error may overstate.
    detail, drift : float
        The variance that a cell is expected to add to its parent, and to gain in a day.
    patches : ndarray
        The weight and the mean of each patch.
    """

    weight: Field
    value: Field
    water: Water
    suspect: NDArray[np.uint8] | None
    noise: Field
    typical_noise: float
    grain: float
    detail: float
    drift: float
    patches: Field

    @property
    def white(self) -> float:
        """The share of the noise variance that averaging removes. The rest is widely shared."""
        return float(np.clip(_GRAIN_DOUBT * self.grain / self.typical_noise, 0.02, 1))

    @cached_property
    def feathered(self) -> Field:
        """The weights faded towards each gap, so that a composite shows neither seams nor cloud fringes."""
        share = blur(self.weight) / (blur((self.water > 0).astype(np.float32)) + TINY)
        return self.weight * share**2

    @cached_property
    def empty(self) -> bool:
        """Whether nothing was observed."""
        return not self.patches[0].any()


def prepare(summary: Summary, sheet: Sheet, parameters: Parameters) -> View:
    """Learn what can be learnt from one scene alone."""
    if sheet.margin:
        summary = summary.wrapped(sheet.margin)
    weight, value, water = summary.cover, summary.value, summary.water
    roughness = summary.roughness
    given = None if summary.variance is None else _given_noise(weight, summary.variance, water)
    if given is not None:
        weight = given[0]
        roughness = roughness * (_in_patches(summary.cover * (weight == 0), water) == 0)
    if sheet.kelvin:
        detail = DETAIL_PER_KM * 2 * sheet.pixel_km * sheet.kelvin**2
        drift, guess, least = DRIFT_PER_DAY * sheet.kelvin**2, 0.15 * sheet.kelvin, 0.005 * sheet.kelvin
    else:
        spread = _spread(weight, value)
        detail = spread**2 / max(weight.shape) / 4
        drift, guess, least = 0.02 * spread**2, 0.05 * spread, 1e-3 * spread
    noise, grain = _learnt_noise(roughness, guess, least)
    noise, typical = (noise, grain) if given is None else given[1:]

    suspect = None
    if sheet.kelvin and sheet.pixel_km <= clouds.COARSEST_KM and np.isfinite(parameters.cloud_contrast):
        contrast = cloud_contrast(sheet, parameters, grain)
        suspect = clouds.suspects(
            weight, value, water, contrast, parameters.cloud_radius / sheet.pixel_km / 2
        )
        weight = weight * (suspect == 0)
    seen, total = _in_patches(weight, water), _in_patches(weight * value, water)
    return View(
        weight,
        value,
        water,
        suspect,
        noise,
        typical,
        grain,
        detail,
        drift,
        np.stack([seen, total / (seen + TINY)]),
    )


def cloud_contrast(sheet: Sheet, parameters: Parameters, grain: float) -> float:
    """The least contrast of a cloud in the field's units, raised where noise or large pixels mimic it."""
    return max(parameters.cloud_contrast * sheet.kelvin * max(sheet.pixel_km / 2.5, 1) ** 0.5, 5 * grain**0.5)


def _in_patches(field: Field, water: Water) -> Field:
    quarter = restrict(field, water)
    return restrict(quarter, np.ones(quarter.shape, np.uint8))


def _spread(weight: Field, value: Field) -> float:
    """The standard deviation of a field of unknown kind, or a trace of its size if it is constant."""
    total = weight.sum(dtype=float) + 1e-30
    mean = (weight * value).sum(dtype=float) / total
    variance = (weight * np.square(value - np.float32(mean))).sum(dtype=float) / total
    return float(max(variance**0.5, 1e-4 * abs(mean)) or 1e-4)


def _learnt_noise(roughness: Field, guess: float, least: float) -> tuple[Field, float]:
    """Noise from the twist of 2×2 cells, which a smooth field lacks. Its root resists outliers."""
    count, total = roughness
    mean = (total.sum(dtype=float) + _ROOT_MEAN * guess**0.5) / (count.sum(dtype=float) + 1)
    reach = np.float32(_NOISE_REACH)
    local = smoothed(reach * count, reach * (total - np.float32(mean) * count), 2) + np.float32(mean)
    floor = _ROOT_MEAN * least**0.5
    return (np.maximum(local, np.float32(floor)) / np.float32(_ROOT_MEAN)) ** 4, float(
        max(mean, floor) / _ROOT_MEAN
    ) ** 4


def _given_noise(cover: Field, variance: Field, water: Water) -> tuple[Field, Field, float] | None:
    """Weights that discount the noisier cells, the smooth map of noise, and its typical value."""
    known = cover * (variance > 0)
    if not known.any():
        return None
    precision = np.nan_to_num(1 / (variance + TINY))
    useless = precision * _USELESS * known.sum(dtype=float) < (known * precision).sum(dtype=float)
    useless &= known > 0
    known[useless] = 0
    typical = float(known.sum(dtype=float) / (known * precision).sum(dtype=float))
    seen, total = _in_patches(known, water), _in_patches(known * precision * np.float32(typical), water)
    noise = np.float32(typical) / np.clip(1 + smoothed(seen, total - seen, 2), 0.1, None)
    discount = np.where(known > 0, np.minimum(2 * enlarge(noise, cover.shape) * precision, 1), ~useless)
    return cover * discount.astype(np.float32), noise, typical
