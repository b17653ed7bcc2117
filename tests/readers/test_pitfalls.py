"""Inputs that have broken other tools."""

import shutil

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import GeosegError, open_scene
from geoseg.grid import Grid
from geoseg.observations import convert, screen

MAP, STACK = ("lat", "lon"), ("time", "lat", "lon")


def clock(*seconds):
    return ("time",), np.array(seconds, "i4"), {"units": "seconds since 1981-01-01 00:00:00"}


@pytest.fixture(params=["open_scene", "xarray", "xarray, packed", "xarray, lazy"])
def opened(request):
    """A notebook user who skips the reader must get the same screening."""
    options = {"xarray": {}, "xarray, packed": {"mask_and_scale": False}, "xarray, lazy": {"chunks": 5}}

    def read(path):
        if request.param == "open_scene":
            return open_scene(path).compute()
        with xr.open_dataset(path, **options[request.param]) as data:
            return screen(data).compute()

    return read


def test_only_the_pixel_past_the_packed_limits_is_missing(netcdf, packed, celsius, opened):
    dims, stored, attrs = packed(celsius, valid_min=np.int16(-300), valid_max=np.int16(4000))
    stored[0, :3] = 5000, 4001, 4000
    celsius[0, :3] = np.nan, np.nan, 40
    sst = opened(netcdf(sst=(dims, stored, attrs))).sst
    assert_allclose(sst, celsius + 273.15, atol=1e-4)
    assert sst.attrs == {"units": "K"}


@pytest.mark.parametrize("limits", [(271.0, 310.0), (-300.0, 4500.0), (np.int16(271), np.int16(310))])
def test_limits_in_the_wrong_type_keep_the_good_pixels(netcdf, packed, celsius, opened, limits):
    sst = opened(netcdf(sst=packed(celsius, valid_min=limits[0], valid_max=limits[1]))).sst
    assert_allclose(sst, celsius + 273.15, atol=1e-4)


@pytest.mark.parametrize("shape", [(12, 16), (1100, 1030)])
def test_packed_geotiff_equals_its_netcdf_twin(netcdf, packed, geotiff, celsius, shape):
    variable = packed(np.resize(celsius, shape))
    lat = (("lat",), -40 + 0.01 * np.arange(shape[0]), {})
    lon = (("lon",), -130 + 0.01 * np.arange(shape[1]), {})
    twin = open_scene(netcdf(sst=variable, lat=lat, lon=lon))
    from rasterio import Affine

    place = Affine(0.01, 0, -130.005, 0, -0.01, -40.005 + 0.01 * shape[0])
    path = geotiff(
        "twin.tif", variable[1][::-1], transform=place, nodata=-32768, scales=[0.01], offsets=[273.15]
    )
    xr.testing.assert_allclose(open_scene(path).sortby("lat"), twin, rtol=0, atol=1e-9)


def test_each_day_is_unpacked_with_its_own_scale(netcdf, packed, celsius):
    first = netcdf("a.nc", sst=packed(celsius[None]), time=clock(0))
    second = netcdf("b.nc", sst=packed(celsius[None] + 20, 0.001, 298.15), time=clock(86400))
    assert_allclose(open_scene([first, second]).sst, [celsius + 273.15, celsius + 293.15], atol=1e-4)


@pytest.mark.parametrize(
    ("units", "slope", "intercept"),
    [
        ("K", 1, 273.15),
        ("kelvin", 1, 273.15),
        ("degree_C", 1, 0),
        ("Celsius", 1, 0),
        ("degrees C", 1, 0),
        ("degF", 1.8, 32),
    ],
)
def test_every_spelling_gives_the_same_temperatures(netcdf, celsius, units, slope, intercept):
    path = netcdf(
        sea_surface_temperature=(MAP, celsius * slope + intercept, {"units": units}),
        sses_standard_deviation=(MAP, 0 * celsius + 0.4, {"units": "kelvin"}),
    )
    scene = open_scene(path)
    assert_allclose(convert(scene.sst, "degC"), celsius, atol=1e-9)
    assert_allclose(convert(scene.observation_error, "K", difference=True), 0 * celsius + 0.4)


