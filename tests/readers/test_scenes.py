import gzip
import pickle
import shutil
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import open_scene
from geoseg.readers.netcdf import NetCDF
from geoseg.storage import cache
from geoseg.times import period, time_in_name

MAP = ("lat", "lon")


@pytest.fixture
def reads(monkeypatch):
    """The number of values in each read of a NetCDF file."""
    sizes, read = [], NetCDF.read

    def counted(self, requests):
        found = read(self, requests)
        sizes.extend(values.size for values in found)
        return found

    monkeypatch.setattr(NetCDF, "read", counted)
    return sizes


@pytest.fixture
def days(netcdf, packed, celsius):
    return [netcdf(f"sst_202005{day:02}.nc", sst=packed(celsius + day)) for day in range(1, 7)]


def test_opening_reads_no_pixels_and_a_selection_reads_only_its_own(days, reads):
    scene = open_scene(days, bbox=(-130, -40, -129.5, -39.75), time="2020-05-02/2020-05-03")
    assert reads == []
    assert scene.compute().sst.shape == (2, 2, 3)
    assert reads == [6, 6]


def test_chunks_are_powers_of_two_and_each_stored_value_is_read_once(netcdf, packed, reads):
    values = np.random.default_rng(0).integers(0, 30, (1300, 2200)).astype(float)
    axes = {dim: ((dim,), -50 + 0.001 * np.arange(n), {}) for dim, n in zip(MAP, values.shape, strict=True)}
    sst = open_scene(netcdf(sst=packed(values), chunks=(600, 550), **axes)).sst
    assert sst.chunks == ((1024, 276), (1024, 1024, 152))
    assert_allclose(sst, values + 273.15, atol=1e-4)
    assert sorted(reads) == [100 * 1100] * 2 + [1200 * 1100] * 2


def test_overlapping_series_are_merged_in_order(netcdf, packed, celsius):
    def series(name, *steps):
        time = ("time",), np.array(steps, float), {"units": "days since 2020-01-01"}
        return netcdf(name, sst=packed(celsius + np.array(steps)[:, None, None]), time=time)

    scene = open_scene([series("a.nc", 4, 2, 0), series("b.nc", 1, 2, 3, 9)], time=slice(None, "2020-01-05"))
    assert_allclose(scene.sst[:, 0, 0] - 283.15, range(5), atol=1e-4)


def test_files_on_different_grids_share_the_finest(netcdf):
    def plane(name, step, west, units, shift, **more):
        lat, lon = (
            -40 + step * (np.arange(round(2 / step)) + 0.5),
            west + step * (np.arange(round(2 / step)) + 0.5),
        )
        values = (MAP, shift + 55 + lat[:, None] + 0 * lon, {"units": units})
        more = {key: (MAP, 0 * values[1] + value, {}) for key, value in more.items()}
        return netcdf(name, sst=values, lat=(("lat",), lat, {}), lon=(("lon",), lon, {}), **more)

    scene = open_scene(
        [plane("20200102.nc", 0.25, 231, "K", 273.15, err=0.3), plane("20200101.nc", 0.1, -130, "degC", 0)]
    )
    assert scene.sst.shape == (2, 20, 30)
    assert scene.sst.units == "degree_Celsius"
    assert_allclose(scene.sst[:, 2:-2, 15], np.tile(55 + scene.lat[2:-2], (2, 1)), atol=1e-4)
    assert_allclose(scene.observation_error[:, 5, 15], [np.nan, 0.3])
    assert_array_equal(scene.sst[:, 5, [0, -1]].notnull(), [[1, 0], [0, 1]])


def test_folder_pattern_and_list_agree_and_sidecars_are_passed_over(days, tmp_path):
    for name in ("notes.txt", "sst_20200501.nc.md5", "._sst_20200501.nc"):
        (tmp_path / name).write_text("not data")
    scene = open_scene(days)
    xr.testing.assert_identical(open_scene(tmp_path), scene)
    xr.testing.assert_identical(open_scene(str(tmp_path / "sst_*")), scene)
    assert scene.encoding["sources"] == [str(path) for path in days]


