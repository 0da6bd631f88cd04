import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.isotonic import isotonic_regression

from skstrategic import autodiff as ad
from skstrategic._core.constraints import Constraints
from skstrategic._core.outcomes import MeanOutcome
from skstrategic._core.value import expected_value, sampled_value


def test_the_value_sums_over_starts_and_reports():
    transitions = np.array([[0.3, 0.2], [0.0, 0.5]])[..., None]
    offers, gain = np.array([[0.5], [1.0]]), np.array([[-2.0, 1.0], [9.0, 4.0]])[..., None]
    assert expected_value(transitions, offers, gain, None).item() == pytest.approx(1.9)
    assert expected_value(transitions, offers, gain, 0 * gain + 7).item() == pytest.approx(8.9)


@pytest.mark.parametrize(("faking", "table"), [(0, [[1, 5], [1, 5]]), (1, [[1, 1], [5, 5]])])
def test_an_effect_follows_the_report_or_the_start(faking, table):
    levels = np.array([[1.0], [5.0]])
    effect = MeanOutcome(levels, faking * levels, 0.0)
    assert effect.table()[..., 0].tolist() == table
    assert effect.at(np.array([1]), np.array([[0.25], [0.75]])).item() == 5 - faking


def test_the_monotone_projection_is_the_nearest_one():
    spike = np.eye(5)[:, :1]
    np.testing.assert_allclose(Constraints(np.arange(5), True).project(spike), 0.2)
    merged = Constraints(np.array([0, 0, 0, 1, 2]), True).project(np.c_[[1.0, 1, 1, 0, 1]])
    np.testing.assert_allclose(merged.ravel(), [0.75, 0.75, 0.75, 0.75, 1])


@given(arrays(float, (4, 6), elements=st.floats(0, 1)))
def test_people_are_projected_one_by_one(offers):
    expected = [isotonic_regression(each) for each in offers.T]
    np.testing.assert_allclose(
        Constraints(np.arange(4), True).project(offers).T, expected, atol=1e-9
    )


def test_a_level_that_draws_more_people_than_predicted_is_not_pushed_for_that():
    """Everyone reports level 0, which pays less than level 1. Its offer should fall."""
    gain, level = np.array([[10.0], [15.0]]), np.array([0])

    def value(offers):
        response = ad.softmax(5 * offers)
        return sampled_value(offers, level, gain, None, response, ad.value_of(response)).sum()

    assert ad.value_and_grad(value, np.array([[0.5], [1.0]]))[1][0][0, 0] < 0
