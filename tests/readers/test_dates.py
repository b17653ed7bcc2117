"""Times as tools write them, composites, undated stacks and models' calendars."""

import json

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import geoseg
from geoseg import GeosegWarning, open_scene
from geoseg.grid import Grid
from geoseg.observations import screen
from geoseg.times import iso

DAYS = pd.date_range("2024-05-01", periods=3)
TEXT = list(DAYS.strftime("%Y-%m-%d"))


def days_of(data):
    return [iso(time, "D") for time in np.atleast_1d(data.time.values)]


@pytest.fixture
def stack(sea, cloud):
    return xr.concat([sea.where(~cloud), sea + 0.1, sea + 0.2], "time").assign_attrs(sea.attrs)


@pytest.mark.parametrize(
    ("counts", "attrs"),
    [
        (20240501.5 + np.arange(3), {"units": "day as %Y%m%d.%f"}),
        (20240501 + np.arange(3), {}),
        (2024122 + np.arange(3), {"units": "YYYYDDD"}),
        (2024050112 + 100 * np.arange(3), {"units": "yyyymmddhh"}),
        (739373.0 + np.arange(3), {"units": "days since 0000-01-00"}),
        (739373.0 + np.arange(3), {"units": "days since 0000-00-00 00:00:00"}),
        (739373.0 + np.arange(3), {"long_name": "datenum"}),
        (2024 + (121.5 + np.arange(3)) / 366, {"units": "year"}),
        (86400 * np.arange(3), {"units": "seconds", "time_origin": "01-MAY-2024 00:00:00"}),
        (np.arange(3), {"units": "day", "long_name": "days since 2024-05-01"}),
        (24 * (739008.0 + np.arange(3)), {"units": "hours since 1-1-1 00:00:0.0"}),
        (120 + np.arange(3), {"units": "Days since 2024-01-01", "calendar_type": "NOLEAP"}),
        (np.array(TEXT, object), {}),
        (np.array([f"{day}_06:00:00" for day in TEXT], "S19"), {}),
    ],
)
def test_a_time_variable_is_read_however_it_counts(saved, stack, counts, attrs):
    dated = stack.assign_coords(time=("time", counts, attrs))
    assert days_of(open_scene(saved(dated))) == days_of(screen(dated)) == TEXT


@pytest.mark.parametrize(
    "attrs",
    [
        {"start_time": "2024-05-01 12:00:00", "end_time": "2024-05-01 12:10:00"},
        {"start_date": "01-MAY-2024 12:00:00.000000"},
        {"start_date": "2024-05-01 UTC", "start_time": "12:00:00 UTC"},
        {"RangeBeginningDate": "2024-05-01", "RangeBeginningTime": "12:00:00.000"},
        {"DATE_ACQUIRED": "2024-05-01", "SCENE_CENTER_TIME": "12:00:00.0000000Z"},
        {"pass_date": 19844, "start_time": 43200.0},
        {"system:time_start": 1714564800000},
    ],
)
def test_attributes_of_the_field_or_the_file_date_a_map(saved, sea, attrs):
    own = sea.assign_attrs(attrs)
    for scene in (open_scene(saved(own)), open_scene(saved(sea, **attrs)), screen(own)):
        assert scene.time == np.datetime64("2024-05-01T12")


def test_a_dummy_time_yields_to_the_name(saved, sea):
    dummy = sea.expand_dims(time=[0]).assign_coords(time=("time", [0.0], {"units": "days since 1-1-1"}))
    assert days_of(open_scene(saved(dummy, "sst_20240501.nc"))) == TEXT[:1]


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap", "julian"])
@pytest.mark.parametrize("axis", ["time", "time_counter"])
def test_gdals_copy_keeps_the_calendar_and_the_surface(saved, stack, tmp_path, calendar, axis):
    dates = xr.date_range("2024-05-01", periods=3, calendar=calendar, use_cftime=True)
    deep = xr.concat([stack, stack - 9], "depth").assign_coords(depth=[0.5, 90], time=dates).rename(time=axis)
    deep.lat.attrs["units"], deep.lon.attrs["units"] = "degrees_north", "degrees_east"
    deep[axis].encoding = {"units": "days since 1850-01-01", "dtype": "f8"}
    path = saved(deep.transpose(axis, ...).assign_attrs(stack.attrs))
    rasterio.shutil.copy(f"netcdf:{path}:sst", tmp_path / "copy.tif", driver="GTiff")
    scene = open_scene(tmp_path / "copy.tif")
    assert days_of(scene) == TEXT
    assert_array_equal(scene.sst.sortby("lat"), stack)


