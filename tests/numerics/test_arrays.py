import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skstrategic._numerics.arrays import bisect, fingerprint, mean_and_error, repeated, resampled


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(0, 99))
def test_whole_weights_are_repeated_exactly(weights, seed):
    rows = repeated(np.array(weights, float), 100, np.random.default_rng(seed))
    assert np.bincount(rows).tolist() == weights


def test_other_weights_are_met_on_average_and_within_the_limit():
    rng, weight = np.random.default_rng(0), np.array([1.0, 30.0, 9.0])
    counts = np.array([np.bincount(resampled(weight, 8, rng), minlength=3) for _ in range(400)])
    assert (counts.sum(axis=1) == 8).all()
    np.testing.assert_allclose(counts.mean(axis=0), [0.2, 6, 1.8], atol=0.07)
    assert resampled(np.full(5, 3.0), 4, rng).tolist() == [0, 1, 2, 3]


def test_a_weighted_mean_and_its_error_are_those_of_repeated_rows():
    values = np.array([1.0, 1.0, 1.0, 5.0])
    assert mean_and_error(values[2:], np.array([3, 1])) == pytest.approx((2, values.std() / 2))


def test_fingerprints_tell_rows_apart_but_not_zeros():
    hashes = fingerprint(np.array([[0.0, -0.0, 1, 2], [2, 2, 2, 1]]))
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


def test_bisection_brackets_the_turning_point():
    low, high = bisect(lambda x: x < 0.3, 0, 1)
    assert low < 0.3 <= high < low + 1e-3
