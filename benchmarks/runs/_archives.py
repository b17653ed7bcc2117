"""Synthetic archives, and the measuring that the benchmarks of runs share."""

import os
import subprocess
import sys
import time

import numpy as np
import xarray as xr

import geoseg
from geoseg.synthetic import meander

GEOSEG = [sys.executable, "-m", "geoseg"]


def write_large_scene(path, shape, bbox):
    """A packed, compressed, half-cloudy scene of any size: a 1024² one and its mirror images."""
    import dask.array as da

    tile = meander((1024, 1024), days=1).sst.values[0]
    tile = np.block([[tile, tile[:, ::-1]], [tile[::-1], tile[::-1, ::-1]]])
    packed = np.where(np.isnan(tile), -32768, np.rint(tile * 100)).astype(np.int16)
    values = da.tile(da.from_array(packed, 1024), [-(-size // 2048) for size in shape])[
        : shape[0], : shape[1]
    ]
    west, south, east, north = bbox
    coords = {
        "lat": north - (np.arange(shape[0]) + 0.5) * (north - south) / shape[0],
        "lon": west + (np.arange(shape[1]) + 0.5) * (east - west) / shape[1],
    }
    attrs = {"units": "degree_Celsius", "scale_factor": np.float32(0.01), "_FillValue": np.int16(-32768)}
    geoseg.write(xr.Dataset({"sst": (("lat", "lon"), values, attrs)}, coords), path)


def measured(*command):
    """The wall seconds, CPU seconds and peak megabytes of a command, which must succeed."""
    # A child's peak starts from its parent's, so a small process stands between.
    between = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "use = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
    )
    start = time.perf_counter()
    cpu, peak = subprocess.check_output(
        [sys.executable, "-S", "-c", between, *map(os.fspath, command)]
    ).split()
    return (
        time.perf_counter() - start,
        float(cpu),
        int(peak) / (1e6 if sys.platform == "darwin" else 1e3 / 1.024),
    )
