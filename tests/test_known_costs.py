"""With known costs and a best response, the search is exact."""

import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import ladder, learner, share

from skstrategic import DriftWarning, offers
from skstrategic._core.constraints import Constraints
from skstrategic._solvers.coordinate import Rewards, coordinate_ascent
from skstrategic.behavior import ChoiceMixture
from skstrategic.simulation import Population, make_synthetic


def tolls(n_levels, rng, reachable=0.4):
    """Arbitrary costs, under which most moves are out of reach."""
    shape = n_levels, n_levels
    cost = np.where(rng.random(shape) < reachable, rng.uniform(0.05, 0.9, shape), 2)
    return cost * (1 - np.eye(n_levels))


def featureless(cost, rng):
    gain = np.sort(rng.random(len(cost))) - 0.4
    start = rng.uniform(1, 2, len(cost))
    return Population(
        None, range(len(cost)), start, lambda X: gain[X.level], cost=cost, n_reference=8
    )


def value(menu, cost, gain):
    ends = (menu - cost - 1e-9 * (cost > 0)).argmax(axis=1)
    return (menu[ends] * gain[np.arange(len(cost)), ends]).sum()


@settings(max_examples=30)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([0, 0.01]), st.booleans())
def test_no_one_offer_can_be_bettered(seed, monotone, rounding, merged):
    rng, groups = np.random.default_rng(seed), np.array([0, 1, 1, 2, 3] if merged else range(5))
    cost, gain = tolls(5, rng), rng.normal(size=(5, 5))
    rules, none = Constraints(groups, monotone, rounding=rounding), np.zeros((5, 1))
    start = rules.project(rng.random((5, 1))).round(2)
    rewards = Rewards(gain[..., None], 0 * gain[..., None], none, none)
    (found,) = coordinate_ascent(start, cost, rewards, rules).T
    np.testing.assert_allclose(rules.project(found[:, None])[:, 0], found)
    for group, offer in product(set(groups), np.linspace(0, 1, 101)):
        other = np.where(groups == group, offer, found)
        if not monotone or (np.diff(other) >= 0).all():
            assert value(other, cost, gain) <= value(found, cost, gain) + 1e-3


@pytest.mark.parametrize("n_levels", [8, 60])
def test_the_learner_matches_a_planner_who_knows_everything(n_levels):
    rng = np.random.default_rng(n_levels)
    population = featureless(cost := tolls(n_levels, rng, 4 / n_levels), rng)
    model = learner(behavior_model=ChoiceMixture(cost, np.inf), untreated_outcome=0)
    assert share(population, model.fit(*population.deploy("pilot", 6000, 0))) > 0.995


def test_a_staircase_is_as_tight_as_the_costs_allow():
    population = ladder(cost_spread=0, cost=0.45, faking=1.0)
    model = learner(behavior_model=ChoiceMixture(population.cost_matrix, np.inf))
    assert share(population, model.fit(*population.deploy("pilot", 3000, 0))) > 0.98
    assert np.isclose(np.diff(offers(model, population.deploy()[0])), 0.45, atol=1e-3).any()


@pytest.mark.parametrize("known", [True, False])
def test_under_a_best_response_the_indifferent_stay_put(known):
    population = ladder(cost=0.01, cost_spread=0)
    X, y = population.deploy("pilot", 1000, 0)
    stated = ChoiceMixture(population.cost_matrix if known else None, np.inf)
    model = learner(behavior_model=stated).fit(X, y)
    assert model.behavior_model_.sharpness_ == np.inf
    forecast = model._state.model.forecast(model._state.buffer.population)
    for menu in [[0.5, 0.5, 0.5], [0.5, 0.51, 0.52]][: 1 + known]:
        moves = forecast.transitions(np.tile(np.c_[menu], len(forecast)))
        assert moves.trace().mean() == pytest.approx(1, abs=1e-3)


def test_costs_with_no_order_are_learned_move_by_move():
    rng = np.random.default_rng(0)
    population = featureless(cost := tolls(8, rng), rng)
    model = learner(untreated_outcome=0).fit(*population.deploy("pilot", 6000, 0))
    assert np.median(np.abs(model.behavior_model_.cost_ - cost)[(cost > 0) & (cost < 1)]) < 0.04
    assert model.history_.value.item() < population.value(model) + 0.05 * population.best_value()


def test_no_plan_counts_on_a_move_that_nobody_was_seen_to_make():
    rng = np.random.default_rng(0)
    assert_near_best_and_honest(featureless(tolls(6, rng), rng))


def test_a_long_ladder_may_have_uneven_rungs():
    rng = np.random.default_rng(1)
    place = rng.uniform(0.1, 0.6, 13).cumsum()
    way = place - place[:, None]
    assert_near_best_and_honest(featureless(np.maximum(way, -0.2 * way), rng))


def assert_near_best_and_honest(population):
    model = learner(untreated_outcome=0).fit(*population.deploy("pilot", 6000, 0))
    assert share(population, model) > 0.95
    assert model.history_.value.item() == pytest.approx(population.best_value(), rel=0.05)


def test_with_many_levels_a_habit_is_fitted_only_if_it_shows():
    def one_step(**habit):
        population = make_synthetic(n_levels=14, n_features=1, cost=0.1, **habit)
        model = learner().fit(*population.deploy(None, 1200, 1))  # in which nothing could show
        with warnings.catch_warnings(action="ignore", category=DriftWarning):
            return model.partial_fit(*population.deploy("pilot", 1200, 0)).behavior_model_.one_step_

    assert one_step() == 0
    assert one_step(response="stepwise") > 0.7
