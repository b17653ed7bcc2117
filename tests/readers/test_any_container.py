"""One scene, however it is stored, reads the same."""

import bz2
import gzip

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import open_scene
from geoseg.grid import Grid
from geoseg.observations import convert
from geoseg.observations.coastline import sea_mask

LAT, LON = 31.25 + 2.5 * np.arange(8), -178.75 + 2.5 * np.arange(144)
UNITS = [
    ("K", 1, 273.15),
    ("degrees Kelvin", 1, 273.15),
    ("degC", 1, 0),
    ("degree Celsius", 1, 0),
    ("degF", 1.8, 32),
]
AXES = [
    ("lat", "lon", {}, {}),
    ("Latitude", "Longitude", {}, {}),
    ("j", "i", {"units": "degrees_north"}, {"units": "degree_East"}),
    ("y", "x", {"standard_name": "latitude"}, {"standard_name": "longitude"}),
]


def stored_at_random(celsius, rng, folder, geotiff):
    def pick(options):
        return options[rng.integers(len(options))]

    (units, slope, intercept), (y, x, north, east) = pick(UNITS), pick(AXES)
    field = xr.DataArray(
        celsius * slope + intercept, {y: (y, LAT, north), x: (x, LON, east)}, (y, x), attrs={"units": units}
    )
    west = pick([-180, 0, 20])
    field = field.assign_coords(
        {x: (x, ((LON - west) % 360 + west).astype(pick(["f4", "f8"])), east)}
    ).sortby(x)
    field = field.isel({y: slice(None, None, pick([1, -1]))})
    scale, offset = pick([0.01, 0.002]) * slope, intercept + pick([0, 15]) * slope
    container = pick(["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT", "zarr", "tif"])
    path = folder / f"sst_20200501.{container[:4] if container.islower() else 'nc'}"
    if container == "tif":
        step = float(field[y][1] - field[y][0])
        place = rasterio.Affine(2.5, 0, west, 0, step, float(field[y][0]) - step / 2)
        values = np.rint((field - offset) / scale).fillna(-32768).values.astype("i2")
        geotiff(
            path.name, values, transform=place, nodata=-32768, scales=[scale], offsets=[offset], units=[units]
        )
    else:
        field = field.expand_dims(pick([{}, {"zlev": [0.0]}, {"time": [np.datetime64("2020-05-01", "ns")]}]))
        field = field.transpose(*rng.permutation(field.dims).tolist())
        field.encoding = pick(
            [
                {
                    "dtype": "i2",
                    "scale_factor": scale,
                    "add_offset": offset,
                    "_FillValue": pick([-32768, 32767]),
                },
                {"dtype": "f4", "_FillValue": pick([-999.0, np.nan, 1e20])},
                {"dtype": "f8", "_FillValue": None, "missing_value": 99999.0},
            ]
        )
        data = field.to_dataset(name=pick(["sst", "SST", "analysed_sst", "sea_surface_temperature", "temp"]))
        if container == "zarr":
            data.to_zarr(path, zarr_format=pick([2, 3]), consolidated=False)
            return path
        data.to_netcdf(path, format=container)
    suffix, compress = pick([("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
    (wrapped := path.with_name(path.name + suffix)).write_bytes(compress(path.read_bytes()))
    return wrapped


@pytest.mark.parametrize("seed", range(60))
def test_packing_units_axes_and_container_change_nothing(seed, tmp_path, geotiff):
    rng = np.random.default_rng(seed)
    celsius = np.where(rng.random((8, 144)) < 0.3, np.nan, rng.uniform(-1, 30, (8, 144)).round(2))
    scene = open_scene(stored_at_random(celsius, rng, tmp_path, geotiff), bbox=(-80, 35, 40, 48))
    grid = Grid.of(scene)
    scene = scene.transpose("time", grid.y, grid.x).sortby(grid.y)
    assert_array_equal(scene[grid.x], LON[40:88])
    assert scene.time == np.datetime64("2020-05-01")
    assert_allclose(convert(scene.sst[0], "degC"), celsius[2:7, 40:88], atol=1e-4)
    assert_array_equal(scene.sea, sea_mask(Grid("lat", "lon", LAT[2:7], LON[40:88], geographic=True)))
