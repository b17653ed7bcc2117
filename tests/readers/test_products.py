"""Each product family, built as its producer documents it, and the real files."""

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import GeosegError, open_scene
from geoseg.grid import Grid
from geoseg.observations import screen

MAP, DEGREES = ("lat", "lon"), {"units": "degree_C"}


def row(*values, dtype="i1", **attrs):
    return MAP, np.array([values] * 2, dtype), attrs


def test_ghrsst_bias_is_subtracted_and_land_and_ice_are_flagged(netcdf, packed):
    path = netcdf(
        sea_surface_temperature=packed(np.full((2, 5), 10.0)),
        sses_bias=row(20, -128, 0, 0, 0, scale_factor=0.01, _FillValue=-128, units="K"),
        sses_standard_deviation=row(-50, -128, 0, 0, 0, scale_factor=0.01, add_offset=1.0, _FillValue=-128),
        l2p_flags=row(0, -32768 + 64, 2, 4, 2 | 8, dtype="i2"),
    )
    scene = open_scene(path).isel(lat=0)
    assert_allclose(scene.sst - 273.15, [9.8, 10, np.nan, np.nan, 10], atol=1e-4)
    assert_allclose(scene.observation_error, [0.5, np.nan, np.nan, np.nan, 1])
    assert_array_equal(scene.sea, [1, 1, 0, 1, 1])
    assert_array_equal(scene.ice, [0, 0, 0, 1, 0])


def test_coastline_stands_in_where_flags_are_missing(netcdf, packed):
    path = netcdf(
        sea_surface_temperature=packed(np.full((2, 40), np.nan)),
        l2p_flags=row(*[-1] * 40, dtype="i2", _FillValue=-1),
        lat=(("lat",), [23.0, 24.0], {}),
        lon=(("lon",), np.arange(-35.0, 5), {}),
    )
    sea = open_scene(path).sea
    assert sea.sel(lon=slice(None, -18)).all()
    assert not sea.sel(lon=slice(-13, None)).any()


def test_pathfinder_keeps_good_pixels_although_its_sses_is_empty(netcdf, packed):
    empty = row(*[-128] * 4, _FillValue=-128)
    path = netcdf(
        sea_surface_temperature=packed(np.array([[20.0, 20, 5, 20]] * 2)),
        pathfinder_quality_level=row(7, 4, 0, 3),
        sses_bias=empty,
        sses_standard_deviation=empty,
        sst_dtime=empty,
    )
    scene = open_scene(path)
    assert set(scene) == {"sst", "sea"}
    assert_array_equal(scene.sst[0].notnull(), [1, 1, 0, 0])


@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"flag_values": np.int8([1, 2, 4, 8]), "flag_meanings": "sea land lake ice"},
        {
            "flag_masks": np.int8([1, 2, 4, 8, 16]),
            "flag_meanings": "water land optional_lake_surface sea_ice optional_river_surface",
        },
    ],
)
def test_l4_mask_has_its_own_ice_bit(netcdf, packed, attrs):
    path = netcdf(analysed_sst=packed(np.zeros((2, 4))), mask=row(1, 2, 5, 9, **attrs))
    scene = open_scene(path).isel(lat=0)
    assert_array_equal(scene.sea, [1, 0, 1, 1])
    assert_array_equal(scene.ice, [0, 0, 0, 1])
    assert_array_equal(scene.sst.notnull(), [1, 0, 1, 0])


@pytest.mark.parametrize("limits", [{}, {"valid_min": np.int16(0), "valid_max": np.int16(100)}])
def test_oisst_ice_is_a_fraction_although_labelled_percent(netcdf, limits):
    path = netcdf(
        sst=row(1, 1, 1, dtype="f4", units="Celsius"),
        anom=row(1, 1, 1, dtype="f4", units="Celsius"),
        ice=row(-999, 5, 80, dtype="i2", units="%", scale_factor=0.01, _FillValue=-999, **limits),
    )
    assert_array_equal(open_scene(path).ice[0], [0, 0, 1])


