from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from geoseg import GeosegError
from geoseg.synthetic import fractal_clouds, meander, persistent_clouds, ring_matches, wall_errors


@pytest.fixture(scope="module")
def ocean():
    return meander(days=2, seed=1)


def test_scenes_have_the_cover_and_noise_asked_for(ocean):
    np.testing.assert_allclose(ocean.sst.isnull().mean(("lat", "lon")), 0.5, atol=0.001)
    assert float((ocean.sst - ocean.truth).std()) == pytest.approx(0.2, rel=0.02)


def test_a_seed_gives_one_sea():
    first, again, other = (meander((24, 32), 1, seed=seed) for seed in (3, 3, 4))
    xr.testing.assert_identical(first, again)
    assert not first.truth.equals(other.truth)


def test_true_north_wall_doubles_back_and_lies_on_the_steepest_slope(ocean):
    lon, lat = ocean.north_wall[0].values.T
    assert (np.diff(lon) < 0).sum() > 10
    field = ocean.truth[0]
    slope = np.hypot(field.differentiate("lat") / 111, field.differentiate("lon") / 89)
    on_wall = slope.sel(lon=xr.DataArray(lon), lat=xr.DataArray(lat), method="nearest")
    assert on_wall.median() > slope.quantile(0.97)


def test_clouds_persist_from_one_time_to_the_next():
    clouds = persistent_clouds((30, 64, 64), 0.5, np.random.default_rng(0))
    assert np.mean(clouds[1:] == clouds[:-1]) > 0.6 > np.mean(clouds[8:] == clouds[:-8])


@pytest.mark.parametrize("cover", [0, 1])
def test_sky_can_be_wholly_clear_or_cloudy(cover):
    assert fractal_clouds((9, 7), cover, np.random.default_rng(0)).mean() == cover


def test_cover_in_per_cent_is_refused():
    with pytest.raises(GeosegError, match="fraction"):
        meander((8, 8), 1, cloud=50)


def test_wall_error_is_the_distance_from_the_truth(ocean):
    lon, lat = ocean.north_wall[0].values.T
    top = [lat.argmax()]
    moved = {"lon": lon[top], "lat": lat[top] + 0.1, "position_error_km": [1], "observed": np.ones(1)}
    wall = SimpleNamespace(kind="north_wall", time=ocean.time.values[0], **moved)
    assert wall_errors([wall], ocean).error_km.item() == pytest.approx(11.1, abs=0.1)


def test_a_ring_of_the_wrong_kind_or_size_or_found_twice_is_false(ocean):
    true = {"time": ocean.time.values[0], "centre": ocean.ring_centre.values[0, 0], "contrast": 3}
    true["radius_km"] = ocean.ring_radius.values[0]
    rings = [SimpleNamespace(**true | change) for change in ({"contrast": -3}, {"radius_km": 140}, {}, {})]
    assert ring_matches(rings, ocean) == [0, 0, 1, 0]
