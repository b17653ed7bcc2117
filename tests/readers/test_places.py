"""Masks and positions as models and processors write them, and grids that go round the globe."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint

import geoseg
from geoseg import open_scene
from geoseg.grid import Grid
from geoseg.observations import regrid, screen
from geoseg.status import Status

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DAYS = pd.date_range("2024-05-01", periods=3)


def at(field, lon, lat):
    return field.squeeze().sel(lon=float(lon), lat=float(lat), method="nearest")


@pytest.mark.parametrize(
    ("name", "on_land", "at_sea", "attrs"),
    [
        ("mask_rho", 0, 1, {"option_0": "land", "option_1": "water"}),
        ("tmask", 0, 1, {}),
        ("wet", 0, 1, {"long_name": "0 if land, 1 if ocean at tracer points"}),
        ("KMT", 0, 40, {}),
        ("sftlf", 100, 20, {"units": "%"}),
        ("mask", 1, 0, {"comment": "sea=0 land=1"}),
        ("grid_mask", 2, 1, {"description": "1: ocean, 2: land"}),
        ("fraction", 1, 0, {"standard_name": "land_binary_mask"}),
    ],
)
def test_a_models_mask_is_its_land(saved, curvilinear, sea, cloud, name, on_land, at_sea, attrs):
    data = curvilinear(sea.where(~cloud, 15))
    data[name] = ("y", "x"), np.where(cloud, on_land, at_sea), attrs
    gridded = open_scene(saved(data))
    for scene in (gridded, regrid(screen(data), Grid.of(gridded))):
        status = geoseg.segment(scene).status.compute()
        assert at(status, data.nav_lon[16, 20], data.nav_lat[16, 20]) == Status.LAND
        assert at(status, data.nav_lon[30, 20], data.nav_lat[30, 20]) == Status.OBSERVED
        assert scene.sst.min() > 17


def test_roms_is_read_at_the_surface_of_its_own_points(saved, curvilinear, sea):
    dims = ("ocean_time", "s_rho", "eta_rho", "xi_rho")
    data = curvilinear(np.array([[sea - 9, sea]] * 3), "temp", "lon_rho", "lat_rho", dims)
    others = {
        f"{axis}_u": (("eta_u", "xi_u"), np.zeros((40, 47)), {"standard_name": axis})
        for axis in ("longitude", "latitude")
    }
    scene = open_scene(saved(xr.Dataset(others).merge(data).assign_coords(ocean_time=DAYS)))
    assert_array_equal(scene.time, DAYS)
    assert_allclose(at(scene.sst[0], data.lon_rho[35, 9], data.lat_rho[35, 9]), sea[35, 9], atol=0.15)


def test_a_mask_with_depths_is_read_at_the_surface(saved, sea, cloud):
    mask = xr.concat([~cloud, cloud & False], "z").astype("i1").assign_coords(z=[1.0, 900.0])
    data = xr.Dataset({"sst": sea, "tmask": mask})
    for scene in (open_scene(saved(data)), screen(data)):
        assert_array_equal(scene.sea, ~cloud)


@pytest.mark.parametrize(
    ("name", "clear", "attrs"),
    [
        ("mask", 1, {"description": "valid data points. 1 = valid. 0 = invalid."}),
        ("mask", 1, {"flag_values": [0, 1], "flag_meanings": "invalid valid"}),
        ("cloud_mask", 0, {"comment": "0 = clear, 1 = cloudy"}),
        ("data_mask", 1, {"long_name": "1 for good sea surface temperature"}),
    ],
)
def test_a_mask_of_valid_pixels_drops_the_others_and_is_not_land(saved, sea, cloud, name, clear, attrs):
    mask = xr.where(cloud, 1 - clear, clear).assign_attrs(attrs)
    scene = open_scene(saved(xr.Dataset({"sst": sea.where(~cloud, 9.5), name: mask})))
    assert_array_equal(scene.sst, sea.where(~cloud))
    assert scene.sea.all()


def test_a_bare_mask_that_changes_with_time_is_not_land(saved, sea, cloud):
    stack = xr.concat([sea.where(~cloud), sea], "time").assign_coords(time=DAYS[:2])
    assert open_scene(saved(xr.Dataset({"sst": stack, "mask": stack.notnull().astype("i1")}))).sea.all()


@pytest.mark.parametrize("filler", [0, -1, -999, 1e20, np.nan])
@pytest.mark.parametrize("hole", [np.s_[25:, 30:], np.s_[0, 0]])
def test_filler_positions_neither_stretch_the_grid_nor_smear_values(saved, curvilinear, sea, filler, hole):
    data = curvilinear(sea)
    whole = open_scene(saved(data, "whole.nc")).sst
    for name, value in (("tos", 0), ("nav_lon", filler), ("nav_lat", filler)):
        data[name].values[hole] = value
    for found in (open_scene(saved(data)).sst, geoseg.segment(data, grid=0.05).observation):
        assert found.size <= whole.size
        assert found.count() > 1200
        assert abs(found - whole).max() < 0.15


@pytest.mark.parametrize("about", [{}, {"source": "ocean model", "platform": "cluster"}])
def test_a_models_cold_eddy_is_not_taken_for_cloud(saved, curvilinear, about):
    j, i = np.mgrid[:40, :48]
    data = curvilinear(20 + 2 * np.tanh(np.hypot(j - 20, i - 24) - 6), "sea_surface_temperature")
    assert open_scene(saved(data, **about)).sst.min() < 18.1
    assert not open_scene(saved(data, sensor="AVHRR")).sst.min() < 18.1


@pytest.mark.parametrize("units", ["m", None])
@pytest.mark.parametrize("mapping", [pyproj.CRS(4326).to_cf(), {"proj4": "+proj=longlat +datum=WGS84"}])
def test_a_grid_mapping_tells_that_x_and_y_are_degrees(saved, sea, units, mapping):
    data = sea.rename(lat="y", lon="x").assign_attrs(grid_mapping="area").to_dataset()
    data["area"] = (), 0, mapping
    for axis in "xy" if units else "":
        data[axis].attrs = {"standard_name": f"projection_{axis}_coordinate", "units": units}
    for scene in (open_scene(saved(data)), screen(data)):
        assert Grid.of(scene.sst).pixel_km == Grid.of(sea).pixel_km
        assert scene.x.units == "degrees_east"


def place(rows, cols, bend):
    """A pass that crosses the date line, and is curved by `bend`."""
    return 179 + 0.05 * cols + bend * (rows / 40) ** 2, 0.05 * rows - 20 + bend * (cols / 48) ** 2


def check_placed(scene):
    """The field was made as the sum of latitude and longitude, less 140."""
    sst = scene.sst.squeeze().compute()
    assert sst.count() > 1500
    assert abs(sst - (sst.lat + sst.lon % 360 - 140)).quantile(0.9) < 0.02


@pytest.mark.parametrize("bend", [0, 0.3])
def test_tie_points_locate_a_geotiff(tmp_path, bend):
    ties = [(r, c) for r in np.linspace(0, 39, 5) for c in np.linspace(0, 47, 5)]
    points = [GroundControlPoint(r + 0.5, c + 0.5, *place(r, c, bend)) for r, c in ties]
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 48, 40, 1, 4326, dtype="float32", gcps=points
    ) as file:
        file.write(sum(place(*np.mgrid[:40, :48], bend)) - 140, 1)
    check_placed(open_scene(tmp_path / "a.tif"))


@pytest.mark.parametrize("style", ["OBPG", "CF", "SNAP"])
def test_tie_points_locate_a_netcdf_swath(saved, style):
    rows, cols = np.arange(0, 40, 1 if style == "OBPG" else 13), np.arange(0, 49, 8)
    lon, lat = place(rows[:, None], cols, 0.3)
    dims = ("y" if style == "OBPG" else "tp_y", "tp_x")
    attrs = (
        {"offset_x": 0.5, "offset_y": 0.5, "subsampling_x": 8, "subsampling_y": 13} if style == "SNAP" else {}
    )
    data = xr.Dataset({"lon": (dims, (lon + 180) % 360 - 180, attrs), "lat": (dims, lat, attrs)})
    data["sst"] = ("y", "x"), sum(place(*np.mgrid[:40, :49], 0.3)) - 140, {"units": "degC"}
    indices = {"OBPG": {"cntl_pt_cols": ("tp_x", cols + 1)}, "CF": {"j": ("tp_y", rows), "i": ("tp_x", cols)}}
    check_placed(open_scene(saved(data.assign(indices.get(style, {})))))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_world_file_in_degrees_locates_a_tiff(tmp_path, sea):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 48, 40, 1, dtype="float64") as file:
        file.write(sea.values[::-1], 1)
    (tmp_path / "a.tfw").write_text("0.05\n0\n0\n-0.05\n-45\n29.95\n")
    xr.testing.assert_allclose(open_scene(tmp_path / "a.tif").sst.sortby("lat"), sea)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_lake_that_was_seen_is_filled_on_the_day_that_it_was_not(sea, lazy):
    lake = sea.assign_coords(lat=sea.lat + 12, lon=sea.lon - 55).expand_dims(time=DAYS).copy()
    lake[1] = np.nan
    assert_allclose(geoseg.segment(lake.chunk(time=1) if lazy else lake).estimate[1], sea, atol=0.4)


@pytest.mark.parametrize(
    "lon", [np.arange(-180, 181.0, 2), np.arange(0, 364.0, 2), np.linspace(0, 360, 181, endpoint=False)]
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_global_grid_wraps_with_repeated_columns_or_an_odd_width(lon, direction):
    truth = xr.DataArray(
        np.tile(15 + 5 * np.sin(np.radians(lon)), (24, 1)), {"lat": -60.0 + np.arange(24), "lon": lon}
    )
    truth = truth.assign_attrs(units="degC").isel(lon=slice(None, None, direction))
    hidden = (truth.lon - lon[0]) % 360 > 330
    estimate = geoseg.segment(truth.where(~hidden), sea=True).estimate
    assert_array_equal(estimate.lon, truth.lon)
    assert abs(estimate - truth).max() < 0.4  # with one side alone, the gap would be 2.5 K out
