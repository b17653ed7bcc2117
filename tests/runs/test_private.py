"""What a run keeps of its inputs is not in the folder that is published, and changes no value."""

import os
import shutil
import stat

import dask
import numpy as np
import pytest
import xarray as xr

from geoseg import GeosegError
from geoseg.segmentation.tiles import Tiling
from geoseg.storage import places


def names(folder):
    return sorted(places.sizes(folder))


def test_the_published_folder_has_no_copy_of_a_scene_and_no_path(archive):
    archive.deliver(1, 2)
    archive.run({"index": True})
    assert names(archive.out / ".geoseg") in (["lock", "state.sqlite"], ["state.sqlite"])
    assert not any(bytes(archive.folder) in (archive.out / name).read_bytes() for name in names(archive.out))
    assert len(names(archive.folder / ".out.geoseg/scenes")) == 2
    assert os.name == "nt" or not (archive.folder / ".out.geoseg").stat().st_mode & stat.S_IRWXO


def test_copies_among_the_outputs_are_moved_out_and_still_stand_in_for_a_lost_file(archive):
    archive.deliver(1, 3)
    archive.run(method={"time_window": 3})
    (archive.folder / ".out.geoseg/scenes").rename(archive.out / ".geoseg/scenes")
    archive.path(1).unlink()
    archive.deliver(2)
    archive.run(method={"time_window": 3})
    assert not (archive.out / ".geoseg/scenes").exists()
    assert "pass1.nc" in xr.load_dataset(archive.map(3)).attrs["source"]


def test_a_folder_that_is_moved_alone_is_up_to_date(archive):
    archive.deliver(1, 2)
    archive.run()
    assert archive.run({"folder": shutil.move(archive.out, archive.folder / "moved")}).made == []


def test_a_damaged_copy_gives_way_to_its_file_and_a_map_names_the_file_as_it_is_called_now(archive):
    archive.deliver(1, 2)
    archive.run()
    expected = xr.load_dataset(archive.map(1))
    archive.map(1).unlink()
    max((archive.folder / ".out.geoseg/scenes").iterdir()).write_bytes(b"damaged")
    shutil.copy(archive.path(1), archive.path(9))
    assert archive.run().failed == []
    xr.testing.assert_equal(made := xr.load_dataset(archive.map(1)), expected)
    assert made.attrs["source"] == "pass1.nc, pass2.nc"


def test_copies_go_to_the_cache_if_nothing_can_be_put_beside_the_outputs(archive, monkeypatch):
    monkeypatch.setenv("GEOSEG_CACHE", str(archive.folder / "cache"))
    (archive.folder / ".out.geoseg").touch()
    archive.deliver(1)
    assert archive.run().failed == []
    assert len(list(archive.folder.glob("cache/runs/*/scenes/*.zip"))) == 1


def test_recipes_may_share_a_private_place_but_not_one_within_the_outputs(archive):
    archive.deliver(1)
    archive.run({"private": archive.folder / "kept"})
    archive.run({"private": archive.folder / "kept", "folder": archive.folder / "other"})
    assert len(list(archive.folder.glob("kept/*/scenes/*.zip"))) == 2
    with pytest.raises(GeosegError, match="Choose a place outside it"):
        archive.run({"private": archive.out / "kept"})


def test_a_buckets_copies_are_beside_its_folder_and_never_in_a_bucket_that_is_the_folder(gs, archive):
    archive.deliver(1)
    assert archive.run({"folder": "gs://bucket/site"}).failed == []
    assert [name.split("/")[0] for name in gs.objects if name.endswith(".zip")] == [".site.geoseg"]
    gs.objects.clear()
    assert archive.run({"folder": "gs://bucket"}).failed == []
    assert [name for name in gs.objects if name.endswith(".zip")] == []


@pytest.mark.parametrize("most_held", [1, 2**25])
def test_each_scene_is_reduced_once_over_many_runs_and_the_maps_are_those_of_one_call(
    archive, monkeypatch, most_held
):
    archive.deliver(*range(1, 8))
    archive.run({"folder": archive.folder / "whole"})
    shutil.rmtree(archive.folder / "in")
    prepare, calls = Tiling.prepare, []
    monkeypatch.setattr(Tiling, "prepare", lambda *given: calls.append(1) or prepare(*given))
    monkeypatch.setattr("geoseg.runs.reduced._FEWEST_PIXELS", 1)
    monkeypatch.setattr("geoseg.runs.maps.MOST_HELD_PIXELS", most_held)
    for days, warmer in (((1, 2, 3), 0), ((4,), 1), ((4,), 0), ((5, 6, 7), 0)):
        archive.deliver(*days, warmer=warmer)
        with dask.config.set(num_workers=1):  # two that need a new scene at once would each reduce it
            assert archive.run().failed == []
    assert len(calls) == 8
    for path in archive.folder.glob("whole/maps/*"):
        xr.testing.assert_equal(xr.load_dataset(archive.out / "maps" / path.name), xr.load_dataset(path))
    kept = sorted(archive.folder.glob(".out.geoseg/reduced/*/*"))
    assert [np.datetime64(int(path.name[:10]), "s").item().day for path in kept] == [5, 6, 7]


def test_a_damaged_reduced_scene_fails_one_run_only_and_new_settings_use_none_of_the_old(
    archive, monkeypatch
):
    monkeypatch.setattr("geoseg.runs.reduced._FEWEST_PIXELS", 1)
    archive.deliver(1)
    archive.run()
    (kept,) = archive.folder.glob(".out.geoseg/reduced/*/*")
    kept.write_bytes(kept.read_bytes()[:-100])
    archive.map(1).unlink()
    assert "damaged" in archive.run().failed[0]["error"]
    assert archive.run().failed == []
    archive.run(method={"time_window": 1, "parameters": {"cloud_contrast": 0.5}})
    assert not kept.exists()
