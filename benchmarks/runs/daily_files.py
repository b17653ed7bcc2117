"""A recipe over daily files, beside `segment` and `write` on the same series in memory, on one thread."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import geoseg
from benchmarks.reporting import cores
from benchmarks.tables import report
from tests.runs.soaks.archives import write_archive


def cpu_seconds(work, days, side):
    """Of the recipe and of the two calls: the least of three turns each, of which the first warms up."""
    write_archive(work / "in", days, (side, side))
    series = geoseg.open_scene(work / "in").load()

    def recipe():
        assert len(geoseg.run({"sources": work / "in", "outputs": {"folder": work / "out"}}).made) == days

    def calls():
        geoseg.write(geoseg.segment(series), work / "out" / "series.nc")

    times = {recipe: [], calls: []}
    for job in [recipe, calls] * 3:
        start = time.process_time()
        job()
        times[job].append(time.process_time() - start)
        for folder in work.glob("*out*"):
            shutil.rmtree(folder)
    return min(times[recipe]), min(times[calls])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--sides", type=int, nargs="+", default=[256, 512, 1024])
    options, rows = parser.parse_args(), []
    for side in options.sides:
        with tempfile.TemporaryDirectory() as name, cores(1):
            recipe, calls = cpu_seconds(Path(name), options.days, side)
        result = f"{recipe / calls:.2f} times ({recipe:.1f} and {calls:.1f} s of CPU)"
        rows.append((f"{options.days} files of {side}²", result, "at most 1.3", recipe <= 1.3 * calls))
    report(rows)


if __name__ == "__main__":
    main()