@pytest.fixture
def obpg_swath(tmp_path):
    path, (j, i) = tmp_path / "AQUA_MODIS.20200301T120000.L2.SST.nc", np.indices((40, 30))
    dims, flags = ("number_of_lines", "pixels_per_line"), np.where(j < 20, 0, 512).astype("i4")
    meanings = {"flag_masks": np.int32([1, 2, 512]), "flag_meanings": "ATMFAIL LAND CLDICE"}
    sizes = {dim: np.arange(size) for dim, size in zip(dims, j.shape, strict=True)}
    xr.Dataset(
        coords=sizes, attrs={"time_coverage_start": "2020-03-01T12:00:00.000Z", "processing_level": "L2"}
    ).to_netcdf(path)
    groups = {
        "geophysical_data": {
            "sst": (dims, 10 + 0.1 * i, DEGREES),
            "sstref": (dims, 0.0 * i, DEGREES),
            "qual_sst": (dims, np.where(i < 20, 0, 3).astype("i1")),
            "bias_sst": (dims, 0.0 * i - 0.2, DEGREES),
            "stdv_sst": (dims, 0.0 * i + 0.4, DEGREES),
            "chlor_a": (dims, 0.0 * i + 60, {"units": "mg m^-3"}),
            "l2_flags": (dims, flags, meanings),
        },
        "navigation_data": {
            "longitude": (("number_of_lines", "pixel_control_points"), -129.995 + 0.01 * i),
            "latitude": (("number_of_lines", "pixel_control_points"), 0.005 + 0.01 * j),
        },
        "scan_line_attributes": {
            "time": (dims[0], 1583064000.0 + j[:, 0], {"units": "seconds since 1970-1-1"}),
            "slon": (dims[0], np.full(40, -130.0), {"units": "degrees_east", "standard_name": "longitude"}),
            "slat": (dims[0], 0.01 * j[:, 0], {"units": "degrees_north", "standard_name": "latitude"}),
            "year": (dims[0], np.full(40, 2020)),
            "day": (dims[0], np.full(40, 61)),
            "msec": (dims[0], 43_200_000 + 1000 * j[:, 0]),
        },
    }
    for group, variables in groups.items():
        xr.Dataset(variables).to_netcdf(path, "a", group=group)
    return path


def test_obpg_swath_is_gridded_with_its_errors_and_times(obpg_swath):
    scene = open_scene(obpg_swath).isel(time=0).compute()
    assert_allclose(scene.sst[5], np.where(np.arange(30) < 20, 10.2 + 0.1 * np.arange(30), np.nan), atol=0.01)
    assert_allclose(scene.observation_error[:, :20], 0.4)
    assert_allclose(
        (scene.pixel_time[:, 3] - np.datetime64("2020-03-01T12")) / np.timedelta64(1, "s"),
        range(40),
        atol=0.01,
    )


def test_chlorophyll_is_on_a_log_scale_with_its_own_flags_and_no_sst_range(obpg_swath):
    field = open_scene(obpg_swath, variable="chlor_a").sst[0]
    assert field.attrs["scale"] == "log"
    assert_allclose(field[:20], 60)
    assert field[20:].isnull().all()


def test_obpg_map_takes_its_time_from_its_coverage(netcdf, celsius):
    coverage = {"time_coverage_start": "2018-01-04T00:00:00Z", "time_coverage_end": "2018-01-05T00:00:00Z"}
    palette = ("rgb", "eightbitcolor"), np.zeros((3, 256), "u1"), {}
    packing = {"scale_factor": np.float32(0.005), "add_offset": np.float32(0), "_FillValue": -32767}
    limits = {"valid_min": np.int16(-1000), "valid_max": np.int16(10000)}
    sst = MAP, np.nan_to_num(np.rint(celsius * 200), nan=-32767).astype("i2"), DEGREES | packing | limits
    quality = MAP, np.where(np.isnan(celsius), 255, celsius > 12).astype("u1"), {"_FillValue": 255}
    scene = open_scene(netcdf(attrs=coverage, sst=sst, qual_sst=quality, palette=palette))
    assert_allclose(scene.sst[0], celsius, atol=1e-4)
    assert scene.time == np.datetime64("2018-01-04T12")


