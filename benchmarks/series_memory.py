"""The peak memory of one global 4 km map from a lazy window of fifteen daily scenes, on one core.

python -m benchmarks.series_memory
"""

import resource

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import geoseg
from benchmarks.tables import report
from geoseg.synthetic import fractal_clouds

DAYS, ROWS, COLUMNS, GIGABYTES = 15, 4320, 8640, 4.0
LATITUDE = np.linspace(-70, 70, ROWS)
CLOUDS = fractal_clouds((ROWS // 8, COLUMNS // 8), 0.5, np.random.default_rng(0))


def scene(_, block_info):
    (day, _), rows, columns = block_info[0]["array-location"]
    rows, columns = np.arange(*rows)[:, None], np.arange(*columns)
    noise = np.random.default_rng([day, rows[0, 0], columns[0]]).normal(0, 0.2, (rows.size, columns.size))
    values = 27 * np.cos(np.radians(LATITUDE[rows])) + np.sin(columns / 40 + day / 3) + noise
    cloudy = CLOUDS[rows // 8, (columns // 8 + 108 * day) % CLOUDS.shape[1]]
    return np.where(cloudy, np.nan, values).astype("float32")[None]


if __name__ == "__main__":
    values = da.empty((DAYS, ROWS, COLUMNS), chunks=(1, 1024, 1024), dtype="uint8")
    longitude = (np.arange(COLUMNS) + 0.5) * 360 / COLUMNS - 180
    coords = {"time": pd.date_range("2024-01-01", periods=DAYS), "lat": LATITUDE, "lon": longitude}
    scenes = xr.DataArray(values.map_blocks(scene, dtype="float32"), coords, attrs={"units": "degC"})
    result = geoseg.segment(scenes, sea=np.ones((ROWS, COLUMNS), bool), times=scenes.time.values[DAYS // 2])
    with dask.config.set(num_workers=1):
        result.mean().compute()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    report([("Peak memory, GB", f"{peak:.2f}", GIGABYTES, peak <= GIGABYTES)])
