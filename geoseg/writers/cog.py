"""The bytes of a cloud-optimised GeoTIFF: every directory first, then the tiles from the coarsest level up.

GDAL would compress every tile again in one process, and does not report every failed write. So it only
describes the image, and the tiles that the workers compressed are laid out here.
"""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from geoseg.writers.pieces import CHUNK

Shape = tuple[int, int]
Tags = dict[int, tuple[int, bytes]]  # the type and the bytes of each

_SUBFILE, _WIDTH, _HEIGHT, _OFFSETS, _SIZES, _NODATA = 254, 256, 257, 324, 325, 42113
_FIRST_PRIVATE_TAG = 32768
_LONG, _LONG8 = 4, 16
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, _LONG: 4, 12: 8, _LONG8: 8}
LARGEST_CLASSIC = 2**32 - 2**26  # bytes of tiles, which leaves room for the directories
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
# What `encode_tile` makes, in the words of GDAL's GTiff driver.
PROFILE = {
    "dtype": "float32",
    "nodata": np.nan,
    "compress": "deflate",
    "predictor": 3,
    "interleave": "band",
    "tiled": True,
    "blockxsize": CHUNK,
    "blockysize": CHUNK,
    "endianness": "little",
    "bigtiff": "no",
    "sparse_ok": True,
}


def encode_tile(chunk: NDArray[np.float32]) -> bytes:
    """TIFF's floating-point predictor: each row's bytes from the highest plane down, then differenced."""
    height, width = chunk.shape[-2:]
    words = chunk.reshape(height, width).view("<u4")
    planes = np.zeros((CHUNK, 4, CHUNK), np.uint8)
    for plane in range(4):
        part = planes[:height, plane, :width]
        np.right_shift(words, 24 - 8 * plane, out=part, casting="unsafe")
    rows = planes.reshape(CHUNK, -1)
    steps = rows.copy()
    steps[:, 1:] -= rows[:, :-1]
    return isal_zlib.compress(steps.data.cast("B"), 1)


def level_shapes(shape: Shape) -> list[Shape]:
    """The image, and overviews that halve it until it fits in a tile."""
    shapes = [shape]
    while max(shapes[-1]) > CHUNK:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    return shapes


def lay_out(
    path: Path, model: bytes, shapes: list[Shape], tiles: Sequence[Iterable[bytes]], size: int
) -> None:
    """Write each level's `tiles`, `size` bytes in all, under the tags of `model`, an empty `PROFILE`."""
    tags, big = _tags_of(model), size > LARGEST_CLASSIC
    bands = len(tags[_OFFSETS][1]) // _ITEM_BYTES[tags[_OFFSETS][0]] // _tile_count(shapes[0])
    places = [np.zeros((2, bands * _tile_count(shape)), np.int64) for shape in shapes]
    with path.open("wb") as file:
        file.write(_directories(tags, shapes, places, big))
        for level in reversed(range(len(shapes))):
            for number, tile in enumerate(tiles[level]):
                places[level][:, number] = file.tell() + 4, len(tile)
                file.writelines((struct.pack("<I", len(tile)), tile, tile[-4:]))
        file.seek(0)
        file.write(_directories(tags, shapes, places, big))


def _tile_count(shape: Shape) -> int:
    return -(-shape[0] // CHUNK) * -(-shape[1] // CHUNK)


def _tags_of(model: bytes) -> Tags:
    (start,) = struct.unpack_from("<I", model, 4)
    tags = {}
    for number in range(struct.unpack_from("<H", model, start)[0]):
        entry = start + 2 + 12 * number
        tag, kind, count, pointer = struct.unpack_from("<HHII", model, entry)
        length = count * _ITEM_BYTES[kind]
        at = pointer if length > 4 else entry + 8
        tags[tag] = kind, model[at : at + length]
    return tags


def _directories(tags: Tags, shapes: list[Shape], places: list[NDArray[np.int64]], big: bool) -> bytes:
    """The header and each level's directory, followed by the values that do not fit in them."""
    magic, count, pointer = (b"II+\0\x08\0\0\0", "Q", "Q") if big else (b"II*\0", "H", "I")
    word, levels = struct.calcsize(pointer), []
    for level, ((height, width), (offsets, sizes)) in enumerate(zip(shapes, places, strict=True)):
        own = {
            tag: value
            for tag, value in tags.items()
            if not level or tag < _FIRST_PRIVATE_TAG or tag == _NODATA
        }
        numbers: dict[int, Any] = {_SUBFILE: level > 0, _WIDTH: width, _HEIGHT: height, _SIZES: sizes}
        own |= {tag: (_LONG, np.asarray(value, "<u4").tobytes()) for tag, value in numbers.items()}
        own[_OFFSETS] = _LONG8 if big else _LONG, offsets.astype(f"<u{word}").tobytes()
        levels.append(sorted(own.items()))
    note = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_LAYOUT), _LAYOUT)
    note += bytes(len(note) % 2)
    lengths = [struct.calcsize(count) + len(own) * (4 + 2 * word) + word for own in levels]
    starts = np.cumsum([len(magic) + word + len(note), *lengths]).tolist()
    head, values = bytearray(magic + struct.pack(f"<{pointer}", starts[0]) + note), bytearray()
    for entries, following in zip(levels, [*starts[1:-1], 0], strict=True):
        head += struct.pack(f"<{count}", len(entries))
        for tag, (kind, value) in entries:
            head += struct.pack(f"<HH{pointer}", tag, kind, len(value) // _ITEM_BYTES[kind])
            if len(value) > word:
                head += struct.pack(f"<{pointer}", starts[-1] + len(values))
                values += value + bytes(len(value) % 2)
            else:
                head += value.ljust(word, b"\0")
        head += struct.pack(f"<{pointer}", following)
    return bytes(head + values)
