"""The learner follows change, and says when a round was not as forecast."""

import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from worlds import (
    STEEP,
    USUAL_RULE,
    baseline,
    height,
    ladder,
    ladder_effect,
    learner,
    pool,
    run,
    share,
)

from skstrategic import DriftWarning, offers, policy_value
from skstrategic.baselines import CutoffPolicy


@pytest.fixture(scope="module")
def settled(world, fitted):
    model = deepcopy(fitted)
    run(model, world, 3, first=1)
    return model


def pooled(populations, policy="pilot", n_samples=1500):
    return pool(each.deploy(policy, n_samples, t) for t, each in enumerate(populations))


@pytest.mark.parametrize(
    "change",
    [
        {"effect": lambda X: -ladder_effect(X)},
        {"effect": lambda X: ladder_effect(X) - 4},
        {"effect": lambda X: 3 * height(X) - 6 + 3 * X.age},
        {"faking": 1.0},
        {"inert": 1.0, "start": [6, 3, 1]},
    ],
    ids=["flipped", "fallen", "another feature", "faking", "inert"],
)
def test_the_learner_recovers_within_two_rounds(world, settled, change):
    after, model = world.replace(**change), deepcopy(settled)
    lost = 1 - share(after, model)
    run(model, after, 2, first=4)
    assert 1 - share(after, model) < 0.15 < lost
    assert model.history_.value.iloc[-1] == pytest.approx(after.value(model), abs=0.3)


def test_a_loss_is_stopped_even_where_nobody_was_ever_left_untreated(world):
    after, model = world.replace(effect=lambda X: ladder_effect(X) - 12), learner()
    model.fit(*world.deploy(USUAL_RULE, 3000, 0))
    run(model, after, 1, first=1, explore=0)
    assert after.value(USUAL_RULE) < -5 < -0.2 < after.value(model)


def test_after_a_change_strangers_stay_out_until_they_are_tried_again():
    """The few rows since the change rise towards the poor, who were last seen to lose."""
    before = ladder(untreated=None, effect=lambda X: np.where(X.income < -0.5, -9, 3.0))
    after = before.replace(effect=lambda X: np.where(X.income < -0.5, -9, 1 - X.income / 3))
    X, y = pool([before.deploy("pilot", 1500, 0), after.deploy(lambda X: X.income > 0, 1500, 1)])
    model = learner(untreated_outcome=0).fit(X, y)
    assert model._state.outcome.since[1] == 1
    assert offers(model, X[X.income < -0.5]).mean() < 0.02


def test_the_learner_recovers_when_costs_double():
    before, model = ladder(cost=STEEP, cost_spread=0.05), learner()
    after = before.replace(cost=2 * STEEP)
    run(model, before, 4)
    assert share(after, model) < 0.9
    run(model, after, 2, first=4)
    assert share(after, model) > 0.95


def test_a_pooled_log_follows_the_costs_of_its_last_rounds():
    before = ladder(cost=0.4, cost_spread=0.05)
    X, y = pooled([before] * 2 + [before.replace(cost=0.8)] * 2)
    for order, movers in ((y["round"], 0), (-y["round"], 1)):
        model = learner().fit(X, y.assign(round=order))
        top, start = (model.predict_response(X[:1], [[0, 0, offer]])[0] for offer in (0.6, 0))
        assert 1 - top[1] / start[1] == pytest.approx(movers, abs=0.1)


def test_a_rise_in_sharp_costs_is_followed_all_the_way():
    before = ladder(cost=0.2, cost_spread=0.0)
    rounds = enumerate([before] * 2 + [before.replace(cost=0.6)] * 2, 10)
    model = learner().fit(*pool(each.deploy("pilot", 1500, seed) for seed, each in rounds))
    assert model.behavior_model_.cost_[0, 1] == pytest.approx(0.6, abs=0.05)


def test_a_slight_change_does_not_throw_the_history_away(world):
    after = world.replace(effect=lambda X: ladder_effect(X) + 0.15 * X.age)
    model = CutoffPolicy(random_state=0).fit(*pooled([world, world, after], None, 3000))
    assert model._state.outcome.since == (0, 0)


def test_a_pooled_log_follows_the_effect_of_its_last_rounds(world):
    after = world.replace(effect=lambda X: ladder_effect(X) - 3)
    X, y = pooled([world] * 3 + [after] * 2, n_samples=800)
    assert np.abs(learner().fit(X, y).effect(X) - after.effect(X)).mean() < 0.2
    assert policy_value(lambda X: 1, X, y).value == pytest.approx(after.value([1] * 3), abs=0.25)


def test_a_trend_is_not_credited_to_the_level():
    """Later rounds have both a higher baseline and higher levels."""
    flat = ladder(effect=lambda X: 0 * X.age - 0.5, untreated=None, cost=0.1)
    menus = [[0.6, 0.5, 0.1], [0.5, 0.5, 0.5], [0.3, 0.4, 0.7], [0.1, 0.2, 0.9]]
    logs = [flat.deploy(menu, 1000, t) for t, menu in enumerate(menus)]
    X, y = (pd.concat(parts, ignore_index=True) for parts in zip(*logs))
    y["round"] = np.repeat(range(4), 1000)
    model = learner(objective="outcome").fit(X, y.assign(outcome=y.outcome + y["round"]))
    assert flat.summary(model).share_treated < 0.02
    assert model.history_.value.item() == pytest.approx(3, abs=0.15)
    assert model._state.outcome.since == (0, 0)


def test_a_steady_world_raises_no_warning_and_history_matches_it(world, settled):
    model, (X, y) = deepcopy(settled), world.deploy(settled, 6000, 9)
    with warnings.catch_warnings(action="error"):
        last = model.partial_fit(X, y).history_.iloc[-1]
    earned = np.mean(y.treatment * ladder_effect(X))
    assert last.realised_share_treated == y.treatment.mean()
    assert last.realised_value == pytest.approx(earned, rel=0.02)
    assert last.forecast_value == pytest.approx(earned, rel=0.04)
    assert last.forecast_share_treated == pytest.approx(y.treatment.mean(), abs=0.02)
    assert np.isnan(model.history_.forecast_value[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"effect": lambda X: ladder_effect(X) - 2}, "in round 5 the value was"),
        ({"inert": 0.6}, "the share treated was"),
    ],
)
def test_a_round_that_misses_its_forecast_is_named(world, settled, change, message):
    with pytest.warns(DriftWarning, match=message):
        deepcopy(settled).partial_fit(*world.replace(**change).deploy(settled, 1500, 9))


@pytest.mark.parametrize("units", [lambda x: x + 1, lambda x: 3 * x, lambda x: 0 * x])
def test_an_input_that_shifts_is_named(world, settled, units):
    X, y = world.deploy("pilot", 300, 9)
    with pytest.warns(DriftWarning, match="the input age is unlike"):
        deepcopy(settled).partial_fit(X.assign(age=units(X.age)), y)


def test_late_outcomes_fill_in_their_own_round(world, settled):
    model = deepcopy(settled)
    X, y = world.replace(untreated=baseline).deploy(settled, 1500, 9)
    y["id"] = y.index
    model.partial_fit(X, y.assign(outcome=np.nan)).partial_fit(*world.deploy(settled, 500, 10))
    assert np.isnan(model.history_.realised_value[4])
    with pytest.warns(DriftWarning, match="in round 5 the value was"):
        model.update_outcomes(y.assign(outcome=y.outcome - 3 * y.treatment))
    assert model.history_.realised_value[4] < model.history_.forecast_value[4] - 1
