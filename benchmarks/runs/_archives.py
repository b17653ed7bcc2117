"""Synthetic archives, and the measuring and reporting that the benchmarks of runs share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import geoseg
from geoseg.synthetic import meander

GEOSEG = [sys.executable, "-m", "geoseg"]


def write_archive(folder, count, shape):
    """A file for each of `count` days from 1990, repeating up to ten synthetic scenes."""
    scenes = meander(shape, days=min(count, 10))[["sst"]]
    for day, when in enumerate(pd.date_range("1990-01-01", periods=count)):
        geoseg.write(scenes.isel(time=[day % 10]).assign_coords(time=[when]), folder / f"{when:%Y%m%d}.nc")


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


def values_of(path):
    """What an output holds, in a form that can be compared. It raises if the output is partial."""
    if path.suffix in (".geojson", ".png"):
        return path.read_bytes()
    return {name: variable.values.tobytes() for name, variable in xr.load_dataset(path).variables.items()}


def outputs_of(folder):
    """The values of every map, picture and set of walls in a run's folder."""
    paths = (path for kind in ("maps", "walls", "pictures") for path in Path(folder).glob(f"{kind}/*"))
    return {str(path.relative_to(folder)): values_of(path) for path in paths}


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


def report(rows):
    """Print rows of (check, result, target, met) as a table, and exit with 1 if a target is missed."""
    print("| Check | Result | Target | |\n|---|---|---|---|")
    for check, result, target, met in rows:
        print(f"| {check} | {result} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |")
    sys.exit(any(met is not None and not met for *_, met in rows))
