"""The overlapping multiscale estimator (equations 27-32 and 42-45), and its tree along one axis."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geoseg.compiling import compiled
from geoseg.errors import GeosegError
from geoseg.estimators.published.alternation import Mask, Posterior
from geoseg.estimators.published.parameters import Floats, Parameters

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


class Quadtree:
    """One image as the leaves of an overlapping quadtree. Land is a gap like any other.

    Parameters
    ----------
    parameters : Parameters
    shape : tuple of int
        The image's rows and columns.
    """

    markov = False

    def __init__(self, parameters: Parameters, shape: tuple[int, ...]) -> None:
        self.parameters, self.shape = parameters, shape
        self.widths = node_widths(max(2, *shape), parameters.overlap)
        self.rows, self.columns = (scales_along(size, self.widths) for size in shape)

    def field(self, J: Floats, h: Floats, domain: Mask, smoothness: Floats, edge: Floats) -> Posterior:
        """Equation 32: detail grows where the line to the parent crosses an edge."""
        p, freedom = self.parameters, 1 / (1 - edge[0]) ** 2
        y, x = (np.array([(size - 1) / 2]) for size in self.shape)
        variances = []
        details = self._details(p.field_detail, float(smoothness.flat[0]))
        for rows, columns, detail in zip(self.rows, self.columns, details, strict=True):
            lines = (rows.centre, y[rows.parent], columns.centre, x[columns.parent])
            variances.append(_along_lines(freedom, *lines, detail, p.edge_scaling == "sum"))
            y, x = rows.centre, columns.centre
        return self.solve(J[0], h[0], variances)

    def edges(self, J: Floats, h: Floats, domain: Mask) -> Posterior:
        """Equation 29."""
        details = self._details(self.parameters.edge_detail, self.parameters.edge_smoothness)
        nodes = zip(self.rows, self.columns, details, strict=True)
        return self.solve(J[0], h[0], [np.full((y.parent.size, x.parent.size), q) for y, x, q in nodes])

    def _details(self, B: float | None, stiffness: float) -> Floats:
        """(d B)² at each scale below the root, with d² a node's width in pixels.

        That keeps equation 30's recursion. Its first term is negative as printed, and this one comes from
        the functional, under which variance grows with distance in pixels.
        """
        return (1 / stiffness if B is None else B**2) * np.array(self.widths[1:], float)

    def solve(self, J: Floats, h: Floats, variances: list[Floats]) -> Posterior:
        """Lift the observations, sweep up and down the tree, and project. `variances` is used up."""
        y, x = self.rows[-1].pixel, self.columns[-1].pixel
        copies = np.outer(np.bincount(y), np.bincount(x))
        J, h = ((array / copies).take(x, 1).take(y, 0) for array in (J, h))
        # Given its parent, a node has mean gain * parent + offset, and the variance left in `variances`.
        sweep = []
        for rows, columns, variance in zip(self.rows[::-1], self.columns[::-1], variances[::-1], strict=True):
            sweep.append((rows, columns, J, h, variance))
            J, h = _absorb(J, h, variance, rows.parent, columns.parent)
        precision = J[0, 0] + 1 / self.parameters.prior_variance
        root_variance = 1 / precision if precision else 0.0
        mean = h * root_variance
        for rows, columns, gain, offset, _ in reversed(sweep):
            mean = _descend(mean, gain, offset, rows.parent, columns.parent)

        def projected_variance() -> Floats:
            response, total = np.ones(mean.shape), np.zeros(mean.shape)
            for rows, columns, gain, _, variance in sweep:
                slots = ((scale.node, scale.above, scale.share) for scale in (rows, columns))
                response, total = _project_variance(response, total, gain, variance, *slots)
            return (total + root_variance * response**2)[None]

        image = _projection(self.rows) @ mean @ _projection(self.columns).T
        return np.ascontiguousarray(image)[None], projected_variance


def _projection(scales: list[Scale]) -> sparse.csr_array:
    """H along one axis: each leaf's weight is the product of its ancestors' shares (equation 45)."""
    weight = np.ones(scales[0].above.max() + 1)
    for scale in scales:
        weight = weight[scale.above] * scale.share
    return sparse.csr_array((weight, (scales[-1].pixel, np.arange(weight.size))))


@compiled(error_model="numpy")
def _along_lines(
    freedom: Floats, y: Floats, parent_y: Floats, x: Floats, parent_x: Floats, detail: float, summed: bool
) -> Floats:
    """Each node's detail variance, from 1/(1-s)² at every pixel's length of the line to its parent."""
    variance = np.empty((y.size, x.size))
    for i in range(y.size):
        for j in range(x.size):
            dy, dx = parent_y[i] - y[i], parent_x[j] - x[j]
            steps = max(int(max(abs(dy), abs(dx)) + 0.5), 1)
            total, stride = 0.0, 1 / steps
            for step in range(steps):
                along = (step + 0.5) * stride
                total += freedom[int(y[i] + along * dy + 1e-9), int(x[j] + along * dx + 1e-9)]
            variance[i, j] = detail * total * (total if summed else stride)
    return variance


@compiled(error_model="numpy")
def _absorb(J: Floats, h: Floats, q: Floats, up: Indices, left: Indices) -> tuple[Floats, Floats]:
    """Return what a scale says of its parents. J, h and q become its gain, offset and own variance."""
    shape = up[-1] + 1, left[-1] + 1
    parent_J, parent_h = np.zeros(shape), np.zeros(shape)
    for i in range(up.size):
        for j in range(left.size):
            gain = 1 / (1 + q[i, j] * J[i, j])
            parent_J[up[i], left[j]] += gain * J[i, j]
            parent_h[up[i], left[j]] += gain * h[i, j]
            q[i, j] *= gain
            h[i, j] *= q[i, j]
            J[i, j] = gain
    return parent_J, parent_h


@compiled()
def _descend(parents: Floats, gain: Floats, offset: Floats, up: Indices, left: Indices) -> Floats:
    """Turn a scale's offsets into its means."""
    for i in range(up.size):
        for j in range(left.size):
            offset[i, j] += gain[i, j] * parents[up[i], left[j]]
    return offset


@compiled()
def _project_variance(
    response: Floats,
    total: Floats,
    gain: Floats,
    own: Floats,
    rows: tuple[Indices, Indices, Floats],
    columns: tuple[Indices, Indices, Floats],
) -> tuple[Floats, Floats]:
    """Carry the diagonal of H P Hᵀ up one scale, exactly.

    The errors that nodes add to their parents' are independent. For each slot, `response` is how the
    pixel's projection answers to the node's error, and `total` is the variance from the nodes below.
    """
    (node_y, above_y, share_y), (node_x, above_x, share_x) = rows, columns
    shape = above_y.max() + 1, above_x.max() + 1
    parent_response, parent_total = np.zeros(shape), np.zeros(shape)
    for i in range(node_y.size):
        gains, owns = gain[node_y[i]], own[node_y[i]]
        responses, totals = parent_response[above_y[i]], parent_total[above_y[i]]
        for j in range(node_x.size):
            share, node, above = share_y[i] * share_x[j], np.uint64(node_x[j]), np.uint64(above_x[j])
            responses[above] += share * gains[node] * response[i, j]
            totals[above] += share**2 * (total[i, j] + owns[node] * response[i, j] ** 2)
    return parent_response, parent_total
