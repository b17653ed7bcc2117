"""Time and memory as an archive grows, and the cost of a run that has nothing to do."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import geoseg
from benchmarks.runs._archives import GEOSEG, measured
from benchmarks.tables import report
from geoseg.runs.copies import FOLDER, name_of
from tests.runs.soaks.archives import write_archive

SHAPE = (96, 128)


def recipe(work, name, **more):
    content = {"version": 1, "sources": "in", "outputs": {"folder": name, "index": True}, **more}
    (work / f"{name}.yaml").write_text(json.dumps(content))
    return work / f"{name}.yaml"


def growth(work, most):
    write_archive(work / "in", most, SHAPE)
    shutil.copytree(work / "in", work / "few", ignore=lambda _, names: sorted(names)[most // 10 :])
    shutil.copytree(work / "in", work / "one", ignore=lambda _, names: sorted(names)[1:])
    measured(*GEOSEG, "run", recipe(work, "compiled", sources="one"))
    start_up = measured(*GEOSEG, "run", recipe(work, "started", sources="one"))[1]
    few, many = (
        measured(*GEOSEG, "run", recipe(work, f"out-{name}", sources=name)) for name in ("few", "in")
    )
    each = [(few[1] - start_up) / (most // 10 - 1), (many[1] - start_up) / (most - 1)]
    span, level = f"{most // 10} and {most} scenes", "within 1.25 times"
    return [
        (
            f"CPU time a scene, {span}",
            "{:.0f} and {:.0f} ms".format(*(1e3 * s for s in each)),
            level,
            each[1] <= 1.25 * each[0],
        ),
        (f"Peak memory, {span}", f"{few[2]:.0f} and {many[2]:.0f} MB", level, many[2] <= 1.25 * few[2]),
    ]


def nothing_to_do(work, count):
    """Such a run opens no input, no map and no copy of a scene, so all of them are empty stand-ins."""

    def examine(job, span, folder):
        return [[int(pd.Timestamp(Path(job.file.name).stem).timestamp()), job.file.name[-11:], 1, 1, "K"]]

    def batch(maker, maps):
        (maker.staging / "maps").mkdir(parents=True, exist_ok=True)
        return [(maker.staging / each.output.path).touch() for each in maps]

    (work / "in").mkdir(parents=True)
    for day in pd.date_range("1990-01-01", periods=count):
        (work / "in" / f"{day:%Y%m%d}.nc").touch()
    with patch("geoseg.runs.inventory._examine", examine), patch("geoseg.runs.maps.MapMaker.batch", batch):
        geoseg.run(recipe(work, "out"))
    (copies := work / ".out.geoseg" / FOLDER).mkdir()
    for path in sorted((work / "in").iterdir())[-100:]:
        (copies / name_of(int(pd.Timestamp(path.stem).timestamp()), path.name)).touch()
    seconds, cpu, _ = measured(*GEOSEG, "run", work / "out.yaml")
    summary = json.loads((work / "out" / "summary.json").read_text())
    assert (summary["made"], summary["up_to_date"]) == ([], count)
    return (
        f"Nothing to do, {count:,} files",
        f"{seconds:.1f} s ({cpu:.1f} s of CPU)",
        "under 5 s",
        seconds < 5,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        report([*growth(Path(name), options.scenes), nothing_to_do(Path(name) / "idle", options.files)])


if __name__ == "__main__":
    main()
