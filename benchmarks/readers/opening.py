"""The cost of opening and screening, beside a bare xarray load of the same variables, and of a small box.

python -m benchmarks.readers.opening [DATA_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import xarray as xr

import geoseg
from benchmarks.datasets import data_folder
from benchmarks.readers._granules import best, write_days, write_l3
from benchmarks.tables import Table

GHRSST = ["sea_surface_temperature", "sses_bias", "sses_standard_deviation", "quality_level", "l2p_flags"]
REAL = {
    "alboran_avhrr.nc": ["SST", "mask"],
    "gulf_stream_1km.nc": ["sst"],
    "gulf_stream_oisst.nc": ["sst", "err"],
    "hatteras_goes19.nc": ["sst"],
    "hatteras_viirs.nc": ["sst"],
    "hatteras_mur.nc": ["sst"],
    "himawari_l3c/*.nc": [*GHRSST, "sst_dtime"],
}


def bare(paths, names):
    for path in paths:
        with xr.open_dataset(path) as data:
            data[names].load()


def compare(table, label, paths, names, repeats):
    ours, theirs = (
        best(lambda: geoseg.open_scene(paths).compute(), repeats),
        best(lambda: bare(paths, names), repeats),
    )
    table.row(label, f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{ours / theirs:.2f}")
    return ours / theirs <= 1.5


def main(folder):
    whole = write_l3(folder / "global.nc", (4320, 8640), (540, 540))
    table = Table("Input", "geoseg, ms", "xarray, ms", "Ratio (at most 1.5)")
    passed = [compare(table, "global L3, 4320×8640", [whole], GHRSST, 2)]
    for pattern, names in REAL.items():
        if paths := sorted(data_folder().glob(pattern)):
            passed.append(compare(table, pattern, paths, names, 9))
    table = Table("Box of the global file", "Share of the pixels", "ms", "Share of the time")
    total = best(lambda: geoseg.open_scene(whole).compute(), 1)
    for side in (5, 20, 80):
        box, share = (-60, 5, side - 60, side + 5), side * side / (360 * 180)
        seconds = best(lambda box=box: geoseg.open_scene(whole, bbox=box).compute(), 3)
        table.row(f"{side}°", f"{share:.2%}", f"{seconds * 1e3:.0f}", f"{seconds / total:.1%}")
        passed.append(seconds / total < 2 * share + 0.03)  # whole chunks of the file must be decompressed
    many = write_days(folder, (90, 180), 1000)
    table = Table("Opening 1,000 files", "ms a file")
    table.row("headers and graph", f"{best(lambda: geoseg.open_scene(many), 1):.1f}")
    return all(passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
