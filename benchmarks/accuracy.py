"""Error and error bars at real pixels that geoseg was not shown, with its default settings.

    python -m benchmarks.accuracy DATA scenes|stacks|days [--seeds COUNT] [--first-seed N] [--only NAME ...]
                                  [--pixel-km KM]

scenes  each partly cloudy scene alone, beside GDAL's fillnodata
stacks  the same in short stacks, whose other times may be used
days    every kind of day, by sky and by data set, beside the best plain fill of each map

The trials are those of `geoseg.validate`. Each seed picks other scenes and clouds. DATA is a folder with the
files that benchmarks/datasets.py names, or with those given to --only.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import geoseg
from benchmarks.datasets import ANALYSES, LONG_RECORDS, SHORT_STACKS, opened
from benchmarks.tables import Table
from geoseg.grid import Grid
from geoseg.observations import screen
from geoseg.validation.scores import averaged

SAMPLES = 4  # of each data set, for each seed
COVERAGE = (0.92, 0.97)


def beside_gdal(records, seeds, most, **options):
    """Each seed's trials are pooled. Errors and ratios are then geometric means, and shares plain ones."""
    table = Table("Data", "Error, K", "GDAL, K", "Ratio", "At fronts", "Within 1σ", "Within 2σ", "At fronts")

    def pooled(scenes, seed):
        scores = geoseg.validate(scenes, samples=SAMPLES, seed=seed, skies=[], **options).table
        errors, ours = np.log(scores.rmse.unstack()), scores.xs("geoseg", level="method")
        ratios = errors.geoseg - errors.gdal
        return [
            *(errors.geoseg["all"], errors.gdal["all"], ratios["all"], ratios["fronts"]),
            *(ours.within_1sd["all"], ours.within_2sd["all"], ours.within_2sd["fronts"]),
        ]

    def show(title, row, most):
        shares = (f"{share:.1%}" for share in row[4:])
        table.row(title, *np.exp(row[:4]), *shares, met=np.exp(row[2]) <= most)

    rows = []
    for title, scenes in records:
        rows.append(np.mean([pooled(scenes, seed) for seed in seeds], 0))
        show(title, rows[-1], 1)
    show("All", np.mean(rows, 0), most)


def kinds_of_day(records, seeds):
    """Each data set and sky counts once."""
    maps = pd.concat(
        geoseg.validate(scenes, samples=SAMPLES, seed=seed).sky_trials.assign(data=title)
        for title, scenes in records
        for seed in seeds
    )
    cells = maps.groupby(["data", "sky"], sort=False).apply(averaged, include_groups=False)
    for by, passes in (
        ("sky", lambda row: COVERAGE[0] <= row.within_2sd <= COVERAGE[1]),
        ("data", lambda row: row.ratio < 1 and 0.8 <= row.width <= 1.3),
    ):
        table = Table(
            *(by.title(), "Error, K", "Plain, K", "Ratio", "At fronts", "Within 2σ", "At fronts"),
            *("σ over error", "Misleading", "Beaten"),
        )
        for title, members in [*cells.groupby(by, sort=False), ("All", cells)]:
            row = averaged(members)
            overall = row.front_within_2sd >= 0.9 and row.misleading <= 0.03 and row.beaten <= 0.01
            table.row(
                *(title, row.rmse, row.plain_rmse, row.ratio, row.front_ratio),
                *(f"{row.within_2sd:.1%}", f"{row.front_within_2sd:.1%}", f"{row.width:.2f}"),
                *(f"{row.misleading:.0%}", f"{row.beaten:.0%}"),
                met=overall and row.ratio <= 0.78 if title == "All" else passes(row),
            )


def coarsened(scenes, km):
    """Means over squares of about `km`, where at least half is clear: what a coarser sensor would give."""
    side = max(round(km / Grid.of(scenes).pixel_km), 1)
    squares = scenes.sst.coarsen(lat=side, lon=side, boundary="trim")
    sst = squares.mean().where(2 * squares.count() >= side**2).assign_attrs(scenes.sst.attrs)
    return screen(sst, sea=sst.notnull().any("time"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["scenes", "stacks", "days"])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="files or folders in DATA")
    parser.add_argument("--pixel-km", type=float, help="first average the scenes to pixels of this size")
    arguments = parser.parse_args()

    def records(names):
        for title, scenes in opened(arguments.data, names, arguments.only):
            yield title, coarsened(scenes, arguments.pixel_km) if arguments.pixel_km else scenes

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.what == "scenes":
        beside_gdal(records(SHORT_STACKS | ANALYSES), seeds, 0.85, time_window=0)
    elif arguments.what == "stacks":
        beside_gdal(records(SHORT_STACKS), seeds, 0.55)
    else:
        kinds_of_day(records(SHORT_STACKS | LONG_RECORDS), seeds)
    sys.exit(Table.missed)


if __name__ == "__main__":
    main()
