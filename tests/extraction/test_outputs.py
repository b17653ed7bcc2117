"""Series as tables and pictures, and from the command line."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geoseg

LINE = "LINESTRING (-79 25, -60 35)"


@pytest.fixture
def maps(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return geoseg.write(result.isel(realization=slice(4)), "maps.nc")


def test_the_command_writes_what_the_function_gives(cli, maps):
    places = ["--at", "=Reef=-70,30", "--at", "-76,22,-60,38"]
    assert cli("extract", maps, *places, "--above", 20, "-o", "a.csv", "-o", "a.nc")[0] == 0
    expected = geoseg.extract(maps, [{"=Reef": (-70, 30)}, (-76, 22, -60, 38)], above=20)
    xr.testing.assert_equal(xr.load_dataset("a.nc"), expected)
    table = pd.read_csv("a.csv")
    assert list(table)[:6] == ["time", "place", "lon", "lat", "estimate", "uncertainty"]
    assert table.place[:2].tolist() == ["'=Reef", "76W 22N to 60W 38N"]
    assert set(table.time[:2] + table.units[:2] + table.temperature[:2]) == {
        "2024-01-30T00:00:00Zdegree_Celsiusskin"
    }
    np.testing.assert_allclose(table.probability, expected.probability.values.ravel(), rtol=1e-6, atol=1e-30)


def test_a_threshold_may_be_a_file(cli, maps, result):
    geoseg.write(xr.full_like(result.estimate[0], 293.15).assign_attrs(units="K").rename("sst"), "limit.nc")
    assert cli("extract", maps, "--at", "-70,30", "--above", "limit.nc", "-o", "a.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("a.csv").threshold, 20, atol=1e-4)


def test_a_file_of_places_is_never_overwritten(cli, maps, tmp_path):
    (tmp_path / "sites.csv").write_text("lon,lat\n-70,30\n")
    status, _, errors = cli("extract", maps, "--at", "sites.csv", "-o", "sites.csv")
    assert (status, "would overwrite the input" in errors) == (1, True)
    with pytest.raises(geoseg.GeosegError, match="would overwrite the input"):
        geoseg.write(geoseg.extract(maps, "sites.csv"), "sites.csv")


def test_lines_have_their_values_and_their_names_as_typed(result, tmp_path):
    series = geoseg.extract(result, {r"_a $\nope$": (-70, 30), "b": (-76, 22, -60, 38)}, above=20)
    main = geoseg.plot(series, tmp_path / "a.png").axes[0]
    assert [text.get_text() for text in main.get_legend().get_texts()][:2] == [r"_a $\nope$", "b"]
    np.testing.assert_array_equal(main.lines[0].get_ydata(), series.estimate[:, 0])
    assert main.get_ylabel() == "Skin temperature, °C"


@pytest.mark.parametrize("where", [LINE, [(-70 + k, 30) for k in range(12)]])
def test_a_transect_or_many_places_in_time_are_coloured_rows(result, tmp_path, where):
    series = geoseg.extract(result, where)
    mesh = geoseg.plot(series, tmp_path / "a.png", dpi=30).axes[0].collections[0]
    np.testing.assert_array_equal(mesh.get_array().filled(np.nan), series.estimate.T)


@pytest.mark.parametrize("where", [LINE, (-70, 30), [(-70, 30), (-60, 30)]])
def test_one_time_is_drawn_along_its_places(result, tmp_path, where):
    series = geoseg.extract(result.isel(time=[0]), where)
    figure = geoseg.plot(series, tmp_path / "a.png", dpi=30)
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), series.estimate[0])
    assert "2024-01-30" in figure.get_suptitle()
