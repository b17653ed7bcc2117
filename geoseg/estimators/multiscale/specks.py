"""Rejecting cloud pixel by pixel, once the cells have been solved without it."""

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import HALF, Field, Single, kernel
from geoseg.status import Status

_REJECTED = int(Status.REJECTED)


@kernel
def reject(
    y: Field, x: Field, suspect: NDArray[np.uint8], contrast: Single, status: NDArray[np.int8]
) -> None:
    """Drop the cold pixels of suspect cells, and specks colder than all the water two pixels away."""
    rows, columns = y.shape
    for i in range(1, rows - 1):
        low = 0
        for j in range(columns):
            low += y[i, j] < x[i, j] - HALF * contrast
        if not low:
            continue
        for j in range(1, columns - 1):
            if not y[i, j] < x[i, j] - HALF * contrast:
                continue
            warmer = 0
            for row in range(i - 2, i + 3, 2):
                for column in range(j - 2, j + 3, 2):
                    if 0 < row < rows and 0 < column < columns and (row != i or column != j):
                        rise = y[row, column] - y[i, j]
                        warmer += 1 if rise > contrast else -8 if rise <= contrast else 0
            if warmer >= 5 or (suspect[(i + 1) // 2, (j + 1) // 2] and y[i, j] < x[i, j] - 0.8 * contrast):
                status[i, j] = -1
    for i in range(rows):
        for j in range(columns):
            cloud, value, old = status[i, j] < 0, y[i, j], status[i, j]
            y[i, j], status[i, j] = (np.float32(np.nan), np.int8(_REJECTED)) if cloud else (value, old)
