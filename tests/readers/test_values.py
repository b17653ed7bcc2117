"""Stored numbers become the right values of the right quantity, or are refused with the remedy."""

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from compliance_checker.cf.util import StandardNameTable
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import geoseg
from geoseg import GeosegError, open_scene
from geoseg.observations import convert, quantity_of, screen
from geoseg.observations.quantities import _STANDARD_NAMES
from geoseg.observations.units import temperature_units

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DAYS = pd.date_range("2024-05-01", periods=3)


@pytest.fixture(params=["file", "memory", "small chunks"])
def screened(request, saved):
    def read(data):
        if request.param == "file":
            return open_scene(saved(data)).sst.values
        return screen(data if request.param == "memory" else data.chunk(lat=7, lon=9)).sst.values

    return read


@pytest.mark.parametrize("fill", [0, -1, -999, 99, 1e20])
@pytest.mark.parametrize(("north", "colder"), [(0, 0), (30, 15)])
def test_undeclared_fill_in_a_block_or_in_specks_is_no_sea(sea, cloud, screened, fill, north, colder):
    hidden = cloud | (np.random.default_rng(0).random(sea.shape) < 0.1)
    field = (sea - colder).assign_attrs(sea.attrs)
    found = screened(field.where(~hidden, fill).assign_coords(lat=sea.lat + north))
    assert_array_equal(found, field.where(~hidden))


def test_a_whole_step_of_zeros_is_no_sea(sea, cloud, screened):
    stack = sea.where(~cloud).expand_dims(time=DAYS).copy()
    stack[1] *= 0
    stack[2] = 0
    assert_array_equal(np.isfinite(screened(stack)).any(axis=(1, 2)), [True, False, False])


def test_zeros_that_cloud_parts_from_the_sea_are_no_sea(sea, cloud, screened):
    moat = cloud.rolling(lat=5, lon=5, center=True, min_periods=1).max() > 0
    assert_array_equal(screened(sea.where(~moat).where(~cloud, 0)), sea.where(~moat))


@pytest.mark.parametrize("decimals", [0, 1, 2])
@pytest.mark.parametrize("floor", [0, -2])
def test_water_that_cools_to_a_plateau_is_kept(sea, cloud, screened, decimals, floor):
    polar = (np.maximum(sea - 20, 0).round(decimals) + floor).where(~cloud).assign_attrs(sea.attrs)
    assert_array_equal(screened(polar.assign_coords(lat=sea.lat + 42)), polar)


def test_land_of_zeros_is_no_sea_even_beside_freezing_water(sea, screened):
    place = {"lat": sea.lat + 34, "lon": sea.lon + 65}  # the Gulf of Bothnia
    cold = (0.3 + (sea - 18) / 20).assign_coords(place).assign_attrs(sea.attrs)
    water = screen(cold).sea
    assert 0.1 < water.mean() < 0.9
    assert_array_equal(screened(cold.where(water, 0)), cold.where(water))


@pytest.mark.parametrize(("units", "slope", "shift"), [("K", 1, 273.15), ("degF", 1.8, 32), ("psu", 1, 0)])
def test_zeros_are_still_fill_after_a_change_of_units(sea, cloud, screened, units, slope, shift):
    field = (sea.where(~cloud, 0).astype("f4") * slope + shift).astype("f8").assign_attrs(units=units)
    assert_array_equal(screened(field.rename("so" if units == "psu" else "sst")), field.where(~cloud))


@pytest.mark.parametrize("stem", ["sst_", ""])
@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_blank_day_without_units_stacks_with_the_others(geotiff, sea, stem, blank):
    days = [sea.values * blank, sea.values * blank, sea.values + 273.15]
    sst = open_scene([geotiff(f"{stem}2024050{k + 1}.tif", day) for k, day in enumerate(days)]).sst
    assert (sst.units, list(sst.count(("lat", "lon")).values)) == ("K", [0, 0, sea.size])


def test_a_stored_zero_is_fill_whatever_its_offset(netcdf, packed, sea, cloud):
    path = netcdf(sst=packed(sea.where(~cloud, 0).values))
    assert_allclose(open_scene(path).sst - 273.15, sea.where(~cloud), atol=0.01)


@pytest.mark.parametrize("fill", [0, 255, -99, -1.7e308, -3.4e38])
def test_a_raster_with_no_names_loses_its_undeclared_fill(geotiff, sea, cloud, fill):
    assert_array_equal(open_scene(geotiff("a.tif", sea.where(~cloud, fill).values)).sst, sea.where(~cloud))


@pytest.mark.parametrize("attrs", [{"units": "mm"}, {"units": "%", "long_name": "sea ice"}])
def test_zeros_are_kept_where_they_are_natural(sea, cloud, screened, attrs):
    field = sea.where(~cloud, 0).rename("other").assign_attrs(attrs)
    assert_array_equal(screened(field), field)


