"""Random fields with a power-law spectrum, and the cloud masks cut from them."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from geoseg.errors import GeosegError


def fractal(shape: tuple[int, ...], rng: np.random.Generator, slope: float, largest: float) -> NDArray:
    """A periodic field of unit variance, with amplitude wavenumber**-slope below `largest` pixels."""
    wavenumber = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    amplitude = (np.maximum(wavenumber, 1 / largest) ** -slope).astype("float32")
    amplitude[0, 0] = 0
    field = fft.irfft2(fft.rfft2(rng.standard_normal(shape, dtype="float32")) * amplitude, shape)
    return field / (field.std() or 1)


def fractal_clouds(shape: tuple[int, ...], cover: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Make a cloud mask with ragged edges and holes of every size up to about 150 pixels.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    cover : float
        The cloudy fraction, from 0 to 1.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of bool
        True under cloud.

    Examples
    --------
    >>> float(fractal_clouds((40, 50), 0.3, np.random.default_rng(0)).mean())
    0.3
    """
    return persistent_clouds((1, *shape), cover, rng)[0]


def persistent_clouds(
    shape: tuple[int, ...], cover: float, rng: np.random.Generator, persistence: float = 0.5
) -> NDArray[np.bool_]:
    """Make a stack of `fractal_clouds`, each resembling the one before.

    Parameters
    ----------
    shape : (int, int, int)
        Times, rows and columns.
    cover : float
        The cloudy fraction of every time, from 0 to 1.
    rng : numpy.random.Generator
    persistence : float
        The correlation of cloud height from one time to the next.

    Examples
    --------
    >>> persistent_clouds((3, 40, 50), 0.5, np.random.default_rng(0)).shape
    (3, 40, 50)
    """
    if not 0 <= cover <= 1:
        raise GeosegError(f"The cloud cover is {cover}. Give a fraction from 0 to 1.")
    clouds = np.empty(shape, bool)
    height = np.zeros(shape[1:], "float32")
    for step in range(shape[0]):
        kept = persistence if step else 0
        height = kept * height + (1 - kept**2) ** 0.5 * fractal(shape[1:], rng, 1.4, 150)
        clouds[step] = height < (np.quantile(height, cover) if cover < 1 else np.inf)
    return clouds
