import numpy as np
from numpy.testing import assert_allclose

from geoseg.estimators import bias


def differences(rng, count):
    places = np.c_[rng.uniform(0, 200, (count, 2)), np.zeros(count)]
    days = rng.integers(-3, 4, count).astype(float)
    deviation = np.where(days == 0, rng.uniform(0.1, 0.8, count), 0)
    return bias.Differences(np.zeros(count), places, days, deviation, np.full(count, 0.01), np.arange(count))


def test_the_correction_is_the_dense_posterior_of_a_further_reading():
    rng = np.random.default_rng(0)
    everything = differences(rng, 41)
    everything.days[0], everything.deviation[0], everything.noise[0] = 0, 0.5, 0
    data = everything._replace(values=rng.normal(0.4, 0.3, 41)).take(slice(1, None))
    joint = bias.covariance(everything, bias.fitted_variances(data, 30), 30)
    gain = np.linalg.solve(joint[1:, 1:], joint[1:, 0])
    found = bias.correction(data, everything.places[None, :1], 30)
    shift, total, _ = bias.corrected(found, np.zeros(1), np.zeros(1), np.full((1, 1), 0.5))
    assert_allclose(
        [shift.item(), total.item() ** 2], [gain @ data.values, joint[0, 0] - gain @ joint[1:, 0]], 1e-4
    )


def test_the_fit_finds_a_part_that_is_far_larger_than_its_prior():
    rng = np.random.default_rng(0)
    data, truth = differences(rng, 200), np.array([0.01] * 5 + [1, 0.01, 0.01])
    values = np.linalg.cholesky(bias.covariance(data, truth, 30)) @ rng.standard_normal(200)
    fitted = bias.fitted_variances(data._replace(values=values), 30)
    assert 0.6 < fitted[5] < 1.5
    assert fitted[6:].sum() < 0.1
