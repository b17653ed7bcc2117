"""Coordinate descent on the Ambrosio-Tortorelli functional: the field given the edges, and the reverse.

Arrays have the axes (batch, row, column), and a signal is an image of one row. As in equation 33, the edge
at a pixel weakens its links to the next pixel along each axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from geoseg.compiling import compiled
from geoseg.estimators.published.parameters import Floats, Parameters

Mask = NDArray[np.bool_]
Posterior = tuple[Floats, Callable[[], Floats]]
"""A mean, and a function for the variance, which costs more and is wanted only from the last iteration."""


class Solver(Protocol):
    """The two linear estimation problems, with observations as precision J and information h."""

    parameters: Parameters
    markov: bool
    """Whether the prior links neighbours, so that land cuts it and its P₀ belongs to the first sample."""

    def field(self, J: Floats, h: Floats, domain: Mask, smoothness: Floats, edge: Floats) -> Posterior: ...

    def edges(self, J: Floats, h: Floats, domain: Mask) -> Posterior: ...


@dataclass(frozen=True)
class Segmentation:
    """Means and variances, NaN where nothing is known, and the course of the descent for each image."""

    field: Floats
    field_variance: Floats
    edge: Floats
    edge_variance: Floats
    functional: Floats
    """Its value after each iteration, as (iteration, batch); NaN once an image has stopped."""
    converged: Mask
    clipped: Mask


def alternate(
    values: Floats, variance: Floats, sea: Mask, smoothness: Floats, solver: Solver
) -> Segmentation:
    """Segment a batch of signals or images, each of which stops in its own time.

    Parameters
    ----------
    values : ndarray
        Observations g as (batch, row, column), NaN in gaps.
    variance, sea, smoothness : ndarray
        The noise variance r, where an estimate is wanted, and λ. Each broadcasts against `values`.
    solver : Chain, Lattice or Quadtree
        The prior model and its parameters.

    Examples
    --------
    >>> from geoseg.estimators.published import PRESETS, Chain
    >>> step = np.repeat([0.0, 1.0], 100).reshape(1, 1, -1)
    >>> int(alternate(step, 0.04, True, 25000.0, Chain(PRESETS["step"])).edge.argmax())
    99
    """
    p, batch = solver.parameters, len(values)
    sea = np.broadcast_to(sea, values.shape)
    seen = np.isfinite(values) & sea
    centre = values.sum((1, 2), np.float64, where=seen, keepdims=True)
    centre /= np.maximum(seen.sum((1, 2), keepdims=True), 1)
    g: Floats = np.ascontiguousarray(np.where(seen, values - centre, 0.0))
    J = np.divide(1.0, variance, out=np.zeros(g.shape), where=seen)
    h = J * g
    domain = _informed(seen, sea if solver.markov else np.ones(g.shape, bool))
    cost = _edge_cost(domain, p.edge_cost)
    smoothness = np.ascontiguousarray(np.broadcast_to(smoothness, (batch, 1, g.shape[2])), np.float64)
    anchor = 1 / p.prior_variance if solver.markov else 0.0

    results = np.empty((4, *g.shape))
    history = [np.full(batch, np.nan)]
    converged, clipped = np.zeros((2, batch), bool)
    active: NDArray[np.intp] = np.arange(batch)
    s: Floats = np.full(g.shape, min(p.initial_edge, 1 - p.clip), np.float64)
    wanted = domain & sea
    while active.size:
        f, field_variance = solver.field(J, h, domain, smoothness, s)
        a = _gradient_energy(f, domain, smoothness)
        s, edge_variance = solver.edges(a + cost, a, domain)
        clipped[active] |= s.max((1, 2)) > 1 - p.clip
        s.clip(0, 1 - p.clip, out=s)
        value = _functional(g, J, f, a, s, cost, domain, p.edge_smoothness)
        value += anchor * (f[:, 0, 0] ** 2 + s[:, 0, 0] ** 2)
        converged[active] = (np.abs(history[-1][active] - value) <= p.tolerance * value) & (p.tolerance > 0)
        history.append(np.full(batch, np.nan))
        history[-1][active] = value
        done = converged[active] | (len(history) > p.iterations)
        if done.any():
            pick = slice(None) if done.all() else done
            for result, found in zip(results, (f, field_variance(), s, edge_variance()), strict=True):
                result[active[pick]] = found[pick]
            active, domain = active[~done], domain[~done]
            g, J, h, s, cost, smoothness = (array[~done] for array in (g, J, h, s, cost, smoothness))
        del field_variance, edge_variance  # they hold whole factorisations
    results[0] += centre
    if g.shape[1] == 1 < g.shape[2]:  # n samples have n - 1 edges, so the last one is repeated
        np.copyto(results[2:, ..., -1], results[2:, ..., -2], where=wanted[..., -2])
    if not wanted.all():
        np.copyto(results, np.nan, where=~wanted)
    return Segmentation(
        results[0], results[1], results[2], results[3], np.array(history[1:]), converged, clipped
    )


def _informed(seen: Mask, linked: Mask) -> Mask:
    """The pixels that are joined to an observation. Of any others the model says nothing."""
    if linked.all():
        return linked & seen.any((1, 2), keepdims=True)
    neighbours = np.zeros((3, 3, 3), bool)
    neighbours[1] = ndimage.generate_binary_structure(2, 1)
    basins, count = ndimage.label(linked, neighbours)
    informed = np.zeros(count + 1, bool)
    informed[basins[seen]] = True
    return np.ascontiguousarray(informed[basins])


def _edge_cost(domain: Mask, b: float) -> Floats:
    """b, but none at the last pixel, which has no gradient and follows its neighbours (equations 9, 33)."""
    cost = np.where(domain, float(b), 0.0)
    followed = domain[:, -2:-1, -1].any(1) | domain[:, -1, -2:-1].any(1)
    cost[followed, -1, -1] = 0
    return cost


@compiled(inline="always")
def _squared_steps(x: Floats, domain: Mask, k: int, i: int, j: int) -> float:
    total = 0.0
    if j + 1 < x.shape[2] and domain[k, i, j + 1]:
        total += (x[k, i, j + 1] - x[k, i, j]) ** 2
    if i + 1 < x.shape[1] and domain[k, i + 1, j]:
        total += (x[k, i + 1, j] - x[k, i, j]) ** 2
    return total


@compiled()
def _gradient_energy(f: Floats, domain: Mask, smoothness: Floats) -> Floats:
    """a = λ|∇f|², so that the edges' observation γ = a/(a+b) has precision a+b (equations 16, 40, 41)."""
    a = np.empty(f.shape)
    for k in range(f.shape[0]):
        for i in range(f.shape[1]):
            for j in range(f.shape[2]):
                a[k, i, j] = (
                    smoothness[k, 0, j] * _squared_steps(f, domain, k, i, j) if domain[k, i, j] else 0.0
                )
    return a


@compiled()
def _functional(
    g: Floats, J: Floats, f: Floats, a: Floats, s: Floats, b: Floats, domain: Mask, c: float
) -> Floats:
    """Equations 9 and 33."""
    totals = np.empty(len(g))
    for k in range(g.shape[0]):
        total = 0.0
        for i in range(g.shape[1]):
            for j in range(g.shape[2]):
                if domain[k, i, j]:
                    at = k, i, j
                    edges = b[at] * s[at] ** 2 + c * _squared_steps(s, domain, k, i, j)
                    total += J[at] * (g[at] - f[at]) ** 2 + a[at] * (1 - s[at]) ** 2 + edges
        totals[k] = total
    return totals
