"""A cap on spending, after people respond."""

import numpy as np
import pytest
from worlds import Rule, ladder, ladder_effect, learner, people

from skstrategic import offers


def with_fees(n_samples, rng):
    return people(n_samples, rng).assign(fee=rng.uniform(0.2, 2, n_samples))


@pytest.fixture(scope="module")
def shop():
    """The truth is taken on the log's own people, since chance in their fees is about 2%."""
    X, y = ladder().replace(features=with_fees).deploy("pilot", 5000, 0)
    return ladder(n_reference=5000).replace(features=X.drop(columns="band")), (X, y)


def spending(population, policy):
    """The fee takes no part in the response, so it can stand in for the effect."""
    return population.replace(effect=lambda X: X.fee).value(policy)


def net_value(population, policy):
    return population.value(policy) - spending(population, policy)


@pytest.mark.parametrize("kind", ["network", "scorecard"])
def test_the_budget_is_filled_and_beats_ranking_by_effect_per_cost(shop, kind):
    population, log = shop
    model = learner(cost="fee", budget=0.3, policy_class=kind, exploration=0).fit(*log)
    assert spending(population, model) == pytest.approx(0.3, rel=0.03)
    assert model.history_.spending.item() == pytest.approx(0.3, rel=0.03)
    low, high, counting = 1, 20, population.replace(effect=lambda X: X.fee)
    for _ in range(8):
        bar = (low + high) / 2
        ranking = Rule(lambda X, bar=bar: ladder_effect(X) / X.fee > bar)
        low, high = (bar, high) if counting.value(ranking) > 0.3 else (low, bar)
    assert net_value(population, model) > net_value(population, ranking)


@pytest.mark.parametrize("solver", ["plan", "spg"])
def test_a_budget_and_a_cap_hold_together(shop, solver):
    population, (X, y) = shop
    model = learner(cost="fee", budget=0.25, max_treated=0.25, solver=solver).fit(
        X[:2000], y[:2000]
    )
    shown = offers(model, X, explore=0.3, random_state=0)
    assert 0.05 < spending(population, model) < 0.265
    assert population.summary(model, explore="auto").share_treated < 0.265
    assert np.mean(shown.mean(axis=1) * X.fee) < 0.265
