"""The real data that these benchmarks share."""

import sys
from pathlib import Path

import xarray as xr

import geoseg

DATA = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[3] / "shared" / "data"


def real_stack(name: str) -> xr.DataArray:
    return geoseg.open_scene(DATA / name).sst.load()
