"""The cost of a draw beside that of the estimate, and memory as draws are written to disk."""

import tempfile
from pathlib import Path
from time import process_time

import geoseg
from benchmarks.reporting import cloudy, cores
from benchmarks.runs._archives import GEOSEG, measured
from benchmarks.tables import report


def cpu_seconds(job):
    """The least of three runs, of which the first may compile."""
    times = []
    for _ in range(3):
        start = process_time()
        job()
        times.append(process_time() - start)
    return min(times)


def cost(label, data):
    with cores(1):
        result = geoseg.segment(data, draws=4)
        ratio = cpu_seconds(result.draws.compute) / 4 / cpu_seconds(lambda: geoseg.segment(data))
    return f"CPU time of a draw over the estimate's, {label}", f"{ratio:.2f}", "at most 1", ratio <= 1


def memory(folder, suffix, few=4, many=40):
    command = (*GEOSEG, "segment", folder / "in.nc", "-o", folder / f"out.{suffix}", "--draws")
    peaks = [measured(*command, str(count))[2] for count in (few, many)]
    label = f"Peak memory with {few} and {many} draws of three 1024² maps, to .{suffix}"
    return label, f"{peaks[0]:.0f} and {peaks[1]:.0f} MB", "within 20%", peaks[1] <= 1.2 * peaks[0]


if __name__ == "__main__":
    rows = [cost("one 256² scene", cloudy(256)), cost("one 1024² scene", cloudy(1024))]
    rows.append(cost("eight 256² scenes", cloudy(256, 8)))
    with tempfile.TemporaryDirectory() as name:
        geoseg.write(cloudy(1024, 3), Path(name, "in.nc"))
        report([*rows, *(memory(Path(name), suffix) for suffix in ("nc", "zarr"))])
