"""The plain overlapping pyramid, for maps that vary slowly and need not respect land."""

import numpy as np

from geoseg.estimators.multiscale.arrays import ONE, QUARTER, Field, Single, halved, kernel

_NEAR = np.float32(0.75)


def smoothed(J: Field, h: Field, growth: float) -> Field:
    """The posterior mean of a framed map, given its observations in information form.

    Detail has the variance 1 at the finest level and `growth` times more at each above. The root's mean is 0.
    """
    shapes, start = [], 0
    for shape in _levels(J.shape):
        shapes.append((start, *shape))
        start += shape[0] * shape[1]
    work = np.zeros((2, start), np.float32)
    work[0, : J.size], work[1, : J.size] = J.ravel(), h.ravel()
    _two_sweeps(work[0], work[1], np.array(shapes), np.float32(growth))
    return work[1, : J.size].reshape(J.shape)


def _levels(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [shape] if max(shape) <= 3 else [shape, *_levels(halved(shape))]


@kernel
def _two_sweeps(J: Field, h: Field, shapes: np.ndarray, growth: Single) -> None:
    """Up, `J` becomes a = 1/(1 + qJ) and `h` becomes q·a·h. Down, `h` becomes the mean."""
    q, top = ONE, len(shapes) - 1
    for sweep in range(2 * top + 1):
        up = sweep <= top
        level = sweep if up else 2 * top - sweep
        start, rows, columns = shapes[level, 0], shapes[level, 1], shapes[level, 2]
        base, height, width = shapes[min(level + 1, top), 0], (rows + 3) // 2, (columns + 3) // 2
        for i in range(1, rows - 1):
            near = base + (i + 1) // 2 * width
            far = base + min(max((i + 1) // 2 + 1 - 2 * (i & 1), 1), height - 2) * width
            for j in range(1, columns - 1):
                k, own = np.uint64(start + i * columns + j), (j + 1) // 2
                side = min(max(own + 1 - 2 * (j & 1), 1), width - 2)
                a, b, c, d = (
                    np.uint64(near + own),
                    np.uint64(near + side),
                    np.uint64(far + own),
                    np.uint64(far + side),
                )
                if not up:
                    h[k] += J[k] * (
                        _NEAR * (_NEAR * h[a] + QUARTER * (h[b] + h[c])) + QUARTER * QUARTER * h[d]
                    )
                    continue
                kept = ONE / (ONE + q * J[k])
                precision, information = kept * J[k], kept * h[k]
                J[k], h[k] = kept, q * information
                if level < top:
                    for n, w in (
                        (a, _NEAR * _NEAR),
                        (b, _NEAR * QUARTER),
                        (c, _NEAR * QUARTER),
                        (d, QUARTER * QUARTER),
                    ):
                        J[n] += w * precision
                        h[n] += w * information
        q *= growth
