import numpy as np
import pytest
from numpy.testing import assert_allclose

from geoseg.estimators import bias
from geoseg.estimators.waters import Waters


def waters_of(sea, pixel_km=2.0, periodic=False):
    rows, cols = (np.linspace(0, size - 1, size // 6 + 1) * pixel_km for size in sea.shape)
    places = np.stack(np.broadcast_arrays(rows[:, None], cols, 0), -1)
    return Waters.of(sea, pixel_km, periodic, places, (np.inf, 120, 30))


def correlations(waters, rows, cols):
    return [(bumps @ bumps.T).toarray() for bumps in waters.bumps_at(np.array(rows), np.array(cols))]


@pytest.fixture(scope="module")
def waters():
    sea = np.ones((103, 103), bool)
    sea[:70, 50] = False
    return waters_of(sea)


def differences(rng, count):
    places = rng.integers(0, 100, (2, count))
    places[:, 0] = 30, 42  # a vertex
    days = rng.integers(-3, 4, count).astype(float)
    deviation = np.where(days == 0, rng.uniform(0.1, 0.8, count), 0)
    return bias.Differences(np.zeros(count), *places, days, deviation, np.full(count, 0.01), np.arange(count))


def test_the_correction_is_the_dense_posterior_of_a_further_reading(waters):
    rng = np.random.default_rng(0)
    everything = differences(rng, 41)
    everything.days[0], everything.deviation[0], everything.noise[0] = 0, 0.5, 0
    data = everything._replace(values=rng.normal(0.4, 0.3, 41)).take(slice(1, None))
    joint = bias.covariance(everything, bias.fitted_variances(data, waters), waters)
    gain = np.linalg.solve(joint[1:, 1:], joint[1:, 0])
    found = bias.correction(data, waters)
    shift, total, _ = bias.corrected(found, np.full((1, 1), 30), np.full((1, 1), 42), np.full((1, 1), 0.5))
    assert_allclose(
        [shift.item(), total.item() ** 2], [gain @ data.values, joint[0, 0] - gain @ joint[1:, 0]], 1e-4
    )


def test_the_fit_finds_a_part_that_is_far_larger_than_its_prior(waters):
    rng = np.random.default_rng(0)
    data, truth = differences(rng, 200), np.array([0.01] * 5 + [1, 0.01, 0.01])
    values = np.linalg.cholesky(bias.covariance(data, truth, waters)) @ rng.standard_normal(200)
    fitted = bias.fitted_variances(data._replace(values=values), waters)
    assert 0.6 < fitted[5] < 1.5
    assert fitted[6:].sum() < 0.1


def test_in_the_open_sea_the_correlation_is_gaussian_in_the_distance():
    rows, cols = 150 + np.random.default_rng(0).integers(-40, 40, (2, 60))
    km = 2 * np.hypot(rows[:, None] - rows, cols[:, None] - cols)
    found = correlations(waters_of(np.ones((301, 301), bool)), rows, cols)
    for correlation, length in zip(found, (np.inf, 120, 30), strict=True):
        assert_allclose(correlation, np.exp(-((km / length) ** 2) / 2), atol=0.08)


def test_correlation_goes_round_a_peninsula_and_not_across_it(waters):
    uniform, _, local = correlations(waters, [10, 10, 90, 90], [48, 52, 48, 52])
    assert uniform[0, 1] == pytest.approx(1)
    assert local[0, 1] == 0
    assert local[2, 3] > 0.9


def test_a_world_map_has_no_shore_at_its_seam():
    sea = np.ones((25, 61), bool)
    sea[:, 30] = False
    joined = [correlations(waters_of(sea, periodic=each), [9, 9], [0, 60])[0][0, 1] for each in (False, True)]
    assert_allclose(joined, [0, 1])


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (7, 3), (50, 61), (1100, 9)])
@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_on_any_coast_a_uniform_field_is_interpolated_to_itself(shape, share):
    waters = waters_of(np.random.default_rng(0).random(shape) < share, pixel_km=4)
    rows, cols = np.indices(shape, sparse=True)
    assert_allclose(waters.between(np.ones((1, waters.bumps[0].shape[0])), rows, cols), 1, 1e-6)
    for correlation in correlations(waters, [0, shape[0] - 1], [0, shape[1] - 1]):
        assert_allclose(np.diag(correlation), 1)
