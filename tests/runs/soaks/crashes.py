"""Runs that are killed, or run out of disk, and are then resumed, against one unbroken run."""

import argparse
import random
import resource
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from archives import conclude, outputs_of, quick_processes, write_archive

import geoseg


def recipe(inputs, folder):
    outputs = {"folder": folder, "maps": ["netcdf", "zarr"], "walls": True, "index": True}
    return {"sources": [inputs], "method": {"time_window": 1}, "outputs": outputs}


def announce_and_run(started, job):
    started.set()
    geoseg.run(job)


def start(context, job):
    started = context.Event()
    process = context.Process(target=announce_and_run, args=(started, job))
    process.start()
    started.wait()
    return process


def killed_runs(context, work, rounds, expected):
    """Each run starts afresh and is killed at a random moment. After the kill, whatever is there is whole."""
    process, began = start(context, recipe(work / "in", work / "timed")), time.perf_counter()
    process.join()
    duration, rng = time.perf_counter() - began, random.Random(0)
    kills, partial, wrong, left = 0, 0, 0, set()
    while kills < rounds:
        job = recipe(work / "in", work / "killed")
        process, began = start(context, job), time.perf_counter()
        process.join(rng.uniform(0, duration))
        process.kill()
        process.join()
        if not process.exitcode:  # it had finished already, so aim earlier
            duration = time.perf_counter() - began
        else:
            kills += 1
            seen = outputs_of(work / "killed")
            left.add(len(seen))
            partial += not seen.items() <= expected.items()
            wrong += bool(geoseg.run(job).failed) or outputs_of(work / "killed") != expected
            wrong += any(
                path.name.startswith((".geoseg-", "staging")) for path in (work / "killed").rglob("*")
            )
        shutil.rmtree(work / "killed")
    stages = f"{kills} runs killed with {min(left)} to {max(left)} of {len(expected)} outputs made"
    return stages, f"{partial} partial, {wrong} wrong after resuming", not partial and not wrong


def full_disk(work, expected, small_disk):
    """The room grows from nothing until the run fits."""
    home = Path(tempfile.mkdtemp(dir=small_disk or work))
    job, usual = recipe(work / "in", home / "out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    stops, partial = 0, 0
    for room in (0, 6_000, 20_000, 50_000, *range(120_000, 900_000 if small_disk else 0, 150_000)):
        if small_disk:
            (home / "ballast").write_bytes(bytes(max(shutil.disk_usage(home).free - room, 0)))
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        stops += 1
        with suppress(geoseg.GeosegError):
            stops -= not geoseg.run(job).failed
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        (home / "ballast").unlink(missing_ok=True)
        partial += not outputs_of(home / "out").items() <= expected.items()
    same = not geoseg.run(job).failed and outputs_of(home / "out") == expected
    shutil.rmtree(home)
    cause = "a full disk" if small_disk else "a limit on the size of files"
    told = f"{partial} partial, {int(not same)} wrong after resuming"
    return f"{stops} runs stopped by {cause}", told, stops > 0 and same and not partial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--small-disk", help="a file system of a few megabytes, which will be filled")
    options, context = parser.parse_args(), quick_processes()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_archive(work / "in", 3, (48, 64))
        assert not geoseg.run(recipe(work / "in", work / "unbroken")).failed
        expected = outputs_of(work / "unbroken")
        conclude(
            [
                killed_runs(context, work, options.rounds, expected),
                full_disk(work, expected, options.small_disk),
            ]
        )


if __name__ == "__main__":
    main()
