import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def sst():
    """Label values as temperatures on a grid of the open Pacific, with `days` as their times."""

    def label(values, days=None, step=0.02):
        rows, columns = np.shape(values)[-2:]
        coords = {"lat": 10 + step * (np.arange(rows) + 0.5), "lon": -140 + step * (np.arange(columns) + 0.5)}
        if days is not None:
            minutes = np.round(np.asarray(days) * 1440).astype("m8[m]")
            coords = {"time": np.datetime64("2020-03-01", "ns") + minutes, **coords}
        return xr.DataArray(np.asarray(values, "float32"), coords, attrs={"units": "degree_Celsius"})

    return label


@pytest.fixture
def ocean(rng):
    """A meandering 5 K front in eddies with a steep spectrum."""

    def draw(shape):
        rows, columns = np.indices(shape)
        k2 = np.add.outer(np.fft.fftfreq(shape[0]) ** 2, np.fft.fftfreq(shape[1]) ** 2)
        eddies = np.fft.ifft2(np.fft.fft2(rng.normal(size=shape)) / (k2 + 100.0**-2) ** 0.9).real
        front = np.tanh((rows - shape[0] / 2 - 15 * np.sin(columns / 25)) / 3)
        return 20 + 2.5 * front + 0.5 * eddies / eddies.std()

    return draw
