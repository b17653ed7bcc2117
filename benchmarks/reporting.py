"""Test scenes and timing for the scripts in this folder."""

from contextlib import contextmanager
from time import perf_counter

import dask
import numpy as np
import pandas as pd
import xarray as xr
from rasterio.fill import fillnodata
from scipy import ndimage

from geoseg.synthetic import fractal_clouds, meander


def cloudy(side, days=0, seed=11):
    """A synthetic Gulf Stream with 0.1 K of noise under 50% cloud, mirrored out to any size in open sea."""
    rng, tile = np.random.default_rng(seed), min(side, 1024)
    truth = meander((tile, tile), days=min(max(days, 1), 8), seed=seed).truth.values
    values = np.empty((max(days, 1), side, side), "float32")
    for day, image in enumerate(values):
        image[...] = np.pad(truth[day % len(truth)], (0, side - tile), "symmetric")
        image += 0.1 * rng.standard_normal(image.shape, "float32")
        image[fractal_clouds(image.shape, 0.5, rng)] = np.nan
    step = min(0.02, 20 / side)
    coords = {"lat": 22 + step * np.arange(side), "lon": -60 + step * np.arange(side)}
    stack = xr.DataArray(values, {"time": pd.date_range("2025-04-01", periods=len(values)), **coords})
    stack = stack.rename("sst").assign_attrs(units="degree_Celsius")
    return stack if days else stack[0].drop_vars("time")


def gdal(scene):
    """A call of `fillnodata` on each map, unsmoothed, with the smallest search distance that fills it."""
    maps = scene.values.reshape(-1, *scene.shape[-2:])
    reach = [np.ceil(ndimage.distance_transform_edt(np.isnan(image)).max()) for image in maps]
    masks = np.isfinite(maps).view("uint8")
    return lambda: [
        fillnodata(image.copy(), *rest, 0) for image, *rest in zip(maps, masks, reach, strict=True)
    ]


def seconds(job, budget=1.5, runs=4):
    """The least wall time of a warm job, over at least `runs` runs and about `budget` seconds."""
    job()
    times = []
    while len(times) < runs or sum(times) < budget:
        start = perf_counter()
        job()
        times.append(perf_counter() - start)
    return min(times)


@contextmanager
def cores(count):
    """Let geoseg use this many threads."""
    with dask.config.set(num_workers=count):
        yield
