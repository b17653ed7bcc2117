import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geoseg


@pytest.fixture
def stack():
    """Two water masses in the open Atlantic on three days, the second wholly clouded."""
    values = np.random.default_rng(0).normal(np.repeat([15.0, 22.0], [10, 13]), 1, (3, 21, 23))
    values[1] = values[0, :4, :4] = np.nan
    coords = {
        "time": pd.date_range("2020-01-01", periods=3),
        "lat": 30 + 0.1 * np.arange(21),
        "lon": -50 + 0.1 * np.arange(23),
    }
    return xr.DataArray(values, coords, name="sst", attrs={"units": "degC"})


def test_each_time_has_its_own_mixture_and_cloud_has_no_label(stack):
    result = geoseg.classify(stack, 2)
    np.testing.assert_array_equal(result.label, np.where(stack.isnull(), -1, np.arange(23) >= 10))
    np.testing.assert_allclose(result.class_mean.isel(time=2), [15, 22], atol=0.2)
    assert result.probability.dims == ("class", "time", "lat", "lon")


@pytest.mark.parametrize("method", ["gmm", "mem"])
def test_lazy_flipped_and_transposed_copies_agree(stack, method):
    def refuse(*_, **__):
        raise AssertionError("computed early")

    other = stack.isel(lat=slice(None, None, -1)).transpose("lon", "time", "lat").chunk(7)
    with dask.config.set(scheduler=refuse):
        lazy = geoseg.classify(other, 2, method=method)
    assert lazy.label.dims == other.dims
    expected = geoseg.classify(stack, 2, method=method)
    xr.testing.assert_equal(lazy.sortby("lat").transpose("class", *stack.dims), expected)


def test_bic_chooses_one_count_for_a_stack(stack):
    assert geoseg.classify(stack, "bic").sizes["class"] == 2


def test_masked_pixels_take_no_part():
    volume = np.random.default_rng(0).normal(np.repeat([0.0, 10, 1000], 4), 1, (5, 6, 12))
    result = geoseg.classify(volume, 2, mask=volume < 100)
    np.testing.assert_array_equal(result.label, np.broadcast_to(np.repeat([0, 1, -1], 4), volume.shape))
    assert result.class_mean.shape == (2,)


def test_a_segment_result_has_classes_under_cloud(stack):
    label = geoseg.classify(geoseg.segment(stack[0], method="exact"), 2).label
    np.testing.assert_array_equal(label, np.broadcast_to(np.arange(23) >= 10, label.shape))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 0}, "classes=0"),
        ({"classes": "many"}, "classes='many'"),
        ({"method": "kmeans"}, "kmeans"),
        ({"alpha": 1}, "neighbour_weight"),
        ({"neighbour_weight": -1}, "neighbour_weight"),
        ({"dims": ["depth"]}, "depth"),
        ({"mask": np.zeros((4, 4), bool)}, "no pixel"),
        ({"mask": np.ones((3, 4), bool)}, "^mask has"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(geoseg.GeosegError, match=message):
        geoseg.classify(np.eye(4), **{"classes": 2, **options})


def test_a_temperature_gets_three_water_masses_unless_bic_is_asked_for():
    sea = xr.DataArray(np.linspace(10, 25, 6000).reshape(60, 100), attrs={"units": "degC"})
    assert geoseg.classify(sea).sizes["class"] == 3
    assert geoseg.classify(sea, "bic").sizes["class"] > 3
