import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geoseg.status import Status


def _result(lat=None, lon=None, days=3, draws=400):
    """A result whose error is 0.3 K shared by the whole map and 0.4 K of each pixel's own, with a coast."""
    lat, lon = np.arange(20.5, 40) if lat is None else lat, np.arange(-79.5, -50) if lon is None else lon
    rng, dims, shape = np.random.default_rng(0), ("time", "lat", "lon"), (days, len(lat), len(lon))
    status = rng.integers(0, 2, shape, np.int8)
    status[..., :3] = Status.LAND
    sea = np.where(status == Status.LAND, np.float32(np.nan), np.float32(1))
    estimate = rng.uniform(15, 25, shape).astype("f4") * sea
    errors = 0.3 * rng.standard_normal((draws, days, 1, 1), "f4") + 0.4 * rng.standard_normal(
        (draws, *shape), "f4"
    )
    units = {"units": "degree_Celsius"}
    return xr.Dataset(
        {
            "estimate": (dims, estimate, {**units, "standard_name": "sea_surface_skin_temperature"}),
            "uncertainty": (dims, 0.5 * sea, units),
            "status": (dims, status),
            "draws": (("realization", *dims), estimate + errors, units),
        },
        {"time": pd.date_range("2024-01-30", periods=days), "lat": lat, "lon": lon},
        {"geoseg_temperature": "skin", "license": "CC-BY-4.0"},
    )


@pytest.fixture(scope="session")
def make_result():
    return _result


@pytest.fixture(scope="session")
def result():
    return _result()
