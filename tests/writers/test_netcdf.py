"""A file that starts from the layout of the one before it must be as if it had been written alone."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import geoseg
from geoseg.writers import netcdf


def day(number, **changes):
    rng = np.random.default_rng(number)
    field = rng.random((1, 3, 4), np.float32)
    variables = {
        "estimate": (("time", "lat", "lon"), field + 280, {"units": "K"}),
        "bruite\u0301": ("time", rng.random(1, np.float32)),
        "count": ((), np.int16(number)),
        "sensor": ("time", ["one"]),
    }
    time = [np.datetime64("2024-05-01", "ns") + np.timedelta64(number, "D")]
    coords = {"time": time, "lat": [10.0, 11, 12], "lon": np.arange(4.0) + number}
    return xr.Dataset(variables | changes, coords, {"source": f"é{number}", "share": number / 7})


def contents(path):
    with netCDF4.Dataset(path) as file:
        attrs = {key: value for key, value in file.__dict__.items() if key not in ("history", "date_created")}
        variables = {
            name: (v.dimensions, v.dtype, v.__dict__, v[:].tolist()) for name, v in file.variables.items()
        }
        return repr((file.dimensions, attrs, variables))


@pytest.mark.parametrize(
    "second",
    [
        day(2),
        day(2).chunk(),
        day(20),
        day(2, sensor=("time", ["two"])),
        day(2, count=((), np.int16(2), {"units": "1"})),
        day(2, count=((), 2.5)),
        day(2).drop_attrs(deep=False),
        day(2).assign_attrs(share=3),
        day(2).isel(lon=slice(3)),
    ],
)
def test_a_file_keeps_nothing_of_the_one_written_before_it(second, tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "_layouts", {})
    alone = geoseg.write(second, tmp_path / "alone.nc")
    netcdf._layouts.clear()
    geoseg.write(day(1), tmp_path / "first.nc")
    assert contents(geoseg.write(second, tmp_path / "second.nc")) == contents(alone)
    assert "é1".encode() not in (tmp_path / "second.nc").read_bytes()


def test_the_maps_of_a_series_are_laid_out_once(tmp_path, monkeypatch):
    geoseg.write(day(1), tmp_path / "1.nc")
    monkeypatch.delattr(netcdf, "_lay_out")
    for number in (2, 3, 1):
        found = xr.load_dataset(geoseg.write(day(number), tmp_path / f"{number}.nc"))
        assert (found.source, found.share, found["count"]) == (f"é{number}", number / 7, number)
        xr.testing.assert_equal(found.estimate.drop_vars("crs", errors="ignore"), day(number).estimate)
