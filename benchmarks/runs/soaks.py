"""The tests' checks of crashes and clusters, with their full counts. Options go to the check of crashes."""

import subprocess
import sys
from pathlib import Path

SOAKS = Path(__file__).parents[2] / "tests" / "runs" / "soaks"

commands = [
    [SOAKS / "crashes.py", "--rounds", "50", *sys.argv[1:]],
    [SOAKS / "clusters.py", "--rounds", "100"],
]
sys.exit(sum(subprocess.call([sys.executable, *command]) != 0 for command in commands))
