"""The tests' checks of crashes, clusters and buckets, with their full counts. Options go to the first."""

import subprocess
import sys
from pathlib import Path

SOAKS = Path(__file__).parents[2] / "tests" / "runs" / "soaks"

commands = [
    [SOAKS / "crashes.py", "--rounds", "50", *sys.argv[1:]],
    [SOAKS / "clusters.py", "--rounds", "100"],
    [SOAKS / "buckets.py", "--rounds", "20"],
]
sys.exit(sum(subprocess.call([sys.executable, *command]) != 0 for command in commands))
