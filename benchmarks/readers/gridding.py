"""Gridding a swath, beside pyresample's nearest neighbour, from the same arrays in memory to the same grid.

python -m benchmarks.readers.gridding [DATA_FOLDER]
"""

import sys

import numpy as np
import xarray as xr
from pyresample import create_area_def, geometry, kd_tree

from benchmarks.datasets import data_folder
from benchmarks.readers._granules import best
from benchmarks.tables import Table
from geoseg.observations import covering, regrid, screen


def granule():
    """A clear pass with the size and the widening pixels of a five-minute MODIS granule."""
    j, i = np.indices((2030, 1354))
    across, along = np.sinh((i - 677) / 400) * 4, 0.009 * j
    lat = 20 + 0.98 * along - 0.17 * across
    lon = -50 + (0.98 * across + 0.17 * along) / np.cos(np.radians(lat))
    places = {"lon": (("nj", "ni"), lon.astype("f4")), "lat": (("nj", "ni"), lat.astype("f4"))}
    return xr.DataArray(np.float32(290 + np.sin(lon)), places, ("nj", "ni"), attrs={"units": "K"})


def compare(table, label, swath, resolution, radius_km):
    scene = screen(swath)[["sst", "sea"]]
    grid = covering([scene], resolution)
    dy, dx = grid.ys[1] - grid.ys[0], grid.xs[1] - grid.xs[0]
    box = grid.xs[0] - dx / 2, grid.ys[0] - dy / 2, grid.xs[-1] + dx / 2, grid.ys[-1] + dy / 2
    area = create_area_def("grid", "EPSG:4326", shape=grid.shape, area_extent=box)
    lon, lat, values = scene.lon.values, scene.lat.values, scene.sst.values.reshape(scene.lon.shape)

    def nearest():
        source = geometry.SwathDefinition(lon, lat)
        return kd_tree.resample_nearest(source, values, area, radius_km * 1e3, fill_value=np.nan)

    ours, theirs = best(lambda: regrid(scene, grid), 3), best(nearest, 2)
    difference = np.nanmedian(np.abs(regrid(scene, grid).sst.values.reshape(grid.shape) - nearest()[::-1]))
    table.row(
        label,
        f"{dy:g}°×{dx:g}°",
        f"{ours * 1e3:.0f}",
        f"{theirs * 1e3:.0f}",
        f"{theirs / ours:.1f}",
        f"{difference:.3f}",
    )
    return theirs / ours >= 2


if __name__ == "__main__":
    table = Table(
        "Swath", "Grid", "geoseg, ms", "pyresample, ms", "Times faster (at least 2)", "Median difference, K"
    )
    cases = [("synthetic, 2030×1354", granule(), resolution, 3) for resolution in (None, 0.04)]
    for name, radius_km in (("l2p_modis.nc", 3), ("l2p_amsr2.nc", 12)):
        if (data_folder() / name).exists():
            cases.append((name, xr.load_dataset(data_folder() / name), None, radius_km))
    sys.exit(not all([compare(table, *case) for case in cases]))  # noqa: C419  (every row is printed)
