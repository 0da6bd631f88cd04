"""The response model does not mistake its own misfit for movement, nor one habit for another."""

import numpy as np
import pytest
from worlds import USUAL_RULE, Rule, irregular_start, ladder, learner

from skstrategic import autodiff as ad
from skstrategic import offers
from skstrategic._core.grid import Grid
from skstrategic.behavior._forms import saturated, slipped, stepwise
from skstrategic.behavior._latent_class import LatentClassLogit

ONE = np.ones((1, 1))


def test_a_small_edge_saturates_but_the_ends_stay():
    edges = np.array([-1, 0, 0.2, 1])
    np.testing.assert_allclose(saturated(edges, 0), edges)
    np.testing.assert_allclose(saturated(edges, 24), [-1, 0, 1 / 1.96**0.5, 1])


def test_a_climb_ends_at_the_first_step_that_does_not_pay():
    offers, cost, (line,) = (
        np.cumsum([0, 0.4, 0.05, 0.4]),
        np.full((4, 4, 1), 0.1),
        Grid((4,)).lines,
    )
    felt = (offers - offers[:, None])[..., None]
    moves = stepwise(felt, ONE, cost, ONE, 240, line)
    np.testing.assert_allclose(moves[..., 0], np.eye(4)[[1, 1, 3, 3]], atol=1e-4)
    moves = stepwise(-felt, ONE, cost, ONE, 240, line)
    np.testing.assert_allclose(moves[..., 0], np.eye(4)[[0, 0, 2, 2]], atol=1e-4)


def test_failed_steps_are_binomial():
    landed = slipped(np.eye(3)[[2, 2, 0], :, None], 0.4 * ONE, Grid((3,)))[..., 0]
    np.testing.assert_allclose(landed, [[0.16, 0.48, 0.36], [0, 0.4, 0.6], [0.36, 0.48, 0.16]])


def test_steps_fail_in_each_column_alone():
    landed = slipped(np.eye(4)[[3] * 4, :, None], 0.4 * ONE, Grid((2, 2)))[0, :, 0]
    np.testing.assert_allclose(landed, [0.16, 0.24, 0.24, 0.36])


@pytest.mark.parametrize("shape", [(4,), (2, 3)])
@pytest.mark.parametrize("habits", [(), (2, 0.7, 0.4, 0.3)])
def test_the_gradient_of_all_forms_together_is_exact(shape, habits):
    rng, grid = np.random.default_rng(0), Grid(shape)
    size, level = len(grid), rng.integers(len(grid), size=6)
    apart, weights = (1 - np.eye(size))[..., None], rng.normal(size=(size, size, 6))

    def logit(shares, cost, rates, sharpness, *forms):
        return LatentClassLogit(grid, None, shares, cost * apart, rates, sharpness, 0, None, *forms)

    def total(shown, *parameters):
        model = logit(*parameters)
        return (model.moves(shown) * weights).sum() + (
            model.reporting(shown, level) * weights[0]
        ).sum()

    shown, shares = rng.random((size, 6)), rng.dirichlet(np.ones(3), 6).T
    costs = 0.05 + 0.3 * rng.random((size, size, 1)), np.array([[0.5], [1], [2]])
    parameters = shares, *costs, *(value * ONE for value in (8, *habits))
    ad.check_gradient(total, shown, *parameters)
    moves = logit(*parameters).moves(shown)
    np.testing.assert_allclose(moves.sum(axis=1), 1)
    np.testing.assert_allclose(
        logit(*parameters).reporting(shown, level), moves[:, level, range(6)]
    )


def forecast_error(population, model, X, menus):
    """Give the worst error in the predicted share at any level."""
    predicted = (model.predict_response(X, np.tile(m, (len(X), 1))).mean(axis=0) for m in menus)
    return max(np.abs(p - population.summary(m).level_mix).max() for p, m in zip(predicted, menus))


@pytest.mark.parametrize(
    ("habit", "attribute", "expected"),
    [
        ({"response": "stepwise"}, "one_step_", 0.95),
        ({"step_failure": 0.4}, "step_failure_", 0.25),
        ({"inert": 0.75}, "never_react_", 0.68),
        ({"saturation": 5, "cost": 0.4}, "one_step_", 0.05),
    ],
    ids=str,
)
def test_each_habit_is_told_from_the_others(habit, attribute, expected):
    population = ladder(**habit)
    X, y = population.deploy("pilot", 4000, 0)
    model = learner().fit(X, y)
    assert getattr(model.behavior_model_, attribute) == pytest.approx(expected, abs=0.15)
    assert forecast_error(population, model, X, [[0, 0, 1], [0, 0.5, 1], [0, 0.1, 0.2]]) < 0.1


