import threading

import dask
import pytest

from geoseg.parallel import scheduled, threads
from geoseg.writers.pieces import on_cluster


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


def test_a_cluster_is_recognised_however_it_is_given():
    from distributed import Client

    assert not on_cluster(None)
    with Client(
        processes=False, n_workers=1, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as client:
        assert [on_cluster(each) for each in (None, client, client.get, "threads")] == [True] * 3 + [False]
