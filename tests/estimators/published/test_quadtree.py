from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoseg.errors import GeosegError
from geoseg.estimators.published import Parameters, Quadtree, alternate
from geoseg.estimators.published.quadtree import node_widths


def dense_tree(shape, widths, detail):
    """Walk the tree node by node. Return its leaves' prior covariance, their pixels and their weights."""
    leaves, variances = [], []

    def centre(corner, width):
        return np.array([(c + min(c + width, n) - 1) / 2 for c, n in zip(corner, shape, strict=True)])

    def taper(scale, second, offset):
        overlap = 2 * widths[scale] - widths[scale - 1]
        rising = np.interp(offset, [widths[scale - 1] - widths[scale] - 1, widths[scale]], [0, 1])
        return (rising if second else 1 - rising) if overlap else 1.0

    def visit(corner, scale, ancestors, turns):
        if scale == len(widths) - 1:
            shares = [taper(m, side[k], corner[k] - origin[k]) for m, side, origin in turns for k in (0, 1)]
            leaves.append((np.ravel_multi_index(corner, shape), np.prod(shares), ancestors))
            return
        for side in product((0, 1), repeat=2):
            child = tuple(corner + np.array(side) * (widths[scale] - widths[scale + 1]))
            if child[0] < shape[0] and child[1] < shape[1]:
                variances.append(
                    detail(scale + 1, centre(child, widths[scale + 1]), centre(corner, widths[scale]))
                )
                visit(child, scale + 1, [*ancestors, len(variances) - 1], [*turns, (scale + 1, side, corner)])

    visit((0, 0), 0, [], [])
    paths = np.zeros((len(leaves), len(variances)))
    for row, (_, _, ancestors) in zip(paths, leaves, strict=True):
        row[ancestors] = 1
    return paths * variances @ paths.T, *(np.array([leaf[k] for leaf in leaves]) for k in (0, 1))


@pytest.mark.parametrize(
    ("shape", "overlap"), [((8, 8), 0), ((7, 11), 1), ((2, 5), 2), ((9, 5), (2, 1, 0, 0)), ((1, 13), 1)]
)
@pytest.mark.parametrize("problem", ["mean", "sum", "edges"])
def test_projected_means_and_variances_match_dense_algebra(shape, overlap, problem):
    """Without overlap the pixels are the leaves. With it, they are H x and the diagonal of H P Hᵀ."""
    rng = np.random.default_rng(1)
    J = rng.uniform(1, 5, shape) * (rng.random(shape) > 0.3)
    values, edge = rng.normal(size=shape), rng.uniform(0, 0.9, shape)
    scaling = "sum" if problem == "sum" else "mean"
    p = Parameters(
        prior_variance=50, field_detail=0.7, edge_detail=0.4, overlap=overlap, edge_scaling=scaling
    )
    tree = Quadtree(p, shape)
    widths = tree.widths

    def detail(scale, child, parent):
        d = np.sqrt(widths[scale])
        steps = max(int(np.abs(parent - child).max() + 0.5), 1)
        line = child + np.outer(np.arange(steps) + 0.5, parent - child) / steps
        eta = 1 / (1 - edge[tuple(line.round(6).astype(int).T)]) ** 2
        return {"mean": eta.mean() * 0.7**2, "sum": (eta.sum() * 0.7) ** 2, "edges": 0.4**2}[problem] * d**2

    prior, pixel, weight = dense_tree(shape, widths, detail)
    lifted = J.ravel()[pixel] / np.bincount(pixel)[pixel]
    P = np.linalg.inv(np.linalg.inv(prior + 50) + np.diag(lifted))
    H = weight * (pixel == np.arange(J.size)[:, None])
    data = J[None], (J * values)[None], np.ones((1, *shape), bool)
    mean, variance = tree.edges(*data) if problem == "edges" else tree.field(*data, np.ones(1), edge[None])
    np.testing.assert_allclose(mean.ravel(), H @ P @ (lifted * values.ravel()[pixel]), rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(variance().ravel(), np.diag(H @ P @ H.T), rtol=1e-7)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 2))
def test_a_constant_with_gaps_is_kept_on_any_shape(rows, columns, overlap):
    shape = rows, columns
    J = 1.0 * (np.random.default_rng(0).random((1, *shape)) > 0.5)
    J[0, 0, 0] = 1
    mean, variance = Quadtree(Parameters(overlap=overlap), shape).edges(J, 7 * J, J >= 0)
    np.testing.assert_allclose(mean, np.full(J.shape, 7.0))
    assert (variance() > 0).all()


def test_overlap_removes_the_blocks():
    values = np.add.outer(np.arange(64.0), np.arange(64.0))[None] / 8

    def worst_step(overlap):
        tree = Quadtree(Parameters(iterations=1, overlap=overlap), (64, 64))
        return np.abs(np.diff(alternate(values, 1.0, True, 100.0, tree).field)).max()

    assert worst_step(2) < worst_step(0) / 3


@pytest.mark.parametrize("overlap", [(0, 0), (9, 0, 0, 0), ()])
def test_overlaps_that_cannot_cover_the_image_are_refused(overlap):
    with pytest.raises(GeosegError, match="overlap"):
        node_widths(7, overlap)
