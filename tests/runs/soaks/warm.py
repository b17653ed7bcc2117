"""Imported once by the process from which a soak's others are forked. It starts no thread."""

from importlib import import_module

import dask

import geoseg
from geoseg.synthetic import meander

for name in ("geoseg.runs", "geoseg.writers.netcdf", "geoseg.writers.zarr", "distributed", "s3fs"):
    import_module(name)
with dask.config.set(scheduler="synchronous"):
    geoseg.gulf_stream(geoseg.segment(meander((48, 64), days=2)[["sst"]], time_window=1))