@pytest.mark.parametrize(
    "style",
    ["A%Y%j_sst", "sst_%Y-%m-%dT%H:%M:%SZ", "%Y_%m_%d_sst", "doy%Y%j", "sst_%d%b%Y", "X%Y.%m.%d.12.00.00"],
)
def test_band_names_date_a_stack(geotiff, stack, style):
    scene = open_scene(geotiff("a.tif", stack.values, descriptions=list(DAYS.strftime(style))))
    assert days_of(scene) == TEXT


@pytest.mark.parametrize("names", [["sst_1", "sst_2", "sst_3"], ["lyr.1", "lyr.2", "lyr.3"], [None] * 3])
@pytest.mark.parametrize("tag", ["DATE_TIME", "time", "terra's sidecar"])
def test_band_tags_and_terras_sidecar_date_a_stack(geotiff, stack, names, tag):
    path = geotiff("a.tif", stack.values, descriptions=names)
    if "sidecar" in tag:
        path.with_name("a.tif.aux.json").write_text(json.dumps({"time": TEXT, "unit": ["C"] * 3}))
        assert open_scene(f"{path}*").sst.units == "degree_Celsius"
    else:
        with rasterio.open(path, "r+") as file:
            for band, day in enumerate(TEXT, 1):
                file.update_tags(band, **{tag: day})
    scene = open_scene(path)
    assert days_of(scene) == TEXT
    assert_array_equal(scene.sst, stack)


def test_bands_keep_their_own_scales(geotiff, stack):
    counts = np.rint((stack.fillna(0) / xr.DataArray([0.01, 0.02, 0.005], dims="time")).values).astype("i2")
    path = geotiff("a.tif", counts, nodata=0, descriptions=TEXT, scales=[0.01, 0.02, 0.005])
    assert_allclose(open_scene(path).sst, stack, atol=0.011)


@pytest.mark.parametrize(
    "kind", ["bands", "months", "numbered times", "R's z", "NCO's records", "GDAL's variables", "bare cube"]
)
def test_an_undated_stack_is_filled_layer_by_layer_and_says_so(geotiff, saved, stack, kind):
    path = {
        "bands": lambda: geotiff("a.tif", stack.values),
        "months": lambda: geotiff("a.tif", stack.values, descriptions=["Jan", "Feb", "Mar"]),
        "numbered times": lambda: saved(stack.assign_coords(time=[0, 1, 2])),
        "R's z": lambda: saved(stack.assign_coords(time=[1, 2, 3]).rename(time="z")),
        "NCO's records": lambda: saved(stack.rename(time="record").expand_dims(time=DAYS[:1], axis=1)),
        "GDAL's variables": lambda: saved(
            stack.assign_coords(time=["Band1", "Band2", "Band3"]).to_dataset("time")
        ),
        "bare cube": lambda: saved(xr.DataArray(stack.values, dims=("k3", "k2", "k1"), name="sst")),
    }[kind]()
    with pytest.warns(GeosegWarning, match="3 layers .* layer by layer.* --dates"):
        scene = open_scene(path)
    assert_array_equal(scene.sst, stack)
    assert days_of(open_scene(path, dates=TEXT)) == TEXT


def test_the_command_fills_each_undated_layer_alone(geotiff, stack, cli, tmp_path):
    status, _, errors = cli("segment", geotiff("a.tif", stack.values), "-o", tmp_path / "out.nc")
    assert (status, errors.count("\n"), "layer by layer" in errors) == (0, 1, True)
    alone = geoseg.segment(open_scene(geotiff("one.tif", stack.values[0]))).estimate
    assert_allclose(xr.load_dataset(tmp_path / "out.nc").estimate[0], alone, atol=1e-4)


