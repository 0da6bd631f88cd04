import numpy as np
import pytest
from scipy import optimize, special

from skstrategic._numerics.gaussian import Group, Posterior, Prior, errors
from skstrategic._numerics.laplace import Quadratic, laplace
from skstrategic._outcome.faking import with_faking

PRECISION = np.array([[2.0, 1.0], [1.0, 1.0]])  # its inverse is [[1, -1], [-1, 2]]


def test_a_posterior_inverts_its_precision():
    posterior = Posterior.from_precision(PRECISION, np.array([3.0, 2.0]))
    np.testing.assert_allclose(posterior.mean, [1, 1])
    np.testing.assert_allclose(posterior.root @ posterior.root.T, [[1, -1], [-1, 2]])
    np.testing.assert_allclose(posterior.variances, [1, 2])


def test_draws_give_the_error_of_a_curved_function_by_its_slope():
    draws = Posterior.from_precision(PRECISION, np.array([3.0, 2.0])).draws(
        5000, np.random.default_rng(0)
    )
    assert errors(draws[:, 1] ** 2).std() == pytest.approx(2 * np.sqrt(2), rel=0.04)


def test_only_adaptive_groups_revise_their_spread():
    prior = Prior.of({"fixed": Group(1, 2.0), "free": Group(2, 1.0, adaptive=True)})
    certain = Posterior(np.array([9.0, 2.0, 2.0]), np.zeros((3, 3)))
    np.testing.assert_allclose(prior.revised(certain, 1).variance, [4, 3, 3])
    np.testing.assert_allclose(prior.revised(prior.without_data(), 1).variance, [4, 1, 1])


@pytest.mark.parametrize("start", [0.0, -6.0])
def test_laplace_finds_the_mode_and_curvature_of_a_coin(start):
    def measure(theta):
        p = special.expit(theta)
        value = 30 * np.log(p) + 10 * np.log(1 - p)
        return Quadratic(theta, value.item(), 30 - 40 * p, np.diag(40 * p * (1 - p)))

    prior = Prior.of({"logit": Group(1, 2.0)})
    _, posterior = laplace(measure, prior, np.array([start]), np.array([2.0]), 1e-10)
    mode = optimize.brentq(lambda t: 30 - 40 * special.expit(t) - t / 4, -5, 5)
    p = special.expit(mode)
    assert posterior.mean.item() == pytest.approx(mode, abs=1e-4)
    assert posterior.variances.item() == pytest.approx(1 / (40 * p * (1 - p) + 1 / 4), rel=1e-3)


def test_a_spread_does_not_run_away_where_data_bound_one_side():
    """Every row is predicted almost surely, so all scores are tiny and of one sign."""

    def measure(theta):
        score = special.expit(-theta)
        return Quadratic(theta, 1e4 * np.log1p(-score).item(), 1e4 * score, np.diag(1e4 * score**2))

    prior, mode = Prior.of({"cost": Group(1, 1.0, 8.0, adaptive=True)}), np.array([8.0])
    revised, _ = laplace(measure, prior, mode, np.array([0.5]), np.inf)
    assert revised.variance.item() < 1.3


def test_a_factor_and_the_spread_of_what_it_multiplies_do_not_ratchet():
    """Data say only that ``exp(factor) * slopes`` is so, which leaves the factor at its prior."""
    found, prior = (
        np.random.default_rng(0).normal(size=40),
        Prior.of({"factor": Group(1, 0.3), "slopes": Group(40, 1.0, adaptive=True)}),
    )

    def measure(theta):
        scale = np.exp(theta[0])
        miss, jacobian = 5 * (found - scale * theta[1:]), 5 * scale * np.c_[theta[1:], np.eye(40)]
        return Quadratic(theta, -miss @ miss / 2, miss @ jacobian, jacobian.T @ jacobian)

    _, posterior = laplace(measure, prior, np.r_[0, found], np.ones(41), 1e-3)
    assert abs(posterior.mean[0]) < 0.15


@pytest.mark.parametrize(("fall", "error", "share"), [(2, 0.01, 1), (0.8, 0.01, 0.4), (2, 99, 0.5)])
def test_the_share_faked_is_the_fall_over_the_rise(fall, error, share):
    measured = Posterior(np.array([2.0, 2.0, fall, fall]), np.diag([0.01, 0.01, error, error]))
    posterior, shares = with_faking(measured, *np.array([[0, 1], [2, 3]]))
    np.testing.assert_allclose(shares, share, atol=0.01)
    np.testing.assert_allclose(posterior.mean[2:], 2 * share, atol=0.02)
