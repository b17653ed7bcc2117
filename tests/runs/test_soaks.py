"""Three rounds of the checks that the benchmarks run in full."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks" / "runs"


@pytest.mark.parametrize(("script", "checks"), [("crashes.py", 2), ("clusters.py", 6)])
def test_crashes_and_clusters_change_no_value(script, checks):
    pytest.importorskip("distributed")
    done = subprocess.run(
        [sys.executable, BENCHMARKS / script, "--rounds", "3"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("| met |")) == (0, checks), done.stdout + done.stderr
