"""What a pixel of a daily map costs from two Pathfinder-like scenes a day, and so the whole record."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import geoseg
from benchmarks.tables import report
from geoseg.synthetic import meander

SHAPE, DAYS = (1024, 2048), 17  # large enough that a window is read block by block, as a global one is
GLOBAL_PIXELS, RECORD_DAYS = 4320 * 8640, 40 * 365.25


def write_scenes(folder):
    """Packed kelvin with a quality level, and 70% cloud."""
    scenes, dims = meander(SHAPE, days=3, cloud=0.7).sst, ("time", "lat", "lon")
    packing = {"units": "K", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": np.int16(-32768)}
    for number, when in enumerate(pd.date_range("1990-01-01T06", periods=2 * DAYS, freq="12h")):
        values = scenes.values[[number % 3]]
        fields = {
            "sea_surface_temperature": (dims, np.nan_to_num(values * 100, nan=-32768).astype("i2"), packing),
            "quality_level": (dims, np.where(np.isnan(values), 1, 5).astype("i1")),
        }
        coords = {"time": [when], "lat": 45 - np.arange(SHAPE[0]) / 24, "lon": 150 + np.arange(SHAPE[1]) / 24}
        geoseg.write(xr.Dataset(fields, coords), folder / f"{when:%Y%m%d%H}.nc")


def cost(work, window):
    """Nanoseconds of CPU, and bytes written, for each pixel of one more day in the middle of an archive."""
    outputs = {"folder": work / f"out{window}", "compact": True}
    for end in ("1990-01-08", "1990-01-10"):
        period, start = {"start": "1990-01-08", "end": end, "every": "1 day"}, time.process_time()
        summary = geoseg.run(
            {"sources": work / "in", "period": period, "method": {"time_window": window}, "outputs": outputs}
        )
        assert not summary.failed
    pixels = len(summary.made) * SHAPE[0] * SHAPE[1]
    size = sum((outputs["folder"] / path).stat().st_size for path in summary.made)
    return (time.process_time() - start) / pixels * 1e9, size / pixels


def main():
    rows, record = [], GLOBAL_PIXELS * RECORD_DAYS
    with tempfile.TemporaryDirectory() as name:
        write_scenes(Path(name) / "in")
        for window in (7, 0):
            each, size = cost(Path(name), window)
            rows.append((f"Window of {window} days", f"{each:.0f} ns and {size:.1f} bytes a pixel", "", None))
            whole = f"{each * record / 3.6e12:.0f} core-hours, {size * record / 1e12:.1f} TB"
            rows.append(("and so, for forty global years", whole, "", None))
    report(rows)


if __name__ == "__main__":
    main()