@pytest.mark.parametrize(
    ("name", "band", "scale", "offset", "dtype"),
    [
        ("LC09_L2SP_014032_20230419_ST_B10.TIF", None, 0.00341802, 149 - 273.15, "u2"),
        ("export.tif", "ST_B6", 0.00341802, 149 - 273.15, "f4"),
        ("ECO2LSTE.001_SDS_LST_doy2019213.tif", None, 0.02, -273.15, "u2"),
        ("AQUA_MODIS.20180801.L3m.DAY.SST.sst.4km.tif", None, 0.005, 0, "i2"),
        ("NOAA_CDR_OISST_V2_1.tif", "sst", 0.01, 0, "i2"),
        ("hycom.tif", "water_temp_0", 0.001, 20, "i2"),
    ],
)
def test_a_known_products_counts_are_scaled_once(geotiff, sea, name, band, scale, offset, dtype):
    counts = np.rint((sea.values - offset) / scale).astype(dtype)
    for values in (counts, sea.values + 273.15):
        found = open_scene(geotiff(name, values, descriptions=[band])).sst
        assert_allclose(convert(found, "degC").squeeze(), sea, atol=0.011)


@pytest.mark.parametrize(
    "attrs",
    [{"Slope": 0.01, "Intercept": 0, "units": "degC"}, {"units": "degC*100"}, {"units": "0.01 degree_C"}],
)
def test_a_scale_is_found_under_other_names(saved, sea, attrs):
    assert_allclose(
        open_scene(saved((sea * 100).round().astype("i2").assign_attrs(attrs))).sst, sea, atol=0.01
    )


def test_values_that_a_tool_unpacked_are_not_scaled_again(netcdf, sea):
    stale = {"units": "K", "scale_factor": 0.01, "add_offset": 273.15}
    assert_allclose(open_scene(netcdf(sst=(sea.dims, sea.values + 273.15, stale))).sst, sea + 273.15)


@pytest.mark.parametrize("units", [None, "degC", "K", "counts"])
@pytest.mark.parametrize("scale", [0.15, 0.1, 0.005])
def test_other_counts_are_refused_until_their_scale_is_stated(saved, sea, units, scale):
    path = saved(
        (sea / scale).round().astype("i2").drop_attrs().assign_attrs({"units": units} if units else {})
    )
    with pytest.raises(GeosegError, match=r"scene\.nc .* --(scale-factor|units)"):
        open_scene(path).compute()
    assert_allclose(open_scene(path, scale_factor=scale, units="degC").sst, sea, atol=scale)


def test_counts_are_refused_even_after_resampling(geotiff, sea):
    with pytest.raises(GeosegError, match="unscaled counts"):
        open_scene(geotiff("sst.tif", 200 * sea.values))


def test_what_is_stated_acts_alike_in_python_a_command_and_a_recipe(geotiff, sea, cloud, cli, tmp_path):
    counts = np.rint((sea.values + 5) * 10)
    path = geotiff("x.tif", np.stack([np.where(cloud, 222, counts), counts + 1]).astype("f4"))
    stated = {
        "missing_value": 222,
        "scale_factor": 0.1,
        "add_offset": -5,
        "units": "C",
        "dates": "2024-05-01/2D",
    }
    result = geoseg.segment(open_scene(path, **stated)).compute()
    kept = ~cloud.values & (counts != 222)
    assert_allclose(result.observation[0], sea.where(kept), atol=0.051)
    assert_array_equal(result.time, DAYS[::2])
    options = [f"--{name.replace('_', '-')}={value}" for name, value in stated.items()]
    assert cli("segment", path, "-o", tmp_path / "out.nc", *options)[0] == 0
    assert_allclose(xr.load_dataset(tmp_path / "out.nc").estimate, result.estimate, atol=1e-4)
    geoseg.run({"sources": [{"path": str(path), **stated}], "outputs": {"folder": str(tmp_path / "run")}})
    made = xr.load_dataset(tmp_path / "run/maps/map_20240501T000000.nc")
    assert_allclose(made.observation[0], result.observation[0], atol=1e-4)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"missing_value": "none"}, "not a number"),
        ({"scale_factor": 0}, "erase"),
        ({"quantity": "warm"}, "Choose from"),
        ({"dates": "2024-05-01,2024-05-02"}, "2 dates are stated for 1"),
        ({"dates": "%Y%j"}, "finds no date"),
        ({"dates": "01-02-2024"}, "day or the month"),
    ],
)
def test_impossible_statements_are_refused(saved, sea, stated, cause):
    with pytest.raises(GeosegError, match=cause):
        open_scene(saved(sea), **stated)


