"""Recording and replaying operations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skstrategic import autodiff as ad

X = np.linspace(0.5, 2, 9).reshape(3, 3)


def test_operators_follow_numpy():
    def expression(x):
        mixed = (X - x) / (1 + x) + (x - 2) * (2 / x) - (X @ x.T) @ X + 3 * -(x**2)
        return mixed[1:].sum(axis=0) + mixed.mean() / x.shape[0]

    assert_allclose(ad.vjp(expression, X)[0], expression(X))
    ad.check_gradient(expression, X)


def test_plain_arrays_stay_plain():
    assert type(ad.softmax(ad.exp(X))) is np.ndarray


def test_long_chain_with_shared_inputs():
    def chain(x):
        for _ in range(1500):
            x = (x + x) / 2
        return x

    assert ad.value_and_grad(chain, 3.0) == (3, [1])


def test_value_of_stops_the_gradient():
    _, (used, stopped) = ad.value_and_grad(lambda a, b: (a * ad.value_of(b)).sum(), X, X + 1)
    assert_array_equal(used, X + 1)
    assert_array_equal(stopped, np.zeros((3, 3)), strict=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.exp, "does not support ufuncs"),
        (np.linalg.norm, "NumPy cannot differentiate a Tensor"),
        (lambda x: x**x, "power has no derivative in argument 1"),
        (lambda x: ad.project(X[..., None], x), "project has no derivative in argument 1"),
        (lambda x: ad.distances(X, x), "distances has no derivative in argument 1"),
        (ad.value_of, "does not depend on the arguments"),
    ],
)
def test_missing_derivative_raises(function, message):
    with pytest.raises(TypeError, match=message):
        ad.vjp(function, X)


@pytest.mark.parametrize("n_rows", [1, 3, 7])
def test_row_gradients_match_a_loop_over_rows(n_rows):
    rng = np.random.default_rng(0)
    n_levels, n_types = 3, 2
    features, offers = rng.standard_normal((4, n_rows)), rng.random((n_levels, n_rows))
    mixing = rng.standard_normal((n_levels, n_levels))
    parameters = [
        rng.standard_normal((n_levels, 4, 1)),
        rng.standard_normal((n_types, 1)),
        (1 - np.eye(n_levels)).reshape(-1, 1) * rng.random((n_levels**2, 1)),
        rng.random((n_types, 1)),
        rng.random(1),
    ]

    def likelihood(rows):
        def function(weights, types, cost, rates, sharpness):
            start = ad.softmax(mixing @ ad.project(weights, features[:, rows]))
            cost = ad.reshape(cost, (n_levels, n_levels))
            moves = ad.logit_mixture(sharpness * offers[:, rows], ad.softmax(types), cost, rates)
            return ad.log(
                (ad.inner(ad.reshape(start, (n_levels, 1)), moves) * offers[:, rows]).sum(axis=0)
            )

        return function

    values, gradients = ad.value_and_row_grads(likelihood(slice(None)), *parameters)
    for row in range(n_rows):
        value, pull_back = ad.vjp(likelihood([row]), *parameters)
        assert_allclose(values[row], value)
        for gradient, expected in zip(gradients, pull_back(np.ones(1)), strict=True):
            assert_allclose(gradient[..., [row]], expected, atol=1e-12, strict=True)
