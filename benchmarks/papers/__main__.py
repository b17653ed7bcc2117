"""Repeat the experiments of both papers, print their tables and draw their figures.

Run ``python -m benchmarks.papers [DATA]``. The exit status is 1 if a check fails.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.papers.report import Report

PARTS = ("signals", "models", "scenes", "classes", "speed")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", type=Path, help="the folder of real files, for scenes and classes")
parser.add_argument("--figures", type=Path, default=Path("paper-figures"), help="the folder to draw in")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
options = parser.parse_args()
if {"scenes", "classes"} & set(options.only) and not (options.data and options.data.is_dir()):
    parser.error("Name the folder of real data, or use --only signals models speed.")

report = Report(options.data, options.figures)
for part in options.only:
    import_module(f"benchmarks.papers.{part}").run(report)
report.table("Checks", ["Check", "Measured", "Holds"], report.targets)
sys.exit(any(met == "NO" for *_, met in report.targets))
