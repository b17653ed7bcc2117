"""Draws and models, through the command line, recipes and every format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geoseg
from geoseg.readers.results import open_results
from geoseg.synthetic import meander

BOX = [-70, 35, -66, 38]


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return geoseg.open_scene(geoseg.write(meander((32, 48), days=2)[["sst"]], "in.nc"))


def test_draws_and_the_model_come_back_from_the_command(cli, scene):
    name = "out.zarr"
    assert cli("segment", "in.nc", "-o", name, "--draws", 3, "--seed", 4, "--keep-model")[0] == 0
    expected, found = geoseg.segment(scene, draws=3, seed=4, keep_model=True), open_results(name)
    for variable in ("draws", "model_variance"):
        np.testing.assert_array_equal(found[variable].transpose(*expected[variable].dims), expected[variable])
    assert cli("segment", "in.nc", "-o", "again.nc", "--model", name)[0] == 0
    assert xr.load_dataset("again.nc").geoseg_model == geoseg.Model.of(expected).to_json()


@pytest.mark.filterwarnings("error::dask.array.PerformanceWarning")
def test_a_region_in_scenes_gets_its_draws(cli, scene):
    assert cli("extract", "in.nc", "--at", ",".join(map(str, BOX)), "-o", "a.csv")[0] == 0
    pixels = (
        geoseg.segment(scene).uncertainty.sel(lon=slice(-70, -66), lat=slice(35, 38)).mean(["lat", "lon"])
    )
    errors = pd.read_csv("a.csv").uncertainty.values
    assert ((errors > 0) & (errors < pixels.values)).all()


def test_a_recipe_takes_them_to_every_format(scene, tmp_path):
    model = geoseg.Model.of(geoseg.segment(scene, keep_model=True)).to_json()
    (tmp_path / "model.json").write_text(model)
    method = {"draws": 3, "seed": 4, "keep_model": True, "model": "model.json"}
    maps = ["netcdf", "zarr", "geotiff", "ghrsst", "cube"]
    outputs = {"folder": "out", "maps": maps, "series": {"at": BOX}, "walls": True, "pages": True}
    assert not geoseg.run({"sources": ["in.nc"], "method": method, "outputs": outputs}).failed
    expected = geoseg.segment(scene, draws=3, seed=4, model=model)
    cube = xr.open_zarr("out/map.zarr").draws.transpose(*expected.draws.dims)
    np.testing.assert_allclose(cube, expected.draws, atol=1e-4)
    np.testing.assert_allclose(open_results("out/maps/*.nc").draws, expected.draws, atol=1e-4)
    errors = geoseg.extract(expected, BOX).uncertainty.squeeze()
    np.testing.assert_allclose(pd.read_csv("out/series.csv").uncertainty, errors, rtol=1e-3)


def test_a_published_method_has_no_draws(cli, scene):
    assert (
        "has no parameter 'draws'"
        in cli("segment", "in.nc", "-o", "a.nc", "--method", "exact", "--draws", 2)[2]
    )
    with pytest.raises(geoseg.GeosegError, match="exact has no draws"):
        geoseg.run(
            {"sources": ["in.nc"], "method": {"name": "exact", "draws": 2}, "outputs": {"folder": "o"}}
        )
