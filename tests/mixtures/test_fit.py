from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.special import softmax
from scipy.stats import norm

from geoseg.mixtures import Settings, count_by_bic, fit


def bands(shape, seed=0):
    truth = np.broadcast_to(np.arange(shape[-1]) * 3 // shape[-1], shape).copy()
    return truth, np.random.default_rng(seed).normal(50 + 50 * truth, 15)


def test_histogram_em_matches_em_on_every_pixel():
    values = bands((200, 150))[1].ravel()
    weight, mean, deviation = np.ones(3) / 3, np.array([40.0, 90, 160]), np.full(3, 20.0)
    for _ in range(300):
        z = weight * norm.pdf(values[:, None], mean, deviation)
        z /= z.sum(1, keepdims=True)
        weight, mean = z.mean(0), values @ z / z.sum(0)
        deviation = np.sqrt(np.average((values[:, None] - mean) ** 2, 0, z))
    found = fit(values, 3, Settings("gmm", tolerance=1e-12, iterations=1000))
    np.testing.assert_allclose(found.mixture.mean, mean, atol=0.005)
    np.testing.assert_allclose(found.mixture.variance**0.5, deviation, atol=0.005)
    np.testing.assert_allclose(found.probability, z.T, atol=1e-3)


@pytest.mark.parametrize("shape", [(13, 27), (7, 6, 15), (91,)])
@pytest.mark.parametrize("method", ["nem", "mem"])
def test_probabilities_satisfy_equation_2_6_pixel_by_pixel(shape, method):
    image = bands(shape)[1]
    image[np.random.default_rng(1).random(shape) < 0.1] = np.nan
    stop = {"tolerance": 0, "iterations": 150}
    found = fit(image, 3, Settings(method, 0.2, 0.1, 0.05, "mean", **stop))
    scales = [(1, 0.2, found.probability)]
    for block, weight in [(2, 0.1), (4, 0.05)] if method == "mem" else []:
        coarse = np.full([-(-size // block) for size in shape], np.nan)
        for at in np.ndindex(coarse.shape):
            values = image[tuple(slice(block * i, block * (i + 1)) for i in at)]
            if np.isfinite(values).any():
                coarse[at] = np.nanmean(values)
        scales.append((block, weight, fit(coarse, 3, Settings("gmm", **stop)).probability))
    steps = [s for s in product((-1, 0, 1), repeat=len(shape)) if len(shape) < 3 or np.abs(s).sum() <= 1]
    m = found.mixture
    for at in np.argwhere(np.isfinite(image)):
        energy = np.log(m.weight) + norm.logpdf(image[tuple(at)], m.mean, m.variance**0.5)
        for (block, weight, z), step in product(scales, steps):
            other = at // block + step
            if (block > 1 or any(step)) and (other >= 0).all() and (other < z.shape[1:]).all():
                energy += weight * np.nan_to_num(z[:, *other])
        np.testing.assert_allclose(found.probability[:, *at], softmax(energy), atol=1e-3)


@pytest.mark.parametrize("top", [64, 65])
def test_mem_keeps_a_two_pixel_strip_and_gets_few_labels_wrong(top):
    plain = bands((128, 128))[0]
    truth = plain.copy()
    truth[top : top + 2] = 2
    label = fit(np.random.default_rng(top).normal(50 + 50 * truth, 15), 3, Settings()).label
    assert np.mean(label != truth) <= 0.003
    assert np.mean(label[truth != plain] == 2) >= 0.85


def test_bic_counts_the_classes():
    assert count_by_bic([bands((60, 90))[1]]) == 3
    assert count_by_bic([np.random.default_rng(0).normal(size=5000).round(1)]) == 1
    assert count_by_bic([np.full(10, 3.0)]) == 1


@given(
    arrays(float, array_shapes(max_side=7), elements=st.sampled_from([0, 1, 1e-9, -3, 290, 1e12, np.nan])),
    st.integers(1, 6),
    st.sampled_from(["gmm", "nem", "mem"]),
)
def test_degenerate_images_give_finite_ordered_classes(image, classes, method):
    image.flat[0] = 1
    found, known = fit(image, classes, Settings(method)), np.isfinite(image)
    np.testing.assert_allclose(found.probability[:, known].sum(0), 1, atol=1e-5)
    np.testing.assert_array_equal(found.label[known], found.probability[:, known].argmax(0))
    assert (found.label[~known] == -1).all()
    assert (np.diff(found.mixture.mean) >= 0).all() and (found.mixture.variance > 0).all()
    assert found.mixture.weight.sum() == pytest.approx(1)


def test_more_classes_than_values_leaves_the_last_ones_empty():
    image = np.repeat([[3.0, 8.0]], 6, axis=1).repeat(5, axis=0)
    found = fit(image, 4, Settings())
    np.testing.assert_array_equal(found.label, image > 5)
    np.testing.assert_allclose(found.mixture.weight, [0.5, 0.5, 0, 0], atol=1e-6)


def test_labels_do_not_depend_on_offset_or_scale():
    image = bands((40, 60))[1]
    np.testing.assert_array_equal(
        fit(image, 3, Settings()).label, fit(1e6 + image / 1e4, 3, Settings()).label
    )
