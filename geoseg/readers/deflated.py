"""Large parts of a NetCDF-4 file, from its deflated chunks as they are stored.

The netCDF library inflates them slowly, and under a lock that keeps every other thread from reading.
"""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoseg.parallel import NETCDF_LOCK
from geoseg.readers.containers import Request
from geoseg.storage.deflation import inflate

_FEWEST_VALUES = 2**16  # of a request that is worth it
_SMALLEST_CHUNK = 2**12  # values. Smaller ones take longer to fetch than to inflate.
_MOST_GROWTH = 16  # of the chunks over what is wanted of them, since all wait in memory together
_SHUFFLE, _DEFLATE = 2, 1  # HDF5's numbers for its filters


class _Stored(NamedTuple):
    """The chunks that hold a box of one variable, by their first indices."""

    box: list[range]
    dtype: np.dtype
    shape: tuple[int, ...]
    shuffled: bool
    chunks: dict[tuple[int, ...], bytes]


def read_deflated(path: Any, requests: Sequence[Request]) -> list[NDArray] | None:
    """The values asked for, or None if the netCDF library is to read them, or to say what is wrong."""
    if all(prod((cut.stop or 0) - (cut.start or 0) for cut in box) < _FEWEST_VALUES for _, box in requests):
        return None
    import h5py

    try:
        with NETCDF_LOCK, h5py.File(path, "r", locking=False) as file:
            stored = [_stored(file, str(name), box) for name, box in requests]
        return [_values(each) for each in stored]
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, MemoryError):
        return None


def _stored(file: Any, name: str, box: tuple[slice, ...]) -> _Stored:
    """Raises for all but a plain deflated variable at the top of the file, with every chunk written."""
    link = file.get(name, getlink=True, getclass=True)
    if getattr(link, "__name__", "") != "HardLink" or f"_nc4_non_coord_{name}" in file:
        raise LookupError(name)
    variable = file[name].id
    if not hasattr(variable, "read_direct_chunk"):
        raise LookupError(name)
    layout, dtype = variable.get_create_plist(), variable.dtype
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]) or dtype.kind not in "fiu" or dtype.str[0] == ">":
        raise LookupError(name)
    shape, spans = layout.get_chunk(), [range(cut.start or 0, cut.stop, cut.step or 1) for cut in box]
    if not all(s and s.step == 1 and s.stop <= size for s, size in zip(spans, variable.shape, strict=True)):
        raise LookupError(name)
    starts = [
        range(span.start // step * step, span.stop, step) for span, step in zip(spans, shape, strict=True)
    ]
    count = prod(map(len, starts))
    if count > 1 and not _SMALLEST_CHUNK <= prod(shape) <= _MOST_GROWTH * prod(map(len, spans)):
        raise LookupError(name)
    chunks = {}
    for corner in product(*starts):
        skipped, chunks[corner] = variable.read_direct_chunk(corner)
        if skipped:
            raise LookupError(name)
    return _Stored(spans, dtype, shape, _SHUFFLE in filters, chunks)


def _values(stored: _Stored) -> NDArray:
    values, size = np.empty([*map(len, stored.box)], stored.dtype), prod(stored.shape) * stored.dtype.itemsize
    for corner, packed in stored.chunks.items():
        chunk = inflate(packed, stored.dtype, stored.shuffled, size).reshape(stored.shape)
        shared = [
            range(max(span.start, at), min(span.stop, at + step))
            for span, at, step in zip(stored.box, corner, stored.shape, strict=True)
        ]
        values[_from(shared, [span.start for span in stored.box])] = chunk[_from(shared, corner)]
    return values


def _from(spans: list[range], corner: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(span.start - at, span.stop - at) for span, at in zip(spans, corner, strict=True))