def test_name_with_brackets_spaces_and_accents_is_a_name(days, tmp_path):
    assert open_scene(shutil.copy(days[0], tmp_path / "mer d'Irlande [é] 20200501.nc")).sst.count() == 186


def test_scene_is_pickled_and_read_by_a_cluster(days):
    from distributed import Client

    scene = open_scene(days)
    with Client(processes=False, n_workers=1, threads_per_worker=4, dashboard_address=None):
        for _ in range(3):
            computed = pickle.loads(pickle.dumps(scene)).compute()
    xr.testing.assert_identical(computed, scene.compute(scheduler="synchronous"))


def test_expanded_copies_are_bounded_and_come_back_when_needed(days, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHED_BYTES", 0)
    for path in days:
        path.with_suffix(".nc.gz").write_bytes(gzip.compress(path.read_bytes()))
    scene = open_scene(str(tmp_path / "*.gz"))
    assert len(list(tmp_path.glob("cache/expanded/*/content"))) < len(days)
    assert_array_equal(scene.sst.compute(scheduler="synchronous"), open_scene(days).sst)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        (
            "19960106134722-NCEI-L3C_GHRSST-SSTskin-AVHRR_Pathfinder-PFV5.3_NOAA14_G_1996006_day.nc",
            "1996-01-06T13:47:22",
        ),
        ("oisst-avhrr-v02r01.20240501_preliminary.nc", "2024-05-01"),
        ("goes19_20250426T17.tif", "2025-04-26T17"),
        ("sst_2024-05-01_06-30.tif", "2024-05-01T06:30"),
        ("sst_20240501_01km.tif", "2024-05-01"),
        ("sst_20240501_20240508.tif", "2024-05-01"),
        ("A2018035.L3m_DAY_SST.nc", "2018-02-04"),
        ("A2018035123000.L2_LAC_SST.nc", "2018-02-04T12:30"),
        ("OR_ABI-L2-SSTF-M6_G16_s20192001200378_e.nc", "2019-07-19T12:00:37"),
        ("monthly_2024_05.tif", "2024-05-01"),
        ("sst_01-02-2024.tif", None),
        ("gulf_stream_1km.nc", None),
    ],
)
def test_date_is_found_in_a_name_unless_it_is_ambiguous(name, time):
    assert time_in_name(name) == (time and np.datetime64(time))


@pytest.mark.parametrize(
    ("time", "first", "last"),
    [
        ("2024-02", "2024-02-01", "2024-02-29T23:59:59"),
        ("20240201/2024-02-03T06Z", "2024-02-01", "2024-02-03T06:59:59"),
        (date(2024, 2, 1), "2024-02-01", "2024-02-01T23:59:59"),
        (("2024", np.datetime64("2024-03-01T12:00:00")), "2024-01-01", "2024-03-01T12:00:00"),
        (datetime(2024, 2, 1, 2, tzinfo=timezone(timedelta(hours=2))), "2024-02-01", "2024-02-01"),
    ],
)
def test_period_includes_the_whole_of_its_last_unit(time, first, last):
    assert_array_equal(np.array(period(time)).astype("M8[s]"), np.array([first, last], "M8[s]"))


def test_info_counts_the_pixels_that_each_rule_drops(netcdf, packed, celsius, cli):
    quality, flags = np.full((12, 16), 5, "i1"), np.zeros((12, 16), "i2")
    quality[0], flags[:, 0], celsius[-1, -1] = 2, 2, 60
    path = netcdf(
        sea_surface_temperature=packed(celsius), quality_level=(MAP, quality, {}), l2p_flags=(MAP, flags, {})
    )
    status, output, _ = cli("info", path)
    lines = {line[:20].strip(): line[20:].split()[0] for line in output.splitlines()}
    assert status == 0
    expected = {
        "product": "GHRSST",
        "units": "K",
        "no value": "6",
        "land": "12",
        "low quality": "15",
        "out of range": "1",
        "kept": "158",
    }
    assert expected.items() <= lines.items()
