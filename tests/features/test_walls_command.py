import json

import pandas as pd
import pyogrio
import pytest

import geoseg


@pytest.fixture
def saved(ocean, as_result, tmp_path):
    return geoseg.write(as_result(ocean.truth), tmp_path / "result.nc")


def properties(path):
    return pd.DataFrame(feature["properties"] for feature in json.loads(path.read_text())["features"])


def test_gdal_reads_the_walls_of_a_result(cli, saved, tmp_path):
    status, _, _ = cli("walls", saved, "-o", tmp_path / "w.geojson", "--table", tmp_path / "w.csv")
    table = pyogrio.read_dataframe(tmp_path / "w.geojson")
    assert status == 0
    assert table.crs.to_epsg() == 4326
    assert table.kind.value_counts().to_dict() == {
        "north_wall": 4,
        "south_wall": 4,
        "warm_ring": 8,
        "cold_ring": 8,
    }
    assert table.time.iloc[0] == pd.Timestamp("2025-04-01", tz="UTC")
    assert table.is_valid.all()
    rows = pd.read_csv(tmp_path / "w.csv")
    assert list(rows) == ["time", "wall", "lon", "latitude"]
    assert rows.latitude.between(35, 39).all()


def test_daily_results_can_be_joined_and_subset(cli, ocean, as_result, tmp_path):
    for day in range(3):
        geoseg.write(as_result(ocean.truth[[day]]), tmp_path / f"{9 - day}.nc")
    cli(
        "walls",
        tmp_path / "*.nc",
        "-o",
        tmp_path / "w.json",
        "--time",
        "2025-04-02/",
        "--bbox",
        "-70,33,-64,41",
    )
    found = properties(tmp_path / "w.json")
    assert found.time.unique().tolist() == ["2025-04-02T00:00:00Z", "2025-04-03T00:00:00Z"]
    assert found.ring_id.nunique() == 2


def test_scenes_are_segmented_first(cli, ocean, tmp_path):
    ocean[["sst"]].to_netcdf(tmp_path / "scenes.nc")
    assert "north wall at 4" in cli("walls", tmp_path / "scenes.nc", "-o", tmp_path / "w.geojson")[1]


def test_scene_of_another_sea_says_why_it_has_no_walls(cli, saved, tmp_path):
    status, printed, _ = cli("walls", saved, "-o", tmp_path / "w.geojson", "--corridor", "Kuroshio")
    assert status == 0 and "outside" in printed
    assert set(properties(tmp_path / "w.geojson").status) == {"undetermined"}


@pytest.mark.parametrize(
    "options",
    [
        ("--previous", "absent.geojson"),
        ("--time", "1999"),
        ("--bbox", "0,0,1,1"),
        ("--table", "w.geojson/t.csv"),
    ],
)
def test_fault_is_one_line_and_keeps_the_old_output(cli, saved, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.geojson").write_text("old")
    status, _, error = cli("walls", saved, "-o", "w.geojson", *options)
    assert (status, error.count("\n"), (tmp_path / "w.geojson").read_text()) == (1, 1, "old")
