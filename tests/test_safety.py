"""Never far below the incumbent, and no change without a reason."""

import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import (
    STEEP,
    USUAL_RULE,
    Rule,
    height,
    history,
    irregular_start,
    ladder,
    ladder_effect,
    learner,
    run,
    share,
)

from skstrategic import DriftWarning, decide, diagnose, offers
from skstrategic._estimation import buffer
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_synthetic, simulate


@pytest.mark.parametrize(
    ("options", "n_samples"),
    [({"loss_rate": 0.01, "loss_size": 100}, 3000), ({}, 200)],
    ids=["rare total losses", "batches of 200"],
)
def test_no_policy_falls_far_below_the_best_before_it(options, n_samples):
    population = ladder(**options)
    shares = simulate(learner(), population, 6, n_samples).value / population.best_value()
    assert (shares.cummax() - shares).max() < 0.06
    assert shares.iloc[-1] > 0.92


@pytest.fixture(scope="module")
def little_to_gain():
    """Noisy outcomes, and people who seldom move and then fake: the usual rule is nearly best."""
    return ladder(start=irregular_start, inert=0.85, faking=1.0, noise=6)


def test_a_good_incumbent_is_left_nearly_alone(little_to_gain):
    population, model = little_to_gain, learner()
    X, y = population.deploy(USUAL_RULE, 3000, 0)
    shown, least = [offers(USUAL_RULE, X, manipulable="band")], 0.95 * population.value(USUAL_RULE)
    model.fit(X, y)
    for t in range(5):
        if t:
            run(model, population, 1, 3000, first=t)
        assert population.summary(model, explore="auto").value > least
        shown.append(offers(model, X))
    assert np.mean(np.abs(np.diff(shown, axis=0)).max(axis=2) > 0.25) < 0.12


def test_offers_do_not_churn_in_a_steady_world():
    population = ladder(start=irregular_start, faking=0.5, noise=2)
    X, y = population.deploy("pilot", 3000, 0)
    model = learner().fit(X, y)
    shown = [offers(model, X)]
    for t in range(1, 5):
        run(model, population, 1, first=t)
        shown.append(offers(model, X))
    assert np.mean(np.abs(np.diff(shown, axis=0)).max(axis=2) > 0.25) < 0.005


def test_a_fresh_fit_on_the_stored_logs_changes_few_decisions():
    population, model = ladder(start=irregular_start, faking=0.5, noise=2), learner()
    X, y = run(model, population, 4)
    last = y["round"] == 3
    again = learner(random_state=1).fit(X, y).predict_proba(X[last])
    assert np.abs(again - model.predict_proba(X[last])).mean() < 0.02


def test_the_lottery_stays_within_max_loss(world):
    X, y = world.deploy(USUAL_RULE, 2000, 0)
    for max_loss, least in (0.01, -np.inf), (0.1, 0.005):  # a small lottery may gain by luck
        model = learner(max_loss=max_loss, exploration=100).fit(X, y)
        lost = 1 - world.summary(model, explore="auto").value / world.value(model)
        assert least < lost < max_loss


def test_a_lower_max_loss_asks_for_more_evidence():
    """Treating everyone looks good by little more than a standard error."""
    X, y = ladder(effect=lambda X: 0 * X.age, untreated=None, noise=1).deploy(None, 1600, 0)
    X, by_cell = X[["band"]], y.groupby(["level", "treatment"]).outcome
    y["outcome"] += 0.06 * y.treatment - by_cell.transform("mean")
    strict, lax = (offers(learner(max_loss=m).fit(X, y), X) for m in (0, 1))
    assert strict.mean() < 0.55 < 0.8 < lax.mean()


def test_an_incumbent_that_rests_on_a_pattern_the_model_cannot_learn_is_kept():
    """There are too few rows for a network, and a line sees a gain from treating everyone."""

    def alike(X):
        return X.income * X.age > 0

    population = ladder(effect=lambda X: np.where(alike(X), 4, -2.5), inert=1.0)
    incumbent = Rule(lambda X: 0.2 + 0.7 * alike(X))
    model = learner().fit(*population.deploy(incumbent, 590, 0))
    assert population.value(model) > 0.9 * population.value(incumbent)


def test_faking_is_feared_until_the_log_can_tell():
    """Nobody has had a reason to move, and those who will move all fake."""
    population = ladder(faking=1.0, cost=0.2)
    model = learner().fit(*population.deploy([0.3] * 3, 2000, 0))
    assert share(population, model) > 0.89


def test_a_move_that_nobody_has_made_is_not_counted_on():
    population = ladder(cost=STEEP, cost_spread=0.05, effect=lambda X: 3 * height(X) - 1)
    assert share(population, learner().fit(*population.deploy("pilot", 400, 0))) > 0.94


