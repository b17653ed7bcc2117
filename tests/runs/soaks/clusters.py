"""The same values from threads, processes and a cluster, again and again, with no hang."""

import argparse
import faulthandler
import logging
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
from archives import conclude, outputs_of, quick_processes, values_of, write_archive
from distributed import Client, LocalCluster

import geoseg

HANG_SECONDS = 120


def written(work, name, scheduler):
    """Open many, estimate, write, and read back."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    result = geoseg.segment(geoseg.open_scene(work / "in"), time_window=1)
    return values_of(geoseg.write(result, work / name, scheduler=scheduler))


def run(work, **options):
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    outputs = {"folder": work / "out", "maps": ["netcdf", "zarr"]}
    summary = geoseg.run(
        {"sources": work / "in", "method": {"time_window": 1}, "outputs": outputs}, **options
    )
    found = outputs_of(work / "out")
    shutil.rmtree(work / "out")
    return summary.failed or found


def run_losing_a_worker(work, client):
    """Kill a worker's process while it has a task. Its nanny starts another."""
    pids = client.run(lambda: psutil.Process().pid)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, work)
        while not running.done():
            if busy := [
                worker
                for worker, tasks in client.processing().items()
                if any("batch" in str(t) for t in tasks)
            ]:
                psutil.Process(pids[busy[0]]).kill()
                return running.result()
            time.sleep(0.002)
    return "the run ended before a worker could be killed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=100, help="of writing NetCDF; a fifth as many of the rest"
    )
    rounds = parser.parse_args().rounds
    fewer, rows, context = max(rounds // 5, 1), [], quick_processes()

    def check(title, count, attempt, expected):
        same = sum(attempt() == expected for _ in range(count))
        rows.append((title, f"{same} of {count} identical", same == count))

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_archive(work / "in", 3, (48, 64))
        stack, archive = written(work, "out.nc", "synchronous"), run(work, workers=1)
        with ThreadPoolExecutor(4) as pool:
            check("NetCDF, 4 threads", rounds, lambda: written(work, "out.nc", pool), stack)
        with ProcessPoolExecutor(2, context) as pool:
            check("NetCDF, 2 processes", rounds, lambda: written(work, "out.nc", pool), stack)
        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
        with LocalCluster(n_workers=2, threads_per_worker=3, **options) as cluster, Client(cluster) as client:
            check("NetCDF, 2 workers of 3 threads", rounds, lambda: written(work, "out.nc", None), stack)
            check("Zarr, the same cluster", fewer, lambda: written(work, "out.zarr", None), stack)
            check(
                "A recipe, by address", fewer, lambda: run(work, scheduler=cluster.scheduler_address), archive
            )
            check("A recipe, with a worker killed", 1, lambda: run_losing_a_worker(work, client), archive)
    conclude(rows)


if __name__ == "__main__":
    main()
