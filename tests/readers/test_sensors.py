"""Mixed files: what a sensor is, which grid and units they share, and what is no observation."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import geoseg
from geoseg import GeosegWarning, open_scene
from geoseg.readers import is_output
from geoseg.status import Status


@pytest.mark.parametrize("hour", ["12", "15"])
def test_the_command_a_list_one_scene_and_a_recipe_agree(saved, sea, cloud, cli, tmp_path, hour):
    coarse = (sea.coarsen(lat=4, lon=4).mean() + 273.65).assign_attrs(units="K")
    paths = [saved(coarse, f"coarse_20240501T{hour}.nc"), saved(sea.where(~cloud), "fine_20240501T12.nc")]
    apart = geoseg.segment([open_scene(path) for path in paths]).compute()
    assert_allclose(apart.estimate[0].where(cloud).mean(), sea.where(cloud).mean(), atol=0.15)
    scene = open_scene(paths)
    assert_array_equal(scene.sensor, [0, 1])
    assert cli("segment", *paths, "-o", tmp_path / "out.nc")[0] == 0
    period = {"start": "2024-05-01T12:00", "end": "2024-05-01T12:00"}
    geoseg.run(
        {"sources": list(map(str, paths)), "period": period, "outputs": {"folder": str(tmp_path / "run")}}
    )
    for result in (
        geoseg.segment(scene),
        geoseg.segment(scene.compute()),
        xr.load_dataset(tmp_path / "out.nc"),
        xr.load_dataset(tmp_path / "run/maps/map_20240501T120000.nc"),
    ):
        assert_allclose(result.estimate, apart.estimate, atol=1e-4)


@pytest.mark.parametrize("thinning", [1, 2])
def test_a_file_over_the_next_box_widens_the_grid(saved, sea, thinning):
    beside = sea.copy(data=sea.values[::-1]).assign_coords(lon=sea.lon + 2.4)[::thinning, ::thinning]
    paths = [saved(sea, "a_20240501.nc"), saved(beside, "b_20240501.nc")]
    for data in (open_scene(paths), [open_scene(path) for path in paths]):
        result = geoseg.segment(data).compute()
        contrast = result.estimate[0, 4] - result.estimate[0, -4]  # the two fronts face opposite ways
        assert contrast[:30].mean() < -3.5
        assert contrast[66:94].mean() > 3.5


def test_a_coarse_backdrop_is_cut_to_the_fine_grid_unless_a_box_asks_for_more(saved, sea):
    paths = [saved(sea[10:30, 10:30], "a_20240501.nc"), saved(sea[::4, ::4], "b_20240501.nc")]
    assert open_scene(paths).sst.shape == (2, 20, 20)
    assert open_scene(paths, bbox=(-45, 28, -43, 29.8)).sst.shape > (2, 34, 38)


def test_a_file_too_far_off_to_share_a_grid_is_named(saved, sea):
    fine = sea.assign_coords(lat=sea.lat / 100, lon=sea.lon / 100)
    with pytest.warns(GeosegWarning, match=r"part of b_20240501\.nc within .* a_20240501\.nc"):
        open_scene([saved(fine, "a_20240501.nc"), saved(sea, "b_20240501.nc")])


@pytest.mark.parametrize("odd", range(3))
@pytest.mark.parametrize("shift", [0, 0.5])
def test_one_kelvin_file_does_not_change_a_series_units(saved, sea, odd, shift):
    kelvin = (sea + 273.15).assign_attrs(units="K").assign_coords(lon=sea.lon + shift)
    sst = open_scene([saved(kelvin if k == odd else sea, f"2024050{k + 1}.nc") for k in range(3)]).sst
    assert sst.units == "degree_Celsius"
    assert_allclose(sst.mean(("lat", "lon")), sea.mean(), atol=1e-3)


@pytest.mark.parametrize(
    "kind", ["result.nc", "result.tif", "result.zarr", "ghrsst", "fronts", "classes", "xarray"]
)
def test_an_output_among_the_inputs_is_no_observation(saved, sea, cloud, tmp_path, kind):
    source = geoseg.write(
        sea.where(~cloud).expand_dims(time=[np.datetime64("2024-05-01")]), tmp_path / "in.nc"
    )
    result, path = geoseg.segment(open_scene(source)).compute(), tmp_path / (kind if "." in kind else "a.nc")
    if kind == "xarray":
        result.estimate.to_netcdf(path)
    else:
        made = {"fronts": geoseg.fronts, "classes": geoseg.classify}.get(kind, lambda result: result)(result)
        geoseg.write(made, path, format="ghrsst" if kind == "ghrsst" else None)
    assert (is_output(str(path)), is_output(str(source))) == (True, False)
    with pytest.warns(GeosegWarning, match="own output"):
        assert_array_equal(open_scene(tmp_path).sst[0], sea.where(~cloud))


def test_a_folder_of_nothing_but_outputs_is_read_only_on_request(sea, cli, tmp_path):
    path = geoseg.write(geoseg.segment(sea), tmp_path / "maps/old.nc")
    assert "only geoseg's own outputs" in cli("segment", path.parent, "-o", tmp_path / "new.nc")[2]
    assert_allclose(open_scene(path.parent, variable="estimate").sst, open_scene(path).sst)


def test_a_command_can_write_twice_into_its_inputs_folder(saved, sea, cloud, cli, tmp_path):
    saved(sea.where(~cloud), "20240501.nc")
    for _ in range(2):
        assert cli("segment", tmp_path, "-o", tmp_path / "out.nc")[0] == 0
        assert_array_equal(xr.load_dataset(tmp_path / "out.nc").status[0] == Status.FILLED, cloud)