def test_goes_fixed_grid_is_located_and_its_unsigned_values_are_read(netcdf):
    projection = {
        "grid_mapping_name": "geostationary",
        "perspective_point_height": 35786023.0,
        "semi_major_axis": 6378137.0,
        "semi_minor_axis": 6356752.31414,
        "latitude_of_projection_origin": 0.0,
        "longitude_of_projection_origin": -75.0,
        "sweep_angle_axis": "x",
    }
    packing = {"_Unsigned": "true", "scale_factor": 0.00244163, "add_offset": 180.0, "_FillValue": -1}
    attrs = {
        "units": "K",
        "valid_range": np.int16([0, -6]),
        "grid_mapping": "goes_imager_projection",
        **packing,
    }
    stored = np.full((101, 101), 47100, "u2").view("i2")

    def axis(name, sign):
        scaling = {"scale_factor": sign * 0.003, "add_offset": sign * -0.15}
        return (
            (name,),
            np.arange(101, dtype="i2"),
            {"units": "rad", "standard_name": f"projection_{name}_coordinate", **scaling},
        )

    path = netcdf(
        axes=False,
        SST=(("y", "x"), stored, attrs),
        DQF=(("y", "x"), np.zeros((101, 101), "i1"), {"_Unsigned": "true", "_FillValue": -1}),
        y=axis("y", -1),
        x=axis("x", 1),
        t=((), 6e8, {"units": "seconds since 2000-01-01 12:00:00"}),
        goes_imager_projection=((), np.int32(0), projection),
    )
    scene = open_scene(path)
    assert_allclose(scene.sst, 295.0, atol=0.01)
    assert scene.time == np.datetime64("2019-01-05T22:40")
    # The worked example in the GOES-R Product User's Guide.
    assert_allclose(
        Grid.of(scene).lonlat(50 - 0.095340 / 0.003, 50 - 0.024052 / 0.003),
        (-84.690932, 33.846162),
        atol=1e-4,
    )
    assert not scene.sea[0, 0]
    data = xr.load_dataset(path).set_coords("t")
    assert screen(data).time == scene.time
    stack = xr.concat([data, data.assign_coords(t=data.t + np.timedelta64(1, "h"))], "t", data_vars="all")
    stack.to_netcdf(path.with_name("stack.nc"))
    assert_array_equal(screen(stack).sea, scene.sea)
    assert_array_equal(open_scene(path.with_name("stack.nc")).sea, scene.sea)
    with pytest.raises(GeosegError, match="lost its grid mapping"):
        screen(data.SST)
    gridded = open_scene(path, bbox=(-70, 25, -60, 35), grid=1)
    assert gridded.sst.shape == (1, 10, 10)
    assert_allclose(gridded.sst[:, 1:-1, 1:-1], 295.0, atol=0.01)


def test_model_output_is_read_at_the_surface_in_its_own_calendar(netcdf, celsius):
    path = netcdf(
        thetao=(("time", "depth", *MAP), [[celsius - 5, celsius]], DEGREES),
        depth=(("depth",), [-100.0, -0.5], {"positive": "up"}),
        time=(("time",), [59.0], {"units": "days since 2020-01-01", "calendar": "noleap"}),
    )
    scene = open_scene(path)
    assert_array_equal(scene.sst[0], celsius)
    assert scene.time == np.datetime64("2020-03-01")


def test_rectilinear_grid_stored_as_two_dimensional_positions_keeps_its_pixels(netcdf, celsius):
    lon, lat = np.meshgrid(-130 + 0.3 * np.arange(16), -40 + 0.17 * np.arange(12))
    dims = ("row", "col")
    path = netcdf(axes=False, sst=(dims, celsius, DEGREES), lon=(dims, lon, {}), lat=(dims, lat, {}))
    scene = open_scene(path)
    assert_array_equal(scene.sst, celsius)
    assert_allclose(Grid.of(scene).ys, lat[:, 0])


@pytest.mark.parametrize("crs", [3413, 3031, 3857, 2264])
def test_polar_and_imperial_geotiffs_keep_their_places(geotiff, celsius, crs):
    place = rasterio.Affine(5e3, 0, 9e5, 0, -5e3, 7e5)
    grid = Grid.of(open_scene(geotiff("map.tif", celsius, crs=f"EPSG:{crs}", transform=place)))
    expected = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(902_500, 697_500)
    assert_allclose(grid.lonlat(0, 0), expected)
    assert Grid.of(xr.Dataset(coords=grid.coords())) == grid


def test_geotiff_series_takes_dates_from_names_tags_and_bands(geotiff, celsius):
    units = {"units": ["degC"]}
    paths = [
        geotiff("sst_2020-05-02.tif", celsius + 1, tags={"TIFFTAG_DATETIME": "2026:01:01 00:00:00"}, **units),
        geotiff("tagged.tif", celsius, tags={"time": "2020-05-01T00:00:00Z"}, **units),
        geotiff(
            "bands.tif",
            np.stack([celsius + 2, celsius + 3]),
            descriptions=["2020-05-03", "2020-05-04"],
            units=["degC"] * 2,
        ),
    ]
    scene = open_scene(paths)
    assert_array_equal(scene.time, np.arange("2020-05-01", "2020-05-05", dtype="M8[D]"))
    assert_array_equal(scene.sst, celsius + np.arange(4)[:, None, None])


