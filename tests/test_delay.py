"""Outcomes whose delay depends on what they are."""

from copy import deepcopy

import numpy as np
import pytest
from worlds import USUAL_RULE, ladder, learner, pool

from skstrategic import DriftWarning, PolicyScorer, policy_value
from skstrategic._estimation import buffer
from skstrategic.baselines import CutoffPolicy


@pytest.fixture(scope="module")
def loans():
    """One loan in ten is lost, and a declined one earns nothing."""
    return ladder(untreated=None, loss_rate=0.1, loss_size=25, noise=0, inert=1.0)


def month(population, seed, n_samples=2500):
    X, y = population.deploy(USUAL_RULE, n_samples, seed, explore=0.3)
    return X, y.assign(id=[f"{seed}-{i}" for i in y.index])


def early(y, first, share=0.15):
    """Keep the outcomes of one kind, and only a share of the rest."""
    lost = (y.outcome < -10) & (y.treatment == 1)
    comes = {"losses": lost, "gains": ~lost, "any": False}[first] | (y.treatment == 0)
    return y.assign(
        outcome=y.outcome.where(comes | (np.random.default_rng(0).random(len(y)) < share))
    )


@pytest.fixture(scope="module")
def ripe(loans):
    return learner(untreated_outcome=0).fit(*month(loans, 0))


@pytest.mark.parametrize("first", ["losses", "gains"])
def test_a_ripe_round_keeps_an_early_one_from_misleading(loans, ripe, first):
    (X, y), model = month(loans, 1), deepcopy(ripe)
    model.partial_fit(X, early(y, first))
    assert loans.value(model) > 0.97 * loans.value(ripe)
    assert model.history_.value.iloc[-1] == pytest.approx(loans.value(model), abs=0.35)
    assert np.isnan(model.history_.realised_value.iloc[-1])
    log, truth = pool([month(loans, 0), (X, early(y, first))]), loans.value(USUAL_RULE)
    found = policy_value(USUAL_RULE, *log, untreated_outcome=0)
    assert found.value == pytest.approx(truth, abs=0.35)
    assert np.ptp(found.interval) < 1.5
    score = PolicyScorer(*log, untreated_outcome=0)(USUAL_RULE, X, early(y, first))
    assert score == pytest.approx(truth, abs=0.35)
    assert np.isfinite(model.update_outcomes(y).history_.realised_value.iloc[-1])


def test_without_a_ripe_round_the_policy_stays_and_the_interval_spans_the_truth(loans):
    X, y = month(loans, 1)
    model, truth = learner(untreated_outcome=0).fit(X, early(y, "losses")), loans.value(USUAL_RULE)
    assert loans.value(model) > 0.95 * truth
    assert np.isnan(model.history_.value.item())
    low, high = policy_value(USUAL_RULE, X, early(y, "losses"), untreated_outcome=0).interval
    assert low < truth < high
    with pytest.raises(ValueError, match="Too many outcomes are pending"):
        model.score(X, early(y, "losses"))


def test_the_doubt_grows_with_the_share_pending_unless_delay_is_ignorable(loans):
    X, y = month(loans, 1, 1500)

    def width(share, **options):
        log = early(y, "any", share)
        return np.ptp(policy_value(USUAL_RULE, X, log, untreated_outcome=0, **options).interval)

    few, many = width(0.95), width(0.5)
    assert 3 * few < many
    assert width(0.5, ignorable_delay=True) < few


def test_an_early_round_that_agrees_with_ripe_ones_is_used(loans):
    X, y = month(loans, 1, 6000)
    logs = [month(loans, 0, 600)], [month(loans, 0, 600), (X, early(y, "any", 0.5))]
    alone, both = (CutoffPolicy(untreated_outcome=0).fit(*pool(each)) for each in logs)
    widths = [np.ptp(model.effect_interval(X), axis=0).mean() for model in (alone, both)]
    assert widths[1] < 0.6 * widths[0]


def test_a_change_too_large_to_be_delay_is_followed(loans, ripe):
    worse = loans.replace(effect=lambda X: 0 * X.age - 9)
    X, y = month(worse, 1)
    with pytest.warns(DriftWarning, match="the value was"):
        model = deepcopy(ripe).partial_fit(X, early(y, "any", 0.97))
    assert worse.value(model) > -0.1


def test_a_full_memory_does_not_favour_the_outcomes_that_came_late(loans, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 500)
    X, y = month(loans, 1)
    model = CutoffPolicy(untreated_outcome=0).fit(X, early(y, "losses")).update_outcomes(y)
    treated = X[y.treatment == 1]
    assert np.mean(model.effect(treated) - loans.effect(treated)) == pytest.approx(0, abs=0.5)
