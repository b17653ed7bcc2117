"""A chunk is a stream that zlib itself reads as HDF5's filters would."""

import zlib

import numpy as np
import pytest
from isal import isal_zlib

from geoseg.storage.deflation import deflate, inflate


@pytest.mark.parametrize("side", [7, 256, 511])
@pytest.mark.parametrize("noisy", ["", "0", "01", "13", "0123"])
def test_a_chunk_is_whole_and_no_larger_whichever_of_its_bytes_are_noise(side, noisy):
    rng = np.random.default_rng(side)
    planes = np.tile(rng.integers(256, size=side, dtype="u1"), (4, side))
    for byte in map(int, noisy):
        planes[byte] = rng.integers(256, size=side**2)
    chunk = planes.T.copy().view("<f4").reshape(side, side)
    packed = deflate(chunk)
    assert zlib.decompress(packed) == planes.tobytes()
    assert inflate(packed, "<f4").tobytes() == chunk.tobytes()
    assert len(packed) < len(isal_zlib.compress(planes, 1)) + 0.02 * planes.size + 100
