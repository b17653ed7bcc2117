import errno
import gzip
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import geoseg
from geoseg.storage import cache
from geoseg.storage.compression import expanded
from geoseg.storage.downloads import made

MEGABYTE = 2**20


@pytest.fixture(autouse=True)
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("GEOSEG_CACHE_GIB", raising=False)
    monkeypatch.setattr(cache, "CACHED_BYTES", 3.5 * MEGABYTE)


def fetched(name, stamp="first"):
    return made(name, name, lambda path: path.write_bytes(os.urandom(MEGABYTE)), stamp, None)


def a_day_later(ended=True):
    """Age the cache, and end this process as far as the cache can tell."""
    for path in cache.cache_folder().rglob("*"):
        then = path.stat().st_mtime_ns - 90_000 * 10**9
        os.utime(path, ns=(then, then))
    if ended:
        cache._held.pop((cache.cache_folder() / "users", os.getpid())).release()
        cache._until_pruning.clear()


def test_a_daily_job_keeps_the_files_that_it_used_last_and_no_more():
    for day in range(8):
        paths = [fetched("mask"), fetched(f"day{day}")]
        a_day_later()
    slots = list((cache.cache_folder() / "downloads").iterdir())
    assert sorted(file.name for slot in slots for file in slot.glob("*/[!.]*")) == ["day6", "day7", "mask"]
    assert len(slots) == 3
    assert all(path.exists() for path in paths)
    assert len(list(cache.cache_folder().glob("users/[!.]*"))) <= 1


def test_nothing_that_this_process_fetched_is_removed_however_old():
    paths = [fetched(str(number)) for number in range(5)]
    a_day_later(ended=False)
    fetched("more")
    assert all(path.exists() for path in paths)


def test_what_an_earlier_command_fetched_today_stays():
    paths = [fetched(str(number)) for number in range(5)]
    cache._held.popitem()[1].release()
    fetched("more")
    assert all(path.exists() for path in paths)


def test_a_file_stays_while_another_process_has_it_and_goes_once_that_is_killed(monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE_GIB", "0")
    path = fetched("theirs")
    a_day_later()
    code = "import sys, pathlib, geoseg.storage.cache as c; c.claim_if_downloaded(pathlib.Path(sys.argv[1]))"
    command = [sys.executable, "-c", f"{code}; print(flush=True); input()", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        a_day_later(ended=False)
        fetched("one")
        assert path.exists()
        other.kill()
    fetched("two")
    assert not path.exists()


def test_a_scene_that_is_open_on_a_fetched_path_can_still_be_read(monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE_GIB", "0")
    sst = xr.DataArray(np.full((4, 4), 20.5), name="sst", attrs={"units": "degC"})
    path = made("scene", "scene.nc", sst.to_netcdf, "first", None)
    a_day_later()
    scene = geoseg.open_scene(path)
    monkeypatch.setitem(cache.SPARED_SECONDS, "downloads", 0)
    fetched("more")
    assert (scene.sst == 20.5).all()


def test_a_replaced_version_stays_only_while_a_process_may_have_it():
    first, _ = fetched("latest"), fetched("latest", "second")
    time.sleep(0.01)
    a_day_later(ended=False)
    fetched("latest", "third")
    assert first.exists()
    a_day_later()
    fetched("latest", "fourth")
    assert not first.exists()


def test_on_a_small_disk_the_cache_takes_a_quarter_of_the_room(monkeypatch):
    monkeypatch.setattr(cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * MEGABYTE))
    old = fetched("old")
    a_day_later()
    fetched("new")
    assert not old.exists()


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE_GIB", "plenty")
    with pytest.raises(geoseg.GeosegError, match="GEOSEG_CACHE_GIB is 'plenty'"):
        fetched("one")


def test_threads_never_lose_an_expanded_copy_that_they_are_reading(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE_GIB", "0")
    for number in range(6):
        (tmp_path / f"{number}.gz").write_bytes(gzip.compress(bytes([number])))

    def read(turn):
        with expanded(tmp_path / f"{turn % 6}.gz", (), int) as copy:
            time.sleep(0.002)
            return copy.read_bytes()[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, range(240))) == [turn % 6 for turn in range(240)]


def test_a_users_own_files_in_the_caches_folder_are_never_removed(monkeypatch):
    own = [cache.cache_folder() / name for name in ("downloads/cruise/ctd.csv", "users/list.txt")]
    for path in own:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    monkeypatch.setenv("GEOSEG_CACHE_GIB", "0")
    old = fetched("old")
    a_day_later()
    fetched("new")
    assert not old.exists()
    assert [path.read_text() for path in own] == ["mine", "mine"]
    assert list(own[0].parent.iterdir()) == own[:1]


@pytest.mark.parametrize("turn", range(3))
def test_a_slot_that_is_pruned_while_it_is_being_made_is_made_again(tmp_path, monkeypatch, turn):
    (path := tmp_path / "one.gz").write_bytes(gzip.compress(b"x"))
    make, calls = os.mkdir, count()

    def pruned_at_once(folder, *options):
        """The folder is there when it is to be made, and gone when Python checks that."""
        if Path(folder).parent.name == "expanded" and Path(folder).parent.exists() and next(calls) == turn:
            shutil.rmtree(folder, ignore_errors=True)
            raise FileExistsError(errno.EEXIST, "File exists", os.fspath(folder))
        make(folder, *options)

    monkeypatch.setattr(os, "mkdir", pruned_at_once)
    with expanded(path, (), int) as copy:
        assert copy.read_bytes() == b"x"
