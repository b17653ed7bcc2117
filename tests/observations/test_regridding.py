import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg.grid import Grid
from geoseg.observations import covering, regrid, regridding, screen


def smooth(lon, lat):
    return 15 + 3 * np.sin(np.radians(20 * lon)) + 0.2 * lat


def gridded(box, step):
    grid = Grid.regular(box, step)
    return xr.DataArray(
        smooth(grid.xs, grid.ys[:, None]), grid.coords(), ("lat", "lon"), attrs={"units": "degC"}
    )


def swath(west=-130.0):
    """A slanting pass whose pixels widen to the edges, where its scans of ten lines overlap."""
    j, i = np.indices((200, 120))
    across = np.sinh((i - 60) / 35) * 0.35
    along = 0.01 * (j // 10 * 10 + (j % 10 - 4.5) * (1 + ((i - 60) / 60) ** 2))
    lon, lat = west + 0.95 * across + 0.3 * along, 0.95 * along - 0.3 * across
    positions = {"lon": (("nj", "ni"), (lon + 180) % 360 - 180), "lat": (("nj", "ni"), lat)}
    return xr.DataArray(smooth(lon, lat), positions, ("nj", "ni"), attrs={"units": "degC"})


def test_coarser_cells_are_precision_weighted_means():
    rng = np.random.default_rng(0)
    field = gridded((-130, 0, -128, 1), 0.05)
    field = (field + rng.normal(size=field.shape)).where(rng.random(field.shape) < 0.5)
    error = xr.DataArray(rng.uniform(0.1, 1, field.shape), field.coords).where(field.notnull())
    scene = regrid(screen(field, observation_error=error), Grid.regular((-130, 0, -128, 1), 0.25))
    total, weight, count = (
        v.coarsen(lat=5, lon=5).sum() for v in (field / error**2, error**-2, field.notnull())
    )
    assert_allclose(scene.sst, total / weight, rtol=1e-6)
    assert_allclose(scene.observation_error, np.sqrt(count / weight), rtol=1e-6)
    assert "footprint_km" not in scene.sst.attrs


def test_finer_cells_are_bilinear_and_keep_the_footprint():
    field, grid = gridded((-131, -1, -127, 2), 0.25), Grid.regular((-130, 0, -128, 1), 0.04)
    sst = regrid(field, grid).sst
    assert_allclose(sst, field.interp(lat=grid.ys, lon=grid.xs), rtol=1e-6)
    assert sst.footprint_km == pytest.approx(27.8, abs=0.1)


def test_gaps_and_land_keep_their_area_on_a_finer_grid():
    field = gridded((-130, 0, -128, 1), 0.25)
    field[:, 2:4] = np.nan
    scene = regrid(screen(field, sea=field.lon < -128.5), Grid.regular((-130, 0.25, -128, 0.75), 0.05))
    assert_array_equal(scene.sst[3].isnull(), (scene.lon > -129.5) & (scene.lon < -129))
    assert_array_equal(scene.sea[3], scene.lon < -128.5)


@pytest.mark.parametrize("west", [-130, 179.8])
@pytest.mark.parametrize("resolution", [None, 0.004, 0.05])
def test_swath_is_gridded_in_place_with_no_holes(west, resolution):
    scene = screen(swath(west))
    grid = covering([scene], resolution)
    sst = regrid(scene, grid).sst
    assert np.ptp(grid.xs) < 3
    assert abs(sst - smooth(sst.lon, sst.lat)).max() < 0.04
    x, y = (sst.lon - west + 180) % 360 - 180, sst.lat
    inner = (abs(0.95 * x - 0.3 * y) < 0.85) & (abs(0.3 * x + 0.95 * y - 0.95) < 0.9)
    assert not (sst.isnull() & inner).any()


@pytest.mark.parametrize(
    ("field", "box", "step"),
    [
        (swath(179.8), (179, 0, -179, 2), 0.03),
        (gridded((0, -20, 360, 20), 2), (-180, -10, 180, 10), 1.5),
        (gridded((-180, -20, 180, 20), 2), (150, -10, -150, 30), 0.7),
    ],
)
def test_lazy_blocks_match_one_block_with_no_seam_at_the_wrap(field, box, step, monkeypatch):
    grid = Grid.regular(box, step)
    field = field.expand_dims(time=np.array(["2020", "2021"], "M8[ns]"))
    whole = regrid(field, grid)
    monkeypatch.setattr(regridding, "CHUNK", 32)
    with dask.config.set(scheduler=None):
        lazy = regrid(field.chunk({"time": 1, field.dims[-1]: 50}), grid)
    xr.testing.assert_allclose(lazy.compute(), whole)
    assert abs(whole.sst - smooth(whole.lon, whole.lat)).sel(lat=slice(-10, 10)).max() < 0.2


def test_finest_scene_keeps_its_own_pixels_on_the_common_grid():
    fine, coarse = gridded((-130.05, 0.05, -129.05, 1.05), 0.1), gridded((-131, 0, -129, 2), 0.5)
    sst = regrid(fine, covering([screen(coarse), screen(fine)])).sst
    assert_allclose(sst.sel(lat=fine.lat, lon=fine.lon, method="nearest", tolerance=1e-6), fine)


def test_box_of_several_scenes_takes_the_short_way_round():
    grid = covering(
        [screen(gridded(box, step)) for box, step in (((-179, 0, -175, 2), 0.5), ((170, 1, 178, 4), 1))]
    )
    assert grid == Grid.regular((170, 0, -175, 4), 0.5)
