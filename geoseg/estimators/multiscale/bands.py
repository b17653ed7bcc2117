"""Running a local operation on a large level in bands of rows, for the cache and for other cores."""

from collections.abc import Callable, Iterable

from typing import Any

from geoseg.estimators.multiscale.arrays import Field

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""The built-in `map`, or a pool's."""

_CELLS = 2**17


def in_bands(
    operation: Callable[[slice], Iterable[Field]], outputs: list[Field], reach: int, each: Map
) -> None:
    """Fill `outputs` from `operation(rows)`, whose answer in a row needs only the rows within `reach` of it.

    Each band starts on an even row, so that with its frame it lies over whole rows of the coarser level.
    """
    rows, columns = outputs[0].shape[-2:]
    count = max(int(min(rows * columns / _CELLS, rows / (4 * reach))) // 2 * 2, 1)

    def band(number: int) -> None:
        first, last = (rows * k // count for k in (number, number + 1))
        low, high = max(first - reach, 0) // 2 * 2, min((last + reach + 1) // 2 * 2, rows)
        for whole, part in zip(outputs, operation(slice(low, high)), strict=False):
            whole[..., first:last, :] = part[..., first - low : last - low, :]

    list(each(band, range(count)) if count > 1 else map(band, [0]))


def above(rows: slice) -> slice:
    """The rows of the coarser level that a band's rows, frame included, are interpolated from."""
    return slice(rows.start // 2, (rows.stop + 3) // 2)