def test_matlabs_order_of_axes_and_loose_coordinates_are_read(saved, stack):
    loose = {
        "lon": ("nlon", stack.lon.values),
        "lat": ("nlat", stack.lat.values),
        "time": ("t", 739373.0 + np.arange(3)),
    }
    data = xr.Dataset({"sst": (("r", "c", "t"), stack.values.T), **loose})
    for scene in (open_scene(saved(data)), screen(data)):
        assert days_of(scene) == TEXT
        assert_array_equal(Grid.of(scene).ys, stack.lat)


@pytest.mark.parametrize(
    "name",
    ["LC08_L2SP_014032_20240501_20240509_02_T1.nc", "MO_sst_20240501.nc", "20240501T1010_20240502T0010.nc"],
)
def test_a_scene_is_not_made_a_composite_by_its_name(saved, sea, name):
    assert days_of(open_scene(saved(sea, name))) == TEXT[:1]


def test_a_weeks_days_stack_with_the_next_day(saved, stack):
    paths = [saved(stack.assign_coords(time=DAYS), "last_7days.nc"), saved(stack[0], "20240504.nc")]
    assert "sensor" not in open_scene(paths).coords


def test_one_band_of_an_undated_stack_can_be_chosen(geotiff, stack):
    assert_array_equal(open_scene(geotiff("a.tif", stack.values), variable="band2").sst, stack[1])


@pytest.mark.parametrize("dates", ["%d%m%Y", "2024-05-01/daily", TEXT, DAYS, ",".join(TEXT)])
def test_files_take_stated_dates(saved, stack, dates):
    paths = [saved(stack[k], f"sst{day:%d%m%Y}.nc") for k, day in enumerate(DAYS)]
    scene = open_scene(paths, dates=dates)
    assert days_of(scene) == TEXT
    assert_array_equal(scene.sst, stack)


@pytest.fixture(params=["range", "ordinals", "month", "coverage", "bounds", "stamped at its end", "title"])
def august(request, saved, sea):
    """The mean of August 2018, two kelvin warmer than the day's scene."""
    mean, first, last = (sea + 2).assign_attrs(sea.attrs), *pd.to_datetime(["2018-08-01", "2018-09-01"])
    names = {"range": "A.20180801_20180831.nc", "ordinals": "A20182132018243.L3m.nc", "month": "m_2018_08.nc"}
    if request.param in names:
        return saved(mean, names[request.param])
    if request.param == "coverage":
        return saved(mean, start_time="20180801T000000Z", stop_time="20180831T235959Z")
    if request.param == "title":
        return saved(mean.expand_dims(time=[first]), title="Monthly mean SST")
    data = mean.expand_dims(time=[first if request.param == "bounds" else last]).to_dataset()
    data["time_bnds"] = ("time", "nv"), [[first, last]]
    data.time.attrs["bounds"], data.time.encoding["units"] = "time_bnds", "days since 2000-01-01"
    return saved(data)


def test_a_composite_belongs_at_its_middle(august):
    assert days_of(open_scene(august)) == ["2018-08-16"]


def test_a_composite_is_never_merged_with_a_day(august, saved, sea, cloud):
    day = saved(sea.where(~cloud), "day_20180816T12.nc")
    scene = open_scene([august, day])
    assert_array_equal(scene.sst.isel(time=scene.composite_days == 0)[0], sea.where(~cloud))
    with pytest.warns(GeosegWarning, match="composites of 3. days are left out"):
        result = geoseg.segment(scene)
    assert_allclose(result.estimate, geoseg.segment(open_scene(day)).estimate, atol=1e-4)


def test_a_day_cut_from_a_longer_file_keeps_its_date(saved, sea):
    stale = {"time_coverage_start": "2024-05-01", "time_coverage_end": "2024-05-31"}
    scene = open_scene(saved(sea.expand_dims(time=DAYS[:1]), "sst_20240501_20240531.nc", **stale))
    assert (days_of(scene), scene.sst.attrs.get("composite_days")) == (TEXT[:1], None)


