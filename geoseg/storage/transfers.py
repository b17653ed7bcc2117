"""What all transfers share: the kinds of fault, trying again, running together, and showing progress."""

import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar

from geoseg.errors import GeosegError

AT_ONCE = 16  # requests, which wait on the network and so are not counted among the threads that compute
LONGEST_WAIT = 300.0
QUIET_SECONDS = 1.0  # a shorter transfer shows no progress

Result = TypeVar("Result")

_hurried = ContextVar("hurried", default=False)


class TransferError(GeosegError):
    """The fault is the server's or the network's, and not the file's."""


class Absent(TransferError):
    """The server has no such thing."""


class Refused(TransferError):
    """The server will not serve this user. Asking it for more would only make that worse."""


class Unavailable(TransferError):
    """A fault that might have passed has not."""


class TryAgain(Exception):
    """A fault that may pass, with the least wait in seconds, and the most tries that it is worth."""

    def __init__(self, reason: str, wait: float = 0.0, tries: int = sys.maxsize) -> None:
        super().__init__(reason)
        self.wait, self.tries = wait, tries


class Part(NamedTuple):
    """Some bytes of a remote file, with the whole file's size and its version, if the server tells one."""

    content: bytes
    size: int
    version: str | None


def retried(action: Callable[[], Result], what: str, tries: int = 5, first_wait: float = 1.0) -> Result:
    """Do `action` until it stops raising `TryAgain`, with waits that double. `what` follows "cannot"."""
    tried = 0
    while True:
        try:
            return action()
        except TryAgain as error:
            reason, wait, most = str(error), error.wait, min(tries, error.tries)
        tried += 1
        if tried >= most or _hurried.get():
            after = f" after {tried} tries" * (tried > 1)
            raise Unavailable(f"cannot {what}{after}: {reason}. Try again later.")
        sleep(min(max(wait, first_wait * 2 ** (tried - 1) * random.uniform(1, 1.5)), LONGEST_WAIT))


@contextmanager
def without_retries() -> Iterator[None]:
    """Give up at the first fault, for a caller that has another server to try or a user who is waiting."""
    token = _hurried.set(True)
    try:
        yield
    finally:
        _hurried.reset(token)


def together(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """`map`, for work that waits on a network. After an error, no further item is begun."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    failed: list[BaseException] = []

    def unless_failed(item: Any) -> Result:
        if failed:
            raise failed[0]
        try:
            return function(item)
        except BaseException as error:
            failed.append(error)
            raise

    pool = ThreadPoolExecutor(min(len(items), AT_ONCE))
    try:
        futures = [pool.submit(copy_context().run, unless_failed, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


class _Meter:
    """One line on a terminal for all the transfers of the moment, once they have lasted a while."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.bars: Any = None  # rich's Progress, which a run lends while it shows its own
        self.own = False
        self.task: Any = None
        self.active = self.done = 0
        self.began = self.ended = -QUIET_SECONDS

    def begin(self) -> None:
        with self.lock:
            if not self.active and monotonic() - self.ended >= QUIET_SECONDS:
                self.began, self.done = monotonic(), 0
            self.active += 1

    def advance(self, name: str, size: int, fraction: float | None) -> None:
        with self.lock:
            self.done += size
            if monotonic() - self.began < QUIET_SECONDS:
                return
            if self.bars is None:
                self.bars, self.own = progress_bars(), True
            if self.task is None:
                self.task = self.bars.add_task("", total=None)
            text = f"{self.done / 1e6:,.1f} MB moved, {name[-40:]}"
            self.bars.update(self.task, description=text, total=fraction and 1, completed=fraction)
            if self.own:
                self.bars.start()

    def end(self) -> None:
        with self.lock:
            self.active, self.ended = self.active - 1, monotonic()
            if not self.active and self.task is not None:
                self.bars.remove_task(self.task)
                self.task = None
                if self.own:
                    self.bars.stop()
                    self.bars, self.own = None, False


_meter = _Meter()


def progress_bars(shown: bool = True) -> Any:
    """rich's display, on standard error."""
    from rich import progress
    from rich.console import Console

    _, *others = progress.Progress.get_default_columns()
    title = progress.TextColumn("{task.description}", markup=False)
    return progress.Progress(title, *others, console=Console(stderr=True), transient=True, disable=not shown)


@contextmanager
def sharing_progress(shown: bool) -> Iterator[Any]:
    """A display for the caller's own tasks, which transfers join: a terminal has room for only one."""
    with progress_bars(shown) as bars:
        with _meter.lock:
            if lent := shown and _meter.bars is None:
                _meter.bars = bars
        try:
            yield bars
        finally:
            if lent:
                with _meter.lock:
                    _meter.bars = _meter.task = None


@contextmanager
def moving(url: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts the bytes of a transfer. `url` must be fit to show."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda size: None
        return
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        _meter.advance(url.rpartition("/")[2], size, done / total if total else None)

    _meter.begin()
    try:
        yield advance
    finally:
        _meter.end()
