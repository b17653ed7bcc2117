"""How geoseg's loops are compiled, cached and announced."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(signature: Any = None, **options: Any) -> Callable[[Function], Function]:
    """A numba decorator for a loop that releases the GIL and is compiled once on each machine.

    numba keeps the machine code beside the source or, where that is read-only, in the user's cache folder.
    """

    def decorate(function: Function) -> Function:
        try:
            return njit(signature, cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither folder is writable, as in some containers
            return njit(signature, nogil=True, **options)(function)

    return decorate


class _Announcer(event.Listener):
    """Says, once, why the first call is slow."""

    said = False

    def on_start(self, happening: event.Event) -> None:
        function = happening.data["dispatcher"].py_func
        if not self.said and function.__module__.startswith("geoseg."):
            self.said = True
            print(
                "geoseg is compiling its kernels. This takes some seconds, on first use only.",
                file=sys.stderr,
            )

    def on_end(self, happening: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _Announcer())
