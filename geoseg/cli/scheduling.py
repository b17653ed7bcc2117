"""The options of the commands that can use a cluster."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="WHERE",
        help="threads (the default), local (start a cluster of processes), or a dask.distributed "
        "scheduler's address or file.",
    ),
]
WorkerCount = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, metavar="N", help="Threads, or local processes. By default, one a core."
    ),
]


@contextmanager
def tidy_when_terminated() -> Iterator[None]:
    """Treat the signal with which Slurm and systemd stop a job like Ctrl-C, so that no scratch is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
