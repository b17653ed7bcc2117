"""An output appears whole or not at all, and nothing else is harmed."""

import os
import subprocess
import sys

import pytest
import xarray as xr

import geoseg
from geoseg import GeosegError
from geoseg.storage.atomic import replacing

NAMES = ["out.nc", "out.zarr", "out.tif"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_in_the_last_chunk_leaves_the_old_output_and_nothing_else(make_result, tmp_path, name):
    def spoil(block, block_id=None):
        if block_id[0] == 5:
            raise ZeroDivisionError
        return block

    result = make_result(days=6).chunk(time=1)
    geoseg.write(result, tmp_path / name)
    before = contents(tmp_path)
    result["estimate"].data = result.estimate.data.map_blocks(spoil, meta=result.estimate.data._meta) + 1
    with pytest.raises(ZeroDivisionError):
        geoseg.write(result, tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "limit"), [("out.nc", 3000), ("out.nc", 3e5), ("out.tif", 3e5), ("out.zarr", 3000)]
)
def test_running_out_of_room_is_one_line_and_leaves_the_old_output(make_result, tmp_path, name, limit):
    resource = pytest.importorskip("resource")
    geoseg.write(make_result(), tmp_path / name)
    before, usual = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    result = make_result((100, 100), days=20) if limit > 3000 else make_result((100, 100))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), usual[1]))
    try:
        with pytest.raises(GeosegError, match=r"^cannot write .*out\..*free space\.$"):
            geoseg.write(result, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_overwritten_under_any_name(make_result, tmp_path, link):
    source = output = geoseg.write(make_result(), tmp_path / "in.nc")
    if link:
        link(source, output := tmp_path / "other.nc")
    before = contents(tmp_path)
    with xr.open_dataset(source) as data, pytest.raises(GeosegError, match="would overwrite the input"):
        geoseg.write(data, output)
    assert contents(tmp_path) == before


def test_a_store_is_replaced_whole_but_a_folder_of_other_things_never_is(make_result, tmp_path):
    geoseg.write(make_result(days=3), tmp_path / "out.zarr")
    geoseg.write(make_result(days=1)[["edge"]], tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr" / "estimate").exists()
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr" / "thesis.txt").write_text("years of work")
    with pytest.raises(GeosegError, match="is a folder"):
        geoseg.write(make_result(), tmp_path / "notes.zarr")


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_another_process_can_open_the_output_at_once(make_result, tmp_path):
    path = geoseg.write(make_result().chunk(time=1), tmp_path / "out.nc")
    subprocess.run([sys.executable, "-c", f"import netCDF4; netCDF4.Dataset({str(path)!r}, 'a')"], check=True)


def test_each_block_is_computed_once_for_all_variables(make_result, tmp_path):
    calls = []

    def solve(block):
        calls.append(block.shape)
        return block

    data = make_result((700, 40), days=3).estimate.chunk(time=1, lat=300)
    solved = data.copy(data=data.data.map_blocks(solve, meta=data.data._meta))
    result = xr.Dataset({"a": solved + 1, "b": solved * 2, "learnt": solved.mean(["lat", "lon"])})
    for name in NAMES:
        calls.clear()
        geoseg.write(result, tmp_path / name)
        assert len(calls) == 9
