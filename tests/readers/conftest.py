import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def celsius():
    """Twelve rows by sixteen columns with no symmetry, in whole hundredths, and a cloud."""
    values = 10 + 0.5 * np.arange(12)[:, None] + 0.03 * np.arange(16)
    values[3:5, 6:9] = np.nan
    return values


@pytest.fixture
def netcdf(tmp_path):
    """Write numbers as given. A variable is (dims, values, attrs), by default in the Pacific."""

    def write(name="scene.nc", *, attrs=None, format="NETCDF4", chunks=None, axes=True, **variables):
        if axes:
            sizes = {d: n for v in variables.values() if v for d, n in zip(v[0], np.shape(v[1]), strict=True)}
            variables.setdefault("lat", (("lat",), -40 + 0.25 * np.arange(sizes.get("lat", 1)), {}))
            variables.setdefault("lon", (("lon",), -130 + 0.25 * np.arange(sizes.get("lon", 1)), {}))
        with netCDF4.Dataset(tmp_path / name, "w", format=format) as file:
            file.setncatts(attrs or {})
            for key, (dims, values, own) in variables.items():
                values, own = np.asarray(values), dict(own)
                for dim, size in zip(dims, values.shape, strict=True):
                    if dim not in file.dimensions:
                        file.createDimension(dim, size)
                storage = (
                    {"zlib": True, "chunksizes": chunks[-len(dims) :]} if chunks and len(dims) > 1 else {}
                )
                fill = own.pop("_FillValue", None)
                variable = file.createVariable(key, values.dtype, dims, fill_value=fill, **storage)
                variable.setncatts(own)
                variable.set_auto_maskandscale(False)
                variable[...] = values
        return tmp_path / name

    return write


@pytest.fixture
def packed():
    """Celsius as GHRSST stores it: a variable for `netcdf`."""

    def pack(celsius, scale=0.01, offset=273.15, **attrs):
        stored = np.nan_to_num(np.rint((celsius + 273.15 - offset) / scale), nan=-32768).astype("i2")
        packing = {"scale_factor": np.float32(scale), "add_offset": np.float32(offset), "_FillValue": -32768}
        return ("time", "lat", "lon")[-stored.ndim :], stored, {"units": "kelvin", **packing, **attrs}

    return pack


@pytest.fixture
def geotiff(tmp_path):
    """Write bands, whose first row is the northernmost. By default the pixels are those of `netcdf`."""

    def write(
        name, bands, *, crs="EPSG:4326", transform=None, nodata=None, tags=None, options=None, **properties
    ):
        bands = bands.reshape(-1, *bands.shape[-2:])
        count, height, width = bands.shape
        transform = transform or rasterio.Affine(0.25, 0, -130.125, 0, -0.25, -40.125 + 0.25 * height)
        with rasterio.open(
            tmp_path / name,
            "w",
            "GTiff",
            width,
            height,
            count,
            crs,
            transform,
            bands.dtype,
            nodata,
            **options or {},
        ) as file:
            file.write(bands)
            file.update_tags(**tags or {})
            for key, value in properties.items():
                setattr(file, key, value)
        return tmp_path / name

    return write


@pytest.fixture
def sea():
    """Forty by forty-eight pixels of 18 to 22 Celsius in the open Atlantic, with a front and some noise."""
    y, x = np.mgrid[:40, :48]
    values = (
        20 + 2 * np.tanh((y - 20 - 4 * np.cos(x / 9)) / 5) + np.random.default_rng(1).normal(0, 0.03, y.shape)
    )
    coords = {"lat": 28 + 0.05 * np.arange(40), "lon": -45 + 0.05 * np.arange(48)}
    return xr.DataArray(values, coords, name="sst", attrs={"units": "degC"})


@pytest.fixture
def cloud(sea):
    return (abs(sea.lat - 28.8) < 0.3) & (abs(sea.lon + 44) < 0.4)


@pytest.fixture
def saved(tmp_path):
    """Save xarray data as NetCDF."""

    def save(data, name="scene.nc", **attrs):
        data = data.to_dataset() if isinstance(data, xr.DataArray) else data
        data.assign_attrs(attrs).to_netcdf(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def curvilinear():
    """Put values on a grid that is turned a little, under the names that a model gives its axes."""

    def turn(values, name="tos", lon="nav_lon", lat="nav_lat", dims=("y", "x")):
        j, i = np.indices(values.shape[-2:])
        places = {lon: (dims[-2:], -45 + 0.05 * i - 0.008 * j), lat: (dims[-2:], 28 + 0.05 * j + 0.008 * i)}
        return xr.Dataset({name: (dims, np.array(values), {"units": "degC"})}, places)

    return turn
