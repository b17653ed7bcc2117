"""What a pixel of a global daily map costs from Pathfinder-like scenes, with the default window and none.

An archive's first run makes many maps, and a later run adds two days. Both are on one thread.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import geoseg
from benchmarks.reporting import cores
from benchmarks.tables import report
from geoseg.segmentation import TIME_WINDOW
from geoseg.synthetic import meander

GLOBAL_PIXELS, RECORD_DAYS = 4320 * 8640, 40 * 365.25
START, ADDED = pd.Timestamp("1990-01-01"), 2


def write_scenes(folder, rows, days, daily):
    """Packed kelvin with a quality level, and 70% cloud: five synthetic scenes and their mirror images."""
    tiles, dims = meander((540, 1080), days=5, cloud=0.7).sst.values, ("time", "lat", "lon")
    packing = {"units": "K", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": np.int16(-32768)}
    centres = (np.arange(2 * rows) + 0.5) * 180 / rows
    for number in range(daily * days):
        when = START + pd.Timedelta(days=(number + 0.5) / daily)
        values = np.pad(tiles[number % 5], [(0, rows), (0, 2 * rows)], "symmetric")[None, :rows, : 2 * rows]
        fields = {
            "sea_surface_temperature": (dims, np.nan_to_num(values * 100, nan=-32768).astype("i2"), packing),
            "quality_level": (dims, np.where(np.isnan(values), 1, 5).astype("i1")),
        }
        coords = {"time": [when], "lat": 90 - centres[:rows], "lon": centres - 180}
        geoseg.write(xr.Dataset(fields, coords), folder / f"{when:%Y%m%d%H}.nc")


def cost(work, name, window, days):
    """Seconds of CPU, and bytes written, for each map that brings a folder up to so many days."""
    outputs, start = {"folder": work / name, "compact": True}, time.process_time()
    period = {"start": f"{START:%F}", "end": f"{START + pd.Timedelta(days=days - 1):%F}", "every": "1 day"}
    summary = geoseg.run(
        {"sources": work / "in", "period": period, "method": {"time_window": window}, "outputs": outputs}
    )
    assert not summary.failed
    size = sum((outputs["folder"] / path).stat().st_size for path in summary.made)
    return np.array([time.process_time() - start, size]) / len(summary.made)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1080)
    parser.add_argument("--days", type=int, default=20, help="maps of the first run")
    parser.add_argument("--daily", type=int, default=2, help="scenes a day")
    options, rows = parser.parse_args(), []
    pixels, record = 2 * options.rows**2, GLOBAL_PIXELS * RECORD_DAYS
    with tempfile.TemporaryDirectory() as name, cores(1):
        work = Path(name)
        write_scenes(work / "in", options.rows, options.days + ADDED + int(TIME_WINDOW), options.daily)
        cost(work, "warm", 1, 1)
        for title, days in ((f"{options.days} days", options.days), ("Two more", options.days + ADDED)):
            (usual, size), (alone, _) = (cost(work, f"out{w}", w, days) / pixels for w in (TIME_WINDOW, 0))
            result = f"{usual / alone:.2f} times ({usual * 1e9:.0f} and {alone * 1e9:.0f} ns a pixel)"
            rows.append((f"{title}, the default window over none", result, "at most 2", usual <= 2 * alone))
    whole = f"{usual * record / 3600:.0f} core-hours, {size * record / 1e12:.1f} TB"
    report([*rows, ("Forty global years at 4 km, at the last rate", whole, "", None)])


if __name__ == "__main__":
    main()
