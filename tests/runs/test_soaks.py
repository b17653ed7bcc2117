"""Three rounds of each soak. They kill processes and set limits, so each has a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("script", "checks"), [("crashes.py", 2), ("clusters.py", 6), ("buckets.py", 3)])
def test_crashes_and_clusters_change_no_value(script, checks):
    pytest.importorskip("distributed")
    command = [sys.executable, Path(__file__).with_name("soaks") / script, "--rounds", "3"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("passed: ")) == (0, checks), done.stdout + done.stderr
