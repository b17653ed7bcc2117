"""Recipes as people type and save them."""

import pandas as pd
import pytest

from geoseg import GeosegError
from geoseg.runs.period import PeriodSection
from geoseg.runs.recipe import load_recipe

CLEAN = """\
version: 1
name: côte
sources:
  - path: données
region: [-76, 34, -70, 39]
period:
  start: 2024-05-01
  end: 2024-05-31
method:
  name: multiscale
outputs:
  folder: out
"""


def seconds(text):
    return int(pd.Timestamp(text).timestamp())


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return load_recipe(tmp_path / "job.yaml")[0]

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("version", "\ufeffversion"),
        ("  - path: données", "  - données"),
        ("[-76, 34, -70, 39]", "-76, 34, -70, 39"),
        ("[-76, 34, -70, 39]", "{south: 34, north: 39, west: -76, east: -70}"),
        *(("2024-05-01", start) for start in ("2024-5-1", "2024/05/01", "20240501", "1 May 2024", "2024-05")),
        ("2024-05-01", "2024-05-01T02:00+02:00"),
        *(("2024-05-31", end) for end in ("2024-05", "May 2024", "'May 31, 2024'", "2024-05-31 23:59:59")),
        ("method:\n  name: multiscale", "method: Multiscale"),
        ("folder: out", "folder: out\n  maps: NetCDF\n  walls: no\n  index: off"),
    ],
)
def test_other_spellings_mean_the_same(load, old, new):
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


def test_utf16_is_read_and_another_encoding_is_named(load):
    assert load(CLEAN, "utf-16") == load(CLEAN)
    with pytest.raises(GeosegError, match="Save it as UTF-8"):
        load(CLEAN, "cp1252")


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("outputs", "output", r"line 11: unknown key 'output'. Did you mean 'outputs'\?"),
        ("- path", "- pth", r"line 4: unknown key 'sources.pth'. Did you mean 'path'\?"),
        (
            "multiscale",
            "multiscal",
            r"line 10: method.name cannot be 'multiscal'. Did you mean 'multiscale'\?",
        ),
        ("2024-05-01", "01/05/2024", "line 7: .*day or the month first"),
        ("2024-05-01", "2024-02-30", "line 7: .*'2024-02-30' is not a date"),
        ("2024-05-31", "2023", "line 6: .*before the start"),
        ("  end", "  every: 1\n  end", "line 8: .*like '1 day'"),
        ("34, -70, 39", "39, -70, 34", "line 5: .*south below north"),
        ("region: [-76, 34, -70, 39]", "grid: {resolution: 0.1}", "line 5: .*Add 'region"),
        ("multiscale", "multiscale\n  parameters: {smoothnes: 2}", r"line 11: .*Did you mean 'smoothness'\?"),
        ("multiscale", "multiscale\n  parameters: {memory: -1}", "line 11: .*memory is -1"),
        ("multiscale", "exact\n  time_window: 3", "line 9: .*Leave out time_window"),
        ("version: 1", "version: 2", "line 1: .*reads version 1, not 2"),
        ("côte", "../up", "line 2: .*cannot start a file's name"),
        ("  end", "  start", "line 8: 'start' is given twice"),
        ("  end", "\tend", "line 8: .*spaces, not tabs"),
        ("version: 1", "version:\xa01", "line 2: .*no-break spaces"),
        ("données", "*.nc", "line 4: .*single quotes"),
        ("folder: out", "folder: out\n  walls: kurosio", "line 13: .*kuroshio"),
        ("folder: out", "index: true", "line 11: 'outputs.folder' is missing"),
        (CLEAN, "", "should hold 'key: value' lines"),
    ],
)
def test_a_fault_is_one_line_with_its_place_and_its_remedy(load, old, new, told):
    with pytest.raises(GeosegError, match=rf"job\.yaml.*{told}") as raised:
        load(CLEAN.replace(old, new))
    assert "\n" not in str(raised.value)


def test_the_last_days_give_the_same_noons_whenever_the_job_starts():
    period = PeriodSection(last_days=3, every="daily")
    noons = [seconds(f"2024-05-{day} 12:00") for day in (7, 8, 9)]
    assert period.times([], seconds("2024-05-09 12:00")) == noons
    assert period.times([], seconds("2024-05-10 06:17")) == noons


def test_an_open_period_has_a_map_for_each_day_with_a_scene_or_between_them():
    scenes = [seconds("2024-05-01 23:00"), seconds("2024-05-03 00:00")]
    assert PeriodSection(every="1 day").times(scenes, 2e9) == [
        seconds(f"2024-05-{day} 12:00") for day in (1, 2, 3)
    ]
