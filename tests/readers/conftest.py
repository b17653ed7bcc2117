import netCDF4
import numpy as np
import pytest
import rasterio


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