MODELS = [
    (
        {"units": "days since 2001-01-01", "calendar": "360_day"},
        57,
        ["2001-02-28", "2001-02-29", "2001-02-30"],
    ),
    (
        {"units": "days since 0000-01-01", "calendar": "noleap"},
        36500,
        ["0100-01-01", "0100-01-02", "0100-01-03"],
    ),
    (
        {"units": "days since 1-1-1", "calendar": "360.0 days in every year"},
        0,
        ["0001-01-01", "0001-01-02", "0001-01-03"],
    ),
    ({"units": "days since 1800-01-01"}, -657073, ["0001-01-01", "0001-01-02", "0001-01-03"]),
    ({"units": "days since 0000-01-01"}, 15, ["0000-01-16", "0000-01-17", "0000-01-18"]),
    ({"units": "days since 2300-01-01"}, 0, ["2300-01-01", "2300-01-02", "2300-01-03"]),
]


@pytest.mark.parametrize(("attrs", "start", "expected"), MODELS)
@pytest.mark.filterwarnings("error::xarray.SerializationWarning")
def test_model_dates_are_filled_as_real_ones_would_be_and_are_written(
    saved, stack, cli, tmp_path, attrs, start, expected
):
    dated = stack.assign_coords(time=("time", start + np.arange(3.0), attrs))
    paths = [saved(dated[k : k + 1], f"{'cab'[k]}.nc") for k in range(3)]
    assert cli("segment", *paths, "-o", tmp_path / "out.nc")[::2] == (0, "")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        time, estimate = file["time"], file["estimate"][:]
        assert [iso(date, "D") for date in netCDF4.num2date(time[:], time.units, time.calendar)] == expected
    assert_allclose(estimate, geoseg.segment(stack.assign_coords(time=DAYS)).estimate, atol=1e-3)
    assert days_of(open_scene(paths, time=f"{expected[1]}/")) == expected[1:]
    assert days_of(geoseg.segment(dated, times=[f"{expected[2]}T06:00"])) == expected[2:]


@pytest.mark.parametrize(
    "command",
    [
        "info in.nc",
        "segment in.nc --times 12h -o x.zarr",
        "segment in.nc -o x.tif",
        "plot out.nc -o x.html --time 2001-02-29/",
        "fronts out.nc -o x.geojson",
        "fronts in.nc -o x.nc",
        "walls out.nc -o x.geojson",
        "eddies out.nc -o x.geojson",
        "classify out.nc -o x.nc",
        "extract out.nc --at=-44,29 -o x.csv",
        "validate in.nc --samples 1 --sky partly",
    ],
)
def test_the_commands_take_a_thirtieth_of_february(saved, stack, cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    dated = stack.assign_coords(time=("time", 57 + np.arange(3.0), MODELS[0][0]))
    if command.startswith(("walls", "eddies")):
        dated = dated.assign_coords(lat=dated.lat + 8, lon=dated.lon - 27)
    geoseg.write(geoseg.segment(open_scene(saved(dated, "in.nc"))), "out.nc")
    status, _, errors = cli(*command.split())
    assert status == 0, errors
    if command.startswith(("fronts out", "extract", "walls")):
        assert "2001-02-30" in (tmp_path / command.split()[-1]).read_text()


@pytest.mark.parametrize("start", ["2001-02-27", "0100-02-27"])
def test_rings_are_tracked_through_a_models_february(start):
    dates = xr.date_range(start, periods=6, calendar="360_day", use_cftime=True)
    result = geoseg.segment(geoseg.synthetic.meander((64, 96), days=6, cloud=0).sst, time_window=0)
    real, model = (geoseg.gulf_stream(each) for each in (result, result.assign_coords(time=dates)))
    assert len(model.tracks) == len(real.tracks) > 0
    assert_array_equal(model.latitudes().time, dates)
    assert len(model.to_geopandas()) == len(model.__geo_interface__["features"])
