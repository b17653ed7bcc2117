"""HDF5's shuffle and deflate filters, with a faster library and outside the lock that HDF5 needs."""

import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_ZLIB_HEADER, _STORED = b"\x78\x01", 2**16 - 1
_STRETCH = 1280  # bytes: over two rows of a chunk, so that rows which repeat are not taken for noise


def deflate(chunk: NDArray[Any]) -> bytes:
    """What the two filters would store."""
    size, content = chunk.itemsize, chunk.ravel().view(np.uint8)
    planes = np.empty((size, chunk.size), np.uint8)
    for byte, plane in enumerate(planes):  # a cast keeps a word's first byte, far sooner than a stride would
        plane[:-1], plane[-1] = content[byte : byte - size].view(f"<u{size}"), content[byte - size]
    noisy = [_is_noise(plane) for plane in planes]
    if not any(noisy):
        return isal_zlib.compress(planes.data.cast("B"), 1)
    # The low bytes of floats cannot be compressed, so they go into the stream as RFC 1951's stored blocks.
    parts: list[Any] = [_ZLIB_HEADER]
    compressor = isal_zlib.compressobj(1, wbits=-15)
    for plane, is_noise in zip(planes, noisy, strict=True):
        if is_noise:
            for block in (plane[at : at + _STORED] for at in range(0, plane.size, _STORED)):
                parts += [struct.pack("<BHH", 0, block.size, block.size ^ 0xFFFF), block.data]
        else:  # a full flush ends on a byte, and nothing after it refers back
            parts += [compressor.compress(plane.data), compressor.flush(isal_zlib.Z_FULL_FLUSH)]
    return b"".join([*parts, compressor.flush(), struct.pack(">I", isal_zlib.adler32(planes.data.cast("B")))])


def _is_noise(plane: NDArray[np.uint8]) -> bool:
    """Whether six stretches of some bytes cannot be compressed."""
    if plane.size < 2**16:
        return False
    sample = plane[: plane.size // 6 * 6].reshape(6, -1)[:, :_STRETCH].tobytes()
    return len(isal_zlib.compress(sample, 1)) > 0.98 * len(sample)


def inflate(packed: bytes, dtype: Any, shuffled: bool = True, most: int = 0) -> NDArray[Any]:
    """The little-endian values that were deflated, in one row. They may be limited to `most` bytes."""
    stream = isal_zlib.decompressobj()
    try:
        content = stream.decompress(packed, most + 1 if most else 0)
    except Exception as error:
        raise ValueError(f"the chunk is damaged ({error})") from None
    if not stream.eof:
        raise ValueError("the chunk is too long, or cut short")
    size = np.dtype(dtype).itemsize if shuffled else 1
    planes = np.frombuffer(content, np.uint8).reshape(size, -1)
    words = planes[-1].astype(f"<u{size}")
    for plane in planes[-2::-1]:
        words <<= 8
        words |= plane
    return words.view(dtype)
