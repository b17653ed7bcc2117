"""Each Florida platform left out in turn, and scored with and without the others."""

import sys

import geoseg
from benchmarks.datasets import data_folder
from benchmarks.tables import Table


def main():
    scene = geoseg.open_scene(data_folder() / "florida_modis.nc").compute()
    readings, plain = geoseg.open_readings(data_folder() / "florida_insitu.csv"), geoseg.segment(scene)
    table = Table(
        "Left out", "RMS without, K", "With the others, K", "Cut (stations: 30%)", "Within 2 s.d. (90%)"
    )
    for name, own in readings.groupby("platform"):
        corrected = geoseg.segment(scene, insitu=readings.drop(own.index))
        before, after = (geoseg.matchup(result, own).scores.loc["all"] for result in (plain, corrected))
        cut = 1 - after["rms"] / before["rms"]
        met = (cut >= 0.3 and after["within_2sd"] >= 0.9) if own["lat"].nunique() == 1 else None
        table.row(name, before["rms"], after["rms"], cut, after["within_2sd"], met=met)
    sys.exit(Table.missed)


if __name__ == "__main__":
    main()