def test_an_arm_never_tried_keeps_its_offers_whatever_a_line_says():
    population = ladder(effect=lambda X: np.where(X.income < -0.9, -20, 3 - 4 * X.income))
    X, y = population.deploy(Rule(lambda X: 0.5 * (X.income > -0.9)), 3000, 0)
    assert offers(learner().fit(X, y), X[X.income < -1.1]).mean() < 0.01


def test_a_level_never_treated_is_not_opened_to_draw_people_up():
    population = ladder(
        effect=lambda X: np.where(height(X) == 2, -20, 1.0), untreated=lambda X: 3 * height(X)
    )
    X, y = history(population, [[0.1, 0.1, 0], [0.1, 0.7, 0]], 1000)
    assert offers(learner(objective="outcome").fit(X, y), X)[:, 2].max() < 0.1


def test_random_offers_are_not_learned_by_heart_from_many_features():
    population = make_synthetic(n_features=200, n_levels=3, n_reference=500)
    assert diagnose(*population.deploy("pilot", 1500, 0)).effect_identified == 1


def test_a_rare_loss_is_not_forgotten_for_a_few_rows_that_had_none():
    population = ladder(loss_rate=0.02, loss_size=100, noise=0, untreated=None, inert=0.9)
    X, y = population.deploy("pilot", 500, 5)
    assert np.mean(learner(untreated_outcome=0).fit(X, y).effect(X) - ladder_effect(X)) < 1


def test_a_small_holdout_is_an_experiment(world):
    X, y = world.deploy([0.99] * 3, 15_000, 0)
    assert offers(learner().fit(X, y), X[ladder_effect(X.assign(band=2)) < -0.5]).mean() < 0.2
    found = diagnose(X, y)
    assert (found.randomised, found.effect_identified) == (1, 1)


def test_outcomes_that_can_never_come_are_refused(pilot):
    X, y = pilot
    with pytest.raises(ValueError, match=r"blank for all the untreated.*untreated_outcome="):
        learner().fit(X, y.assign(outcome=y.outcome.where(y.treatment == 1)))


def test_the_incumbent_is_the_last_rule_and_not_one_much_like_it(world):
    rules = [Rule(lambda X, bar=bar: ladder_effect(X) > bar) for bar in (-1, 0)]
    X, y = history(world, rules, 1500)
    model = learner().fit(X, y)
    copied = model._state.buffer.policies[0].offers(model._schema.people(model._table(X)))
    assert np.mean(offers(rules[1], X, manipulable="band") != copied.T) < 0.01
    assert not diagnose(X, y).response_identified


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(2, 7), st.sampled_from([40, 700]), st.booleans())
def test_no_valid_log_breaks_the_learner(seed, n_levels, n_samples, known):
    """Best responders with arbitrary costs, half of them infinite, and outcomes of any size."""
    rng, levels = np.random.default_rng(seed), list(range(n_levels))
    cost = np.where(rng.random((n_levels,) * 2) < 0.5, rng.random((n_levels,) * 2), np.inf)
    np.fill_diagonal(cost, 0)
    shares, success = rng.dirichlet(np.ones(n_levels)), rng.random(n_levels)
    model, unit = (
        learner(levels=levels, untreated_outcome=0 if known else None),
        10 ** rng.normal(0, 3),
    )
    for t in range(3):
        X = pd.DataFrame({"band": rng.choice(levels, n_samples, p=shares)})
        X["income"] = rng.standard_cauchy(n_samples)
        shown = (
            offers(model, X, explore="auto", random_state=t)
            if t
            else np.full((n_samples, n_levels), 0.5)
        )
        X["band"] = (shown - cost[X.band]).argmax(axis=1)
        y = decide(None, X, offers=shown, manipulable="band", levels=levels, random_state=t)
        y["outcome"] = unit * y.treatment * ((rng.random(n_samples) < success[X.band]) - 0.3)
        with warnings.catch_warnings(action="ignore", category=DriftWarning):
            proba = model.partial_fit(X, y).predict_proba(X)
        assert ((proba >= 0) & (proba <= 1)).all()
        assert np.isfinite(model.history_.value).all()


def test_memory_is_bounded_and_keeps_the_varied_rounds(world, fitted, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 3000)
    model = deepcopy(fitted)
    run(model, world, 8, 1000, first=1)
    rows = model._state.buffer.sample
    assert len(rows) == 3000
    assert np.mean(rows.round == 0) > 0.1
    assert np.sum(rows.round == 8) > np.sum(rows.round == 2)
    assert share(world, model) > 0.97


def test_memory_favours_those_who_won_the_lottery(world, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 1000)
    model = CutoffPolicy(random_state=0).fit(*world.deploy(USUAL_RULE, 4000, 0, explore=0.05))
    assert model._state.buffer.sample.off_policy.sum() > 0.95 * 0.05 * 4000
