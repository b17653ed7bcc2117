"""The error at hidden pixels with and without a background.

    python -m benchmarks.background DATA

The analysis has seen the hidden pixels, so on its own days it flatters. Five days old it has not. The
steady map is the mean of the record's first half, and is tried on the second.
"""

import sys
from pathlib import Path

import numpy as np

import geoseg
from benchmarks.tables import Table

MOST_HARM = 1.05

if __name__ == "__main__":
    scenes, analysis = (
        geoseg.open_scene(Path(sys.argv[1]) / f"gulf_stream_{name}.nc").load()
        for name in ("acspo", "geopolar")
    )
    half = scenes.sizes["time"] // 2
    backgrounds = {
        "none": None,
        "the day's analysis": analysis,
        "the analysis of five days before": analysis.assign_coords(
            time=analysis.time + np.timedelta64(5, "D")
        ),
        "a steady map": analysis.sst[:half].mean("time", keep_attrs=True),
    }
    table = Table("Scenes", "Background", "Error, K", "Over none", "Within 2σ", "σ over error")
    for title, window in (("each alone", 0), ("a series", None)):
        for name, background in backgrounds.items():
            options = {
                "times": scenes.time.values[half + 3 :],
                "time_window": window,
                "background": background,
            }
            row = geoseg.validate(scenes, samples=4, skies=["overcast", "blank"], **options).skies.loc["all"]
            if background is None:
                plain = row.rmse
            cells = row.rmse, f"{row.rmse / plain:.2f}", f"{row.within_2sd:.0%}", f"{row.width:.2f}"
            table.row(title, name, *cells, met=row.rmse <= MOST_HARM * plain)
    sys.exit(Table.missed)
