"""The inputs' licence, credit and history reach the outputs, which say what temperature they hold."""

import pytest
import rasterio
import xarray as xr

import geoseg
from geoseg.provenance import inherited
from geoseg.synthetic import meander


@pytest.fixture
def inputs(tmp_path):
    scenes = meander((32, 48), days=2)[["sst"]]
    scenes.sst.attrs["standard_name"] = "sea_surface_skin_temperature"
    (tmp_path / "in").mkdir()
    for day, spelling in enumerate(("acknowledgment", "Acknowledgement")):
        attrs = {"license": "CC-BY-4.0", spelling: f"Thank agency {day}", "history": f"made on day {day}"}
        scenes.isel(time=[day]).assign_attrs(attrs, institution="Météo").to_netcdf(tmp_path / f"in/{day}.nc")
    return tmp_path / "in"


def check(attrs):
    assert attrs["license"] == "CC-BY-4.0"
    assert attrs["acknowledgment"] == "Thank agency 0\nThank agency 1"
    assert attrs["history"].startswith("made on day 0\nmade on day 1")
    assert attrs["source_institution"] == "Météo"
    assert attrs["geoseg_temperature"] == "skin"


@pytest.mark.parametrize("options", [["a.nc"], ["a.zarr"], ["a.tif"], ["a.nc", "--format", "ghrsst"]])
def test_every_format_carries_them(cli, inputs, tmp_path, options):
    path = tmp_path / options[0]
    assert cli("segment", inputs, "-o", path, *options[1:])[0] == 0
    if path.suffix == ".tif":
        with rasterio.open(path) as file:
            check(file.tags())
    else:
        check(xr.load_dataset(path).attrs)


def test_they_come_from_each_dataset_of_a_list(inputs):
    check(geoseg.segment([xr.load_dataset(path) for path in sorted(inputs.iterdir())]).attrs)


@pytest.mark.parametrize(("window", "thanks"), [(1, "Thank agency 0\nThank agency 1"), (0, "Thank agency 1")])
def test_a_recipes_map_credits_the_scenes_that_it_used(inputs, tmp_path, window, thanks):
    geoseg.run(
        {"sources": [inputs], "method": {"time_window": window}, "outputs": {"folder": tmp_path / "out"}}
    )
    assert xr.load_dataset(max(tmp_path.glob("out/maps/*.nc"))).acknowledgment == thanks


def test_a_licence_of_ones_own_does_not_hide_that_of_the_inputs(inputs, tmp_path):
    result = geoseg.segment(geoseg.open_scene(inputs))
    attrs = xr.load_dataset(geoseg.write(result, tmp_path / "a.nc", attributes={"license": "Ours"})).attrs
    assert (attrs["license"], attrs["source_license"]) == ("Ours", "CC-BY-4.0")


@pytest.mark.parametrize(
    ("attrs", "kind"),
    [
        ({"standard_name": "sea_surface_subskin_temperature", "units": "K"}, "subskin"),
        ({"standard_name": "sea_surface_foundation_temperature", "units": "K"}, "foundation"),
        ({"standard_name": "sea_water_potential_temperature", "units": "degC"}, "depth"),
        ({"standard_name": "sea_surface_temperature", "long_name": "Skin SST", "units": "K"}, "skin"),
        ({"units": "degC"}, "unstated"),
        ({"units": "mg m-3"}, None),
    ],
)
def test_a_result_says_which_temperature_it_holds(attrs, kind):
    field = meander((32, 48), days=1).sst[0] + 273.15 * (attrs["units"] == "K")
    field.attrs = attrs
    assert geoseg.segment(field).attrs.get("geoseg_temperature") == kind


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("ncks -O /home/me/sst/in.nc ~/out/b.nc", "ncks -O in.nc b.nc"),
        (r"read C:\Users\me\in.nc, scale=1/100", "read in.nc, scale=1/100"),
        (
            "https://me:secret@host.test/a/b.nc?token=abc 2024/05/01",
            "https://host.test/a/b.nc 2024/05/01",
        ),
    ],
)
def test_a_history_loses_its_folders_and_logins(line, kept):
    assert inherited([{"history": line}]) == {"history": kept}


def test_an_archives_history_is_bounded_and_keeps_both_ends():
    lines = inherited({"history": f"day {day}"} for day in range(5000))["history"].splitlines()
    assert (len(lines), lines[0], lines[-1]) == (100, "day 0", "day 4999")
