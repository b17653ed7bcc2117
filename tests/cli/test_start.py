import subprocess
import sys

import pytest

AFTER_A_COMMAND = """
import sys, geoseg.cli
sys.argv[1:] = ["--help"]
try:
    geoseg.cli.main()
except SystemExit:
    import {library}
    assert "{option}" not in sys.modules
    import {option}
"""


@pytest.mark.parametrize(("library", "option"), [("dask.array", "scipy.fftpack"), ("rasterio", "boto3")])
def test_a_librarys_unneeded_option_is_not_loaded_with_it_but_can_be_later(library, option):
    pytest.importorskip(option)
    code = AFTER_A_COMMAND.format(library=library, option=option)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert not done.returncode, done.stderr
