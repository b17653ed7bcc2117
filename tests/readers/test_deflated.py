"""Chunks that geoseg inflates itself hold what the netCDF library reads, and it leaves the rest to that."""

import netCDF4
import numpy as np
import pytest

import geoseg
from geoseg.readers.deflated import read_deflated

BOX = slice(1, 3), slice(30, 300), slice(7, 290)


def written(path, dtype="f4", rows=300, **storage):
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in (("time", None), ("y", 300), ("x", 290)):
            file.createDimension(dim, size)
        storage = {"compression": "zlib", "chunksizes": (2, 128, 100)} | storage
        variable = file.createVariable("sst", dtype, ("time", "y", "x"), **storage)
        variable[:3, :rows] = np.random.default_rng(0).uniform(1, 30, (3, rows, 290))
        variable.set_auto_maskandscale(False)
        return variable[BOX]


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("dtype", ["i1", "u2", "f4", "f8"])
def test_a_box_across_chunks_is_the_librarys(tmp_path, dtype, shuffle):
    expected = written(tmp_path / "a.nc", dtype, shuffle=shuffle)
    (found,) = read_deflated(tmp_path / "a.nc", [("sst", BOX)])
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "oddity", [{"rows": 100}, {"fletcher32": True}, {"compression": None}, {"dtype": ">f4", "endian": "big"}]
)
def test_unwritten_chunks_and_other_ways_of_storing_are_left_to_the_library(tmp_path, oddity):
    written(tmp_path / "a.nc", **oddity)
    assert read_deflated(tmp_path / "a.nc", [("sst", BOX)]) is None


def test_one_changed_byte_in_a_chunk_is_an_error(tmp_path):
    written(path := tmp_path / "a.nc")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(geoseg.GeosegError, match=r"a\.nc"):
        geoseg.open_scene(path, variable="sst", dates="2025-04-01/1D").load()
