"""How geoseg's loops are compiled, cached and announced."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from numba import njit
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(signature: Any = None, **options: Any) -> Callable[[Function], Function]:
    """A numba decorator for a loop that releases the GIL and is compiled once on each machine.

    numba keeps the machine code beside the source or, where that is read-only, in the user's cache folder.
    """

    def decorate(function: Function) -> Function:
        jit: Any = partial(njit, signature, nogil=True, no_cfunc_wrapper=True, **options)
        try:
            if options.get("_nrt", True):
                return jit(cache=True)(function)
            dispatcher = jit()(function)
            dispatcher._cache = _BareCache(function)
            return dispatcher
        except RuntimeError:  # neither folder is writable, as in some containers
            return jit()(function)

    return decorate


class _BareCache(caching.FunctionCache):
    """Loads a kernel that makes no arrays, and so calls on none of numba's library but its runtime.

    numba would first import the whole of its compiler, which takes longer than loading all the kernels.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # which a kernel may be linked to, by what was compiled before it
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _Announcer(event.Listener):
    """Says, once, why the first call is slow, and spares a kernel's compiler the garbage collector."""

    said = False
    paused_by: Any = None

    def on_start(self, happening: event.Event) -> None:
        dispatcher = happening.data["dispatcher"]
        if not dispatcher.py_func.__module__.startswith("geoseg."):
            return
        if not self.said:
            self.said = True
            print(
                "geoseg is compiling its kernels. This takes some seconds, on first use only.",
                file=sys.stderr,
            )
        if gc.isenabled():
            self.paused_by = dispatcher
            gc.disable()

    def on_end(self, happening: event.Event) -> None:
        if happening.data["dispatcher"] is self.paused_by:
            self.paused_by = None
            gc.enable()


event.register("numba:compile", _Announcer())