def test_a_command_with_nothing_in_range_says_why(saved, sea, cli, tmp_path):
    status, _, errors = cli("segment", saved((sea - 50).assign_attrs(sea.attrs)), "-o", tmp_path / "out.nc")
    assert (status, (tmp_path / "out.nc").exists()) == (1, False)
    assert "100.0% out of range" in errors


@pytest.mark.parametrize(
    "spelling",
    [
        "Celsius_scale",
        "deg. C",
        "°C",
        "ºC",
        "oC",
        "Â°C",
        "℃",
        "degC (ITS-90)",
        "temp_deg_c",
        "Degrees Celcius",
    ],
)
def test_celsius_is_known_however_it_is_spelt(spelling):
    assert temperature_units(spelling) == "degree_Celsius"


@pytest.mark.parametrize("units", ["K/km", "K2", "degC day-1", "degrees_east", "m", "1", "", None, "degree"])
def test_other_units_are_no_temperature(units):
    assert temperature_units(units) is None


@pytest.mark.parametrize(("units", "slope", "shift"), [("degF", 1.8, 32), ("degC", 1, 0), ("K", 1, 273.15)])
@pytest.mark.parametrize("label", ["", "unknown"])
def test_units_are_told_from_values_that_are_mostly_fill(saved, sea, units, slope, shift, label):
    field = (sea * slope + shift).where(sea.lat > 29.5, 9999).assign_attrs(units=label)
    found = open_scene(saved(field)).sst
    assert found.units == temperature_units(units)
    assert_array_equal(found, field.where(sea.lat > 29.5))


@pytest.mark.parametrize(
    ("name", "variable", "attrs", "about"),
    [
        ("a.nc", "ssta", {"units": "degC"}, {}),
        ("a.nc", "sst", {"units": "K", "long_name": "Monthly SST Anomalies"}, {}),
        ("sst_anomaly.nc", "Band1", {}, {}),
        ("sst.day.anom.nc", "sst", {"units": "degC", "valid_range": [-3.0, 45.0]}, {}),
        ("a.nc", "sst", {"units": "K"}, {"history": "Mon: cdo ymonsub in.nc mean.nc a.nc"}),
        ("a.nc", "sst", {"units": "degC"}, {"title": "Anomaly of SST"}),
    ],
)
def test_an_anomaly_keeps_its_cold_pixels_and_takes_no_offset(saved, sea, name, variable, attrs, about):
    anomaly = (2.5 * (sea - 20)).rename(variable).drop_attrs().assign_attrs(attrs)
    found = open_scene(saved(anomaly, name, **about)).sst.compute()
    assert quantity_of(found) == "temperature difference"
    assert_allclose(convert(found, "degC"), anomaly)
    assert_allclose(geoseg.segment(found).observation, anomaly, atol=1e-5)


def test_a_temperature_is_not_made_an_anomaly_by_its_files_name(saved, sea):
    assert quantity_of(open_scene(saved(sea, "for_anomalies.nc")).sst) == "sea temperature"


@pytest.mark.parametrize("units", ["degC", "K"])
def test_an_unnamed_anomaly_is_refused_until_it_is_stated(saved, sea, units):
    path = saved((2.5 * (sea - 20)).assign_attrs(units=units))
    with pytest.raises(GeosegError, match="--quantity anomaly"):
        open_scene(path).compute()
    assert open_scene(path, quantity="anomaly").sst.notnull().all()
    assert screen(xr.load_dataarray(path).assign_attrs(quantity="anomaly")).sst.notnull().all()


def test_anomalies_and_temperatures_are_not_stacked(saved, sea):
    paths = [saved(sea, "sst_20240501.nc"), saved((sea - 20).assign_attrs(sea.attrs), "anom_20240502.nc")]
    with pytest.raises(GeosegError, match=r"anom_20240502\.nc holds an anomaly"):
        open_scene(paths)


@pytest.mark.parametrize(
    ("name", "variable", "attrs"),
    [
        ("AQUA_MODIS.20180801.L3m.DAY.CHL.chlor_a.4km.nc", "Band1", {}),
        ("a.nc", "KD490", {"units": "m-1"}),
        ("a.nc", "conc", {"units": "mg/m^3"}),
        ("a.nc", "T", {"units": "FNU"}),
    ],
)
def test_a_positive_quantity_is_known_and_stays_positive(saved, sea, cloud, name, variable, attrs):
    bloom = np.exp(-3 + 8 * np.exp(-((sea.lat - 28.8) ** 2 + (sea.lon + 44.5) ** 2) / 0.02)).where(~cloud)
    scene = open_scene(saved(bloom.rename(variable).drop_attrs().assign_attrs(attrs), name))
    assert quantity_of(scene.sst) == "positive"
    assert geoseg.segment(scene).estimate.min() > 0


