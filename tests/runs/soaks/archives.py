"""What the soaks share: a synthetic archive, and ways to compare outputs."""

import multiprocessing.forkserver
import os
import sys
from pathlib import Path

import dask
import pandas as pd
import xarray as xr

import geoseg
from geoseg.synthetic import meander


def write_archive(folder, count, shape):
    """A file for each of `count` days from 1990, repeating up to ten synthetic scenes."""
    scenes = meander(shape, days=min(count, 10))[["sst"]]
    for day, when in enumerate(pd.date_range("1990-01-01", periods=count)):
        geoseg.write(scenes.isel(time=[day % 10]).assign_coords(time=[when]), folder / f"{when:%Y%m%d}.nc")


def quick_processes():
    """A way to start processes that have imported geoseg and loaded its kernels, for clusters too."""
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *filter(None, sys.path)])
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warm"])
    multiprocessing.forkserver.ensure_running()
    return context


def values_of(path):
    """What an output holds, in a form that can be compared. It raises if the output is partial."""
    if path.suffix in (".geojson", ".png"):
        return path.read_bytes()
    return {name: variable.values.tobytes() for name, variable in xr.load_dataset(path).variables.items()}


def outputs_of(folder):
    """The values of every map, picture and set of walls in a run's folder."""
    paths = (path for kind in ("maps", "walls", "pictures") for path in Path(folder).glob(f"{kind}/*"))
    return {str(path.relative_to(folder)): values_of(path) for path in paths}


def conclude(checks):
    """Print each (what was done, what came of it, whether that is right), and exit with 1 if any is not."""
    for title, outcome, passed in checks:
        print(f"{'passed' if passed else 'FAILED'}: {title}: {outcome}")
    sys.exit(not all(passed for *_, passed in checks))