def test_files_in_different_units_are_stacked_in_the_first(netcdf, celsius):
    paths = [
        netcdf(
            f"{day}.nc",
            time=clock(day),
            sst=(STACK, values[None], {"units": units}),
            err=(STACK, 0 * values[None] + error, {"units": units}),
        )
        for day, (values, error, units) in enumerate(
            [(celsius + 273.15, 0.5, "K"), (celsius * 1.8 + 32, 0.9, "degF")]
        )
    ]
    scene = open_scene(paths)
    assert_allclose(scene.sst, [celsius + 273.15] * 2)
    assert_allclose(scene.observation_error, [0 * celsius + 0.5] * 2)


@pytest.mark.parametrize(("shift", "units", "truth"), [(273.15, "Celsius", "kelvin"), (0, "K", "Celsius")])
def test_mislabelled_units_are_named(netcdf, celsius, opened, shift, units, truth):
    with pytest.raises(GeosegError, match=f"scene.nc is labelled .* as if in .*{truth}"):
        opened(netcdf(sst=(MAP, celsius + shift, {"units": units})))


@pytest.mark.parametrize(("shift", "units"), [(273.15, "K"), (0, "degree_Celsius")])
def test_missing_units_are_told_from_the_values(netcdf, celsius, shift, units):
    path = netcdf(sst=(MAP, celsius + shift, {}))
    assert open_scene(path).sst.units == screen(xr.load_dataset(path)).sst.units == units


@pytest.mark.parametrize(
    ("field", "flag", "levels"),
    [
        ("sea_surface_temperature", "quality_level", (5, 3, 1)),
        ("sst", "qual_sst", (0, 2, 3)),
        ("SST", "DQF", (0, 1, 2)),
        ("sea_surface_temperature", "proximity_confidence", (5, 3, 1)),
    ],
)
def test_every_sense_of_quality_keeps_the_same_pixels(netcdf, packed, celsius, opened, field, flag, levels):
    grade = np.arange(celsius.size).reshape(celsius.shape) % 3
    path = netcdf(**{field: packed(celsius), flag: (MAP, np.int8(levels)[grade], {})})
    assert_array_equal(opened(path).sst.notnull(), (grade == 0) & np.isfinite(celsius))
    assert_array_equal(open_scene(path, min_quality=3).sst.notnull(), (grade < 2) & np.isfinite(celsius))


@pytest.mark.parametrize(("units", "scale"), [("s", 1), ("second", 0.1), ("seconds", 0.1)])
def test_pixel_times_are_exact_to_the_second(netcdf, packed, opened, units, scale):
    delay = np.int16([[[0, 1 / scale, -32768]] * 2])
    path = netcdf(
        sea_surface_temperature=packed(np.full((1, 2, 3), 15.0)),
        sst_dtime=(STACK, delay, {"units": units, "scale_factor": np.float32(scale), "_FillValue": -32768}),
        time=clock(1_300_000_001),
    )
    expected = np.datetime64("1981-01-01") + (1_300_000_001 + np.array([0, 1, 0])).astype("m8[s]")
    assert_array_equal(opened(path).pixel_time[0, 0], expected)


def test_files_are_sorted_and_a_repeat_counts_once(netcdf, packed, celsius, tmp_path):
    paths = [
        netcdf(f"{name}.nc", sst=packed(celsius[None] + day), time=clock(day))
        for name, day in zip("abc", (2, 0, 1), strict=True)
    ]
    scene = open_scene([*paths, paths[0], shutil.copy(paths[1], tmp_path / "copy.nc")])
    assert_allclose(scene.sst, celsius + 273.15 + np.arange(3)[:, None, None], atol=1e-4)
    assert scene.indexes["time"].is_monotonic_increasing


