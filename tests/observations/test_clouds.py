import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from geoseg.observations import screen

J, I = np.indices((300, 300))  # noqa: E741


def kept(celsius, lat=40.0, noise=0.07, **attrs):
    noisy = celsius + np.random.default_rng(0).normal(0, noise, celsius.shape)
    positions = {"lon": (("nj", "ni"), -50 + 0.013 * I), "lat": (("nj", "ni"), lat + 0.01 * J)}
    swath = xr.Dataset(
        {"sst": (("nj", "ni"), noisy, {"units": "degC"})}, positions, {"processing_level": "L2P", **attrs}
    )
    return screen(swath).sst.notnull().values


def front():
    return 17 + 6 * np.tanh((J - 200 - 20 * np.sin(I / 40)) / 5)


@pytest.mark.parametrize("noise", [0, 0.07, 0.25])
def test_clear_front_and_its_cold_side_are_kept(noise):
    assert kept(front(), noise=noise).mean() > 0.95


@pytest.mark.parametrize("blur", [0, 2])
@pytest.mark.parametrize("radius", [4, 45])
def test_smooth_cloud_that_is_warmer_than_freezing_is_dropped(radius, blur):
    cover = ndimage.gaussian_filter(1.0 * (np.hypot(J - 80, I - 150) < radius), blur)
    clear = kept(front() - 5 * cover)
    assert not clear[cover > 0.4].any()
    assert clear[cover == 0].mean() > 0.9


def test_ragged_cloud_at_the_edge_of_the_swath_is_dropped():
    tops = 4 + 3 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=J.shape), 0.7)
    clear = kept(np.where(I < 120, tops, 14.0))
    assert not clear[I < 120].any()
    assert clear[I > 130].mean() > 0.97


def test_tropical_sea_cannot_be_that_cold():
    assert not kept(np.full(J.shape, 8.0), lat=5).any()


def test_microwave_swath_sees_through_cloud():
    assert kept(front() - 5 * (np.hypot(J - 80, I - 150) < 20), spatial_resolution="25 km").all()