def test_people_do_not_drift_under_equal_offers_where_a_move_costs_next_to_nothing():
    population = ladder(cost_down=0.005)
    X, y = population.deploy("pilot", 6000, 0)
    assert forecast_error(population, learner().fit(X, y), X, [[1, 1, 1]]) < 0.04


def test_a_network_covers_a_habit_that_the_mixture_has_no_parameter_for():
    population = ladder(response="straight", cost=0.12)
    X, y = population.deploy("pilot", 8000, 0)
    model = learner().fit(X, y)
    assert model.behavior_model_.corrected_
    assert forecast_error(population, model, X, [[0.2, 0.9, 0.2], [0.1, 0.5, 0.9]]) < 0.1


def test_people_who_hear_late_are_not_taken_for_inert():
    population, model = ladder(lag=0.6), learner()
    published = [[0.5, 0.5, 0.5], [0, 0.1, 0.9], [0.9, 0.1, 0.1], [0.1, 0.9, 0.1]]
    for t, policy in enumerate(published):
        X, y = population.deploy(policy, 1500, t, earlier=published[:t])
        model.partial_fit(X, y)
    assert model.behavior_model_.lag_ == pytest.approx(0.6, abs=0.1)
    assert forecast_error(population, model, X, [[0, 0, 1]]) < 0.06


def test_irregular_starts_are_not_read_as_movement():
    population = ladder(start=irregular_start, inert=0.8, faking=1.0)
    X, y = population.deploy(USUAL_RULE, 8000, 1, explore=0.1)
    model, truth = learner().fit(X, y), population.summary(USUAL_RULE).share_up
    forecast = model._state.model.forecast(model._schema.people(model._table(X)))
    stayed = forecast.transitions(offers(USUAL_RULE, X, manipulable="band").T).trace()
    assert 1 - stayed.mean() == pytest.approx(truth, abs=0.03)
    assert model.behavior_model_.never_react_ > 0.7


def test_a_sharp_change_in_starts_at_the_cutoff_is_not_read_as_movement():
    rule = Rule(lambda X: (X.band == 2) | (X.income > 0))
    population = ladder(
        start=lambda V: np.where((V.income > 0).to_numpy()[:, None], [2, 2, 1], [1, 1, 4]),
        inert=1.0,
    )
    model = learner().fit(*population.deploy(rule, 900, 0, explore=0.3))
    assert model.behavior_model_.never_react_ > 0.6 or model.history_.share_moved.item() < 0.05


def test_a_log_in_which_nobody_moved_says_nothing_of_faking():
    model = learner().fit(*ladder(noise=0.05, faking=1.0).deploy([0.45, 0.5, 0.55], 6000, 1))
    assert model._state.outcome.faking.item() == pytest.approx(0.5, abs=0.05)


def with_starts(population, policy, n_samples):
    """Log a round with its true starts, from the same people under offers that move nobody."""
    X, y = population.deploy(policy, n_samples, 0)
    return X, y, population.deploy([0.5] * 3, n_samples, 0)[1].level


def test_starts_on_record_tell_what_a_single_rule_cannot():
    population = ladder(start=irregular_start, inert=0.5, faking=1.0, noise=0.2)
    X, y, start = with_starts(population, Rule(lambda X: 0.1 + 0.4 * X.band), 3000)
    rng = np.random.default_rng(0)
    stale = (start + rng.choice([-1, 0, 1], len(y), p=[0.05, 0.9, 0.05])).clip(0, 2)
    model = learner().fit(X, y.assign(start_level=stale.mask(rng.random(len(y)) < 0.2)))
    inferred = model._state.model.response.start_posterior(sample := model._state.buffer.sample)
    assert 1 - inferred[sample.level, range(len(y))].mean() == pytest.approx(
        np.mean(start != y.level), abs=0.03
    )
    assert model._state.outcome.faking.item() > 0.9
    with pytest.raises(ValueError, match="'start_level' holds 7"):
        learner().fit(X, y.assign(start_level=7))