@pytest.mark.parametrize("turn", [0, 30])
def test_projected_geotiff_is_in_the_right_place(geotiff, turn):
    cos, sin = 1000 * np.cos(np.radians(turn)), 1000 * np.sin(np.radians(turn))
    place = rasterio.Affine(cos, -sin, 500_000, -sin, -cos, 4_000_000)
    x, y = np.reshape(rasterio.transform.xy(place, *np.indices((80, 80)).reshape(2, -1)), (2, 80, 80))
    lon, lat = pyproj.Transformer.from_crs(32620, 4326, always_xy=True).transform(x, y)
    path = geotiff("utm.tif", lat + lon + 40, crs="EPSG:32620", transform=place, units=["degC"])
    sst = open_scene(path, bbox=(-62.7, 35.6, -62.5, 35.8)).sst
    lon, lat = Grid.of(sst).lonlat(*np.indices(sst.shape))
    assert 15 < min(sst.shape) <= max(sst.shape) < 26
    assert_allclose(sst.fillna(lat + lon + 40), lat + lon + 40, atol=0.01)
    assert sst.count() > sst.size / 2


@pytest.mark.parametrize(
    "name",
    [
        "alboran_avhrr.nc",
        "gulf_stream_1km.nc",
        "gulf_stream_oisst.nc",
        "hatteras_goes19.nc",
        "hatteras_mur.nc",
        "hatteras_viirs.nc",
    ],
)
def test_real_grids_keep_their_pixels_and_match_xarray(shared, name):
    data = xr.load_dataset(shared / "data" / name)
    stored = data["SST" if "SST" in data else "sst"].where(data.get("mask", 1) > 0)
    scene = open_scene(shared / "data" / name).compute()
    assert_allclose(scene.sst, stored.values.reshape(scene.sst.shape), atol=1e-4)
    assert_array_equal(scene.sea, screen(data).sea)


def test_real_himawari_files_are_bias_corrected_at_their_best_quality(shared):
    paths = sorted((shared / "data/himawari_l3c").glob("*.nc"))
    scene = open_scene(shared / "data/himawari_l3c").compute()
    for step in (0, 11):
        data = xr.load_dataset(paths[step])
        good = (data.quality_level >= 4) & (data.l2p_flags.fillna(0).astype(int) & 2 == 0)
        assert_allclose(
            scene.sst[step], (data.sea_surface_temperature - data.sses_bias).where(good)[0], atol=1e-4
        )


def test_real_geotiff_is_dated_and_the_great_lakes_are_water(shared):
    scene = open_scene(shared / "data/goes19_20250426T17.tif", bbox=(-90, 40, -80, 49)).compute()
    assert scene.time == np.datetime64("2025-04-26T17")
    assert scene.sea.where(scene.sst.notnull()).mean() > 0.98


def test_real_swath_without_flags_keeps_sea_and_no_cloud(shared):
    sst = open_scene(shared / "data/l2p_modis.nc").sst.compute() - 273.15
    # The Patagonian shelf in August is from 4 to 10 °C away from the shore.
    assert sst.count() > 100_000
    assert sst.sel(lon=slice(-67, None)).quantile(0.001) > 4


def test_real_microwave_swath_keeps_its_footprint_and_errors(shared):
    data = xr.load_dataset(shared / "data/l2p_amsr2.nc")
    expected = (data.sea_surface_temperature - data.sses_bias).where(data.quality_level == 5)[0].values
    scene = open_scene(shared / "data/l2p_amsr2.nc").isel(time=0).compute()
    good = np.isfinite(expected)
    at = {name: xr.DataArray(data[name].values[good]) for name in MAP}
    difference = scene.sst.sel(at, method="nearest") - expected[good]
    assert difference.count() > 0.95 * good.sum()
    assert abs(difference).median() < 0.1
    assert scene.sst.footprint_km == 25
    assert_array_equal(scene.observation_error.notnull(), scene.sst.notnull())


@pytest.mark.parametrize("variable", [None, "sea_surface_temperature"])
def test_real_file_with_unreadable_values_is_a_clear_error(shared, variable):
    with pytest.raises(GeosegError, match=r"cannot read cape_cod\.nc4"):
        open_scene(shared / "data/cape_cod.nc4", variable=variable).compute()
