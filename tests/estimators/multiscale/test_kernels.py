"""The kernels against dense algebra and scipy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from geoseg.estimators.multiscale import bands
from geoseg.estimators.multiscale.pyramid import Cells, basins, gather
from geoseg.estimators.multiscale.relaxation import _recurrence, _row_scale, relax
from geoseg.estimators.multiscale.smoothing import smoothed
from geoseg.estimators.multiscale.steering import gradient, steer, structure
from geoseg.estimators.multiscale.transfer import blur, prolong
from geoseg.estimators.multiscale.water import ORPHAN, coarsen, connect, open_water

sides, seeds = st.integers(1, 13), st.integers(0, 1000)


def frame(array, dtype="float32"):
    return np.pad(array, 1).astype(dtype)


def steered(shape, rng):
    water = connect(frame(rng.random(shape) < 0.85, "uint8"))
    x, weight = frame(rng.normal(size=shape).cumsum(0)), frame(rng.random(shape))
    tensor = structure(gradient(x, water), weight, water)
    return water, steer(tensor, np.zeros_like(x), np.ones(len(x), "float32"), water, 1.0, 0.001, 0.01)[0]


def dense_laplacian(links):
    size, width = links[0].size, links.shape[2]
    L = np.zeros((size, size))
    for strengths, step in zip(links.reshape(4, -1), (1, width, width + 1, width - 1), strict=True):
        for k in np.flatnonzero(strengths):
            L[np.ix_([k, k + step], [k, k + step])] += strengths[k] * np.array([[1, -1], [-1, 1]])
    return L


@given(sides, sides, seeds)
def test_links_give_a_positive_operator_that_never_touches_land(rows, columns, seed):
    water, links = steered((rows, columns), np.random.default_rng(seed))
    L = dense_laplacian(links)
    assert np.linalg.eigvalsh(L).min() > -1e-4
    assert not L[water.ravel() == 0].any()


@given(sides, sides, seeds)
def test_relaxation_converges_to_the_dense_solution(rows, columns, seed):
    rng = np.random.default_rng(seed)
    _, links = steered((rows, columns), rng)
    J, y = frame(rng.uniform(1, 20, (rows, columns))), frame(rng.normal(size=(rows, columns)))
    L, x = dense_laplacian(links), np.zeros_like(y)
    for _ in range(25):
        relax(x, J, y, links, 1.0, 0.3, 40)
    A = np.diag(J.ravel() + (J.ravel() == 0)) + L + 0.3 * L @ L
    np.testing.assert_allclose(x.ravel(), np.linalg.solve(A, (J * y).ravel()), atol=1e-3)


def test_steps_run_in_strips_equal_steps_run_one_after_another():
    rng, shape = np.random.default_rng(0), (61, 53)
    _, links = steered(shape, rng)
    J, y, x = (
        frame(5.0 * (rng.random(shape) < 0.4)),
        frame(rng.normal(size=shape)),
        frame(rng.normal(size=shape)),
    )
    L, expected, change = dense_laplacian(links), x.ravel().astype(float), 0
    scale = _row_scale(J.ravel(), links.reshape(4, -1), x.shape[1], np.float32(1), np.float32(0.3))
    for momentum, gain in _recurrence(7):
        residual = J.ravel() * (y.ravel() - expected) - L @ expected - 0.3 * L @ (L @ expected)
        change = momentum * change + gain * scale * residual
        expected = expected + change
    relax(x, J, y, links, 1.0, 0.3, 7)
    np.testing.assert_allclose(x.ravel(), expected, atol=1e-4)


@given(sides, sides, seeds)
def test_coarse_levels_join_no_water_that_the_fine_level_parts(rows, columns, seed):
    wet = frame(np.random.default_rng(seed).random((2 * rows, 2 * columns - 1)) < 0.6, "uint8")
    water, body = connect(wet), ndimage.label(wet)[0]
    parent = coarsen(water)
    labels = np.zeros(parent.shape, "float32")
    members = np.argwhere((wet > 0) & (water < ORPHAN))
    labels[tuple(((members + 1) // 2).T)] = body[tuple(members.T)]
    spread = prolong(labels, parent, wet.shape)
    np.testing.assert_array_equal(spread[tuple(members.T)], body[tuple(members.T)])


def test_interpolation_keeps_a_plane():
    rows, columns = np.indices((9, 11))
    fine = prolong((2 * rows + 3 * columns).astype("float32"), open_water(9, 11), (16, 19))
    rows, columns = (np.indices(fine.shape) + 0.5) / 2
    np.testing.assert_allclose(fine[2:-2, 2:-2], (2 * rows + 3 * columns)[2:-2, 2:-2])


@given(sides, sides, seeds)
def test_blur_is_the_binomial_filter(rows, columns, seed):
    image, taps = np.random.default_rng(seed).normal(size=(rows, columns)), np.array([1, 4, 6, 4, 1]) / 16
    expected = ndimage.convolve(image, np.outer(taps, taps), mode="constant")
    np.testing.assert_allclose(blur(frame(image)), frame(expected), atol=1e-6)


def test_a_lone_observation_keeps_its_value_and_place_at_every_level():
    weight = np.zeros((34, 34), "float32")
    weight[6, 27] = 1
    levels = basins(open_water(34, 34), np.ones(34, "float32"))
    for number, cells in enumerate(gather(Cells(weight, 7 * weight), levels)[1:], 1):
        ((i, j),) = np.argwhere(cells.weight)
        place = (np.array([j, i]) - 0.5 + cells.centre[:, i, j]) * 2**number + 0.5
        np.testing.assert_allclose([cells.value[i, j], *place], [7, 27, 6], rtol=1e-5)


def test_smoothed_map_follows_firm_observations_and_stays_between_them():
    J = np.zeros((22, 42), "float32")
    J[10, [5, 35]] = 1e4
    smooth = smoothed(J, J * np.where(np.arange(42) < 20, 1, 3).astype("float32"), 4)
    np.testing.assert_allclose(smooth[10, [5, 35]], [1, 3], atol=1e-2)
    assert (np.diff(smooth[10, 8:33]) > -0.02).all()


def test_bands_give_what_the_whole_level_gives(monkeypatch):
    monkeypatch.setattr(bands, "_CELLS", 50)
    image, out, calls = np.random.default_rng(0).normal(size=(101, 9)), np.empty((1, 101, 9), "float32"), []

    def operation(rows, part):
        calls.append(rows)
        part[0] = ndimage.uniform_filter1d(image[rows], 7, 0)

    bands.in_bands(operation, out, 3, map)
    assert len(calls) > 2
    np.testing.assert_allclose(out[0], ndimage.uniform_filter1d(image, 7, 0), atol=1e-6)
