"""Intervals count every doubt, and gains are paired."""

import numpy as np
import pytest
from worlds import OLD_CUTOFF, TOP_ONLY, USUAL_RULE, Rule, history, irregular_start, ladder, learner

from skstrategic import compare_policies, diagnose, policy_value
from skstrategic.behavior import ChoiceMixture
from skstrategic.evaluation._options import Options
from skstrategic.evaluation._sample import EvaluationSample


def test_rewarding_fakers_is_not_overrated_when_starts_are_irregular():
    population = ladder(start=irregular_start, faking=1.0, inert=0.5)
    X, y = population.deploy(USUAL_RULE, 6000, 0, explore=0.3)
    found, truth = policy_value(TOP_ONLY, X, y), population.value(TOP_ONLY)
    assert found.value == pytest.approx(truth, abs=0.2)
    assert found.interval[0] < truth < found.interval[1]


def test_gains_are_paired_with_the_baseline(world, pilot):
    rules = {"new": Rule(lambda X: 0.9 * USUAL_RULE.function(X)), "old": USUAL_RULE}
    table = compare_policies(rules, *pilot, baseline="old")
    np.testing.assert_allclose(table.gain, table.value - table.value.old, atol=1e-9)
    assert table.loc["old", ["gain_low", "gain_high"]].tolist() == [0, 0]
    new, truth = table.loc["new"], world.value(rules["new"]) - world.value(USUAL_RULE)
    assert new.gain_low < truth < new.gain_high < 0
    assert new.gain_high - new.gain_low < 0.4 * (new.high - new.low)
    with pytest.raises(ValueError, match="baseline='older' must be the name of a policy"):
        compare_policies(rules, *pilot, baseline="older")


@pytest.mark.parametrize("faking", [0, 0.5, 1])
def test_one_can_ask_what_if_a_share_is_faked(world, pilot, faking):
    found = policy_value(TOP_ONLY, *pilot, faking=faking)
    assert found.value == pytest.approx(world.replace(faking=faking).value(TOP_ONLY), abs=0.25)


def test_the_interval_spans_improving_and_faking_while_nobody_was_seen_to_move(world):
    low, high = policy_value(TOP_ONLY, *world.deploy(None, 1500, 0)).interval
    assert low < world.replace(faking=1.0).value(TOP_ONLY) < world.value(TOP_ONLY) < high


def test_rows_of_one_person_share_a_fold_and_count_once(world):
    X, y = world.deploy("pilot", 200, 0)
    rows = X.index.repeat(12)
    X, y, alone = X.loc[rows], y.loc[rows], policy_value(TOP_ONLY, X, y)
    naive, clustered = (policy_value(TOP_ONLY, X, log) for log in (y, y.assign(person_id=rows)))
    assert np.ptp(naive.interval) < 0.75 * np.ptp(alone.interval) < np.ptp(clustered.interval)
    log = EvaluationSample.read(X, y.assign(person_id=rows.astype(str)), Options())
    for train, test in log.folds(3):
        assert not set(rows[log.order[train]]) & set(rows[log.order[test]])


def test_people_who_were_never_treated_are_unsupported():
    population = ladder(effect=lambda X: np.where(X.income < -0.9, -5, 3.0))
    X, y = population.deploy(Rule(lambda X: 0.5 * (X.income > -0.9)), 4000, 0)
    found = policy_value(lambda X: 1, X, y)
    assert found.unsupported == pytest.approx(np.mean(X.income < -0.9), abs=0.04)
    assert found.interval[0] < population.value([1, 1, 1]) < found.interval[1]
    assert diagnose(X, y).effect_identified < 0.86


def test_a_small_lottery_identifies_the_response_and_hard_rules_do_not(world):
    assert diagnose(*world.deploy(OLD_CUTOFF, 8000, 0, explore=0.03)).response_identified
    rules = [Rule(lambda X, bar=bar: X.income + 0.5 * X.band > bar) for bar in (0.8, 1.2, 1)]
    assert "cannot identify the response" in str(diagnose(*history(world, rules, 3000)))
    winding = Rule(lambda X: np.sin(3 * X.income) + X.age * X.income + 0.5 * X.band > 0.5)
    assert not diagnose(*world.deploy(winding, 8000, 0)).response_identified


def test_a_round_without_incentives_identifies_the_response_to_any_rule(world):
    rule = Rule(lambda X: (X.band == 2) & (X.income > 1))
    assert diagnose(*history(world, [None, rule], 1000)).response_identified


def test_a_response_model_that_the_log_contradicts_widens_the_interval():
    population = ladder(inert=0.6)
    everyone_moves = ChoiceMixture(0.25 * np.abs(np.arange(3) - np.arange(3)[:, None]), 25)
    X, y = population.deploy("pilot", 2000, 0)
    found = policy_value(TOP_ONLY, X, y, behavior_model=everyone_moves)
    truth = population.value(TOP_ONLY)
    assert found.interval[0] - truth < 0.3 * (found.value - truth)


def test_doubt_about_how_many_fake_offsets_doubt_about_what_each_costs():
    population = ladder(faking=1.0, inert=0.5, noise=0.2)
    state = learner().fit(*population.deploy(USUAL_RULE, 3000, 1, explore=0.05))._state
    rows = state.buffer.sample[:500]
    draws = state.model.draws(rows, 40, np.random.default_rng(0))[1]
    moved = [1 - draw.transitions(rows.offers).trace().mean() for draw in draws]
    lost = [np.mean(draw.gain[2, 2] - draw.gain[0, 2]) for draw in draws]
    assert np.corrcoef(moved, lost)[0, 1] < -0.5


def test_the_interval_reaches_the_value_of_people_who_stay_put_in_a_tie():
    """Under equal offers nobody moves, though the model's blur sends many down a cheap step."""
    population = ladder(cost=0.3, cost_down=0.01, cost_spread=0.8, noise=0.1, n_reference=100_000)
    low, high = policy_value(lambda X: 1, *population.deploy("pilot", 6000, 0)).interval
    assert low < population.value([1, 1, 1]) < high
