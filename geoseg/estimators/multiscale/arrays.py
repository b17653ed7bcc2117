"""The arrays that the kernels share, and how the kernels are compiled.

Every level of the pyramid is stored with a frame of one dry cell, so that no stencil needs a border case.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

Field = NDArray[np.float32]
Water = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

# numba widens any expression that holds a Python number to float64, which halves the vector width.
ZERO, QUARTER, HALF, ONE, TWO, FOUR = np.float32([0, 0.25, 0.5, 1, 2, 4])
TINY = np.float32(1e-30)


def kernel(function: Function) -> Function:
    """Compile a loop so that it vectorises, releases the GIL and still honours NaN."""
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})(function)  # type: ignore[return-value]


def framed(shape: tuple[int, ...], dtype: type = np.float32) -> NDArray[Any]:
    """An array of `shape`, frame included, with zeros in the frame and anything inside."""
    array: NDArray[Any] = np.empty(shape, dtype)
    array[..., :: shape[-2] - 1, :] = 0
    array[..., :: shape[-1] - 1] = 0
    return array


def halved(shape: tuple[int, ...]) -> tuple[int, int]:
    """The framed shape of the next coarser level."""
    return (shape[-2] + 3) // 2, (shape[-1] + 3) // 2
