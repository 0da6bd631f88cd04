from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from worlds import STEEP, ladder, learner, run, share

from skstrategic import offers
from skstrategic._estimation import buffer
from skstrategic.simulation import simulate


def worst_fall(shares):
    return (np.maximum.accumulate(shares) - shares)[3:].max()


@pytest.mark.parametrize(
    ("options", "n_samples"),
    [({"loss_rate": 0.01, "loss_size": 100}, 3000), ({}, 200), ({"faking": 1}, 3000)],
    ids=["rare total losses", "batches of 200", "faking"],
)
def test_no_policy_falls_far_below_the_best_before_it(options, n_samples):
    population = ladder(**options)
    shares = simulate(learner(), population, 10, n_samples).value / population.best_value()
    assert worst_fall(shares.to_numpy()) < 0.1
    assert shares.iloc[-1] > 0.93


def test_the_learner_recovers_when_costs_double():
    before, model = ladder(cost=STEEP, cost_spread=0.05), learner()
    after = before.replace(cost=2 * STEEP)
    run(model, before, 5)
    assert share(after, model) < 0.9
    run(model, after, 3, first=5)
    assert share(after, model) > 0.95
    assert model.behavior_model_.cost_[1, 2] == pytest.approx(0.6, abs=0.15)


def test_a_pooled_log_follows_the_costs_of_its_last_rounds():
    before = ladder(cost=0.4, cost_spread=0.05)
    after = before.replace(cost=0.8)
    logs = [each.deploy("pilot", 1500, t) for t, each in enumerate([before] * 3 + [after] * 3)]
    X, y = (pd.concat(parts, ignore_index=True) for parts in zip(*logs))
    rounds = np.repeat(range(6), 1500)
    for order, cost in ((rounds, 0.8), (-rounds, 0.4)):
        model = learner().fit(X, y.assign(round=order))
        assert model.behavior_model_.cost_[1, 2] == pytest.approx(cost, abs=0.05)


def test_exploration_shrinks_with_evidence_and_can_be_turned_off(world):
    def varied(model):
        shown = offers(model, X)
        return np.abs(
            shown - model._state.selection.policy.offers(model._schema.people(model._table(X))).T
        ).mean()

    X, y = world.deploy(None, 1500, 0)
    model = learner().partial_fit(X, y)
    early = varied(model)
    run(model, world, 4, first=1)
    assert 0 < varied(model) < early / 3
    assert varied(learner(exploration=0).partial_fit(X, y)) == 0


def test_memory_is_bounded_and_keeps_the_varied_rounds(world, fitted, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 3000)
    model = deepcopy(fitted)
    run(model, world, 12, 1000, first=1)
    rows = model._state.buffer.sample
    assert len(rows) == 3000
    assert np.mean(rows.round == 0) > 0.1
    assert np.sum(rows.round == 12) > np.sum(rows.round == 3)
    assert share(world, model) > 0.97
