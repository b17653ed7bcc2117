"""Repeat the experiments of both papers, print their tables and draw their figures for the manual.

Run ``python -m benchmarks.papers [DATA]``. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.papers.report import Report

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("signals", "models", "scenes", "classes", "speed")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", type=Path, default=ROOT.parent / "shared" / "data")
parser.add_argument("--figures", type=Path, default=ROOT / "docs" / "images")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
options = parser.parse_args()
if {"scenes", "classes"} & set(options.only) and not options.data.is_dir():
    parser.error(
        f"{options.data} is absent. Name the folder of real data, or use --only signals models speed."
    )

report = Report(options.data, options.figures)
for part in options.only:
    import_module(f"benchmarks.papers.{part}").run(report)
report.table("Targets", ["Target", "Measured", "Met"], report.targets)
sys.exit(any(met == "NO" for *_, met in report.targets))
