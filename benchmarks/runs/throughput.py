"""An archive on one single-threaded worker and on two, each held to a core of its own (Linux)."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import geoseg
from benchmarks.tables import report
from geoseg.parallel import scheduled
from tests.runs.soaks.archives import write_archive


def pin(core):
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def seconds(work, workers):
    """Wall and CPU seconds, after each worker has loaded the compiled code."""
    job = {"sources": work / "in", "outputs": {"folder": work / f"warm{workers}"}}
    with scheduled("local", workers) as pool:
        client = pool.client
        for address, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(pin, core, workers=[address])
        geoseg.run({**job, "period": {"end": "1990-01-06"}})
        used, start = sum(client.run(time.process_time).values()) + time.process_time(), time.perf_counter()
        assert not geoseg.run(job, output=work / f"out{workers}").failed
        wall = time.perf_counter() - start
        return wall, sum(client.run(time.process_time).values()) + time.process_time() - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=48)
    parser.add_argument("--side", type=int, default=768)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_archive(Path(name) / "in", options.scenes, (options.side, options.side))
        (one, cpu_one), (two, cpu_two) = (seconds(Path(name), workers) for workers in (1, 2))
        size = sum(path.stat().st_size for path in Path(name).glob("out1/maps/*"))
    pixels = options.scenes * options.side**2
    report(
        [
            (
                f"{options.scenes} scenes of {options.side}², one worker",
                f"{one / pixels * 1e9:.0f} ns a pixel",
                "",
                None,
            ),
            ("Output", f"{size / pixels:.1f} bytes a pixel", "", None),
            ("CPU time of two workers", f"{cpu_two / cpu_one:.2f} times that of one", "", None),
            ("Throughput of two workers", f"{one / two:.2f} times", "at least 1.6", one / two >= 1.6),
        ]
    )


if __name__ == "__main__":
    main()
