import gc
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numba
import pytest

import geoseg.compiling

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


@pytest.mark.parametrize("body", [lambda x: x + 1, lambda x: x.missing], ids=["compiles", "fails"])
def test_the_garbage_collector_runs_again_after_compiling(body):
    body.__module__ = geoseg.compiling.__name__
    with suppress(numba.TypingError):
        numba.njit(body)(1)
    assert gc.isenabled()


def test_a_map_from_cached_kernels_needs_none_of_numbas_compiler():
    code = "import sys, geoseg, numpy; scene = numpy.random.default_rng(0).random((40, 40)); "
    code += "print(geoseg.segment(scene).estimate.shape, 'numba.np.arraymath' in sys.modules)"
    output("-c", code)  # which compiles whatever is not yet cached
    assert output("-c", code) == ["(40,", "40)", "False"]
