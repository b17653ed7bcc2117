"""Data as other producers and people save it gives the same scene as a clean copy, from a file or xarray."""

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import GeosegError, open_scene
from geoseg.grid import Grid
from geoseg.observations import screen

DAYS = pd.date_range("2020-01-16", periods=2)


@pytest.fixture
def clean(celsius):
    coords = {"time": DAYS, "lat": -40 + 0.25 * np.arange(12), "lon": -130 + 0.25 * np.arange(16)}
    return xr.DataArray([celsius, celsius + 1], coords, name="sst", attrs={"units": "degC"}).to_dataset()


@pytest.fixture(params=["file", "memory", "dask"])
def scene_of(request, tmp_path):
    def read(data):
        if request.param != "file":
            return screen(data.chunk() if request.param == "dask" else data).compute()
        data.to_netcdf(tmp_path / "saved.nc")
        return open_scene(tmp_path / "saved.nc").compute()

    return read


def mask(data, *columns, **attrs):
    return data.assign(mask=(("lat", "lon"), np.tile(np.resize(np.int8(columns), 16), (12, 1)), attrs))


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (xr.date_range("2020-01-16", periods=2, calendar="noleap", use_cftime=True), DAYS),
        (("time", [15, 16], {"units": "days since 2020-01-01"}), DAYS),
        (("time", [720.5, 721.5], {"units": "months since 1960-01-01"}), ["2020-01-16", "2020-02-16"]),
    ],
)
def test_times_of_any_calendar_become_dates(clean, scene_of, time, expected):
    assert_array_equal(scene_of(clean.assign_coords(time=time)).time, pd.to_datetime(expected))


@pytest.mark.parametrize("time", [DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), list(DAYS.astype(str))])
def test_zoned_and_written_times_become_utc(clean, time):
    assert_array_equal(screen(clean.assign_coords(time=time)).time, DAYS)


def test_times_beside_a_bare_axis_date_it(clean):
    stack = clean.drop_vars("time").rename(time="n").assign_coords(time=("n", DAYS))
    assert_array_equal(screen(stack).n, DAYS)


def test_axes_kept_as_data_variables_locate_the_field(clean, scene_of):
    data = clean.rename_dims(lat="j", lon="i").drop_indexes(["lat", "lon"]).reset_coords(["lat", "lon"])
    assert Grid.of(scene_of(data)).geographic


@pytest.mark.parametrize(("west", "step", "start"), [(178, 0.25, -180), (-2, 0.25, 0), (70, 14, -180)])
def test_region_split_by_sorting_its_longitudes_is_rejoined(clean, scene_of, west, step, start):
    lon = west + step * np.arange(16)
    scene = scene_of(clean.assign_coords(lon=(lon - start) % 360 + start).sortby("lon"))
    assert_array_equal(scene.sst, clean.sst)
    assert_allclose(np.diff(Grid.of(scene).xs), step)
    assert_allclose(scene.lon % 360, lon % 360)


def test_box_and_own_mask_follow_a_rejoined_region(clean, tmp_path):
    split = clean.assign_coords(lon=(358 + 0.25 * np.arange(16)) % 360).sortby("lon")
    split.to_netcdf(tmp_path / "split.nc")
    assert_array_equal(open_scene(tmp_path / "split.nc", bbox=(-1, -50, 1, 0)).sst, clean.sst[..., 4:13])
    scene = screen(split, sea=np.tile(split.lon < 180, (12, 1)))
    assert_array_equal(scene.sea[0], scene.lon < 180)


def test_shuffled_axis_is_refused(clean, scene_of):
    with pytest.raises(GeosegError, match="lat values are missing or out of order"):
        scene_of(clean.isel(lat=[0, 5, 2, 7]))


@pytest.mark.parametrize(
    "attrs",
    [
        {"flag_masks": "0b, 1b, 2b, 3b", "flag_meanings": "sea land lake ice"},
        {"long_name": "land sea ice lake bit mask"},
        {
            "flag_masks": np.int8([1, 2, 4, 8, 16]),
            "flag_values": np.int8([1, 2, 5, 9, 13]),
            "flag_meanings": "1=open-sea, 2=land, 5=open-lake, 9=open-sea with ice in the grid",
        },
    ],
)
@pytest.mark.parametrize("name", ["analysed_sst", "sst"])
def test_masks_of_ostia_and_mur_are_read_whatever_the_field_is_called(clean, scene_of, attrs, name):
    scene = scene_of(mask(clean, 1, 2, 6, 9, **attrs).rename(sst=name)).isel(lat=0, lon=slice(4))
    assert_array_equal(scene.sea, [1, 0, 1, 1])
    assert_array_equal(scene.ice[0], [0, 0, 0, 1])


def test_mask_of_clear_sky_is_not_land(clean, scene_of):
    assert scene_of(mask(clean, 1, 0, long_name="valid pixel mask")).sea.all()


def test_mask_that_would_make_an_observed_ocean_land_is_refused(clean, scene_of):
    with pytest.raises(GeosegError, match="inverted"):
        scene_of(mask(clean, 0))


def test_ice_is_found_by_its_standard_name(clean, scene_of):
    ice = (80 * (clean.lat > -38)).assign_attrs(standard_name="sea_ice_area_fraction", units="%")
    assert_array_equal(scene_of(clean.assign(aice=ice)).ice[0, :, 0], ice > 0)


@pytest.mark.parametrize("fill", [-999, -9999, -32768])
def test_undeclared_fill_in_a_field_with_no_units_is_missing(geotiff, celsius, fill):
    values = np.nan_to_num(celsius, nan=fill)
    assert_array_equal(open_scene(geotiff("export.tif", values)).sst, celsius)
    assert_array_equal(screen(values).sst, celsius)
    assert screen(xr.DataArray(values, attrs={"units": "m"})).sst.min() == fill


@pytest.mark.parametrize("style", ["X%Y.%m.%d", "sst_%Y_%m_%d", "%Y%m%d_sst"])
def test_bands_named_by_r_and_earth_engine_are_times(geotiff, clean, style):
    path = geotiff("stack.tif", clean.sst.values, descriptions=list(DAYS.strftime(style)))
    assert_array_equal(open_scene(path).time, DAYS)


def test_gdal_copy_of_a_netcdf_file_is_in_degrees(clean, tmp_path):
    clean.lat.attrs["units"], clean.lon.attrs["units"] = "degrees_north", "degrees_east"
    clean.to_netcdf(tmp_path / "plain.nc", encoding={"time": {"dtype": "f8"}})
    rasterio.shutil.copy(tmp_path / "plain.nc", tmp_path / "copy.tif", driver="GTiff")
    xr.testing.assert_equal(open_scene(tmp_path / "copy.tif").sst.sortby("lat"), clean.sst)


def test_pattern_may_follow_a_folder_with_brackets(clean, tmp_path):
    (folder := tmp_path / "été [2020]").mkdir()
    clean.to_netcdf(folder / "a.nc")
    assert_array_equal(open_scene(f"{folder}/*.nc").sst, clean.sst)
