"""The geometry of an overlapping tree along one axis (equations 31 and 42-45). A quadtree has two."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.estimators.published.parameters import Floats

Indices = NDArray[np.int64]

_MOST_EXTRA_SCALES = 4


@dataclass(frozen=True)
class Scale:
    """The nodes of one scale, and their slots: one for each pixel that each node covers."""

    parent: Indices
    centre: Floats
    """Of each node, in pixels."""
    node: Indices
    pixel: Indices
    above: Indices
    """The parent's slot for the same pixel."""
    share: Floats
    """ρ: the slot's weight among its siblings."""


def node_widths(side: int, overlap: int | tuple[int, ...]) -> list[int]:
    """ω, from a root that covers `side` pixels down to leaves of one."""
    plain = (side - 1).bit_length()
    if not isinstance(overlap, tuple):
        scales = max(round(np.log2(side)) + overlap, plain, 1)
        widths = [side]
        for scale in range(1, scales + 1):
            even = max(round(side ** (1 - scale / scales)), -(-widths[-1] // 2))
            widths.append(min(even, 2 ** (scales - scale)))
        return widths
    widths = [1]
    for pixels in reversed(overlap):
        if pixels > widths[0]:
            raise GeosegError(f"overlap={overlap} has {pixels} where nodes are {widths[0]} wide. Reduce it.")
        widths.insert(0, 2 * widths[0] - pixels)
    if widths[0] < side or not 0 < len(overlap) <= plain + _MOST_EXTRA_SCALES:
        raise GeosegError(
            f"overlap={overlap} spans {widths[0]} pixels in {len(overlap)} scales. "
            f"Span at least {side}, in at most {plain + _MOST_EXTRA_SCALES}."
        )
    return widths


def scales_along(size: int, widths: list[int]) -> list[Scale]:
    """The scales below the root on an axis of `size` pixels. Nodes that lie beyond it are left out."""
    scales = []
    start: Indices = np.zeros(1, np.int64)
    first_slot: Indices = np.zeros(1, np.int64)
    for parent_width, width in pairwise(widths):
        shift, overlap = parent_width - width, 2 * width - parent_width
        children: Indices = np.stack([start, start + shift], axis=1).ravel()
        parent, second = np.divmod(np.flatnonzero(children < size), 2)
        start = children[children < size]
        length = np.minimum(width, size - start)
        node = np.repeat(np.arange(start.size), length)
        parents_first, first_slot = first_slot[parent], np.cumsum(length) - length
        offset = np.arange(node.size) - first_slot[node]
        inward = np.where(second[node], offset + 1, width - offset)
        share = np.clip(inward / (overlap + 1), 0.0, 1.0)
        above = (parents_first + second * shift)[node] + offset
        middle = start + (length - 1) / 2
        scales.append(Scale(parent, middle, node, start[node] + offset, above, share))
    return scales
