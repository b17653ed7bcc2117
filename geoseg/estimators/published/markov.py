"""Exact solvers for priors that link neighbours: a chain (equations 9-19) and a lattice (20-26, 33-41)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from geoseg.compiling import compiled
from geoseg.estimators.published.alternation import Mask, Posterior
from geoseg.estimators.published.parameters import Floats, Parameters

MOST_EXACT_PIXELS = 400_000


@dataclass
class _Markov(ABC):
    parameters: Parameters
    markov: bool = True

    def field(self, J: Floats, h: Floats, domain: Mask, smoothness: Floats, edge: Floats) -> Posterior:
        links = 1 - edge
        links *= links
        links *= smoothness
        return self.solve(J, h, domain, links)

    def edges(self, J: Floats, h: Floats, domain: Mask) -> Posterior:
        return self.solve(J, h, domain, np.full(J.shape, float(self.parameters.edge_smoothness)))

    @abstractmethod
    def solve(self, J: Floats, h: Floats, domain: Mask, links: Floats) -> Posterior:
        """The posterior when each pixel's steps to its next neighbours have the precision `links`."""


class Chain(_Markov):
    """Signals, by a filter and a smoother in linear time."""

    def solve(self, J: Floats, h: Floats, domain: Mask, links: Floats) -> Posterior:
        """Smooth each signal of the batch."""
        mean, variance = np.empty(J.shape), np.empty(J.shape)
        anchor = 1 / self.parameters.prior_variance
        _smooth(J[:, 0], h[:, 0], domain[:, 0], links[:, 0], mean[:, 0], variance[:, 0], anchor)
        return mean, lambda: variance


@compiled(error_model="numpy")
def _smooth(J: Floats, h: Floats, domain: Mask, links: Floats, x: Floats, P: Floats, anchor: float) -> None:
    n = J.shape[1]
    gain = np.empty(n)
    for k in range(len(J)):
        precision, information = anchor, 0.0
        for i in range(n):
            # Carrying the filtered precision, and not the pivot, avoids cancellation under stiff links.
            precision, information = precision + J[k, i], information + h[k, i]
            link = links[k, i] if i + 1 < n and domain[k, i + 1] else 0.0
            P[k, i] = 1 / (precision + link) if domain[k, i] else 0.0
            x[k, i], gain[i] = P[k, i] * information, P[k, i] * link
            precision, information = gain[i] * precision, gain[i] * information
        mean = variance = 0.0
        for i in range(n - 1, -1, -1):
            mean, variance = x[k, i] + gain[i] * mean, P[k, i] + gain[i] ** 2 * variance
            x[k, i], P[k, i] = mean, variance


class Lattice(_Markov):
    """Images, by sparse factorisation, with exact variances by selected inversion."""

    def solve(self, J: Floats, h: Floats, domain: Mask, links: Floats) -> Posterior:
        """Solve equation 26 and its twin for the edges."""
        mean, n = np.zeros(J.shape), int(domain.sum())
        if n == 0:
            return mean, mean.copy
        number = np.cumsum(domain, dtype=np.int32).reshape(J.shape) - 1
        diagonal = J[domain]
        diagonal[number[:, 0, 0][domain[:, 0, 0]]] += 1 / self.parameters.prior_variance
        matrix = sparse.diags_array(diagonal, format="csc")
        for here, there in (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:, :, :-1], np.s_[:, :, 1:]):
            joined = domain[here] & domain[there]
            i, j, w = number[here][joined], number[there][joined], links[here][joined]
            matrix += sparse.csc_array((np.r_[w, w, -w, -w], (np.r_[i, j, i, j], np.r_[i, j, j, i])), (n, n))
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        mean[domain] = factors.solve(h[domain])

        def variance() -> Floats:
            lower, result = factors.L, np.zeros(J.shape)
            lower.sort_indices()
            inverse = _inverse_diagonal(lower.indptr, lower.indices, lower.data, factors.U.diagonal())
            result[domain] = inverse[factors.perm_c]
            return result

        return mean, variance


@compiled(fastmath={"reassoc", "contract"})
def _inverse_diagonal(starts: NDArray[np.int32], rows: NDArray[np.int32], L: Floats, D: Floats) -> Floats:
    """Takahashi's recurrence for Z = (L D Lᵀ)⁻¹ on the pattern of L, from the last column to the first.

    A column needs Z among its own rows. That block is held dense, last row first, and most of the work
    falls on columns that only add one row to the block of the column before.
    """
    n, widest = len(D), 1
    for j in range(n):
        widest = max(widest, starts[j + 1] - starts[j])
    Z, diagonal, weights = np.empty(len(L)), np.empty(n), np.empty(widest)
    block, held = np.empty((widest, widest)), np.full(widest, -1)
    size = 0
    for j in range(n - 1, -1, -1):
        last, count = starts[j + 1] - 1, starts[j + 1] - starts[j] - 1
        kept = 0
        while kept < min(size, count) and held[kept] == rows[last - kept]:
            kept += 1
        for u in range(kept, count):
            column = held[u] = rows[last - u]
            at = starts[column + 1] - 1
            for v in range(u + 1):
                while rows[at] > held[v]:
                    at -= 1
                # SuperLU drops entries that underflow, and their terms here are as small.
                block[u, v] = block[v, u] = Z[at] if rows[at] == held[v] else 0.0
        for u in range(count):
            weights[u] = L[last - u]
        own = 1 / D[j]
        for u in range(count):
            total = 0.0
            for v in range(count):
                total -= block[u, v] * weights[v]
            Z[last - u] = block[u, count] = block[count, u] = total
            own -= total * weights[u]
        Z[starts[j]] = block[count, count] = diagonal[j] = own
        held[count], size = j, count + 1
    return diagonal
