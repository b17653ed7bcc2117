import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import ndimage

from geoseg.grid import Grid
from geoseg.observations.coastline import land_at, lazy_sea_mask, sea_mask

LAND = [(10, 25), (-100, 40), (135, -25), (0, -89), (179.9, 68), (-179.9, 67), (-112.5, 41.2), (59.5, 45)]
WATER = [(-40, 30), (180, 0), (0, 89), (34, 43), (-87.5, 47.5), (51, 41.5), (-160, -70)]


def at(grid, mask, places):
    rows, cols = (np.rint(index).astype(int) for index in grid.index(*np.transpose(places)))
    return mask[rows, cols % grid.shape[1]]


def utm():
    crs = ((), 0, pyproj.CRS.from_epsg(32618).to_cf())
    return Grid.of(
        xr.Dataset(
            coords={"y": np.arange(4100e3, 3800e3, -3e3), "x": np.arange(300e3, 520e3, 3e3), "crs": crs}
        )
    )


@pytest.mark.parametrize("west", [-180, 0])
def test_continents_are_land_and_only_great_lakes_are_water(west):
    grid = Grid.regular((west, -90, west + 360, 90), 0.25)
    sea = sea_mask(grid)
    assert not at(grid, sea, LAND).any()
    assert at(grid, sea, WATER).all()
    assert np.average(sea.mean(1), weights=np.cos(np.radians(grid.ys))) == pytest.approx(0.71, abs=0.01)
    assert_array_equal(land_at(*np.transpose(LAND + WATER)), [True] * len(LAND) + [False] * len(WATER))


@pytest.mark.parametrize(
    "grid", [*(Grid.regular((-77, 34.4, -75, 37), step) for step in (0.02, 1 / 24, 0.05)), utm()]
)
def test_outer_banks_part_the_sound_from_the_ocean_even_diagonally(grid):
    lat = grid.lonlat(*np.indices(grid.shape))[1]
    # Hatteras Island has no inlet between these latitudes.
    waters, _ = ndimage.label(sea_mask(grid) & (lat > 35.3) & (lat < 35.7), np.ones((3, 3)))
    sound, ocean = at(grid, waters, [(-75.7, 35.45), (-75.3, 35.45)])
    assert 0 != sound != ocean != 0


@pytest.mark.parametrize("grid", [Grid.regular((-77.003, 34.401, -75, 37), 0.03), utm()])
def test_mask_does_not_depend_on_chunks_or_direction(grid):
    chunks = tuple((16,) * (size // 16) + (size % 16,) for size in grid.shape)
    assert_array_equal(lazy_sea_mask(grid, chunks), sea_mask(grid))
    for flip in (np.s_[::-1, :], np.s_[:, ::-1]):
        assert_array_equal(sea_mask(grid.window(*flip))[flip], sea_mask(grid))