def test_an_unlabelled_logarithm_is_refused_until_it_is_stated(saved, sea):
    path = saved((sea - 20).rename("chl").drop_attrs())
    with pytest.raises(GeosegError, match="--quantity linear"):
        open_scene(path).compute()
    assert geoseg.segment(open_scene(path, quantity="linear")).observation.notnull().all()


def test_a_files_only_field_needs_no_name_whatever_goes_with_it(saved, sea):
    salt = (sea + 15).expand_dims(time=DAYS).assign_attrs(units="psu")
    data = xr.Dataset({"so": salt, "so_uncertainty": salt / 100, "flags": salt * 0, "bathymetry": sea * 9})
    data.bathymetry.attrs = {"units": "m"}
    assert_array_equal(open_scene(saved(data)).sst, salt)


def test_the_adjusted_field_of_a_super_collated_file_is_read_as_it_is(saved, sea):
    data = xr.Dataset({"sea_surface_temperature": sea + 0.5, "adjusted_sea_surface_temperature": sea})
    data.sea_surface_temperature.attrs = sea.attrs
    assert_array_equal(open_scene(saved(data.assign(sses_bias=sea * 0 + 0.2))).sst, sea)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("sea surface sub-skin temperature", "sea_surface_subskin_temperature"),
        ("Sea_Surface_Temperature", "sea_surface_temperature"),
        ("sea_surface_bulk_temperature", None),
        ("SST", None),
    ],
)
def test_only_a_valid_standard_name_reaches_the_result(sea, given, written):
    assert (
        geoseg.segment(sea.assign_attrs(standard_name=given)).estimate.attrs.get("standard_name") == written
    )


def test_the_known_standard_names_are_in_cfs_table():
    table = StandardNameTable()
    assert [name for name in _STANDARD_NAMES if name not in table] == []


def test_rioxarrays_objects_are_screened_as_their_file_is(geotiff, sea, cloud):
    stack = np.stack([sea.where(~cloud, -9999)] * 3).astype("f4")
    path = geotiff("sst.tif", stack, nodata=-9999, descriptions=list(DAYS.strftime("sst_%Y%m%d")))
    wanted = open_scene(path).sst
    with rioxarray.open_rasterio(path) as raster, xr.open_dataset(path, engine="rasterio") as data:
        for found in (screen(raster).sst, screen(data).sst):
            assert_array_equal(found, wanted)
            assert_array_equal(found.band, DAYS)
            assert found.units == wanted.units


@pytest.mark.parametrize("chunks", [None, {"time": 1}])
def test_a_scene_of_zeros_in_a_field_of_no_kind_is_zero(sea, cloud, chunks):
    stack = xr.DataArray(sea.where(~cloud).values, sea.coords).expand_dims(time=DAYS).copy()
    stack[1] *= 0
    result = geoseg.segment(stack.chunk(chunks) if chunks else stack, time_window=0)
    assert_allclose(result.estimate[1], 0, atol=1e-6)


def test_a_file_of_zeros_is_refused_until_it_is_said_to_be_no_temperature(geotiff, sea, cli, tmp_path):
    command = "segment", geotiff("a.tif", sea.values * 0), "-o", tmp_path / "out.nc"
    assert "--quantity linear" in cli(*command)[2]
    assert cli(*command, "--quantity", "linear")[0] == 0
    assert_allclose(xr.load_dataset(tmp_path / "out.nc").estimate, 0, atol=1e-6)


@pytest.mark.parametrize("size", [1e-30, 1e-16, 1e17, 5e17, 1e30])
def test_values_too_large_or_small_to_work_with_are_refused_with_the_remedy(sea, cloud, size):
    with pytest.raises(GeosegError, match=r"\de[+-]\d\d.*units, or state --scale-factor"):
        geoseg.segment(xr.DataArray(sea.where(~cloud).values * size, sea.coords))


@pytest.mark.parametrize("size", [1e-12, 1e14])
def test_values_within_those_limits_are_mapped_as_any_others(sea, cloud, size):
    field = xr.DataArray(sea.where(~cloud).values, sea.coords)
    assert_allclose(geoseg.segment(field * size).estimate / size, geoseg.segment(field).estimate, atol=0.05)


def test_a_fill_that_regridding_has_smeared_is_not_taken_for_large_values(sea, cloud, screened):
    share = ndimage.uniform_filter(cloud.values.astype(float), 5).round(6)
    field = (sea * (1 - share) + 1e30 * share).rename("height").drop_attrs().assign_attrs(units="m")
    assert_allclose(screened(field), sea.where(share == 0))
