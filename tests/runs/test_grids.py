"""A recipe that names no grid puts all its maps on the one that `segment` would choose."""

import numpy as np
import pytest
import xarray as xr

import geoseg
from geoseg.grid import Grid

ALONE = {"method": {"time_window": 0}}


def deliver_swath(archive, day, west, step=0.1):
    """A slanting pass over the open Pacific."""
    along, across = np.mgrid[:30, :20] * step
    lon, lat = west + across + 0.2 * along, 30 + along - 0.2 * across
    sst = (("time", "nj", "ni"), [50 - lat + 0.1 * (lon + 150)], {"units": "degree_Celsius"})
    places = {"lon": (("nj", "ni"), lon), "lat": (("nj", "ni"), lat)}
    archive.path(day).parent.mkdir(exist_ok=True)
    xr.Dataset({"sst": sst}, {"time": [np.datetime64(f"2025-04-{day:02}", "ns")], **places}).to_netcdf(
        archive.path(day)
    )


def grids(archive):
    return [Grid.of(xr.load_dataset(path)) for path in sorted(archive.out.glob("maps/*"))]


@pytest.mark.parametrize("region", [None, [-151, 29, -145, 34]])
def test_swaths_share_the_grid_of_segment_and_keep_their_values(archive, region):
    for day, west, step in ((1, -150, 0.1), (3, -149, 0.16), (7, -148, 0.1)):
        deliver_swath(archive, day, west, step)
    assert archive.run(region=region).failed == []
    (shared,), whole = set(grids(archive)), Grid.of(geoseg.open_scene(archive.folder / "in", bbox=region))
    assert shared.shape == pytest.approx(whole.shape, abs=0 if region else 3)
    assert np.isin(whole.ys, shared.ys).all()
    assert np.isin(whole.xs, shared.xs).all()
    seen = xr.load_dataset(archive.map(7)).observation
    assert seen.count() > 400
    assert abs(seen - (50 - seen.lat + 0.1 * (seen.lon + 150))).max() < 0.1


def test_a_day_that_only_the_coarse_sensor_saw_is_on_the_fine_grid(archive):
    archive.deliver(1)
    geoseg.write(archive.scenes.isel(time=[5]).coarsen(lat=4, lon=4).mean(), archive.folder / "in/coarse.nc")
    archive.run()
    assert grids(archive) == [Grid.of(archive.scenes)] * 2
    archive.path(1).unlink()
    assert archive.run(period={"start": "2025-04-05"}).made == []


def test_maps_are_made_again_only_when_a_pass_widens_the_grid_and_when_it_is_withdrawn(archive):
    def after(day, west):
        deliver_swath(archive, day, west)
        return archive.days(archive.run(**ALONE))

    assert (after(1, -150), after(3, -148), after(4, -149), after(2, -140)) == (
        [1],
        [1, 3],
        [4],
        [1, 2, 3, 4],
    )
    (wide,) = set(grids(archive))
    archive.path(2).unlink()
    geoseg.run(archive.recipe | ALONE, withdraw=True)
    (narrow,) = set(grids(archive))
    assert narrow.shape[1] < wide.shape[1] / 2


def test_passes_too_far_apart_keep_their_own_grids(archive, monkeypatch):
    monkeypatch.setattr("geoseg.observations.sensors._FREE_CELLS", 0)
    deliver_swath(archive, 1, -150)
    deliver_swath(archive, 2, -135)
    assert archive.run(**ALONE).failed == []
    assert grids(archive) == [Grid.of(geoseg.open_scene(archive.path(day))) for day in (1, 2)]


def test_a_cube_keeps_its_grid_and_a_pass_beyond_it_is_named(archive):
    deliver_swath(archive, 1, -150)
    deliver_swath(archive, 2, -149)
    assert archive.run({"maps": "cube"}, **ALONE).failed == []
    deliver_swath(archive, 3, -148)
    summary = archive.run({"maps": "cube"}, **ALONE)
    assert summary.made == ["map.zarr/20250403T000000.zarr"]
    assert "reach beyond the cube's grid" in summary.failed[0]["error"]


def test_a_cube_keeps_its_grid_when_its_inputs_move_and_the_oldest_have_gone(archive):
    deliver_swath(archive, 1, -150)
    deliver_swath(archive, 2, -149)
    archive.run({"maps": "cube"}, **ALONE)
    archive.path(1).unlink()
    deliver_swath(archive, 3, -149.5)
    moved = (archive.folder / "in").rename(archive.folder / "moved")
    summary = archive.run({"maps": "cube"}, sources=[moved], **ALONE)
    assert (summary.made, summary.failed) == (["map.zarr/20250403T000000.zarr"], [])
