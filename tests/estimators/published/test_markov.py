from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoseg.errors import GeosegError
from geoseg.estimators.published import (
    PRESETS,
    Chain,
    Lattice,
    Parameters,
    alternate,
    choose,
    difference_sums,
    learn,
)


def cloudy_step(shape, seed=0):
    rng = np.random.default_rng(seed)
    values = 3.0 * (np.arange(shape[1]) > shape[1] // 2) + rng.normal(0, 0.3, shape)
    values[rng.random(shape) < 0.3] = np.nan
    values[0, 0] = 0.1
    return values, rng.uniform(0.05, 0.2, shape)


def dense_descent(values, variance, sea, p):
    """Equations 20-26 and 33-41 with explicit matrices. A signal has one edge fewer than samples."""
    pixels = [at for at in np.ndindex(sea.shape) if sea[at]]
    steps = [(0, 1), (1, 0)]
    pairs = [
        (k, pixels.index((i + di, j + dj)))
        for k, (i, j) in enumerate(pixels)
        for di, dj in steps
        if (i + di, j + dj) in pixels
    ]
    eye = np.eye(len(pixels))
    owner = eye[[first for first, _ in pairs]]
    L = eye[[second for _, second in pairs]] - owner
    centre = np.nanmean(values[sea])
    g, J = np.nan_to_num(values[sea] - centre), np.isfinite(values[sea]) / variance[sea]
    anchor, s = np.diag(eye[0] / p.prior_variance), np.zeros(len(pixels))
    b = p.edge_cost * (1 - eye[-1])
    for _ in range(p.iterations):
        Pf = np.linalg.inv(np.diag(J) + anchor + p.smoothness * L.T @ np.diag((owner @ (1 - s)) ** 2) @ L)
        f = Pf @ (J * g)
        a = p.smoothness * owner.T @ (L @ f) ** 2
        Ps = np.linalg.inv(np.diag(a + b) + anchor + p.edge_smoothness * L.T @ L)
        s = np.clip(Ps @ a, 0, 1 - p.clip)
    energy = J @ (g - f) ** 2 + a @ (1 - s) ** 2 + b @ s**2 + p.edge_smoothness * np.sum((L @ s) ** 2)
    return (f + centre, Pf.diagonal(), s, Ps.diagonal()), energy + f @ anchor @ f + s @ anchor @ s


@pytest.mark.parametrize(
    ("solver", "shape"), [(Chain, (1, 41)), (Lattice, (13, 17)), (Lattice, (2, 5)), (Lattice, (23, 3))]
)
@pytest.mark.parametrize("prior_variance", [100, np.inf])
def test_means_and_variances_match_dense_algebra_with_gaps_and_land(solver, shape, prior_variance):
    values, variance = cloudy_step(shape)
    sea = np.ones(shape, bool)
    sea[:9, 7:8] = False
    p = Parameters(20, 4, 2, prior_variance=prior_variance, tolerance=0, iterations=3)
    found = alternate(values[None], variance, sea, p.smoothness, solver(p))
    expected, energy = dense_descent(values, variance, sea, p)
    ours = (found.field, found.field_variance, found.edge, found.edge_variance)
    for layer, (array, truth) in enumerate(zip(ours, expected, strict=True)):
        compared = slice(-1) if solver is Chain and layer > 1 else slice(None)
        np.testing.assert_allclose(array[0][sea][compared], truth[compared], rtol=1e-9, atol=1e-12)
        assert np.isnan(array[0][~sea]).all()
    assert found.functional[-1, 0] == pytest.approx(energy, rel=1e-9)


def test_selected_inversion_survives_factors_that_underflow():
    J = np.full((1, 30, 31), 1e30)
    J[0, 10:14] = 1
    variance = Lattice(Parameters()).solve(J, J, J > 0, np.full(J.shape, 1e-30))[1]()
    np.testing.assert_allclose(variance, 1 / J, rtol=1e-9)


@given(st.sampled_from([(Chain, (1, 60)), (Lattice, (9, 11))]), st.integers(0, 999), st.floats(0.1, 50))
def test_functional_never_rises_without_clipping(case, seed, smoothness):
    values, variance = cloudy_step(case[1], seed)
    p = Parameters(clip=1e-6, tolerance=0, iterations=8, prior_variance=100)
    found = alternate(values[None], variance, True, smoothness, case[0](p))
    assert not found.clipped.any()
    assert (np.diff(found.functional[:, 0]) <= 1e-10 * found.functional[0, 0]).all()


def test_unit_step_is_found_with_table_one():
    truth = np.repeat([0.0, 1.0], 100)
    values = truth + np.random.default_rng(0).normal(0, 0.2, (1, 1, 200))
    found = alternate(values, 0.04, True, 25000.0, Chain(PRESETS["step"]))
    assert found.edge.argmax() == found.edge_variance.argmin() == 99
    assert np.sqrt(np.mean((found.field - truth) ** 2)) < 0.04


def test_descent_stops_at_the_first_change_below_the_tolerance():
    values = cloudy_step((1, 200))[0][None]
    found = alternate(values, 0.1, True, 500.0, Chain(Parameters(tolerance=1e-4)))
    change = -np.diff(found.functional[:, 0]) / found.functional[1:, 0]
    assert found.converged.all() and change.size > 1
    assert change[-1] <= 1e-4 < change[:-1].min()


def test_edges_are_clipped_below_one():
    step = np.repeat([0.0, 1e3], 20).reshape(1, 1, -1)
    found = alternate(step, 0.01, True, 100.0, Chain(Parameters(clip=0.05)))
    assert found.clipped.all() and found.edge.max() == 0.95


def test_signals_in_a_batch_stop_in_their_own_time():
    values = np.stack([cloudy_step((1, 80), seed)[0] * seed for seed in range(5)])
    values[2] = np.nan
    solver = Chain(replace(PRESETS["step"], tolerance=1e-5))
    together = alternate(values, 0.04, True, 300.0, solver)
    assert len(set(np.isfinite(together.functional).sum(0))) > 2
    for k in range(5):
        alone = alternate(values[k : k + 1], 0.04, True, 300.0, solver)
        np.testing.assert_allclose(together.field[k], alone.field[0], rtol=1e-12)
        np.testing.assert_allclose(together.edge_variance[k], alone.edge_variance[0], rtol=1e-12)
    assert np.isnan(together.field[2]).all()


def test_noise_is_learnt_from_a_noisy_slope():
    values = np.arange(100) * 0.5 + np.random.default_rng(0).normal(0, 0.3, (1, 100, 100))
    assert learn(Parameters(), difference_sums(values), 2)[2][0] == pytest.approx(0.09, rel=0.06)


@pytest.mark.parametrize(
    "change",
    [{"smoothness": 0}, {"clip": 1}, {"iterations": 1.5}, {"edge_cost": "x"}, {"overlap": 9}],
)
def test_impossible_parameters_are_named(change):
    with pytest.raises(GeosegError, match=next(iter(change))):
        choose("exact", None, change)
