import bz2
import gzip
import re

import netCDF4
import numpy as np
import pytest
import rasterio
import zarr

from geoseg import GeosegError, open_scene
from geoseg.storage import compression

MAP = ("lat", "lon")


def refusal(*arguments, **options):
    with pytest.raises(GeosegError) as caught:
        open_scene(*arguments, **options).compute()
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def noise():
    return np.random.default_rng(0).uniform(5, 25, (200, 200))


def test_missing_files_patterns_and_folders_are_named(tmp_path):
    assert "gone.nc does not exist" in refusal(tmp_path / "gone.nc")
    assert "no file matches" in refusal(str(tmp_path / "*.nc"))
    assert "holds no NetCDF" in refusal(tmp_path)
    assert "no input" in refusal([])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"\x0e\x03\x13\x01", "HDF4"),
        (b"\x1f\x8bnot", "cannot read"),
        (b"CDF\x01\xff", "cannot read|no sea"),
    ],
)
def test_file_of_another_kind_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "scene.nc").write_bytes(content)
    assert re.search(cause, refusal(tmp_path / "scene.nc"))


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "tif", "gz"])
@pytest.mark.parametrize("lost", [16, 40_000])
def test_truncated_file_is_refused_and_never_read_as_zeros(netcdf, geotiff, packed, noise, kind, lost):
    if kind == "tif":
        path = geotiff("scene.tif", noise.astype("f4"))
    else:
        path = netcdf(sst=packed(noise), format=kind.replace("gz", "NETCDF4"))
    content = gzip.compress(path.read_bytes()) if kind == "gz" else path.read_bytes()
    path.write_bytes(content[:-lost])
    assert re.search(r"scene\.\w+.*cut short", refusal(path))


def test_damage_inside_a_file_shows_as_one_line_when_it_is_read(netcdf, packed, noise):
    path = netcdf(sst=packed(noise), chunks=(200, 200))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 100] = bytes(100)
    path.write_bytes(content)
    scene = open_scene(path)
    with pytest.raises(GeosegError, match=r"cannot read scene\.nc"):
        scene.compute()


def test_file_replaced_after_opening_is_not_unpacked_with_the_old_scale(netcdf, packed, celsius):
    scene = open_scene(netcdf(sst=packed(celsius)))
    netcdf(sst=packed(celsius, 0.001, 290, long_name="corrected"))
    with pytest.raises(GeosegError, match="has changed"):
        scene.compute()


def test_the_variable_must_be_plain(netcdf, packed, celsius):
    two = netcdf("pass.nc", sst=packed(celsius), sst4=packed(celsius))
    assert (
        refusal(two) == "pass.nc has two temperature variables, 'sst' and 'sst4'. Choose one with --variable."
    )
    assert "no variable 'SST'. Choose among 'sst' and 'sst4'" in refusal(two, variable="SST")
    none = netcdf(wind=(MAP, celsius, {"units": "m/s"}), air_temperature=packed(celsius))
    assert "no sea temperature variable. Choose among 'wind' and 'air_temperature'" in refusal(none)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bbox": "1,2,3"}, "not four numbers"),
        ({"bbox": (0, 50, 10, 40)}, "south below north"),
        ({"bbox": (np.nan, 0, 10, 40)}, "impossible"),
        ({"time": "01/02/2024"}, "cannot read the time"),
        ({"time": "2024-02/2024-01"}, "ends before it starts"),
        ({"time": "2019"}, "runs from 2020-05-01T00:00"),
        ({"grid": -1}, "not a resolution"),
        ({"grid": 1e-7}, "too large"),
        ({"min_quality": 7}, "from 0 to 5"),
    ],
)
def test_impossible_options_name_the_remedy(netcdf, packed, celsius, options, cause):
    assert cause in refusal(netcdf("20200501.nc", sst=packed(celsius)), **options)


def test_undated_files_cannot_be_stacked(netcdf, packed, celsius):
    assert "has no date" in refusal([netcdf(name, sst=packed(celsius)) for name in ("a.nc", "b.nc")])


def test_disordered_axis_is_refused(netcdf, packed, celsius):
    assert "out of order" in refusal(netcdf(sst=packed(celsius), lat=(("lat",), np.zeros(12), {})))


def test_inverted_mask_is_refused_rather_than_hiding_the_sea(netcdf, packed, celsius):
    assert "inverted" in refusal(netcdf(sst=packed(celsius), mask=(MAP, np.isnan(celsius).astype("i1"), {})))


@pytest.mark.parametrize("shape", [(2**31, 2), (10**6, 10**6)])
def test_absurd_netcdf_header_is_refused(tmp_path, shape):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:
        for dim, size in zip(MAP, shape, strict=True):
            file.createDimension(dim, size)
            file.createVariable(dim, "f8", dim, chunksizes=[2])
        file.createVariable("sst", "i2", MAP, chunksizes=[2, 2]).units = "K"
    assert "past the limit" in refusal(tmp_path / "huge.nc")


def test_absurd_geotiff_and_zarr_headers_are_refused(tmp_path):
    tiles = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True, "bigtiff": "yes"}
    place = rasterio.Affine(1e-5, 0, 0, 0, -1e-5, 0)
    rasterio.open(
        tmp_path / "huge.tif", "w", "GTiff", 10**6, 10**6, 1, "EPSG:4326", place, "int16", **tiles
    ).close()
    zarr.open_group(tmp_path / "huge.zarr").create_array(
        "lat", shape=(10**12,), dtype="f8", dimension_names=["lat"]
    )
    assert "past the limit" in refusal(tmp_path / "huge.tif")
    assert "past the limit" in refusal(tmp_path / "huge.zarr")


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "tif", "forged"])
@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_file_that_expands_without_end_is_refused(
    netcdf, geotiff, packed, celsius, tmp_path, monkeypatch, kind, compress
):
    monkeypatch.setattr(compression, "_UNQUESTIONED", 2**20)
    if kind == "forged":
        start = b"\x89HDF\r\n\x1a\n" + b"\xff" * 60
    else:
        start = (
            geotiff("a.tif", celsius) if kind == "tif" else netcdf(sst=packed(celsius), format=kind)
        ).read_bytes()
    (tmp_path / "bomb.nc.gz").write_bytes(compress(start) + compress(bytes(2**21)) * 200)
    assert "expands past" in refusal(tmp_path / "bomb.nc.gz")
    assert sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*") if file.is_file()) == 0


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "tif"])
def test_honest_file_may_expand_a_thousandfold(netcdf, geotiff, packed, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(compression, "_UNQUESTIONED", 2**20)
    variable, lat = packed(np.full((1500, 1500), 15.0)), (("lat",), np.linspace(-50, -40, 1500), {})
    place = rasterio.Affine(0.001, 0, -130, 0, -0.001, -40)
    path = (
        geotiff("a.tif", variable[1], transform=place)
        if kind == "tif"
        else netcdf(sst=variable, lat=lat, format=kind)
    )
    (tmp_path / "flat.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    assert open_scene(tmp_path / "flat.gz").sst.shape == (1500, 1500)
