"""A folder that 0.1.0 made never mixes estimators in silence."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import geoseg

DAYS = [f"2025-04-0{day}T00:00:00Z" for day in (1, 2, 3)]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("stored-0.1.0.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)


def estimates(pattern="*.nc"):
    paths = sorted(Path("out/maps").glob(pattern))
    return [xr.load_dataset(path, decode_timedelta=False).estimate for path in paths]


def test_old_maps_are_counted_until_one_command_remakes_them(cli):
    last = xr.load_dataset("in/day3.nc")
    geoseg.write(last.assign_coords(time=last.time + np.timedelta64(3, "D")), "in/day6.nc")
    (warning,) = geoseg.run("recipe.yaml").warnings
    assert "made 3 of the maps" in warning and "To remake 3, run once with --remake." in warning
    assert json.loads(Path("out/summary.json").read_text())["earlier_estimator"] == DAYS
    old = estimates()

    planned = geoseg.run("recipe.yaml", remake=True, dry_run=True).made
    assert sum(path.endswith(".nc") for path in planned) == 3
    assert cli("run", "recipe.yaml", "--remake")[0] == 0
    assert [a.equals(b) for a, b in zip(old, estimates(), strict=True)] == [False, False, False, True]
    assert all(a.equals(b) for a, b in zip(estimates(), estimates("*.zarr"), strict=True))
    again = geoseg.run("recipe.yaml", remake=True)
    assert (again.made, again.warnings) == ([], [])


def test_a_map_that_would_lose_a_scene_is_not_remade_and_is_still_counted():
    old = estimates()
    Path("in/day1.nc").unlink()
    assert geoseg.run("recipe.yaml").remakeable == 1
    summary = geoseg.run("recipe.yaml", remake=True)
    assert [a.equals(b) for a, b in zip(old, estimates(), strict=True)] == [True, True, False]
    assert (summary.earlier_estimator, summary.remakeable) == (DAYS[:2], 0)
    assert "no longer cover 2" in summary.warnings[-1]


def test_maps_before_the_period_are_counted():
    recipe = yaml.safe_load(Path("recipe.yaml").read_text()) | {"period": {"start": "2025-04-03"}}
    summary = geoseg.run(recipe, dry_run=True)
    assert (summary.earlier_estimator, summary.remakeable) == (DAYS, 1)