def test_two_views_of_one_instant_are_both_used(netcdf, packed):
    views = np.array([[[10, np.nan, 12, np.nan]] * 2, [[np.nan, 11, 14, np.nan]] * 2])
    paths = [netcdf(f"{i}.nc", sst=packed(view[None]), time=clock(0)) for i, view in enumerate(views)]
    assert_allclose(open_scene(paths).sst[0, 0] - 273.15, [10, 11, 13, np.nan], atol=1e-4)


def test_flipped_and_transposed_copies_give_the_same_subset_and_stack(netcdf, celsius):
    lat, units, box = -40 + 0.25 * np.arange(12), {"units": "degC"}, (-129, -39.6, -127, -38)
    paths = [
        netcdf("up_20200101.nc", sst=(MAP, celsius, units)),
        netcdf("down_20200102.nc", sst=(MAP, celsius[::-1], units), lat=(("lat",), lat[::-1], {})),
        netcdf("across_20200103.nc", sst=(("lon", "lat"), celsius.T, units)),
    ]
    alone = [open_scene(path, bbox=box).sst for path in paths]
    assert alone[1].lat[0] > alone[1].lat[-1]
    assert alone[2].dims == ("time", "lon", "lat")
    for sst in (*alone, *open_scene(paths, bbox=box).sst, *open_scene(paths[1::-1], bbox=box).sst):
        assert_array_equal(sst.squeeze().sortby("lat").transpose(*MAP), celsius[2:9, 4:13])


@pytest.mark.parametrize("west", [0, -180])
@pytest.mark.parametrize(("box", "first"), [((-10, -60, 10, -50), -9.5), ((170, -60, -170, -50), 170.5)])
def test_box_across_the_wrap_is_contiguous(netcdf, west, box, first):
    lon = west + 0.5 + np.arange(360)
    field = np.tile(10 + 5 * np.sin(np.radians(lon)), (4, 1))
    path = netcdf(
        sst=(MAP, field, {"units": "degC"}), lon=(("lon",), lon, {}), lat=(("lat",), -58.0 + np.arange(4), {})
    )
    sst = open_scene(path, bbox=box).sst
    assert_array_equal(sst.lon, first + np.arange(20))
    assert_allclose(sst[0], 10 + 5 * np.sin(np.radians(sst.lon)))


def test_float32_longitudes_at_the_date_line_are_regular(netcdf):
    lon = ((179 + 0.01 * np.arange(200) + 180) % 360 - 180).astype("f4")
    scene = open_scene(netcdf(sst=(MAP, np.full((3, 200), 15.0), {"units": "degC"}), lon=(("lon",), lon, {})))
    assert (np.diff(scene.lon) > 0).all()
    assert_allclose(np.diff(Grid.of(scene).xs), 0.01, atol=1e-7)


def test_box_that_misses_gives_the_extent(netcdf, packed, celsius):
    with pytest.raises(GeosegError, match=r"misses scene.nc.* -130.125,-40.125,-126.125,-37.125"):
        open_scene(netcdf(sst=packed(celsius)), bbox="0,0,10,10")


@pytest.mark.parametrize(
    ("units", "water", "kept"), [("K", 280.0, False), ("degC", 5.0, False), ("degC", 0.3, True)]
)
def test_zero_is_masked_unless_the_water_beside_it_is_freezing(netcdf, opened, units, water, kept):
    values = np.full((10, 10), water)
    values[:, :9] = 0
    sst = opened(netcdf(sst=(MAP, values, {"units": units}))).sst
    assert_array_equal(sst.notnull(), (values != 0) | kept)


def test_tiny_raster_and_a_day_with_no_clear_pixel_open(netcdf, packed, opened):
    values = np.stack([np.full((2, 5), 12.0), np.full((2, 5), np.nan)])
    assert_allclose(opened(netcdf(sst=packed(values), time=clock(0, 86400))).sst, values + 273.15, atol=1e-4)
