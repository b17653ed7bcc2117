import pickle

import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from geoseg import GeosegError
from geoseg.grid import Grid, time_dim


def on(dims, **coords):
    return xr.DataArray(np.zeros([len(coords[dim]) for dim in dims]), coords, dims)


def polar(units="m", scale=1):
    axis = np.arange(-20, 21) * 25e3 / scale
    crs = ((), 0, pyproj.CRS.from_epsg(3413).to_cf())
    return xr.DataArray(
        np.zeros((41, 41)),
        {"y": ("y", axis, {"units": units}), "x": ("x", axis, {"units": units}), "crs": crs},
        ("y", "x"),
    )


def mercator():
    return on(
        ("lat", "lon"),
        lat=np.degrees(np.arctan(np.sinh(np.linspace(1.2, 0.5, 41)))),
        lon=np.linspace(170, 190, 41),
    )


def test_axes_are_found_in_any_order():
    field = on(("lon", "when", "lat"), lon=[1.0, 2, 3], when=np.array(["2020"], "M8[ns]"), lat=[5.0, 4])
    grid = Grid.of(field)
    assert (grid.y, grid.x, grid.shape, time_dim(field)) == ("lat", "lon", (2, 3), "when")


def test_bare_array_is_in_pixels():
    grid = Grid.of(xr.DataArray(np.zeros((4, 2, 3))))
    assert (grid.y, grid.x, grid.crs, grid.georeferenced) == ("dim_1", "dim_2", None, False)
    assert grid.spacing_km() == (1, 1)


@pytest.mark.parametrize("field", [mercator(), polar(), polar("km", 1000)])
def test_spacing_matches_geodesics_and_index_inverts_lonlat(field):
    grid, geod = Grid.of(field), pyproj.Geod(ellps="WGS84")
    dy, dx = (np.broadcast_to(step, grid.shape)[7, 30] for step in grid.spacing_km())
    assert_allclose(dy, geod.inv(*grid.lonlat(6.5, 30), *grid.lonlat(7.5, 30))[2] / 1e3, rtol=0.006)
    assert_allclose(dx, geod.inv(*grid.lonlat(7, 29.5), *grid.lonlat(7, 30.5))[2] / 1e3, rtol=0.006)
    rows, cols = np.array([-2, 3.3, 44]), np.array([1, 39.7, 42])
    lon, lat = grid.lonlat(rows, cols)
    assert_allclose(grid.index(lon - 360, lat), (rows, cols), atol=1e-6)


def test_kilometres_and_metres_are_the_same_places():
    assert_allclose(Grid.of(polar("km", 1000)).lonlat(3, 4), Grid.of(polar()).lonlat(3, 4))


@pytest.mark.parametrize("grid", [Grid.regular((170, -5, -170, 5), 0.1), Grid.of(polar())])
def test_grid_survives_its_coordinates_and_a_pickle(grid):
    assert Grid.of(xr.Dataset(coords=grid.coords())) == grid
    assert {pickle.loads(pickle.dumps(grid))} == {grid}


def test_only_a_whole_circle_is_periodic():
    assert Grid.regular((0, -90, 360, 90), 1 / 24).periodic
    assert not Grid.regular((0, -90, 359, 90), 1).periodic


def test_one_axis_is_not_a_map():
    with pytest.raises(GeosegError, match="two axes"):
        Grid.of(on(("lat",), lat=[1.0, 2]))
