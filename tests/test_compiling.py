import subprocess
import sys
from pathlib import Path

IMPORTS = """
import tracemalloc, dask.array, numba, scipy.ndimage, xarray
tracemalloc.start()
import geoseg.segmentation.multiscale
held, most = tracemalloc.get_traced_memory()
print(most - held)
"""


def output(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.split()


def test_every_kernel_stays_within_its_arrays_and_reads_only_what_was_written():
    assert output(Path(__file__).with_name("every_kernel.py")) == [], "add a call that reaches these"


def test_importing_frees_no_large_block_which_would_retune_the_allocator():
    assert int(*output("-c", IMPORTS)) < 2**23
