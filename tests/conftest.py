import os
from pathlib import Path

import dask.threaded
import pytest
from hypothesis import settings
from xarray.backends.file_manager import FILE_CACHE

pytest_plugins = ["loopback"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def no_stragglers():
    """Leave nothing that could enter netCDF4 beside the next test, without its lock.

    After an error dask's other threads go on reading, and a file left open is closed by whichever thread
    next collects garbage.
    """
    yield
    pool, dask.threaded.default_pool = dask.threaded.default_pool, None
    if pool:
        pool.shutdown()
    while FILE_CACHE:
        FILE_CACHE.popitem()[1].close()


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. Without it these tests skip, but in `.ci/run`."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("GEOSEG_REQUIRE_DATA") else pytest.skip)(f"{folder} is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its exit status, output and errors."""
    from geoseg.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run
