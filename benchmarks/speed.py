"""The default `segment`, with all its outputs, beside GDAL's `fillnodata`; and the cost of starting up."""

import os
import subprocess
import sys
import tempfile
from time import perf_counter

import geoseg
from benchmarks.reporting import cloudy, cores, gdal, seconds
from benchmarks.tables import Table


def per_pixel(job, data, count=1, runs=4):
    with cores(count):
        return seconds(job, runs=runs) / data.size * 1e9


def scenes():
    table, costs = Table("Scene", "GDAL, ns a pixel", "One core", "Over GDAL", "Two cores", "Over GDAL"), {}
    for side in (256, 512, 1024, 2048, 4096):
        scene = cloudy(side)
        peer = per_pixel(gdal(scene), scene, runs=2)
        one, two = (per_pixel(scene.geoseg.segment, scene, count) for count in (1, 2))
        costs[side] = one
        cells = (
            f"{side}²",
            f"{peer:.0f}",
            f"{one:.0f}",
            f"{one / peer:.2f}",
            f"{two:.0f}",
            f"{two / peer:.2f}",
        )
        table.row(*cells, met=one / peer <= {256: 0.8}.get(side, 0.4 if side > 1024 else 0.5))
    return costs


def tiles(costs):
    table, large = Table("Check, on one core", "Measured", "Limit"), [costs[n] for n in costs if n >= 1024]
    spread = max(large) / min(large)
    table.row("Most over least cost a pixel, 1024² to 4096²", f"{spread:.2f}", "1.5", met=spread <= 1.5)
    scene = cloudy(1024)
    whole = geoseg.segment(scene, block=1024)
    tiled = [
        geoseg.segment(data, block=n).compute() for n in (256, 512) for data in (scene, scene.chunk(300))
    ]
    worst = max(
        float(abs(t[name] - whole[name]).max()) for t in tiled for name in ("estimate", "uncertainty")
    )
    table.row("Largest change from tiling or chunking, K", f"{worst:.1g}", "0.01", met=worst <= 0.01)


def python(*arguments, **variables):
    environment = {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)


def start_up():
    table = Table("Start-up", "Measured", "Bound")
    shown = seconds(lambda: python("-m", "geoseg", "--help"))
    table.row("`geoseg --help`", f"{shown:.2f} s", "0.3 s", met=shown <= 0.3)
    bare = seconds(lambda: python("-c", "import xarray"))
    ratio = seconds(lambda: python("-c", "import geoseg, xarray")) / bare
    table.row("Importing geoseg and xarray, over xarray alone", f"{ratio:.2f}", "1.3", met=ratio <= 1.3)
    # A series of infrared scenes off a coast, so that it reaches nearly every kernel.
    scenes = "s.meander((128, 128), days=3, bbox=(-77, 33, -73, 37)).sst"
    first = f"import geoseg.synthetic as s, geoseg; geoseg.segment({scenes})"
    with tempfile.TemporaryDirectory() as folder:
        start = perf_counter()
        python("-c", first, NUMBA_CACHE_DIR=folder)
        cold = perf_counter() - start - seconds(lambda: python("-c", first, NUMBA_CACHE_DIR=folder))
    table.row("Compiling the default method, on first use", f"{cold:.1f} s", "7 s", met=cold <= 7)


if __name__ == "__main__":
    tiles(scenes())
    start_up()
    sys.exit(Table.missed)
