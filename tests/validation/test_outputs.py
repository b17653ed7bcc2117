"""The table, the JSON and the picture, from Python and from the command line."""

import json
from dataclasses import replace

import pytest
from PIL import Image

import geoseg


@pytest.fixture(scope="module")
def report(stack):
    return geoseg.validate(stack, samples=2, skies=["blank"])


@pytest.fixture
def scenes(stack, tmp_path):
    stack.to_netcdf(tmp_path / "scenes.nc")
    return tmp_path / "scenes.nc"


def test_the_text_holds_each_methods_error_at_fronts(report):
    row = next(line for line in str(report).splitlines() if line.startswith("fronts")).split()
    assert int(row[1].replace(",", "")) == report.table.pixels["fronts", "geoseg"]
    assert [float(cell) for cell in row[2:5]] == pytest.approx(list(report.table.rmse["fronts"]), abs=0.006)


def test_a_files_units_stay_text_in_the_notebook_and_the_picture(report, tmp_path):
    odd = replace(report, units="<i>$\\bad{$")
    assert "<i>" not in odd._repr_html_()
    assert "<table" in odd._repr_html_()
    figure = odd.plot(tmp_path / "odd.png", dpi=30)
    assert odd.units in [axes.get_ylabel() for axes in figure.axes]


def test_the_picture_draws_the_tables_errors(report, tmp_path):
    figure = report.plot(tmp_path / "skill.png", dpi=30)
    chart = next(axes for axes in figure.axes if axes.get_title("left") == "(d) RMS error")
    line = next(line for line in chart.lines if line.get_label() == "GDAL")
    assert list(line.get_ydata()) == list(report.table.rmse.xs("gdal", level="method"))[2:]


def test_the_command_prints_and_saves_what_python_gives(cli, report, scenes, tmp_path):
    status, out, _ = cli(
        "validate",
        scenes,
        "--samples",
        2,
        "--sky",
        "blank",
        "-o",
        tmp_path / "a.json",
        "-o",
        tmp_path / "a.png",
    )
    saved = json.loads((tmp_path / "a.json").read_text("utf-8"), parse_constant=pytest.fail)
    assert status == 0
    assert "fronts" in out
    assert saved["skies"]["blank"] == pytest.approx(report.skies.loc["blank"].to_dict(), abs=1e-3)
    assert list(saved["skies"]) == ["partly", "blank", "all"]
    assert saved["sources"] == ["scenes.nc"]
    assert saved["scores"]["all"]["geoseg"] == pytest.approx(
        report.table.loc["all", "geoseg"].to_dict(), abs=1e-3
    )
    assert saved["scores"]["all"]["gdal"]["within_2sd"] is None
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.width > 1000


def test_the_commands_options_reach_segment(cli, scenes, spy):
    cli("validate", scenes, "--samples", 1, "--past-only", "--time-window", 3, "--set", "edge-threshold=0.1")
    assert {"past_only": True, "time_window": 3, "edge_threshold": 0.1}.items() <= spy[0][1].items()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["-o", "skill.nc"], "End its name in .json"), (["--set", "seed=1"], "seed is not a parameter")],
)
def test_the_command_refuses_before_it_computes(cli, scenes, spy, arguments, words):
    status, _, errors = cli("validate", scenes, *arguments)
    assert (status, spy) == (1, [])
    assert words in errors


def test_a_report_does_not_overwrite_its_input(scenes):
    (link := scenes.with_suffix(".json")).symlink_to(scenes)
    with pytest.raises(geoseg.GeosegError, match="overwrite the input"):
        geoseg.validate(geoseg.open_scene(scenes), samples=1).write(link)
