import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import GeosegError
from geoseg.grid import Grid
from geoseg.observations import screen


@pytest.fixture
def field():
    """Three days off Cape Hatteras, with the axes in an unusual order."""
    coords = {
        **Grid.regular((-77, 34, -74, 36), 0.25).coords(),
        "time": np.arange(3).astype("M8[D]").astype("M8[ns]"),
    }
    values = np.random.default_rng(0).uniform(10, 25, (12, 3, 8)).astype("f4")
    return xr.DataArray(values, coords, ("lon", "time", "lat"), attrs={"units": "degC"})


@pytest.fixture
def product(field):
    flags = xr.zeros_like(field, "i2").drop_attrs(deep=False).where(field > 12, 4).where(field < 24, 2)
    small = (field / 100).assign_attrs(units="K")
    return xr.Dataset(
        {
            "sea_surface_temperature": field,
            "l2p_flags": flags,
            "sses_bias": small,
            "sses_standard_deviation": small,
        }
    )


def forbidden(*_, **__):
    raise AssertionError("something was computed")


def test_clean_field_is_not_copied_and_keeps_its_axes(field):
    scene = screen(field)
    assert np.shares_memory(scene.sst.values, field.values)
    assert (scene.sst.dims, scene.sea.dims, scene.sea.origin) == (field.dims, ("lon", "lat"), "coastline")


def test_input_is_left_as_it_was(product):
    product["sea_surface_temperature"][0] = np.inf
    before = product.copy(deep=True)
    assert screen(product).sst[0].isnull().all()
    xr.testing.assert_identical(product, before)


@pytest.mark.parametrize("lazy", [False, True])
def test_screening_twice_removes_the_bias_once(product, field, lazy):
    once = screen(product.chunk(5) if lazy else product)
    xr.testing.assert_identical(screen(once).compute(), once.compute())
    assert_allclose(once.sst, (0.99 * field).where((field > 12) & (field < 24)), rtol=1e-6)


def test_lazy_input_is_not_computed_and_gives_the_same(product, field):
    for data, options in ((product, {}), (field, {}), (field, {"sea": field > 15, "observation_error": 0.3})):
        with dask.config.set(scheduler=forbidden):
            scene = screen(data.chunk(lon=5, lat=3), **options)
        assert all(variable.chunks for variable in scene.values())
        xr.testing.assert_identical(scene.compute(), screen(data, **options))


@pytest.mark.parametrize("shape", [(7,), (3, 4), (2, 3, 4)])
def test_bare_arrays_have_no_land_and_no_range(shape):
    scene = screen(xr.DataArray(np.full(shape, 200, "u1")))
    assert (scene.sst == 200).all()
    assert scene.sea.all()
    assert (scene.sst.dtype, scene.sea.origin) == (np.float32, "none")


@pytest.mark.parametrize("name", ["sst_anomaly", "air_temperature"])
def test_range_check_is_only_for_the_sea(field, name):
    assert screen(screen((field - 40).assign_attrs(field.attrs).rename(name))).sst.notnull().all()


def test_lognormal_field_loses_values_that_have_no_logarithm():
    sst = screen(
        xr.DataArray([0.0, -1, 0.01, 80], name="chlor_a", attrs={"long_name": "not log-transformed"})
    ).sst
    assert_array_equal(sst, [np.nan, np.nan, 0.01, 80])


def test_own_mask_is_matched_by_coordinates_and_replaces_the_files(field):
    sea = (field[:, 0] > 15).drop_vars("time")
    data = xr.Dataset({"sst": field, "mask": ~sea})
    for given in (sea.T.sortby("lat", ascending=False), sea.values, sea.where(sea)):
        scene = screen(data, sea=given)
        assert_array_equal(scene.sea, sea)
        assert scene.sea.origin == "user"
        assert scene.sst.notnull().all()


def test_own_error_is_converted_as_a_difference(field):
    error = xr.full_like(field[:, 0], 0.9).assign_attrs(units="degF")
    assert_allclose(screen(field, observation_error=error).observation_error, np.full(field.shape, 0.5))


@pytest.mark.parametrize(
    "options",
    [{"sea": np.ones((2, 2))}, {"sea": np.ones(3)}, {"observation_error": 0}, {"observation_error": "big"}],
)
def test_misfitting_mask_or_error_is_refused(field, options):
    with pytest.raises(GeosegError, match=next(iter(options))):
        screen(field, **options)
