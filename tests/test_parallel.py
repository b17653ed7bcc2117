import threading

import dask
import pytest

from geoseg.parallel import scheduled, threads


@pytest.mark.parametrize("workers", [1, 3])
def test_as_many_threads_work_as_were_asked_for(workers):
    together = threading.Barrier(workers, timeout=60)

    def work(_):
        together.wait()
        return threading.get_ident()

    with scheduled("threads", workers), threads() as each:
        assert len(set(each(work, range(4 * workers)))) == workers


def test_dasks_synchronous_scheduler_means_no_threads():
    with dask.config.set(scheduler="synchronous"), threads() as each:
        assert set(each(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}
